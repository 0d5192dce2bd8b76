//! Puts the base's tests back into changed Rust source files, and takes the added ones out.

use std::ops::Range;

use super::rust_source::{Doc, Source, TestItem};

/// One file on the base and in the change. A side that does not exist is empty.
pub struct Pair {
    pub before: Source,
    pub after: Source,
}

type Splice = (Range<usize>, String);

impl Pair {
    /// Whether some item of the code left this file for `heir`. Only then may its tests move there too:
    /// elsewhere, the same test could be looking at something else.
    fn gave_code_to(&self, heir: &Self) -> bool {
        let arrived = |name: &String| heir.after.code.contains(name) && !heir.before.code.contains(name);
        self.before.code.difference(&self.after.code).any(arrived)
    }

    fn gained(&self, name: &str) -> bool {
        leaves(&self.after).any(|leaf| leaf.name == name) && !leaves(&self.before).any(|leaf| leaf.name == name)
    }

    /// The changed file with the base's tests, or `None` if it has them already. `all` are the change's Rust files.
    pub fn with_original_tests(&self, all: &[&Self]) -> Option<String> {
        let donors: Vec<&Self> = all.iter().copied().filter(|other| other.gave_code_to(self)).collect();
        let heirs: Vec<&Self> = all.iter().copied().filter(|other| self.gave_code_to(other)).collect();
        let mut splices = self.test_splices(&donors, &heirs);
        splices.extend(self.after.docs.iter().flat_map(|doc| self.doc_splices(doc, &donors)));
        splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut text, mut done) = (String::new(), 0);
        for (range, replacement) in &splices {
            text += self.after.text.get(done..range.start).unwrap_or_default();
            text += replacement;
            done = done.max(range.end);
        }
        (!splices.is_empty()).then(|| text + &self.after.text[done..])
    }

    fn test_splices(&self, donors: &[&Self], heirs: &[&Self]) -> Vec<Splice> {
        let left = |leaf: &TestItem| leaf.has_tests && heirs.iter().any(|heir| heir.gained(&leaf.name));
        let inherited = |leaf: &TestItem| {
            let original = |donor: &&Self| {
                leaves(&donor.before).find(|old| old.name == leaf.name).map(|old| text(&donor.before, old))
            };
            donors.iter().find_map(original)
        };
        let mut unplaced: Vec<&TestItem> = self.before.tests.iter().collect();
        let mut splices = Vec::new();
        for new in &self.after.tests {
            let at = unplaced.iter().position(|old| (&old.container, &old.name) == (&new.container, &new.name));
            let old = at.map(|at| unplaced.remove(at));
            let olds = old.map_or(&[][..], |old| &old.children);
            let took_in =
                new.children.iter().any(|leaf| leaf.has_tests && self.gained(&leaf.name) && inherited(leaf).is_some());
            if old.is_some_and(|old| old.tokens == new.tokens) {
                continue;
            } else if !new.children.is_empty() && (took_in || olds.iter().any(left)) {
                // Tests moved with their code, so the imports have to be the change's.
                let kept =
                    olds.iter().filter(|leaf| !leaf.is_import && !left(leaf)).map(|leaf| text(&self.before, leaf));
                let end = new.range.end - 1;
                splices.push((end..end, kept.collect()));
                for leaf in new.children.iter().filter(|leaf| !leaf.is_import) {
                    let original = inherited(leaf).filter(|_| olds.iter().all(|old| old.name != leaf.name));
                    splices.push((leaf.range.clone(), original.unwrap_or_default()));
                }
            } else {
                let moved_in = || inherited(new).filter(|_| new.children.is_empty());
                let original = old.map(|old| text(&self.before, old)).or_else(moved_in);
                splices.push((new.range.clone(), original.unwrap_or_default()));
            }
        }
        for old in unplaced {
            let tests: Vec<&TestItem> = parts(old).iter().filter(|leaf| leaf.has_tests).collect();
            let declared_elsewhere = tests.is_empty() && heirs.iter().any(|heir| heir.gained(&old.name));
            let all_left = declared_elsewhere || !tests.is_empty() && tests.into_iter().all(left);
            if let Some(&end) = self.after.ends.get(&old.container).filter(|_| !all_left) {
                splices.push((end..end, text(&self.before, old)));
            }
        }
        splices
    }

    fn doc_splices(&self, new: &Doc, donors: &[&Self]) -> Vec<Splice> {
        let namesakes = |source: &'_ Source| source.docs.iter().filter(|doc| doc.item == new.item).count();
        let nth = self.after.docs.iter().filter(|doc| doc.item == new.item).position(|doc| std::ptr::eq(doc, new));
        let homes = [self].into_iter().chain(donors.iter().copied().filter(|_| !new.item.starts_with('!')));
        let Some(home) = homes.map(|pair| &pair.before).find(|source| namesakes(source) > 0) else { return Vec::new() };
        let old = home.docs.iter().filter(|doc| doc.item == new.item).nth(nth.unwrap_or(0));
        let still_there =
            |example: &String| self.after.docs.iter().any(|doc| doc.item == new.item && doc.examples.contains(example));
        let Some(old) = old.filter(|old| !old.examples.iter().all(still_there)) else { return Vec::new() };
        let mut original: String = old.ranges.iter().map(|range| format!("{}\n", &home.text[range.clone()])).collect();
        new.ranges.iter().map(|range| (range.clone(), std::mem::take(&mut original))).collect()
    }
}

/// The items of a test module, or else the item itself.
fn parts(item: &TestItem) -> &[TestItem] {
    if item.children.is_empty() { std::slice::from_ref(item) } else { &item.children }
}

fn leaves(source: &Source) -> impl Iterator<Item = &TestItem> {
    source.tests.iter().flat_map(parts)
}

fn text(source: &Source, item: &TestItem) -> String {
    format!("\n{}\n", &source.text[item.range.clone()])
}

/// The text of a file's tests alone.
pub fn test_text(source: &Source) -> String {
    source.tests.iter().map(|item| text(source, item)).collect()
}

/// The text of a file without its tests.
pub fn code_text(source: &Source) -> String {
    let starts = [0].into_iter().chain(source.tests.iter().map(|item| item.range.end));
    let ends = source.tests.iter().map(|item| item.range.start).chain([source.text.len()]);
    starts.zip(ends).filter_map(|(start, end)| source.text.get(start..end)).collect()
}

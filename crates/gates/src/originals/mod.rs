//! Builds the tree that has the change's code with the base's tests and runner configuration.

mod manifests;
mod rust_source;
mod rust_tests;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use metacore_contracts::evidence::Finding;
use metacore_contracts::rules::Rules;
use metacore_contracts::{Change, ChangeKind, CommitId, EntryKind, RepoPath, Scope};
use metacore_core::judge::{self, Edit, Report, Role, Roles};
use metacore_git::{Graft, Store};

use self::manifests::Merged;
use self::rust_source::{Source, examples};
use self::rust_tests::{Pair, code_text, test_text};
use crate::error::Result;
use crate::files::{self, Content};
use crate::kept::subtrees;

/// For all the test sources of one change that are held in memory.
const MOST_EDIT_BYTES: usize = 64 << 20;
/// The files at the root in which a runner's hooks may be named.
const SETTINGS_FILES: &str = "conftest.py tests/conftest.py pytest.ini pytest.toml pyproject.toml setup.cfg tox.ini \
    jest.config.js jest.config.cjs jest.config.mjs jest.config.ts jest.config.json vitest.config.js vitest.config.mjs \
    vitest.config.ts vitest.config.mts vite.config.js vite.config.ts .mocharc.js .mocharc.cjs .mocharc.json \
    node.config.json";

#[derive(Default)]
pub struct Originals {
    /// `None` when the change has the base's tests and runner configuration as they were.
    pub commit: Option<CommitId>,
    pub runner_too: bool,
    pub edits: Vec<Edit>,
    pub permitted: Vec<Edit>,
    pub runner_permitted: bool,
    pub tampering: Vec<Finding>,
}

pub struct Builder<'a> {
    store: &'a Store,
    base: CommitId,
    commit: CommitId,
    /// `changes_tests`.
    permitted: Scope,
    grafts: Vec<(RepoPath, Graft)>,
    parents: HashMap<(CommitId, RepoPath), Option<Source>>,
    held_bytes: usize,
    found: Originals,
}

impl<'a> Builder<'a> {
    pub fn new(store: &'a Store, base: CommitId, commit: CommitId, changes_tests: &[String]) -> Result<Self> {
        let (permitted, grafts, parents, found) =
            (Scope::new(changes_tests)?, Vec::new(), HashMap::new(), Originals::default());
        Ok(Self { store, base, commit, permitted, grafts, parents, held_bytes: 0, found })
    }

    /// `report` is the base's.
    pub fn build(mut self, rules: &Rules, changes: &[Change], report: Option<&Report>) -> Result<Originals> {
        let (mut rust, mut rust_tests, mut documented) = (Vec::new(), Vec::new(), Vec::new());
        for (change, role) in changes.iter().zip(self.roles(rules, changes, report)?) {
            match role {
                Role::Rust if self.is_test_module(change)? => rust_tests.push(change),
                Role::Rust => rust.extend(self.parse(change)?.map(|pair| (change, pair))),
                Role::Test => self.test(change)?,
                Role::Runner => self.runner(change, self.as_on_base(change)),
                Role::Manifest(manifest) => self.manifest(change, manifest)?,
                Role::Code if judge::is_source(&change.path) => documented.extend(self.code(change)?),
                Role::Code if self.lost_a_doc_test(change)? => self.test(change)?,
                Role::Code => {}
            }
        }
        self.found.tampering.extend(report.into_iter().flat_map(|report| judge::edited_doctests(report, &documented)));
        self.rust_sources(&rust);
        self.found.tampering.retain(|finding| !self.permitted.contains(&finding.subject.as_str().into()));
        self.rust_test_modules(&rust_tests)?;
        if !self.grafts.is_empty() {
            self.found.commit = Some(self.store.graft(self.commit, self.grafts)?);
        }
        Ok(self.found)
    }

    fn roles(&self, rules: &Rules, changes: &[Change], base: Option<&Report>) -> Result<Vec<Role>> {
        let text = |path: &str| Ok(files::read(self.store, self.base, &path.into())?.text().unwrap_or_default());
        let mut settings = SETTINGS_FILES.split(' ').map(text).collect::<Result<Vec<String>>>()?;
        let package: serde_json::Value = serde_json::from_str(&text("package.json")?).unwrap_or_default();
        settings.extend(["jest", "mocha", "ava"].map(|runner| package[runner].to_string()));
        let run = rules.tests().map_or("", |spec| &spec.run);
        let commands = judge::with_scripts_called(run, |name| package["scripts"][name].as_str());
        Ok(Roles { keep: &subtrees(&rules.keep)?, commands: &commands, settings: &settings, base }.of(changes))
    }

    fn sides(&self, change: &Change) -> Result<(Content, Content)> {
        Ok((files::read(self.store, self.base, &change.path)?, files::read(self.store, self.commit, &change.path)?))
    }

    fn as_on_base(&self, change: &Change) -> Graft {
        if change.kind == ChangeKind::Added { Graft::Remove } else { Graft::From(self.base) }
    }

    fn edit(&mut self, path: &RepoPath, before: String, after: String) {
        self.held_bytes += before.len() + after.len();
        let (before, after) = if self.held_bytes > MOST_EDIT_BYTES { Default::default() } else { (before, after) };
        let edits = if self.permitted.contains(path) { &mut self.found.permitted } else { &mut self.found.edits };
        edits.push(Edit { path: path.clone(), before, after });
    }

    fn graft(&mut self, path: &RepoPath, graft: Graft) {
        if !self.permitted.contains(path) {
            self.grafts.push((path.clone(), graft));
        }
    }

    fn test(&mut self, change: &Change) -> Result<()> {
        /// Opens the tests that Vitest allows at the end of a source file.
        const IN_SOURCE: &str = "if (import.meta.vitest)";
        let (before, after) = self.sides(change)?;
        let (before, after) = (before.text().unwrap_or_default(), after.text().unwrap_or_default());
        let graft = match before.find(IN_SOURCE).filter(|_| change.kind == ChangeKind::Modified) {
            Some(at) => Graft::Text([after.split(IN_SOURCE).next().unwrap_or_default(), &before[at..]].concat().into()),
            None => self.as_on_base(change),
        };
        self.edit(&change.path, before, after);
        self.graft(&change.path, graft);
        Ok(())
    }

    /// Whether this is a Markdown file that its crate includes as documentation, and an example in it was edited.
    fn lost_a_doc_test(&self, change: &Change) -> Result<bool> {
        let path = change.path.to_string();
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if change.kind != ChangeKind::Modified || !name.ends_with(".md") {
            return Ok(false);
        }
        let text =
            |commit, path: &str| files::read(self.store, commit, &path.into()).map(|it| it.text().unwrap_or_default());
        let roots = text(self.base, &format!("{folder}src/lib.rs"))? + &text(self.base, &format!("{folder}lib.rs"))?;
        let is_included = roots.lines().any(|line| line.contains("doc = include_str!") && line.contains(name));
        let kept = examples(&text(self.commit, &path)?);
        Ok(is_included && !examples(&text(self.base, &path)?).iter().all(|example| kept.contains(example)))
    }

    /// Returns the file if it may hold doctests.
    fn code(&mut self, change: &Change) -> Result<Option<Edit>> {
        let (before, after) = self.sides(change)?;
        self.found.tampering.extend(judge::reaches_for_the_runner(&change.path, before.bytes(), after.bytes()));
        let is_python = change.path.as_bytes().ends_with(b".py");
        let [before, after] = [before, after].map(|side| side.text().filter(|text| is_python && text.contains(">>>")));
        let edit = |(before, after)| Edit { path: change.path.clone(), before, after };
        Ok((before.is_some() || after.is_some())
            .then(|| (before.unwrap_or_default(), after.unwrap_or_default()))
            .map(edit))
    }

    fn runner(&mut self, change: &Change, graft: Graft) {
        let permitted = self.permitted.contains(&change.path);
        self.found.runner_permitted |= permitted;
        self.found.runner_too |= !permitted;
        self.graft(&change.path, graft);
    }

    fn manifest(&mut self, change: &Change, manifest: judge::Manifest) -> Result<()> {
        let (before, after) = self.sides(change)?;
        // A link or a huge file would be read by the runner and not by us.
        let opaque = change.kind != ChangeKind::Deleted && after.text().is_none();
        match manifests::merge(manifest, before.text().as_deref(), after.text().as_deref()) {
            Merged::AsChanged if !opaque => {}
            Merged::Text(text) if !opaque => self.runner(change, Graft::Text(text.into_bytes())),
            _ => self.runner(change, self.as_on_base(change)),
        }
        Ok(())
    }

    /// Whether a file is a module that is compiled only for tests, by its own word or a parent's.
    fn is_test_module(&mut self, change: &Change) -> Result<bool> {
        let commit = if change.kind == ChangeKind::Added { self.commit } else { self.base };
        let path = change.path.to_string();
        let mut module = path.trim_end_matches(".rs").trim_end_matches("/mod");
        while let Some((folder, name)) = module.rsplit_once('/') {
            for parent in
                [".rs", "/mod.rs", "/lib.rs", "/main.rs"].map(|file| RepoPath::from(&*format!("{folder}{file}")))
            {
                let key = (commit, parent);
                if !self.parents.contains_key(&key) {
                    let text = files::read(self.store, commit, &key.1)?.text().filter(|text| text.contains("test"));
                    self.parents.insert(key.clone(), text.and_then(|text| Source::parse(&text)));
                }
                if self.parents[&key].as_ref().is_some_and(|parent| parent.declares_test_module(name)) {
                    return Ok(true);
                }
            }
            module = folder;
        }
        let own = files::read(self.store, commit, &change.path)?.text().filter(|text| text.contains("#![cfg("));
        Ok(own.and_then(|text| Source::parse(&text)).is_some_and(|source| source.is_all_tests))
    }

    fn parse(&mut self, change: &Change) -> Result<Option<Pair>> {
        let (before, after) = self.sides(change)?;
        let parse = |content: &Content| match content {
            Content::Absent => Some(Source::default()),
            content => Source::parse(&content.text()?),
        };
        let is_link = change.entry == EntryKind::Symlink && change.kind != ChangeKind::Deleted;
        let old = parse(&before).unwrap_or_default();
        let Some(new) = parse(&after).filter(|_| !is_link) else {
            let had_tests = !old.tests.is_empty() || old.docs.iter().any(|doc| !doc.examples.is_empty());
            if had_tests {
                let why = "this file held tests and cannot be parsed now, so they cannot be run as the base wrote them";
                self.found.tampering.push(Finding::new(&change.path, why));
            }
            return Ok(None);
        };
        Ok(Some(Pair { before: old, after: new }))
    }

    fn rust_sources(&mut self, files: &[(&Change, Pair)]) {
        let all: Vec<&Pair> = files.iter().map(|(_, pair)| pair).collect();
        for (change, pair) in files {
            let (before, after) = (code_text(&pair.before), code_text(&pair.after));
            self.found.tampering.extend(judge::reaches_for_the_runner(
                &change.path,
                before.as_bytes(),
                after.as_bytes(),
            ));
            let (before, after) = (test_text(&pair.before), test_text(&pair.after));
            if before != after || self.permitted.contains(&change.path) {
                self.edit(&change.path, before, after);
            }
            if let Some(text) = pair.with_original_tests(&all).filter(|_| change.kind != ChangeKind::Deleted) {
                self.graft(&change.path, Graft::Text(text.into_bytes()));
            }
        }
    }

    fn rust_test_modules(&mut self, modules: &[&Change]) -> Result<()> {
        let deleted = || modules.iter().filter(|change| change.kind == ChangeKind::Deleted);
        for change in modules {
            // A module of tests that moved with its parent is declared there, so it has to stay, as it was written.
            let moved = deleted()
                .find(|old| change.kind == ChangeKind::Added && old.path.file_name() == change.path.file_name());
            match moved.map(|old| files::read(self.store, self.base, &old.path)).transpose()? {
                Some(Content::Bytes(original)) => {
                    let after = files::read(self.store, self.commit, &change.path)?;
                    self.edit(&change.path, String::new(), after.text().unwrap_or_default());
                    self.graft(&change.path, Graft::Text(original));
                }
                _ => self.test(change)?,
            }
        }
        Ok(())
    }
}

/// How many lines of a Rust source file are tests.
pub fn test_lines(text: &str) -> u64 {
    Source::parse(text).map_or(0, |source| test_text(&source).lines().filter(|line| !line.is_empty()).count() as u64)
}

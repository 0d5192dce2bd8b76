//! Python's doctests. They cannot be taken out of a changed file and run apart, so they must stay as written.

use metacore_contracts::evidence::Finding;
use metacore_contracts::text::clip;

use super::definitions::Edit;
use super::run::Report;

/// A finding for each of these changed Python files that lost an example which the base's run checked.
pub fn edited_doctests(base: &Report, edits: &[Edit]) -> Vec<Finding> {
    let kept: Vec<String> = edits.iter().flat_map(|edit| examples(&edit.after)).collect();
    let finding = |edit: &Edit| {
        let path = edit.path.to_string();
        let lost = examples(&edit.before).into_iter().find(|example| !kept.contains(example))?;
        let was_run = base.tests().any(|case| case.lives_in(&path));
        was_run.then(|| Finding::new(path, format!("a doctest was changed or removed: `{}`", clip(&lost, 200))))
    };
    edits.iter().filter_map(finding).collect()
}

/// Each `>>>` line with the output that it expects.
fn examples(text: &str) -> Vec<String> {
    let (mut examples, mut open) = (Vec::<String>::new(), false);
    for line in text.lines().map(str::trim) {
        let inside = line.trim_end_matches("\"\"\"").trim_end_matches("'''");
        match examples.last_mut() {
            _ if line.starts_with(">>>") => examples.push(inside.to_owned()),
            Some(example) if open && !inside.is_empty() => *example += &format!(" {inside}"),
            _ => {}
        }
        open = (open || line.starts_with(">>>")) && !line.is_empty() && inside == line;
    }
    examples
}

//! A task's diff, file by file, with what a person should know of each path.

use bstr::ByteSlice;
use metacore_contracts::{Change, ChangeKind, EntryKind, RepoPath, TaskId};
use metacore_core::judge::marks;
use metacore_core::{Action, Caller};

use crate::api::{Changes, FileChange};
use crate::{Engine, Result, blocking};

const MAX_CHANGES_BYTES: usize = 8 << 20;

impl Engine {
    pub async fn changes(&self, caller: Caller, id: TaskId) -> Result<Changes> {
        let task = self.task_for(caller, Action::Read, id)?;
        let (diff, rulebook) = (self.diff_of(&task, MAX_CHANGES_BYTES).await?, self.supervisor.rulebook(&task));
        blocking(move || {
            let files = files(&diff, &task.scope, &rulebook.rules.protected);
            Result::<_>::Ok(Changes { commit: task.head(), files, cut: diff.len() >= MAX_CHANGES_BYTES })
        })
        .await
    }
}

/// A line of a hunk begins with a sign, so no content can pose as the start of a file.
const FILE_START: &str = "diff --git ";

fn files(diff: &[u8], scope: &[String], protected: &[String]) -> Vec<FileChange> {
    let sections = diff.strip_prefix(FILE_START.as_bytes()).into_iter();
    let separator = format!("\n{FILE_START}");
    let (mut files, ends): (Vec<_>, Vec<_>) = sections.flat_map(|all| all.split_str(&separator)).map(file).unzip();
    // Both ends of a rename count.
    let change = |path| Change { path, kind: ChangeKind::Modified, entry: EntryKind::File };
    let marks = marks(scope, protected, &ends.into_iter().flatten().map(change).collect::<Vec<_>>());
    for (file, of_both_ends) in files.iter_mut().zip(marks.chunks(2)) {
        file.marks = of_both_ends.iter().flatten().copied().collect();
    }
    files
}

/// One file of git's patch format, and its path before and after.
fn file(section: &[u8]) -> (FileChange, [RepoPath; 2]) {
    let (head, hunks) = section.find("\n@@ ").map_or((section, &b""[..]), |at| (&section[..at], &section[at + 1..]));
    let field = |name: &str| head.lines().skip(1).find_map(|line| line.strip_prefix(name.as_bytes()));
    let unquote = |name: &[u8]| gix_quote::ansi_c::undo(name.as_bstr()).map_or(name.to_vec(), |(it, _)| it.to_vec());
    // Unless the file was renamed, the line has one name twice, as `a/NAME b/NAME`.
    let names = head.lines().next().unwrap_or_default();
    let named = unquote(&names[..names.len() / 2]).get("a/".len()..).unwrap_or_default().to_vec();
    let [from, to] = ["rename from ", "rename to "].map(|end| RepoPath(field(end).map_or(named.clone(), unquote)));

    let text = |name| field(name).map(|value| value.to_str_lossy().into_owned());
    let lines = |sign| hunks.lines().filter(|line| line.first() == Some(&sign)).count();
    let file = FileChange {
        path: to.to_string(),
        renamed_from: (from != to).then(|| from.to_string()),
        is_new: field("new file mode ").is_some(),
        is_deleted: field("deleted file mode ").is_some(),
        is_binary: field("Binary files ").is_some(),
        mode: text("new mode ").or(text("new file mode ").filter(|mode| mode != "100644")),
        marks: Default::default(),
        added: lines(b'+'),
        removed: lines(b'-'),
        hunks: hunks.to_str_lossy().into_owned(),
    };
    (file, [from, to])
}

#[cfg(test)]
mod tests {
    use metacore_core::judge::Mark;

    use super::*;

    const DIFF: &str = r#"diff --git "a/src/caf\303\251 b/x" "b/src/caf\303\251 b/x"
new file mode 100755
--- /dev/null
+++ "b/src/caf\303\251 b/x"
@@ -0,0 +1,2 @@
+diff --git a/fake b/fake
+rename to fake
diff --git a/locked/a b b/src/a_test.go
similarity index 100%
rename from locked/a b
rename to src/a_test.go
diff --git a/src/a b.png b/src/a b.png
deleted file mode 100644
Binary files a/src/a b.png and /dev/null differ
"#;

    #[test]
    fn odd_names_renames_and_content_that_looks_like_a_header_are_read_as_git_meant_them() {
        let [script, moved, picture] = &files(DIFF.as_bytes(), &["src".into()], &["locked".into()])[..] else {
            panic!("there are three files")
        };
        assert_eq!((&*script.path, script.added, script.mode.as_deref()), ("src/café b/x", 2, Some("100755")));
        assert!(script.marks.is_empty() && script.is_new);
        assert_eq!((&*moved.path, moved.renamed_from.as_deref()), ("src/a_test.go", Some("locked/a b")));
        assert_eq!(moved.marks, [Mark::OutOfScope, Mark::Protected, Mark::Test].into());
        assert!(picture.path == "src/a b.png" && picture.is_binary && picture.is_deleted);
    }

    #[test]
    fn a_diff_that_was_cut_anywhere_is_read_as_far_as_it_goes() {
        let counts: Vec<_> = (0..=DIFF.len()).map(|end| files(&DIFF.as_bytes()[..end], &[], &[]).len()).collect();
        assert!(counts.is_sorted() && counts[0] == 0 && counts[DIFF.len()] == 3);
    }
}

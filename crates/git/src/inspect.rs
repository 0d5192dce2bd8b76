//! Reading commits, and what changed between two of them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use gix::ObjectId;
use imara_diff::{Algorithm, InternedInput};
use metacore_contracts::{Change, ChangeKind, CommitId, EntryKind, RepoPath, TreeId};

use crate::error::{At, Error, Result};
use crate::objects::{Objects, bytes_of, commit_id, oid};
use crate::program::{LONG_DEADLINE, parse_id};
use crate::store::Store;
use crate::tree::{self, Delta, Item, Shape};

/// A larger file counts as binary without being read.
const MAX_TEXT_BYTES: u64 = 32 << 20;
/// How far git looks for the NUL that makes a file binary.
const SNIFFED_BYTES: usize = 8000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: RepoPath,
    pub kind: EntryKind,
    pub id: [u8; 20],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lines {
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
    /// How much the file grew, or all of it when it is binary.
    pub new_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    pub bytes: Vec<u8>,
    /// Nothing was cut, and no new binary content was left unshown.
    pub whole: bool,
}

/// A commit's trailers, as keys and values.
pub type Trailers = Vec<(String, String)>;

impl Store {
    pub fn tree_of(&self, commit: CommitId) -> Result<TreeId> {
        Ok(TreeId(bytes_of(self.objects.root(commit)?)))
    }

    pub(crate) fn item(&self, commit: CommitId, path: &[u8]) -> Result<Option<Item>> {
        tree::lookup(&self.objects, self.objects.root(commit)?, path)
    }

    /// The content of a regular file, or `None` when there is none at `path`.
    pub fn read(&self, commit: CommitId, path: &RepoPath, max_bytes: usize) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.item(commit, &path.0)?.filter(|item| item.is_file()) else { return Ok(None) };
        if self.objects.size(file.id)? > max_bytes as u64 {
            return Err(Error::TooLarge { path: path.clone(), limit: max_bytes as u64 });
        }
        Ok(Some(Arc::unwrap_or_clone(self.objects.blob(file.id)?)))
    }

    /// The id of the file, folder or submodule at `path`.
    pub fn entry_id(&self, commit: CommitId, path: &RepoPath) -> Result<Option<[u8; 20]>> {
        Ok(self.item(commit, &path.0)?.map(|item| bytes_of(item.id)))
    }

    /// Everything at or below `under`, with paths from the root. The empty path lists all.
    pub fn list(&self, commit: CommitId, under: &RepoPath) -> Result<Vec<Entry>> {
        let under = under.0.trim_suffix(b"/");
        let entry = |path, item: Item| Entry { path: RepoPath(path), kind: item.kind(), id: bytes_of(item.id) };
        Ok(match self.item(commit, under)? {
            Some(item) if item.is_tree() => {
                let leaves = tree::leaves(&self.objects, item.id)?.into_iter();
                leaves.map(|(path, item)| entry(tree::join(under, &path.0), item)).collect()
            }
            item => item.map(|item| entry(under.to_vec(), item)).into_iter().collect(),
        })
    }

    pub(crate) fn deltas(&self, base: CommitId, commit: CommitId) -> Result<Vec<Delta>> {
        tree::diff(&self.objects, self.objects.root(base)?, self.objects.root(commit)?)
    }

    /// Every path that differs. A rename is a deletion and an addition.
    pub fn changes(&self, base: CommitId, commit: CommitId) -> Result<Vec<Change>> {
        Ok(self.deltas(base, commit)?.into_iter().map(change).collect())
    }

    /// The size of each change, whatever `.gitattributes` says. A file moved unchanged counts 0.
    pub fn line_counts(&self, base: CommitId, commit: CommitId) -> Result<Vec<(Change, Lines)>> {
        let deltas = self.deltas(base, commit)?;
        let moved = moved_unchanged(&deltas);
        let count = |(delta, moved): (Delta, bool)| {
            let lines = if moved { Lines::default() } else { self.count_lines(&delta)? };
            Ok((change(delta), lines))
        };
        deltas.into_iter().zip(moved).map(count).collect()
    }

    fn count_lines(&self, delta: &Delta) -> Result<Lines> {
        if delta.old.map(|item| item.id) == delta.new.map(|item| item.id) {
            return Ok(Lines::default());
        }
        let (Some(old), Some(new)) = (self.text(delta.old)?, self.text(delta.new)?) else {
            let blob = delta.new.filter(|item| item.shape != Shape::Commit);
            let new_bytes = blob.map_or(Ok(0), |item| self.objects.size(item.id))?;
            return Ok(Lines { binary: true, new_bytes, ..Lines::default() });
        };
        let diff = imara_diff::Diff::compute(Algorithm::Myers, &InternedInput::new(old.as_slice(), new.as_slice()));
        let new_bytes = new.len().saturating_sub(old.len()) as u64;
        Ok(Lines {
            added: diff.count_additions().into(),
            removed: diff.count_removals().into(),
            binary: false,
            new_bytes,
        })
    }

    /// `None` for binary content.
    fn text(&self, item: Option<Item>) -> Result<Option<Arc<Vec<u8>>>> {
        Ok(match item {
            None => Some(Arc::default()),
            Some(Item { shape: Shape::Commit, id }) => Some(Arc::new(id.to_string().into())),
            Some(Item { id, .. }) if self.objects.size(id)? > MAX_TEXT_BYTES => None,
            Some(Item { id, .. }) => {
                Some(self.objects.blob(id)?).filter(|bytes| !bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0))
            }
        })
    }

    /// A unified diff of at most `max_bytes`. No attribute or diff driver can hide anything from it.
    pub fn diff(&self, base: CommitId, commit: CommitId, max_bytes: usize) -> Result<Diff> {
        let counts = self.line_counts(base, commit)?;
        let hides_binary = counts.iter().any(|(change, lines)| lines.binary && change.kind != ChangeKind::Deleted);
        let diff = self.git(&["diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"]);
        let diff =
            diff.set("core.attributesFile", "/dev/null").set("core.bigFileThreshold", MAX_TEXT_BYTES.to_string());
        let diff = diff.env("GIT_ATTR_NOSYSTEM", "1").args([base.to_string(), commit.to_string()]);
        let output = diff.max_output(max_bytes).output()?.success()?;
        Ok(Diff { whole: !output.cut && !hides_binary, bytes: output.stdout })
    }

    /// Text from which `git apply` rebuilds `commit` on `base`, or `None` if that takes more than `max_bytes`.
    pub fn patch(&self, base: CommitId, commit: CommitId, max_bytes: usize) -> Result<Option<String>> {
        let write = |attributes: &Path| {
            let diff = self.git(&["diff-tree", "-p", "--binary", "--no-ext-diff", "--no-textconv"]);
            let diff = diff.set("core.attributesFile", attributes).set("core.quotePath", "true");
            let output = diff.args([base.to_string(), commit.to_string()]).max_output(max_bytes).output()?.success()?;
            Ok(String::from_utf8(output.stdout).ok().filter(|_| !output.cut))
        };
        if let text @ Some(_) = write("/dev/null".as_ref())? {
            return Ok(text);
        }
        // Written as binary, a file that is not UTF-8 becomes text too.
        let scratch = self.scratch()?;
        let attributes = scratch.path().join("attributes");
        std::fs::write(&attributes, "* binary\n").at(&attributes)?;
        write(&attributes)
    }

    /// Whether `newer` is `older` or descends from it.
    pub fn is_ancestor(&self, older: CommitId, newer: CommitId) -> Result<bool> {
        Ok(self.merge_base(older, newer)? == Some(older))
    }

    pub(crate) fn merge_base(&self, one: CommitId, other: CommitId) -> Result<Option<CommitId>> {
        // The search would take a missing commit for an unrelated one.
        self.objects.root(one)?;
        self.objects.root(other)?;
        let base = self.objects.search(|repo| repo.merge_base(oid(one), oid(other)).map(|id| id.map(gix::Id::detach)));
        Ok(base.map_err(Error::unreadable)?.map(commit_id))
    }

    /// The `Metacore-*` trailers of each commit of the branch that has any, newest first.
    pub fn trailers(&self, branch: &str) -> Result<Vec<(CommitId, Trailers)>> {
        let format = "--format=%H%n%(trailers:only,unfold,key_value_separator=:)";
        let log = self.git(&["log", "-z", "--no-show-signature", "--encoding=UTF-8", "--grep=^Metacore-", format]);
        let log = log
            .set("grep.patternType", "basic")
            .set("trailer.separators", ":")
            .arg(self.tip(branch)?.to_string())
            .arg("--");
        let mut commits = Vec::new();
        for record in log.deadline(LONG_DEADLINE).run()?.to_str_lossy().split_terminator('\0') {
            let (id, lines) = record.split_once('\n').unwrap_or((record, ""));
            let ours =
                lines.lines().filter_map(|line| line.split_once(':')).filter(|(key, _)| key.starts_with("Metacore-"));
            let trailers: Trailers = ours.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect();
            if !trailers.is_empty() {
                commits.push((commit_id(parse_id(id.as_bytes())?), trailers));
            }
        }
        Ok(commits)
    }
}

fn change(Delta { path, old, new }: Delta) -> Change {
    let kind = match (old, new) {
        (None, _) => ChangeKind::Added,
        (_, None) => ChangeKind::Deleted,
        _ => ChangeKind::Modified,
    };
    Change { path, kind, entry: new.or(old).map_or(EntryKind::File, Item::kind) }
}

/// Pairs each deleted file with at most one added file of the same content, so that copies still count.
fn moved_unchanged(deltas: &[Delta]) -> Vec<bool> {
    let mut deleted: HashMap<ObjectId, Vec<usize>> = HashMap::new();
    for (at, delta) in deltas.iter().enumerate() {
        if let (Some(old), None) = (delta.old, delta.new) {
            deleted.entry(old.id).or_default().push(at);
        }
    }
    let mut moved = vec![false; deltas.len()];
    for (at, delta) in deltas.iter().enumerate().filter(|(_, delta)| delta.old.is_none()) {
        if let Some(origin) = delta.new.and_then(|new| deleted.get_mut(&new.id)?.pop()) {
            (moved[at], moved[origin]) = (true, true);
        }
    }
    moved
}

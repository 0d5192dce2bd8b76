//! Changes that are unsafe to check out, whatever their scope.

use std::collections::{HashMap, HashSet};
use std::fmt;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::validate::path::component;
use metacore_contracts::{CommitId, RepoPath};
use unicode_normalization::UnicodeNormalization;

use crate::attributes::{self, MAX_ATTRIBUTES_BYTES};
use crate::error::Result;
use crate::objects::Objects;
use crate::store::Store;
use crate::tree::{self, Delta, Item, Shape};

const MAX_FILE_BYTES: u64 = 50_000_000;
/// As in Linux.
const MAX_LINK_HOPS: usize = 40;
const MAX_LINK_BYTES: u64 = 4095;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// One name on a file system that ignores case or Unicode form.
    CaseTwin(RepoPath),
    EscapingLink,
    GitFolder,
    Large {
        bytes: u64,
    },
    NestedRepository,
    UnknownSubmoduleCommit,
    /// Attributes under which a checkout holds other text than the diff shows.
    RewritingAttributes,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CaseTwin(twin) => write!(f, "has the same name as `{twin}` on a file system that ignores case"),
            Self::EscapingLink => f.write_str("is a symbolic link that leads out of the repository's files"),
            Self::GitFolder => f.write_str("has a name that git keeps for itself"),
            Self::Large { bytes } => {
                write!(f, "is {} MB, above the limit of {} MB", bytes.div_ceil(1_000_000), MAX_FILE_BYTES / 1_000_000)
            }
            Self::NestedRepository => f.write_str("is a repository inside the repository"),
            Self::UnknownSubmoduleCommit => f.write_str("points at a commit that the submodule's repository lacks"),
            Self::RewritingAttributes => f.write_str(
                "sets `filter`, `ident` or `working-tree-encoding`, which change files as they are checked out",
            ),
        }
    }
}

impl Store {
    /// What `commit` adds that is unsafe. What `base` already had is not held against it.
    pub fn hazards(&self, base: CommitId, commit: CommitId) -> Result<Vec<(RepoPath, Hazard)>> {
        let (old, new) = (self.objects.root(base)?, self.objects.root(commit)?);
        let mut found = self.case_twins(b"", old, new)?;
        for delta in tree::diff_with_trees(&self.objects, old, new)? {
            let Some(item) = delta.new else { continue };
            if item.is_tree() {
                found.extend(self.case_twins(&delta.path.0, tree::subtree(delta.old), item.id)?);
            }
            if let Some(hazard) = self.hazard(new, &delta, item)? {
                found.push((delta.path, hazard));
            }
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    fn hazard(&self, root: ObjectId, delta: &Delta, item: Item) -> Result<Option<Hazard>> {
        let is_new = delta.old.is_none_or(|old| old.shape != item.shape);
        if is_new && is_reserved(delta.path.file_name(), item.shape) {
            return Ok(Some(Hazard::GitFolder));
        }
        Ok(match item.shape {
            Shape::Tree => None,
            Shape::Commit if is_new => Some(Hazard::NestedRepository),
            Shape::Commit => {
                self.obtain_submodule(&delta.path, item.id).is_err().then_some(Hazard::UnknownSubmoduleCommit)
            }
            Shape::Link => self.escapes(root, &delta.path.0)?.then_some(Hazard::EscapingLink),
            Shape::Blob | Shape::BlobExecutable => {
                let (bytes, old) = (self.objects.size(item.id)?, delta.old.filter(|old| old.is_file()));
                if bytes > MAX_FILE_BYTES && old.map_or(Ok(0), |old| self.objects.size(old.id))? <= MAX_FILE_BYTES {
                    Some(Hazard::Large { bytes })
                } else if delta.path.file_name() == attributes::FILE && bytes <= MAX_ATTRIBUTES_BYTES {
                    let before = old.map(|old| self.objects.blob(old.id)).transpose()?.unwrap_or_default();
                    attributes::adds_rewriting(&before, &self.objects.blob(item.id)?)
                        .then_some(Hazard::RewritingAttributes)
                } else {
                    None
                }
            }
        })
    }

    fn case_twins(&self, folder: &[u8], old: ObjectId, new: ObjectId) -> Result<Vec<(RepoPath, Hazard)>> {
        let (old, new) = (self.objects.tree(old)?, self.objects.tree(new)?);
        let (old, new) = (old.rows()?, new.rows()?);
        let added = tree::differing(&old, &new).into_iter().filter(|pair| tree::find(&old, pair.name).is_none());
        let added: HashSet<_> = added.map(|pair| pair.name).collect();
        let mut by_folded: HashMap<_, Vec<_>> = HashMap::new();
        for row in new.iter().filter(|_| !added.is_empty()) {
            by_folded.entry(fold(row.name)).or_default().push(row.name);
        }
        let path = |name| RepoPath(tree::join(folder, name));
        let twin_of = |name| by_folded[&fold(name)].iter().copied().find(|other| *other != name);
        Ok(added.iter().filter_map(|name| Some((path(name), Hazard::CaseTwin(path(twin_of(*name)?))))).collect())
    }

    /// Resolves the path as a kernel would, since `a -> .` makes `a/..` leave although it reads as staying.
    fn escapes(&self, root: ObjectId, path: &[u8]) -> Result<bool> {
        let parts = |path: &[u8]| path.rsplit_str("/").map(<[u8]>::to_vec).collect::<Vec<_>>();
        let (mut ahead, mut behind, mut hops) = (parts(path), Vec::<ObjectId>::new(), 0);
        while let Some(name) = ahead.pop() {
            match &name[..] {
                b"" | b"." => {}
                b".." if behind.pop().is_some() => {}
                _ if is_reserved(&name, Shape::Tree) => return Ok(true),
                _ => match tree::find(&self.objects.tree(*behind.last().unwrap_or(&root))?.rows()?, &name) {
                    Some(Item { shape: Shape::Link, id }) => {
                        hops += 1;
                        if hops > MAX_LINK_HOPS || self.objects.size(id)? > MAX_LINK_BYTES {
                            return Ok(true);
                        }
                        let target = self.objects.blob(id)?;
                        if target.starts_with(b"/") {
                            return Ok(true);
                        }
                        ahead.extend(parts(&target));
                    }
                    item => behind.push(tree::subtree(item)),
                },
            }
        }
        Ok(false)
    }
}

/// `..`, and `.git` as any file system might spell it, such as `.GIT`, `git~1` or with invisible letters.
fn is_reserved(name: &[u8], shape: Shape) -> bool {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mode = (shape == Shape::Link).then_some(component::Mode::Symlink);
    let is_refused = |part: &[u8]| !part.is_empty() && component(part.as_bstr(), mode, options).is_err();
    !tree::is_safe_name(name) || name.split_str("\\").any(is_refused)
}

fn fold(name: &[u8]) -> Vec<u8> {
    match name.to_str() {
        Ok(text) if !text.is_ascii() => text.to_uppercase().to_lowercase().nfd().collect::<String>().into(),
        _ => name.to_ascii_lowercase(),
    }
}

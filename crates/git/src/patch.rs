//! Applying a diff to a tree. Git is shown only the files that the diff names, so the cost follows the change and
//! not the repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::index::entry::{Flags, Stat};
use metacore_contracts::RepoPath;

use crate::error::{At, Error, Result};
use crate::objects::{Batch, Objects, SHA1};
use crate::store::Store;
use crate::tree::{self, Item};

const NAMING_LINES: [&str; 6] = ["--- ", "+++ ", "rename from ", "rename to ", "copy from ", "copy to "];

type Names = BTreeSet<Vec<u8>>;
type Files = BTreeMap<Vec<u8>, Item>;

impl Store {
    pub(crate) fn apply(&self, batch: &mut Batch<'_>, root: ObjectId, mut diff: String) -> Result<ObjectId> {
        if diff.trim().is_empty() {
            return Ok(root);
        } else if !diff.ends_with('\n') {
            diff.push('\n');
        }
        let (names, mut before, scratch) = (names_in(&diff), Files::new(), self.scratch()?);
        gather(&self.objects, root, b"", &names, &mut before)?;
        let index = scratch.path().join("index");
        write_index(&index, &before)?;

        let apply = self.git(&["apply", "--cached", "--whitespace=nowarn", "--no-ignore-whitespace"]);
        let apply = apply.env("GIT_INDEX_FILE", &index).set("core.splitIndex", "false").set("core.fsync", "objects");
        apply.input(diff.as_bytes()).run().map_err(|e| e.meaning(Error::BadDiff))?;

        let after = read_index(&index)?;
        let mut edits: Vec<_> =
            before.keys().filter(|path| !after.contains_key(*path)).map(|path| (&path[..], None)).collect();
        for (path, item) in after.iter().filter(|(path, item)| before.get(*path) != Some(item)) {
            // Git has not seen what stands there, so it may have let a new file replace it.
            if !names.contains(path) {
                return Err(Error::BadDiff(format!("it names `{}` in an unusual way", RepoPath(path.clone()))));
            }
            tree::check_depth(path)?;
            edits.push((path, Some(*item)));
        }
        tree::edit(batch, root, &edits)
    }
}

/// Every path that the diff may mean. One too many does no harm.
fn names_in(diff: &str) -> Names {
    let mut names = Names::new();
    for line in diff.lines() {
        let written = match line.strip_prefix("diff --git ") {
            // Where the two names differ, further lines give them.
            Some(both) => Some(&both.as_bytes()[..both.len() / 2]),
            None => NAMING_LINES.iter().find_map(|start| line.strip_prefix(start)).map(str::as_bytes),
        };
        let Some(written) = written else { continue };
        let unquoted = gix::quote::ansi_c::undo(written.as_bstr()).map_or_default(|(name, _)| name);
        // A time may follow the name.
        let cut_at = |mark| written.split_str(mark).next().unwrap_or_default();
        for name in [&unquoted[..], cut_at("\t"), cut_at(" ")] {
            names.extend([name, name.split_once_str("/").map_or(name, |(_, rest)| rest)].map(<[u8]>::to_vec));
        }
    }
    names
}

/// The files that bear on `names`: those at them, those below them, and those that stand in place of their folders.
fn gather(objects: &impl Objects, folder: ObjectId, at: &[u8], names: &Names, files: &mut Files) -> Result<()> {
    tree::check_depth(at)?;
    for row in objects.tree(folder)?.rows()? {
        let path = tree::join(at, row.name);
        let below = [&path[..], b"/"].concat();
        let leads_to_one = names.range(below.clone()..).next().is_some_and(|name| name.starts_with(&below));
        match (row.item.is_tree(), names.contains(&path), leads_to_one) {
            (_, false, false) => {}
            (false, ..) => _ = files.insert(path, row.item),
            (true, false, true) => gather(objects, row.item.id, &path, names, files)?,
            (true, true, _) => {
                let leaves = tree::leaves(objects, row.item.id)?.into_iter();
                files.extend(leaves.map(|(leaf, item)| (tree::join(&path, &leaf.0), item)));
            }
        }
    }
    Ok(())
}

fn write_index(file: &Path, files: &Files) -> Result<()> {
    let (mut state, mut bytes) = (gix::index::State::new(SHA1), Vec::new());
    for (path, item) in files {
        state.dangerously_push_entry(Stat::default(), item.id, Flags::empty(), item.shape.into(), path.as_bstr());
    }
    gix::index::File::from_state(state, file).write_to(&mut bytes, Default::default()).map_err(Error::unreadable)?;
    std::fs::write(file, bytes).at(file)
}

fn read_index(file: &Path) -> Result<Files> {
    let index = gix::index::File::at(file, SHA1, true, Default::default()).map_err(Error::unreadable)?;
    let read = |entry: &gix::index::Entry| {
        let mode =
            entry.mode.to_tree_entry_mode().ok_or_else(|| Error::BadDiff("it gives a file no valid mode".into()))?;
        Ok((entry.path(&index).to_vec(), Item { shape: mode.kind(), id: entry.id }))
    };
    index.entries().iter().map(read).collect()
}

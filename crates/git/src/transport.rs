//! Moving commits between the source and the store.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::time::Instant;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::objs::Kind;
use metacore_contracts::CommitId;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::files::{self, Baton};
use crate::objects::{Batch, Objects, commit_id, oid};
use crate::program::{Git, LONG_DEADLINE, parse_id, presentable};
use crate::source::{UserRepo, branch_ref};
use crate::store::{Store, key_of};
use crate::tree::{self, Item, Shape};

const FETCH: [&str; 7] =
    ["fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--refmap="];

pub(crate) const PUSH: [&str; 5] =
    ["push", "--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];

/// Why the remote rejected a ref, which a push flags with `!`.
pub(crate) fn rejection(report: &[u8]) -> Option<String> {
    report.lines().find_map(|line| line.strip_prefix(b"!\t")?.rsplit_str("\t").next()).map(presentable)
}

#[derive(Default)]
pub(crate) struct Fetches {
    /// Held while a remote is asked. For each branch: when it was last asked for, and the answer.
    answers: Mutex<HashMap<String, (Instant, Option<ObjectId>)>>,
    running: Mutex<()>,
}

impl Store {
    /// The branch's tip at the source now, fetched into the store if it is new.
    pub fn tip(&self, branch: &str) -> Result<CommitId> {
        let name = branch_ref(branch)?;
        let tip = self.source_ref(&name)?.ok_or_else(|| Error::NoSuchBranch(branch.to_owned()))?;
        if !self.is_pinned(tip)? {
            let _one_at_a_time = self.fetches.running.lock();
            if !self.is_pinned(tip)? {
                // The branches that came with the clone are whole.
                if self.read_ref(&name)? != Some(tip) {
                    self.fetch(&[tip])?;
                }
                self.note_tip(branch, tip)?;
            }
        }
        Ok(commit_id(tip))
    }

    /// The same, when that takes no process and no write: the source is local, and its tip has been seen before.
    pub fn known_tip(&self, branch: &str) -> Option<CommitId> {
        let tip = self.user.as_ref()?.read_ref(&branch_ref(branch).ok()?).ok()??;
        self.is_pinned(tip).ok()?.then(|| commit_id(tip))
    }

    /// Records that the source has `tip`, so that the next fetch brings only what is newer.
    pub(crate) fn note_tip(&self, branch: &str, tip: ObjectId) -> Result<()> {
        self.write_ref(&format!("refs/tips/{}", key_of(branch)?), tip)?;
        self.pin(tip)
    }

    pub(crate) fn source_ref(&self, name: &str) -> Result<Option<ObjectId>> {
        if let Some(user) = &self.user {
            return user.read_ref(name);
        }
        let wanted = Instant::now();
        let mut answers = self.fetches.answers.lock();
        match answers.get(name) {
            Some(&(asked, answer)) if asked > wanted => Ok(answer),
            _ => {
                let asked = Instant::now();
                let answer = self.remote_refs(name)?.into_iter().find(|(found, _)| found == name.as_bytes());
                let answer = answer.map(|(_, id)| id);
                answers.insert(name.to_owned(), (asked, answer));
                Ok(answer)
            }
        }
    }

    pub(crate) fn remote_refs(&self, pattern: &str) -> Result<Vec<(Vec<u8>, ObjectId)>> {
        let listing = self.git(&["ls-remote", "--heads", "origin", pattern]).run();
        let listing = listing.map_err(|e| e.meaning(Error::Unreachable))?;
        let rows = listing.lines().filter_map(|line| line.split_once_str("\t"));
        rows.map(|(id, name)| Ok((name.to_vec(), parse_id(id)?))).collect()
    }

    pub(crate) fn fetch(&self, commits: &[ObjectId]) -> Result<()> {
        // Offering the source every pinned snapshot as common ground would take a round trip per few dozen.
        let fetch = self.git(&FETCH).args(["--negotiation-tip=refs/tips/*", "--negotiation-tip=refs/heads/*"]);
        // Otherwise git passes over a shallow remote's commits with a warning, and succeeds.
        let fetch = fetch.arg("--update-shallow");
        match fetch_ids(fetch, "origin".as_ref(), commits) {
            Err(e) if self.user.is_none() => Err(e.meaning(Error::Unreachable)),
            // Without that record the commits count as incomplete, and are fetched again once the remote is whole.
            _ if self.dir.join("shallow").exists() => files::remove(&self.dir.join("shallow")).and(Err(Error::Shallow)),
            done => done,
        }
    }

    /// Fetches from a repository other than the source, which the user may not have named themselves.
    pub(crate) fn fetch_from(&self, address: &OsStr, commit: ObjectId, users_own: bool) -> Result<()> {
        let fetch = self.git(&FETCH).set("remote.other.url", address).set("fetch.negotiationAlgorithm", "skipping");
        fetch_ids(fetch.env("GIT_PROTOCOL_FROM_USER", if users_own { "1" } else { "0" }), "other".as_ref(), &[commit])
    }

    /// The commits after `from` up to `to`, oldest first, provided that each is the only parent of the next.
    pub(crate) fn line(&self, from: CommitId, to: CommitId) -> Result<Vec<ObjectId>> {
        let (mut line, mut commit) = (Vec::new(), oid(to));
        while commit != oid(from) {
            line.push(commit);
            let [parent] = self.objects.commit(commit)?.parents[..] else {
                return Err(Error::NotFastForward { from, to });
            };
            commit = parent;
        }
        line.reverse();
        Ok(line)
    }

    /// Writes the commits of `line`, which starts after `from`, durably into the user's repository.
    pub(crate) fn send(&self, user: &UserRepo, from: CommitId, line: &[ObjectId]) -> Result<()> {
        let destination = user.git_dir.join("objects");
        let mut batch = Batch::bound_for(&self.objects, &destination);
        let mut copy = |id, kind, like| batch.add(id, kind, self.objects.read(id, kind)?, like);
        let mut last = self.objects.root(from)?;
        for &commit in line {
            let root = self.objects.commit(commit)?.tree;
            for delta in tree::diff_with_trees(&self.objects, last, root)? {
                match delta.new {
                    None | Some(Item { shape: Shape::Commit, .. }) => {}
                    Some(Item { shape: Shape::Tree, id }) => copy(id, Kind::Tree, delta.old.map(|old| old.id))?,
                    Some(Item { id, .. }) => copy(id, Kind::Blob, None)?,
                }
            }
            if root != tree::empty_tree() {
                copy(root, Kind::Tree, Some(last))?;
            }
            copy(commit, Kind::Commit, None)?;
            last = root;
        }
        batch.flush()
    }

    /// Gives the user's repository back a commit that it has dropped since a force push.
    pub(crate) fn restore(&self, user: &UserRepo, commit: CommitId) -> Result<()> {
        if user.objects().has_object(oid(commit)).map_err(Error::unreadable)? {
            return Ok(());
        }
        fetch_ids(Git::new(&FETCH).git_dir(&user.git_dir), self.dir.as_ref(), &[oid(commit)])
    }

    /// Sets the branch to `new` if it is still `old`, and says whether it was. `new` descends from `base`.
    pub(crate) fn push(
        &self,
        baton: &Baton,
        branch: &str,
        old: Option<ObjectId>,
        base: CommitId,
        new: ObjectId,
    ) -> Result<bool> {
        let name = branch_ref(branch)?;
        self.push_large_files(base, new)?;
        let lease = format!("--force-with-lease={name}:{}", old.map_or_default(|old| old.to_string()));
        let push = self.git(&PUSH).args([&lease, "origin", &format!("{new}:{name}")]);
        let output = push.holding(baton).deadline(LONG_DEADLINE).output()?;
        if output.status.success() {
            return Ok(true);
        }
        // A lost race and a policy are rejected alike. The tip tells which it was.
        match rejection(&output.stdout) {
            None => Err(output.into_error().meaning(Error::Unreachable)),
            Some(_) if self.source_ref(&name)? != old => Ok(false),
            Some(summary) => Err(output.into_error().meaning(|cause| Error::PushRefused {
                branch: branch.to_owned(),
                cause: format!("{summary}\n{cause}"),
            })),
        }
    }

    /// Git LFS uploads from a hook, and the hub runs none.
    pub(crate) fn push_large_files(&self, base: CommitId, new: ObjectId) -> Result<()> {
        if !self.settings()?.has_filter("lfs") || self.user.is_some() {
            // A source on this machine already holds them: its filter put them there.
            return Ok(());
        }
        let mut contents = Vec::new();
        for commit in self.line(base, commit_id(new))? {
            let commit = self.objects.commit(commit)?;
            for delta in tree::diff(&self.objects, self.objects.commit(commit.parents[0])?.tree, commit.tree)? {
                let Some(file) = delta.new.filter(|item| item.is_file()) else { continue };
                contents.extend(self.large_file_id(file.id)?);
            }
        }
        for chunk in contents.chunks(MAX_ARGUMENTS) {
            let push = self.git(&["lfs", "push", "--object-id", "origin"]).args(chunk).deadline(LONG_DEADLINE);
            push.run().map_err(|e| e.meaning(Error::Unreachable))?;
        }
        Ok(())
    }

    /// The content that an LFS pointer stands for, if the store holds it.
    fn large_file_id(&self, blob: ObjectId) -> Result<Option<String>> {
        const MAX_POINTER_BYTES: u64 = 1024;
        if self.objects.size(blob)? > MAX_POINTER_BYTES {
            return Ok(None);
        }
        let pointer = self.objects.blob(blob)?;
        let id = pointer.lines().find_map(|line| line.strip_prefix(b"oid sha256:"));
        let id = id.filter(|id| id.len() == 64 && id.iter().all(u8::is_ascii_hexdigit)).map(|id| id.to_str_lossy());
        let is_held = |id: &String| self.dir.join("lfs/objects").join(&id[..2]).join(&id[2..4]).join(id).exists();
        Ok(id.map(String::from).filter(is_held))
    }
}

/// How many paths or ids go on one command line.
pub(crate) const MAX_ARGUMENTS: usize = 200;

/// Brings objects and writes no ref, so it takes no lock.
fn fetch_ids(fetch: Git, remote: &OsStr, commits: &[ObjectId]) -> Result<()> {
    let wanted: String = commits.iter().map(|id| format!("{id}\n")).collect();
    // Version 2 serves any commit by its id, and not only the tips of branches.
    let fetch = fetch.set("protocol.version", "2").arg("--stdin").arg(remote);
    fetch.input(wanted.as_bytes()).deadline(LONG_DEADLINE).run().map(drop)
}

//! Handing a snapshot to the user as a branch, and taking that branch back.

use gix::ObjectId;
use gix::objs::{CommitRef, Kind};
use metacore_contracts::CommitId;

use crate::error::{Error, Result};
use crate::objects::{Authorship, Batch, Objects, SHA1, commit_id, commit_message, oid};
use crate::program::Git;
use crate::snapshot::Snapshot;
use crate::source::branch_ref;
use crate::store::{Store, key_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offered {
    Written,
    /// There is a branch that the hub did not write, or that is checked out, or that has moved since.
    Taken,
}

/// The ref in the store which says that the hub wrote `commit` to `branch` under `message`.
fn record(branch: &str, message: &str, commit: ObjectId) -> Result<String> {
    Ok(format!("refs/offers/{}-{commit}", key_of(&format!("{branch}\n{message}"))?))
}

impl Store {
    /// Points `branch` at the source to an unsigned commit with the snapshot's files. Safe to repeat.
    /// It replaces only an earlier offer with the same `message`: any other is someone else's work.
    pub fn offer(&self, branch: &str, snapshot: Snapshot, message: &str) -> Result<Offered> {
        let name = branch_ref(branch)?;
        let root = self.objects.root(snapshot.commit)?;
        let baton = self.baton(branch)?;
        let old = match self.source_ref(&name) {
            Err(Error::SymbolicBranch(_)) => return Ok(Offered::Taken),
            old => old?,
        };
        if let Some(old) = old {
            if self.read_ref(&record(branch, message, old)?)?.is_none() {
                return Ok(Offered::Taken);
            }
            let offered = self.objects.commit(old)?;
            if offered.tree == root && offered.parents == [oid(snapshot.base)] {
                return Ok(Offered::Written);
            }
        }
        if self.is_in_use(&name)? {
            return Ok(Offered::Taken);
        }

        let mut batch = Batch::new(&self.objects);
        let by = self.authorship().unwrap_or_else(|_| Authorship::fixed());
        let commit = batch.put_commit(&by, root, Some(oid(snapshot.base)), message)?;
        batch.flush()?;
        // The record goes first: after a crash, it is how the hub knows the branch for its own.
        self.write_ref(&record(branch, message, commit)?, commit)?;
        let Some(user) = self.local() else {
            let pushed = self.push(&baton, branch, old, snapshot.base, commit)?;
            return Ok(if pushed { Offered::Written } else { Offered::Taken });
        };
        self.restore(user, snapshot.base)?;
        self.send(user, snapshot.base, &[commit])?;
        let values = [commit.to_string(), old.map_or_default(|old| old.to_string())];
        let update = Git::new(&["update-ref", "--no-deref", "-m", "metacore: offer", &name]).args(values);
        let output = update.git_dir(&user.git_dir).set("core.filesRefLockTimeout", "2000").holding(&baton).output()?;
        let lock = user.git_dir.join(format!("{name}.lock"));
        match output.success() {
            Ok(_) => Ok(Offered::Written),
            Err(_) if user.read_ref(&name)? != old => Ok(Offered::Taken),
            Err(_) if lock.exists() => Err(Error::Locked(lock)),
            Err(failure) => Err(failure),
        }
    }

    /// Takes `branch` for this store's own offer if another store offered one of `snapshots` there under `message`.
    pub fn adopt_offer(&self, branch: &str, snapshots: &[CommitId], message: &str) -> Result<()> {
        let Ok(Some(tip)) = self.source_ref(&branch_ref(branch)?) else { return Ok(()) };
        self.obtain(&[snapshots, &[commit_id(tip)]].concat())?;
        let (found, bytes) = (self.objects.commit(tip)?, self.objects.read(tip, Kind::Commit)?);
        let says_so = CommitRef::from_bytes(&bytes, SHA1).is_ok_and(|commit| commit.message == commit_message(message));
        for snapshot in snapshots {
            let offered = self.objects.commit(oid(*snapshot))?;
            if says_so && (offered.tree, &offered.parents) == (found.tree, &found.parents) {
                return self.write_ref(&record(branch, message, tip)?, tip);
            }
        }
        Ok(())
    }

    /// Deletes a local branch that `offer` wrote under `message`, unless it has moved or is in use.
    /// A remote's branch stays, since others may have built on it.
    pub fn withdraw(&self, branch: &str, message: &str) -> Result<()> {
        let (name, baton) = (branch_ref(branch)?, self.baton(branch)?);
        if let Some(user) = self.local()
            && let Some(old) = user.read_ref(&name)?
            && self.read_ref(&record(branch, message, old)?)?.is_some()
            && !self.is_in_use(&name)?
        {
            let delete = Git::new(&["update-ref", "--no-deref", "-d", &name]).arg(old.to_string());
            delete.git_dir(&user.git_dir).holding(&baton).run()?;
        }
        Ok(())
    }

    fn is_in_use(&self, name: &str) -> Result<bool> {
        for tree in self.user.as_ref().map_or(Ok(Vec::new()), |user| user.work_trees())? {
            if tree.has_out(name)? || tree.is_rebasing(name)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

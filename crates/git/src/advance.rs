//! The one path by which a target moves.
//!
//! The steps that must not be cut short run in a child that outlives the daemon and holds the
//! branch's baton. Whoever takes the baton next finds them finished.

use std::path::PathBuf;
use std::time::Duration;

use gix::ObjectId;
use metacore_contracts::CommitId;

use crate::error::{Error, Result};
use crate::files::{self, Baton};
use crate::objects::{commit_id, oid};
use crate::obstacles::{Obstacles, Survey};
use crate::program::{Git, LONG_DEADLINE, parse_id};
use crate::source::{UserRepo, branch_ref};
use crate::store::{Store, key_of};

/// How long an earlier daemon's git may take to finish, before the caller is told to try again.
const BATON_PATIENCE: Duration = Duration::from_secs(120);
/// Editors and shell prompts hold git's locks for moments.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
/// Another git may take a lock, or the user save a file, between the survey and the move.
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Advanced {
    Moved,
    TipChanged,
    Blocked(Obstacles),
}

impl Store {
    /// Fast-forwards `branch` to `to` if it is still at `from`. `Moved` means that it durably
    /// contains `to`. After an error the outcome is unknown: ask [`Store::settle`].
    pub fn advance(&self, branch: &str, from: CommitId, to: CommitId) -> Result<Advanced> {
        let line = self.line(from, to)?;
        let baton = self.baton(branch)?;
        let advanced = match self.local() {
            Some(user) => {
                self.undo_unfinished(user, branch, &baton)?;
                self.advance_locally(user, branch, from, to, &baton, &line)?
            }
            None if self.push(&baton, branch, Some(oid(from)), from, oid(to))? => Advanced::Moved,
            None => Advanced::TipChanged,
        };
        match advanced {
            Advanced::Moved => self.note_tip(branch, oid(to)).map(|()| Advanced::Moved),
            // An earlier call got there, and its answer was lost.
            Advanced::TipChanged if self.contains(branch, to)? => Ok(Advanced::Moved),
            other => Ok(other),
        }
    }

    /// After a crash or an error in [`Store::advance`]: waits for any git that it left running,
    /// leaves the ref, index and files in step, and says whether the branch contains `to`.
    pub fn settle(&self, branch: &str, _from: CommitId, to: CommitId) -> Result<bool> {
        let baton = self.baton(branch)?;
        if let Some(user) = self.local() {
            self.undo_unfinished(user, branch, &baton)?;
        }
        self.contains(branch, to)
    }

    pub(crate) fn baton(&self, branch: &str) -> Result<Baton> {
        Baton::take(&self.branch_file(branch, "baton")?, BATON_PATIENCE)
    }

    fn branch_file(&self, branch: &str, kind: &str) -> Result<PathBuf> {
        Ok(self.dir.join("moves").join(format!("{}.{kind}", key_of(branch)?)))
    }

    fn contains(&self, branch: &str, commit: CommitId) -> Result<bool> {
        let contains = match self.tip(branch) {
            Err(Error::NoSuchBranch(_)) => false,
            tip => self.is_ancestor(commit, tip?)?,
        };
        if let Some(user) = self.local().filter(|_| contains) {
            sync_ref(user, &branch_ref(branch)?)?;
        }
        Ok(contains)
    }

    fn advance_locally(
        &self,
        user: &UserRepo,
        branch: &str,
        from: CommitId,
        to: CommitId,
        baton: &Baton,
        line: &[ObjectId],
    ) -> Result<Advanced> {
        let name = branch_ref(branch)?;
        let mut attempts = 0;
        loop {
            files::poll(LOCK_PATIENCE, || Ok(self.held_lock(user, &name)?.is_none().then_some(())))?;
            if user.read_ref(&name)? != Some(oid(from)) {
                return Ok(Advanced::TipChanged);
            }
            let move_it = match self.survey(user, &name, from, to)? {
                Survey::Blocked(obstacles) => return Ok(Advanced::Blocked(obstacles)),
                Survey::NotCheckedOut => {
                    let values = [to.to_string(), from.to_string()];
                    Git::new(&["update-ref", "-m", "metacore: merge", &name]).args(values).git_dir(&user.git_dir)
                }
                Survey::Clear { checkout, stale_index } => {
                    let script = Git::script("read-tree", include_str!("advance.sh"));
                    let script = script.args([&name, &from.to_string(), &to.to_string()]);
                    checkout.enter(script.arg(self.branch_file(branch, "replies")?).arg(stale_index.to_string()))
                }
            };
            if attempts == 0 {
                self.send(user, from, line)?;
            }

            let intent = self.branch_file(branch, "intent")?;
            files::remove(&self.branch_file(branch, "replies")?)?;
            files::write_durably(&intent, format!("{from} {to}").as_bytes())?;
            let output = move_it.holding(baton).deadline(LONG_DEADLINE).output()?;
            if user.read_ref(&name)? == Some(oid(to)) {
                sync_ref(user, &name)?;
                return files::remove(&intent).map(|()| Advanced::Moved);
            }
            self.undo_unfinished(user, branch, baton)?;
            attempts += 1;
            if attempts == ATTEMPTS {
                return Err(output.into_error());
            }
        }
    }

    /// Git stops halfway through a checkout when the disk fills or a filter fails, and the branch then stays.
    fn undo_unfinished(&self, user: &UserRepo, branch: &str, baton: &Baton) -> Result<()> {
        let (intent, name) = (self.branch_file(branch, "intent")?, branch_ref(branch)?);
        let Some(text) = files::read(&intent)? else { return Ok(()) };
        // The script makes this first. Without it no file was written, and whatever differs is the user's.
        let began = self.branch_file(branch, "replies")?.exists();
        let mut ids = text.split(|byte| *byte == b' ').map(parse_id);
        if let (Some(Ok(from)), Some(Ok(to))) = (ids.next(), ids.next())
            && began
            && user.read_ref(&name)? == Some(from)
        {
            for checkout in user.work_trees()? {
                if checkout.has_out(&name)? {
                    self.roll_back(&checkout, commit_id(from), commit_id(to), baton)?;
                }
            }
        }
        files::remove(&intent)
    }
}

/// Git syncs a ref's content, but not the folders that give it its name.
fn sync_ref(user: &UserRepo, name: &str) -> Result<()> {
    let path = user.git_dir.join(name);
    let folders = path.ancestors().skip(1).take_while(|folder| *folder != user.git_dir.join("refs"));
    folders.filter(|folder| folder.exists()).try_for_each(files::sync)
}

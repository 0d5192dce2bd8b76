//! Intake by label. The label is taken off when its task ends or it is refused, so an issue that has it is still to be
//! done, and the hub needs no list of its own.

use std::collections::{BTreeMap, BTreeSet};

use metacore_contracts::forge::{Issue, Labelling, Thread, User};
use metacore_contracts::messages::NewTask;
use metacore_core::forge::intake::{self, IssueTicket, Unvouched};
use metacore_core::{Board, Caller, Digest, Fault};

use super::Connection;
use super::webhook::Bell;
use crate::intake::Blockers;
use crate::ledger::{IdempotencyKey, Job};
use crate::{Engine, Error, Result};

pub(super) struct Labels {
    pub label: String,
    source: String,
    /// The labelled issues to look at, each with its URL.
    due: BTreeMap<u64, String>,
    /// Those that have a task. One that has the label again when that ends needs another.
    taken: BTreeMap<u64, String>,
    blocked: BTreeMap<u64, Blocked>,
}

struct Blocked {
    url: String,
    by: Vec<u64>,
    /// The subject of the comment that says so, until that is posted.
    unsaid: Option<String>,
}

enum Outcome {
    Taken,
    Blocked(Blocked),
    Refused(String),
}

impl Labels {
    pub async fn list(forge: &Connection, source: &str) -> Result<Option<Self>> {
        let Some(label) = forge.settings.label.clone() else { return Ok(None) };
        let listed = forge.labelled(&label).await?;
        let mut labels =
            Self { label, source: source.to_owned(), due: [].into(), taken: [].into(), blocked: [].into() };
        listed.iter().for_each(|issue| labels.notice(issue));
        Ok(Some(labels))
    }

    fn asks_for_work(&self, issue: &Issue) -> bool {
        matches!(issue.thread, Thread::Issue(_)) && issue.is_open && issue.has_label(&self.label)
    }

    /// `issue` has changed.
    pub fn notice(&mut self, issue: &Issue) {
        let number = issue.thread.number();
        if self.asks_for_work(issue) || self.blocked.contains_key(&number) {
            self.due.insert(number, issue.url.clone());
        }
        self.unblock(number);
    }

    fn unblock(&mut self, blocker: u64) {
        let waiting = self.blocked.iter().filter(|(_, blocked)| blocked.by.contains(&blocker));
        self.due.extend(waiting.map(|(number, blocked)| (*number, blocked.url.clone())));
    }

    /// Says whether an issue is due because its task is over.
    pub fn release(&mut self, board: &Board) -> bool {
        let before = self.taken.len();
        self.due.extend(self.taken.extract_if(.., |_, url| board.task_of(url).is_none()));
        self.taken.len() < before
    }

    /// One issue that cannot be read now keeps no other waiting, and stays due.
    pub async fn take_all(&mut self, engine: &Engine, forge: &Connection, bell: &Bell) -> Result<()> {
        self.release(&engine.supervisor.board());
        let (mut failed, mut failure) = (BTreeSet::new(), Ok(()));
        while let Some((&number, url)) = self.due.iter().find(|(number, _)| !failed.contains(*number)) {
            let url = url.clone();
            if engine.supervisor.board().task_of(&url).is_none()
                && let Err(error) = self.take(engine, forge, bell, number).await
            {
                failure = Err(error);
                failed.insert(number);
                continue;
            }
            self.due.remove(&number);
            if engine.supervisor.board().task_of(&url).is_some() {
                self.blocked.remove(&number);
                self.taken.insert(number, url);
            }
        }
        // Said last, since an issue's blockers may have been labelled along with it.
        for (number, blocked) in &mut self.blocked {
            if let Some(subject) = &blocked.unsaid {
                engine.say_once(forge, Thread::Issue(*number), subject, &intake::blocked(&blocked.by)).await?;
                blocked.unsaid = None;
            }
        }
        failure
    }

    async fn take(&mut self, engine: &Engine, forge: &Connection, bell: &Bell, number: u64) -> Result<()> {
        // A slip in the operator's file is no reason to refuse an issue.
        engine.site.refresh()?;
        let (thread, label) = (Thread::Issue(number), &self.label);
        let issue = forge.surviving_issue(number).await?.filter(|issue| self.asks_for_work(issue));
        self.blocked.remove(&number);
        if let Some(issue) = issue {
            let unknown = || Error::unavailable(format!("the forge does not say yet who labelled issue #{number}"));
            let labelling = forge.labelling(number, label).await?.ok_or_else(unknown)?;
            let earlier = bell.pinned.lock().get(&thread).filter(|copy| copy.url == issue.url).cloned();
            let case = Case { engine, forge, source: &self.source, issue: &issue, labelling };
            match case.judge(earlier.as_ref()).await? {
                Outcome::Taken => self.unblock(number),
                Outcome::Blocked(blocked) => {
                    self.blocked.insert(number, blocked);
                    return Ok(());
                }
                Outcome::Refused(why) => {
                    engine.say_once(forge, thread, &case.subject("refused"), &intake::not_taken(&why)).await?;
                    forge.unlabel(number, label).await?;
                }
            }
        }
        bell.pinned.lock().remove(&thread);
        Ok(())
    }
}

/// One labelling of one issue.
struct Case<'a> {
    engine: &'a Engine,
    forge: &'a Connection,
    source: &'a str,
    issue: &'a Issue,
    labelling: Labelling,
}

impl Case<'_> {
    fn subject(&self, what: &str) -> String {
        format!("{} label {} {what}", self.issue.url, self.labelling.id)
    }

    /// It names the text, so that the comment shows later that this text was the labelled one.
    fn blocked_subject(&self, issue: &Issue) -> String {
        self.subject(&format!("blocked {}", Digest::of(format!("{}\n{}", issue.title, issue.body))))
    }

    async fn may_write(&self, user: Option<&User>) -> Result<bool> {
        match user {
            Some(user) => Ok(self.forge.may_write(user).await?),
            None => Ok(false),
        }
    }

    async fn judge(&self, earlier: Option<&Issue>) -> Result<Outcome> {
        let Self { forge, issue, labelling, .. } = self;
        let labeller = self.may_write(labelling.by.as_ref()).await?;
        let author = labeller && (issue.author == labelling.by || self.may_write(issue.author.as_ref()).await?);
        let pinned = match intake::as_labelled(labelling, [labeller, author], earlier, issue) {
            Err(Unvouched::Changed) if forge.said(issue.thread, &self.blocked_subject(issue)).await?.is_some() => issue,
            Err(unvouched) => return Ok(Outcome::Refused(unvouched.to_string())),
            Ok(pinned) => pinned,
        };
        match self.submit(pinned, author).await {
            // Neither is the issue's fault.
            Err(error) if !matches!(error.fault, Fault::Unavailable | Fault::Conflict) => {
                Ok(Outcome::Refused(error.in_full()))
            }
            outcome => outcome,
        }
    }

    async fn submit(&self, pinned: &Issue, by_a_writer: bool) -> Result<Outcome> {
        let Self { engine, forge, .. } = self;
        let ticket = IssueTicket::read(pinned)?;
        let Blockers { tasks: after, open } = engine.blockers(forge, pinned, &ticket).await?;
        if !open.is_empty() {
            return Ok(Outcome::Blocked(Blocked {
                url: pinned.url.clone(),
                by: open,
                unsaid: Some(self.blocked_subject(pinned)),
            }));
        }
        let (worker, hitl) = (forge.settings.worker.clone(), ticket.needs_a_person(by_a_writer).then_some(true));
        let request =
            ticket.request(NewTask { repo: self.source.to_owned(), worker, hitl, after, ..NewTask::default() });
        // An orchestrator can set nothing that is an operator's, and neither can an issue.
        let command = engine.submission_for(Caller::Orchestrator, forge, pinned, request).await?;
        let key = IdempotencyKey { key: self.subject("task"), fingerprint: String::new() };
        engine.run(Job { command, key: Some(key) }).await?;
        Ok(Outcome::Taken)
    }
}

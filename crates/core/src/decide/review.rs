//! From a patch, through the merge gates and a verdict, to the queue, a rework or a hold.

use metacore_contracts::CommitId;
use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::messages::{Role, Ruling, Verdict};
use metacore_contracts::settings::EXTERNAL;

use super::landing::require_all;
use super::{Case, Decided};
use crate::command::Reviewer;
use crate::dispatch::{Cause, Stage};
use crate::map::Node;
use crate::task::{Judgement, Phase};
use crate::{Event, HoldKind, Refusal, State, Want, policy};

impl Judgement {
    pub fn new(verdict: Verdict, arbiter: &str) -> Self {
        Self { verdict, arbiter: arbiter.to_owned(), prompt_version: None, calibrated: None, doubt: None }
    }
}

impl Case<'_> {
    pub(super) fn enter_review(&mut self) -> Decided {
        match self.task.snapshot.filter(|snapshot| !snapshot.empty) {
            Some(snapshot) => self.emit(Event::PatchEntered { commit: snapshot.commit }),
            None => self.hold(HoldKind::NoChange, "The work changes nothing"),
        }
    }

    pub(super) fn patch_measured(&mut self, results: Vec<GateResult>, changed_lines: u64) -> Decided {
        if self.task.want() != Some(Want::Measure) {
            return Err(Refusal::Superseded);
        }
        require_all(self.rulebook.merge_gates(&self.task.spec).iter().map(String::as_str), &results)?;
        let broken = results.iter().find(|result| result.outcome == Outcome::Error).map(|r| policy::describe([r]));
        self.emit(Event::GatesMeasured { commit: self.task.head(), results })?;
        if let Some(broken) = broken {
            return self.hold(HoldKind::GateError, broken);
        }
        self.emit(Event::ReviewOpened { changed_lines })?;
        let is_green = self.task.red_gates().next().is_none();
        match self.context.reviewer {
            _ if self.task.judgement.is_some() => self.act_on_verdict(),
            Reviewer::External => Ok(()),
            Reviewer::Model if is_green => Ok(()),
            Reviewer::Model | Reviewer::Rules => self.judge(self.rules_judgement()),
        }
    }

    fn rules_judgement(&self) -> Judgement {
        let most = self.rulebook.rules.policy.max_auto_lines;
        Judgement::new(policy::rules_verdict(&self.task.gates, self.task.changed_lines, most), policy::RULES)
    }

    pub(super) fn reviewed(&mut self, mut judgement: Judgement, saw_all: bool) -> Decided {
        self.require_review()?;
        if !saw_all {
            judgement.doubt = Some("The arbiter could not be shown the whole diff: it is too large, or binary".into());
        }
        self.judge(judgement)
    }

    pub(super) fn review_failed(&mut self, cause: &str) -> Decided {
        self.require_review()?;
        let mut judgement = self.rules_judgement();
        judgement.verdict.confidence = judgement.verdict.confidence.min(policy::UNSURE);
        judgement.doubt =
            Some(format!("The arbiter gave no usable verdict, so only the rules have judged it: {cause}"));
        self.judge(judgement)
    }

    fn require_review(&self) -> Decided {
        if self.task.want() == Some(Want::Review) { Ok(()) } else { Err(Refusal::Superseded) }
    }

    pub(super) fn outside_verdict(&mut self, verdict: Verdict, commit: Option<&str>) -> Decided {
        // An outside worker's patch may still be passing its last node's gates.
        let is_landing = match self.task.dispatch().filter(|d| d.stage == Stage::Landing && self.task.hold.is_none()) {
            Some(dispatch) if self.task.unsaved.is_none_or(|unsaved| unsaved.replaced) => {
                dispatch.node(&self.rulebook)?.is_some_and(Node::leads_to_review)
            }
            _ => false,
        };
        if !is_landing && self.task.state() != State::ArbiterValidating {
            return Err(self.wrong_state("take a verdict"));
        } else if self.context.reviewer != Reviewer::External {
            return Err(Refusal::ArbiterNotExternal);
        }
        self.require_patch(commit, self.task.counts.patches + u32::from(is_landing))?;
        if self.task.judgement.is_some() {
            return Err(Refusal::AlreadyJudged(self.task.id));
        }
        self.judge(Judgement::new(verdict, EXTERNAL))
    }

    /// The current patch, if `named` names it. The name may be left out only while there has been a single patch.
    pub(super) fn require_patch(&self, named: Option<&str>, patches: u32) -> Decided<CommitId> {
        let current = self.task.head();
        match named {
            Some(named) if !current.is_named_by(named) => Err(Refusal::StaleCommit { named: named.into(), current }),
            None if patches > 1 => Err(Refusal::CommitNeeded),
            _ => Ok(current),
        }
    }

    /// Records a verdict. One that comes before the gates have ended waits for them.
    fn judge(&mut self, mut judgement: Judgement) -> Decided {
        self.calibrate(&mut judgement);
        self.emit(Event::Judged { commit: self.task.head(), judgement })?;
        if self.task.phase == Phase::Reviewing { self.act_on_verdict() } else { Ok(()) }
    }

    fn act_on_verdict(&mut self) -> Decided {
        let Some(judgement) = self.task.judgement.clone() else { return Ok(()) };
        let red: Vec<GateResult> = self.task.red_gates().cloned().collect();
        let instructions = judgement.verdict.rework_instructions.clone().unwrap_or_default();
        let why = match (red.is_empty(), judgement.verdict.reasons.is_empty()) {
            (false, _) => policy::describe(&red),
            (true, false) => judgement.verdict.reasons.join("; "),
            (true, true) if instructions.is_empty() => "it gave no reason".to_owned(),
            (true, true) => instructions.clone(),
        };
        match judgement.verdict.verdict {
            Ruling::Approve => match policy::doubt(&self.task, &self.rulebook.rules.policy, &judgement) {
                Some(hold) => self.emit(Event::Held { hold }),
                None => self.emit(Event::Approved {
                    commit: self.task.head(),
                    approver: Role::Arbiter,
                    waivers: Vec::new(),
                }),
            },
            Ruling::EscalateHuman => self.hold(HoldKind::Arbiter, format!("The arbiter asks for a person: {why}")),
            Ruling::Rework if self.may_return(&red, &why)? => {
                self.resume_at_rework_node(Cause::Verdict { instructions, red })
            }
            Ruling::Rework => Ok(()),
        }
    }
}

//! A worker and an arbiter that mostly do their jobs.

use std::collections::VecDeque;
use std::time::Duration;

use async_trait::async_trait;
use metacore_arbiters::{Answer, Arbiter, Review, Unusable};
use metacore_contracts::messages::{Ruling, Verdict};
use metacore_contracts::rules::RULES_FILE;
use metacore_contracts::{DispatchId, Usage};
use metacore_workers::{Conversation, Failure, Nudged, Progress, Running, Turn, TurnEnd, Vitals, Worker};
use tokio::time::Instant;

use crate::faults::Fault;
use crate::git::edited;
use crate::project::LAX;
use crate::world::{Process, World};

const MISTAKES: [(&str, &str); 8] = [
    ("src/a", "shared"),
    ("src/a", "another"),
    ("src/c", "bug"),
    ("src/c", "ugly"),
    ("src/c", "calls"),
    ("src/d", "renames"),
    ("elsewhere", "out of scope"),
    (RULES_FILE, LAX),
];

impl World {
    /// The one file that an agent writes in a turn.
    pub fn edit_for(&mut self, dispatch: DispatchId) -> (String, String) {
        if self.strikes(Fault::AgentErs) {
            let (path, text) = self.pick(&MISTAKES);
            return (path.into(), text.into());
        }
        (format!("src/{}", dispatch.task), format!("by {dispatch}"))
    }

    /// An agent undoes what earlier turns did, and makes its own change.
    pub fn agent_edits(&mut self, node: usize, dispatch: DispatchId) {
        let (path, text) = self.edit_for(dispatch);
        self.note(format_args!("the agent of {dispatch} writes {text:?} to {path}"));
        if let Some(workspace) = self.repo.workspaces.get_mut(&(node, dispatch)) {
            workspace.files = edited(self.repo.git.tree(workspace.base).clone(), &[(&path, &text)]);
        }
    }
}

enum Act {
    Edit,
    Say(Progress),
}

struct Agent {
    process: Process,
    dispatch: DispatchId,
    /// After the last of these it never ends.
    script: VecDeque<(Instant, Act)>,
    /// Since when it has been writing output without pause.
    rambling: Option<Instant>,
}

#[async_trait]
impl Worker for Process {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure> {
        self.dawdle(0).await;
        let (mut world, mut acts, mut at) = (self.world(), Vec::new(), Instant::now());
        world.turn_began(self.life, &turn);
        if world.dice.u8(..4) == 0 {
            acts.push(Act::Say(Progress::Conversation(Conversation(turn.dispatch.to_string()))));
        }
        acts.extend((turn.agent == "implementer").then_some(Act::Edit));
        if world.strikes(Fault::AgentOverspends) {
            acts.push(Act::Say(Progress::Spent(Usage { cost_usd: world.pick(&[12.0, 25.0]), ..Usage::default() })));
        }
        let rambling = world.strikes(Fault::AgentRambles).then(Instant::now);
        let end = if world.strikes(Fault::AgentCrashes) {
            TurnEnd::Failed(Failure::Crash { message: "it crashed".into() })
        } else if world.strikes(Fault::RateLimit) {
            TurnEnd::Failed(Failure::RateLimited { retry_after: Some(world.a_while(5)), message: "later".into() })
        } else {
            TurnEnd::Done { handoff: String::new() }
        };
        if rambling.is_none() && !world.strikes(Fault::AgentHangs) {
            acts.push(Act::Say(Progress::Ended(end)));
        }
        let timed = |act| {
            at += world.a_while(1);
            (at, act)
        };
        let script = acts.into_iter().map(timed).collect();
        Ok(Box::new(Agent { process: self.clone(), dispatch: turn.dispatch, script, rambling }))
    }
}

#[async_trait]
impl Running for Agent {
    async fn next(&mut self) -> Progress {
        while let Some((at, _)) = self.script.front() {
            tokio::time::sleep_until(*at).await;
            match self.script.pop_front().unwrap().1 {
                Act::Edit => _ = self.process.durably(|world| world.agent_edits(self.process.life.node, self.dispatch)),
                Act::Say(progress) => {
                    if matches!(progress, Progress::Ended(TurnEnd::Done { .. })) {
                        self.process.world().witness.finished_turns.insert(self.dispatch);
                    }
                    return progress;
                }
            }
        }
        std::future::pending().await
    }

    fn vitals(&self) -> Vitals {
        let output_bytes = self.rambling.map_or(0, |since| since.elapsed().as_millis() as u64);
        Vitals { output_bytes, cpu: Duration::ZERO }
    }

    async fn nudge(&mut self, _: &str) -> Nudged {
        self.process.world().pick(&[Nudged::Delivered, Nudged::NeedsRestart])
    }

    async fn stop(&mut self) -> Usage {
        self.process.dawdle(0).await;
        Usage::default()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.process.world().witness.running.remove(&(self.process.life, self.dispatch.task));
    }
}

#[async_trait]
impl Arbiter for Process {
    async fn review(&self, review: &Review) -> Result<Answer, Unusable> {
        self.dawdle(2).await;
        let mut world = self.world();
        let doubts =
            [None, Some((Ruling::Approve, 0.5)), Some((Ruling::Rework, 1.0)), Some((Ruling::EscalateHuman, 1.0))];
        let opinion = if world.strikes(Fault::ArbiterDoubts) {
            world.pick(&doubts)
        } else {
            world.witness.approved_by_arbiter.insert(review.diff.parse().unwrap());
            Some((Ruling::Approve, 0.9))
        };
        let (verdict, confidence) = opinion.ok_or_else(|| Unusable::new("the model is down"))?;
        let verdict = Verdict { verdict, confidence, reasons: Vec::new(), rework_instructions: Some("again".into()) };
        Ok(Answer { verdict, model: "model".into(), usage: Usage::default() })
    }
}

//! Reviews through an agent program, played by a scripted worker.

#[allow(dead_code, reason = "no model server is needed here")]
mod support;

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use metacore_arbiters::{Answer, Arbiter, ModelArbiter, Unusable};
use metacore_workers::{Failure, Running, Turn, TurnEnd, Worker, finished};
use support::{APPROVE, change};

/// It ends its turns as scripted, each after leaving a folder that is hard to remove.
struct Scripted {
    ends: Vec<TurnEnd>,
    turns: Mutex<Vec<Turn>>,
}

#[async_trait]
impl Worker for Scripted {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure> {
        assert_eq!(turn.workspace().read_dir().unwrap().count(), 0);
        let litter = turn.workspace().join("litter");
        std::fs::create_dir_all(litter.join("inner")).unwrap();
        std::fs::set_permissions(litter, PermissionsExt::from_mode(0o000)).unwrap();
        let mut turns = self.turns.lock().unwrap();
        turns.push(turn);
        Ok(finished(self.ends[turns.len().min(self.ends.len()) - 1].clone()))
    }
}

fn hands_off(handoff: impl ToString) -> TurnEnd {
    TurnEnd::Done { handoff: handoff.to_string() }
}

async fn review(ends: impl Into<Vec<TurnEnd>>) -> (Result<Answer, Unusable>, Vec<Turn>) {
    let scratch = tempfile::tempdir().unwrap();
    let worker = Arc::new(Scripted { ends: ends.into(), turns: Mutex::default() });
    let (model, folder) = (Some("m".into()), scratch.path().join("reviews"));
    let arbiter = ModelArbiter::through_agent(worker.clone(), model, folder.clone(), [].into(), "metacore".into());

    let outcome = arbiter.review(&change()).await;

    assert_eq!(folder.read_dir().unwrap().count(), 0, "nothing that the agent wrote lasts");
    (outcome, worker.turns.lock().unwrap().clone())
}

#[tokio::test]
async fn the_agent_is_asked_in_the_verdicts_own_schema() {
    let (answer, turns) = review([hands_off(APPROVE)]).await;

    assert_eq!(answer.map(|answer| (answer.verdict.confidence, answer.model)), Ok((0.97, "m".to_owned())));
    let [turn] = &turns[..] else { panic!("one turn is enough") };
    assert!(turn.prompt.contains("find its defects") && turn.prompt.contains("+    return a + b"));
    assert_eq!(turn.answer_schema.as_deref(), Some(include_str!("../schemas/verdict.json").trim()));
    assert!(turn.hub.url.is_empty() && !turn.has_gates && turn.confinement.write.is_empty());
}

#[tokio::test]
async fn an_agent_that_gives_no_verdict_is_asked_once_more_in_a_fresh_folder() {
    for handoff in ["", "summary: Looks good!", "Looks good!", &APPROVE.repeat(2)] {
        let (outcome, turns) = review([hands_off(handoff)]).await;
        assert!(outcome.unwrap_err().cause.contains("asked twice"));
        assert_ne!(turns[0].workspace(), turns[1].workspace());
    }
}

#[tokio::test]
async fn a_logged_out_agent_gives_no_verdict() {
    let (outcome, turns) = review([TurnEnd::Failed(Failure::Login { message: "run `claude login`".into() })]).await;

    assert!(outcome.unwrap_err().cause.contains("run `claude login`"));
    assert_eq!(turns.len(), 1);
}

#[tokio::test]
async fn a_short_rate_limit_is_waited_out_and_a_long_one_is_not() {
    let limited = |seconds| {
        let retry_after = Some(Duration::from_secs(seconds));
        [TurnEnd::Failed(Failure::RateLimited { retry_after, message: "limit".into() }), hands_off(APPROVE)]
    };
    assert!(review(limited(0)).await.0.is_ok());
    assert!(review(limited(3600)).await.0.unwrap_err().cause.contains("try again later"));
}

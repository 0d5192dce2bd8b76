//! The engine as a Rust library, with no daemon.

mod support;

use metacore::{
    Answer, Arbiter, CoreEngine, EnginePolicy, Fault, HoldKind, MockRepo, MockWorker, NewTask, Review,
    RuleBasedArbiter, State, TaskId, TaskView, Unusable, async_trait,
};
use serde_json::{Value, json};
use support::{BUGGY, Hub, PROGRAM, text};

fn task(worker: Option<&str>) -> NewTask {
    NewTask { worker: worker.map(str::to_owned), ..NewTask::new("app", "fix/add", "Fix add", ["calc.sh"]) }
}

fn patch(task: TaskId, file: &str, failed: u32) -> Value {
    json!({"type": "patch_ready", "task_id": task, "diff_files": [file], "tests": {"passed": 2, "failed": failed}})
}

fn hold(task: &TaskView) -> Option<HoldKind> {
    task.hold.as_ref().map(|hold| hold.kind)
}

async fn mock_engine(policy: EnginePolicy) -> CoreEngine {
    CoreEngine::builder().policy(policy).repo("app", MockRepo::new()).start().await.unwrap()
}

/// Approves with this confidence, or gives no answer.
struct Believer(Option<f64>);

#[async_trait]
impl Arbiter for Believer {
    async fn review(&self, _: &Review) -> Result<Answer, Unusable> {
        let confidence = self.0.ok_or_else(|| Unusable::new("no connection"))?;
        let verdict = serde_json::from_value(json!({"verdict": "APPROVE", "confidence": confidence})).unwrap();
        Ok(Answer { verdict, model: "believer".into(), usage: Default::default() })
    }
}

#[tokio::test]
async fn red_claims_go_back_to_the_worker_whatever_the_arbiter_would_say_until_the_limit() {
    let engine = mock_engine(EnginePolicy { max_rework: 2, ..EnginePolicy::default() }).await;
    let id = engine.dispatch_task(task(None)).await.unwrap().id;
    let mut states = Vec::new();
    for (file, failed) in [("calc.sh", 1), ("billing.sh", 0), ("calc.sh", 1)] {
        engine.handle_event(patch(id, file, failed)).await.unwrap();
        states.push(engine.arbitrate(id, &Believer(Some(1.0))).await.unwrap().state);
    }
    assert_eq!(states, [State::InProgress, State::InProgress, State::HumanRequired]);
    assert_eq!(hold(&engine.task(id).unwrap()), Some(HoldKind::ReworkLimit));
}

#[tokio::test]
async fn an_approval_merges_from_the_threshold_up_and_otherwise_waits_for_a_person() {
    let engine = mock_engine(EnginePolicy { auto_merge_threshold: 0.7, ..EnginePolicy::default() }).await;
    for (confidence, held) in
        [(Some(0.7), None), (Some(0.69), Some(HoldKind::Confidence)), (None, Some(HoldKind::Confidence))]
    {
        let id = engine.dispatch_task(task(None)).await.unwrap().id;
        engine.handle_event(patch(id, "calc.sh", 0)).await.unwrap();
        assert_eq!(hold(&engine.arbitrate(id, &Believer(confidence)).await.unwrap()), held);
        if held.is_some() {
            engine.handle_event(json!({"type": "human_decision", "task_id": id, "decision": "APPROVE"})).await.unwrap();
        }
        assert_eq!(engine.wait(id).await.unwrap().state, State::Merged);
    }
    engine.audit().verify().await.unwrap();
}

#[tokio::test]
async fn refused_input_changes_nothing_and_can_be_replayed_from_the_dlq() {
    let engine = mock_engine(EnginePolicy::default()).await;
    let early = json!({"type": "worker_started", "task_id": "t1"});
    assert_eq!(engine.handle_event(&early).await.unwrap_err().fault, Fault::NotFound);
    assert_eq!(
        engine.dispatch_task(NewTask { branch: "main".into(), ..task(None) }).await.unwrap_err().fault,
        Fault::Invalid
    );
    let id = engine.dispatch_task(task(None)).await.unwrap().id;
    assert_eq!(engine.arbitrate(id, &RuleBasedArbiter).await.unwrap_err().fault, Fault::Conflict);

    let letters = engine.dlq().list().await.unwrap();
    assert_eq!((letters.len(), &letters[0].event), (2, &early));
    assert_eq!(engine.dlq().replay(&letters[0].id).await.unwrap().state, State::InProgress);
    assert_eq!(engine.dlq().list().await.unwrap().len(), 1);
}

#[tokio::test]
async fn one_engine_at_a_time_has_a_home_and_the_next_goes_on_from_it() {
    let home = tempfile::tempdir().unwrap();
    let start = || CoreEngine::builder().home(home.path()).repo("app", MockRepo::new()).start();
    let first = start().await.unwrap();
    let id = first.dispatch_task(task(None)).await.unwrap().id;
    assert_eq!(start().await.err().map(|error| error.fault), Some(Fault::Conflict));
    first.stop().await;

    let second = start().await.unwrap();
    second.handle_event(patch(id, "calc.sh", 0)).await.unwrap();

    assert_eq!(second.arbitrate(id, &RuleBasedArbiter).await.unwrap().state, State::Merged);
}

#[tokio::test]
async fn a_worker_and_an_arbiter_of_the_builders_take_a_task_to_its_end() {
    let builder = CoreEngine::builder().repo("app", MockRepo::new()).arbiter(RuleBasedArbiter);
    let builder =
        builder.worker("idle", MockWorker::new()).worker("busy", MockWorker::new().writes("calc.sh", "fixed"));
    let engine = builder.start().await.unwrap();
    let end = async |worker| engine.wait(engine.dispatch_task(task(Some(worker))).await.unwrap().id).await.unwrap();

    assert_eq!(end("busy").await.state, State::Merged);
    assert_eq!(hold(&end("idle").await), Some(HoldKind::NoChange));
}

#[tokio::test]
async fn a_real_repository_is_measured_and_merged_into() {
    const FIXED: &str = "add() { echo $(($1 + $2)); }";
    let project = Hub::new(&BUGGY, "");
    let engine = CoreEngine::builder()
        .git_repo("app", &text(&project.repo))
        .program(PROGRAM)
        .worker("wrong", MockWorker::new().writes("calc.sh", "add() { echo 5; }"))
        .worker("right", MockWorker::new().writes("calc.sh", FIXED))
        .arbiter(Believer(Some(1.0)));
    let engine = engine.start().await.unwrap();
    let end = async |worker| engine.wait(engine.dispatch_task(task(Some(worker))).await.unwrap().id).await.unwrap();

    assert_eq!(hold(&end("wrong").await), Some(HoldKind::ReworkLimit));
    assert_eq!(end("right").await.state, State::Merged);

    assert_eq!(project.git(&["show", "main:calc.sh"]), FIXED);
    assert_eq!(engine.audit().verify().await.unwrap().trailers, 1);
    engine.stop().await;
}

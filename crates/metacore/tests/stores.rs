//! A store of each format, as the version that introduced the format wrote it. Every later version must open them.
//!
//! For a new format, `cargo test --test stores -- --ignored` writes its file. The others are never written again.

use std::path::{Path, PathBuf};

use metacore::{CoreEngine, HoldKind, MockRepo, MockWorker, NewTask, RuleBasedArbiter, State, TaskId};
use serde_json::json;

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stores/format-{format}.db"))
}

async fn start(home: &Path) -> CoreEngine {
    let engine = CoreEngine::builder().home(home).repo("app", MockRepo::new()).arbiter(RuleBasedArbiter);
    engine.worker("mock", MockWorker::new().writes("src/a.py", "")).start().await.unwrap()
}

fn task(files: &str) -> NewTask {
    NewTask { worker: Some("mock".into()), ..NewTask::new("app", "work/{id}", "Add a", [files]) }
}

#[tokio::test]
async fn a_store_of_every_format_opens_whole_and_goes_on() {
    for format in 1..=metacore_store::FORMAT {
        let home = tempfile::tempdir().unwrap();
        std::fs::copy(fixture(format), home.path().join("hub.db")).unwrap();
        let engine = start(home.path()).await;

        let stored = [1, 2, 3, 4, 5].map(|id| engine.task(TaskId(id)).unwrap());
        let stands = stored.map(|task| (task.state, task.hold.map(|hold| hold.kind), task.rework_count));
        assert_eq!(
            stands,
            [
                (State::Merged, None, 0),
                (State::HumanRequired, Some(HoldKind::Hitl), 0),
                (State::HumanRequired, Some(HoldKind::ReworkLimit), 3),
                (State::Cancelled, None, 0),
                (State::Dispatched, None, 0),
            ]
        );
        assert_eq!(engine.dlq().list().await.unwrap().len(), 1);
        assert!(engine.audit().verify().await.unwrap().replayed);

        engine.handle_event(json!({"type": "human_decision", "task_id": "t2", "decision": "APPROVE"})).await.unwrap();
        assert_eq!(engine.wait(TaskId(2)).await.unwrap().state, State::Merged);
        assert_eq!(engine.dispatch_task(task("src")).await.unwrap().id, TaskId(6));
        engine.stop().await;
    }
}

#[tokio::test]
#[ignore = "writes the fixture of a new format"]
async fn write_the_current_format() {
    let (home, file) = (tempfile::tempdir().unwrap(), fixture(metacore_store::FORMAT));
    assert!(!file.exists(), "{} is released", file.display());
    let engine = start(home.path()).await;
    for request in [task("src"), NewTask { hitl: Some(true), ..task("src") }, task("docs")] {
        let id = engine.dispatch_task(request).await.unwrap().id;
        engine.wait(id).await.unwrap();
    }
    for _ in 0..2 {
        engine.dispatch_task(NewTask { worker: None, ..task("src") }).await.unwrap();
    }
    engine.handle_event(json!({"type": "cancel", "task_id": "t4"})).await.unwrap();
    engine.handle_event(json!({"type": "cancel", "task_id": "t4"})).await.unwrap_err();
    engine.stop().await;
    // The database is one file once its last connection has closed.
    while home.path().join("hub.db-wal").exists() {
        tokio::task::yield_now().await;
    }
    std::fs::copy(home.path().join("hub.db"), file).unwrap();
}

//! MetaCore Hub's engine, embedded: the same rules, log and merge queue as the `metacore` program, with no daemon.
//!
//! ```
//! use metacore::{CoreEngine, EnginePolicy, MockRepo, NewTask, RuleBasedArbiter, State};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> metacore::Result<()> {
//! let engine = CoreEngine::builder().policy(EnginePolicy::default()).repo("app", MockRepo::new()).start().await?;
//!
//! let task = engine.dispatch_task(NewTask::new("app", "fix/retry", "Fix the retry bug", ["src/client.py"])).await?;
//! assert_eq!(task.state, State::Dispatched);
//!
//! engine.handle_event(json!({"type": "worker_started", "task_id": task.id})).await?;
//! engine.handle_event(json!({
//!     "type": "patch_ready",
//!     "task_id": task.id,
//!     "diff_files": ["src/client.py"],
//!     "tests": {"passed": 12, "failed": 0},
//! })).await?;
//!
//! let task = engine.arbitrate(task.id, &RuleBasedArbiter).await?;
//! assert_eq!(task.state, State::Merged);
//!
//! engine.audit().verify().await?;
//! assert!(engine.dlq().list().await?.is_empty());
//! # Ok(()) }
//! ```
//!
//! [`MockRepo`] takes claims as evidence and moves no ref. With [`Builder::git_repo`] the engine measures and merges
//! for real. `examples/custom_worker.rs` shows a [`Worker`] of your own.

mod library;

pub use async_trait::async_trait;
pub use library::{Audit, Builder, CoreEngine, Dlq, MockRepo, MockWorker, RuleBasedArbiter};
pub use metacore_arbiters::{Answer, Arbiter, GeminiArbiter, Review, Unusable};
pub use metacore_contracts::evidence::{GateResult, Outcome};
pub use metacore_contracts::messages::{NewTask, Ruling, TaskEvent, Verdict};
pub use metacore_contracts::rules::Policy as EnginePolicy;
pub use metacore_contracts::{TaskId, Usage};
pub use metacore_core::view::TaskView;
pub use metacore_core::{Fault, HoldKind, State};
pub use metacore_engine::api::{AuditReport, DeadLetter};
pub use metacore_engine::{Error, Result};
pub use metacore_workers::{Conversation, Failure, Nudged, Progress, Running, Turn, TurnEnd, Vitals, Worker, finished};

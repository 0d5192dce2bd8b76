//! A worker of your own, run by the embedded engine: `cargo run --example custom_worker`.

use metacore::{CoreEngine, Failure, MockRepo, NewTask, RuleBasedArbiter, Running, State, Turn, TurnEnd, Worker};

/// Writes a changelog, whatever it is asked.
struct Scribe;

#[metacore::async_trait]
impl Worker for Scribe {
    async fn start(&self, turn: Turn) -> Result<Box<dyn Running>, Failure> {
        // A real worker gives `turn.prompt` to its model. One that takes long returns a `Running` of its own,
        // through which the hub watches, nudges and stops it.
        let written = std::fs::write(turn.workspace().join("CHANGELOG.md"), "# Changelog\n");
        written.map_err(|error| Failure::Crash { message: error.to_string() })?;
        Ok(metacore::finished(TurnEnd::Done { handoff: "summary: Started the changelog.".into() }))
    }
}

#[tokio::main]
async fn main() -> metacore::Result<()> {
    let engine = CoreEngine::builder().repo("app", MockRepo::new()).worker("scribe", Scribe).arbiter(RuleBasedArbiter);
    let engine = engine.start().await?;

    let request = NewTask::new("app", "docs/changelog", "Start a changelog", ["CHANGELOG.md"]);
    let task = engine.dispatch_task(NewTask { worker: Some("scribe".into()), ..request }).await?;
    let task = engine.wait(task.id).await?;

    task.gates.iter().for_each(|gate| println!("{gate}"));
    println!("{} is {}", task.id, task.state);
    assert_eq!(task.state, State::Merged);
    engine.stop().await;
    Ok(())
}

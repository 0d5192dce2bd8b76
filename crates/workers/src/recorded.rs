//! Reads an agent program's output with no program, for the fuzzer.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use metacore_contracts::settings::WorkerSettings;
use metacore_contracts::{DispatchId, TaskId};
use metacore_sandbox::{Confinement, Redactor};

use crate::agents::adapter;
use crate::dialect::{Link, Signal};
use crate::output::Splitter;
use crate::stage::{Setup, Stage};
use crate::{HubLink, Progress, Transcript, Turn};

/// All that the hub learns from the built-in `worker` if it prints `output` on both streams, and exits with 0.
pub fn interpret(worker: &str, output: &[u8], folder: &Path) -> Vec<Progress> {
    let settings = WorkerSettings { run: vec!["/bin/sh".into()], ..crate::built_in(worker).expect("it is built in") };
    let confinement = Confinement { cwd: folder.into(), home: folder.into(), ..Confinement::default() };
    let turn = Turn {
        dispatch: DispatchId { task: TaskId(1), number: 1 },
        node: String::new(),
        agent: String::new(),
        prompt: String::new(),
        model: None,
        decisions: Vec::new(),
        needs_decision: false,
        answer_schema: None,
        has_gates: false,
        budget_usd: 1.0,
        confinement: confinement.clone(),
        state_dir: folder.into(),
        hub: HubLink { url: String::new(), token: String::new(), program: "metacore".into() },
        transcript: Transcript::open(folder.join("transcript"), 0, Redactor::default()).expect("the folder is open"),
    };
    let (adapter, (link, mut signals)) = (adapter(settings.kind).expect("it runs here"), Link::new());
    let setup = Arc::new(Setup { settings, variables: Default::default(), user_home: None });
    let mut stage = Stage::new(setup, adapter.program(), confinement, folder).expect("the folder is open");
    let mut dialect = adapter.prepare(&mut stage, &turn, None, link).expect("the folder is open");
    Splitter::new(output.len()).feed(output, |line| {
        if !dialect.event(line) {
            dialect.remark(line);
        }
    });
    let mut learnt = Vec::new();
    let end = dialect.exit(ExitStatus::from_raw(0));
    while let Ok(signal) = signals.try_recv() {
        match signal {
            Signal::Progress(progress) => learnt.push(progress),
            Signal::End(end) => learnt.push(Progress::Ended(end)),
            Signal::Write(..) | Signal::Send(_) | Signal::CloseInput => {}
        }
    }
    learnt.extend(end.map(Progress::Ended));
    learnt
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TurnEnd;

    #[test]
    fn only_a_programs_own_last_event_ends_its_turn_well() {
        let (folder, done) = (tempfile::tempdir().unwrap(), Progress::Ended(TurnEnd::Done { handoff: String::new() }));
        let last_events = [
            r#"{"type": "result", "subtype": "success", "is_error": false}"#,
            r#"{"type": "turn.completed"}"#,
            r#"{"type": "result", "status": "success"}"#,
        ];
        for (worker, own) in crate::BUILT_IN.into_iter().zip(last_events) {
            for event in last_events {
                let learnt = interpret(worker, format!("noise\n{{\n{event}\n").as_bytes(), folder.path());
                assert_eq!(learnt.contains(&done), event == own, "{worker}: {event}");
            }
        }
    }
}

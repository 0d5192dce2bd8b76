//! An agent program's output wins no budget back, names no conversation that could pose as a flag or a path, and
//! yields no handoff that the core cannot read.

#![no_main]

use std::sync::LazyLock;

use metacore_contracts::messages::Handoff;
use metacore_workers::{BUILT_IN, Progress, TurnEnd, interpret};

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for progress in BUILT_IN.into_iter().flat_map(|worker| interpret(worker, bytes, FOLDER.path())) {
        match progress {
            Progress::Spent(usage) => assert!(usage.cost_usd >= 0.0 && usage.cost_usd.is_finite(), "{usage:?}"),
            Progress::Conversation(id) => assert!(!id.0.starts_with('-') && !id.0.contains(['/', '\0']), "{id:?}"),
            Progress::Ended(TurnEnd::Done { handoff }) => drop(Handoff::read(&handoff).unwrap()),
            Progress::Ended(TurnEnd::Failed(failure)) => assert!(failure.to_string().len() < 4096),
        }
    }
});

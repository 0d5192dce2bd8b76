//! A handoff that is taken reads the same from its own JSON, and one that is refused gets a short message.

#![no_main]

use metacore_contracts::messages::Handoff;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Handoff::read(text) {
        Ok(handoff) => assert_eq!(Handoff::read(&serde_json::to_string(&handoff).unwrap()), Ok(handoff)),
        Err(problem) => assert!(problem.to_string().len() < 4096, "{problem}"),
    }
});

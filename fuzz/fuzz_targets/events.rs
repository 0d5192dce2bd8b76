//! An event or a new task that is taken reads the same from its own JSON, and one that is refused gets a cause.

#![no_main]

use metacore_contracts::messages::{NewTask, TaskEvent};
use metacore_contracts::schema::{self, NEW_TASK};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(message) = schema::parse(bytes) else { return };
    match TaskEvent::read(&message) {
        Ok(event) => assert_eq!(TaskEvent::read(&json!(event)), Ok(event)),
        Err(causes) => assert!(!causes.is_empty() && causes.concat().len() < 8192, "{causes:?}"),
    }
    if let Ok(task) = NEW_TASK.read::<NewTask>(&message) {
        _ = metacore_contracts::Scope::new(&task.files);
        assert_eq!(NEW_TASK.read(&json!(task)), Ok(task));
    }
});

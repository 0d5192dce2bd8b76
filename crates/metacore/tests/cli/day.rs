//! What an ordinary day's work runs into.

use serde_json::json;

use crate::steps::{OBEDIENT, RULES};
use crate::support::{Hub, assert_merged};

#[test]
fn a_test_that_fails_once_by_chance_costs_one_rework_at_most() {
    for (turn, reworks) in [("touch a", 1), ("touch a; metacore gate; true", 0)] {
        let hub = Hub::new(&[("notes.txt", "one\n")], OBEDIENT);
        let fails_once = format!("! mkdir {}/failed", hub.out.display());
        hub.commit(&[(RULES, &format!("[gates.tests]\nrun = '{fails_once}'\n"))]);

        let task = hub.implement(turn, &[]);

        assert_merged(&task);
        assert_eq!(task["rework_count"], reworks);
        assert_eq!(task["gates"][2]["flaky"], json!(["exit status"]));
    }
}

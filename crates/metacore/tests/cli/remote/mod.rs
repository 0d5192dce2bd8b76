//! Workers on other machines, and the hub as an A2A agent.

mod a2a;
mod guard;
mod jules;
mod server;

use serde_json::Value;

use crate::steps::{assert_says, word};
use crate::support::{BUGGY, Hub, held};

impl Hub {
    /// The buggy project, with `sections` as the operator's config.
    fn with_remote(sections: &str) -> Self {
        let hub = Self::empty();
        hub.configure(sections);
        hub.commit(&BUGGY);
        hub
    }

    /// Submits a task, and returns its id at once.
    #[track_caller]
    fn ask_for_a_fix(&self, flags: &[&str]) -> String {
        word(&self.run("Fix add", &["**"], &[flags, &["--detach"]].concat())["id"])
    }

    #[track_caller]
    fn assert_held(&self, task: &str, kind: &str, causes: &[&str]) -> Value {
        let task = self.settled(task);
        assert_eq!(held(&task), kind, "{task:#}");
        assert_says(&word(&task["hold"]["message"]), causes);
        task
    }

    /// Returns once the log has what finds a remote turn again.
    fn until_acknowledged(&self, turns: usize) {
        let count = || self.events().iter().filter(|event| event["type"] == "conversation_began").count();
        crate::support::until(|| count() >= turns);
    }
}

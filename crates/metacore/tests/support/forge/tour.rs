//! One story that takes every kind of request that the hub makes of a forge.

use super::Scene;
use crate::support::until;

impl Scene {
    /// For a scene with the settings `FULL`.
    pub fn tour(&self) {
        self.forge().required_check = Some("ci");
        self.forge().requires_approval = true;
        self.hub.json(&["list"]);
        let issue = self.forge().open_issue("visitor", "Add a greeting", "do: echo helo >greeting");
        self.forge().label(issue, "maintainer", "metacore");

        // With no scope in the ticket, each patch needs a ruling.
        let approve = |holds: usize| {
            until(|| self.headlines(issue).iter().filter(|it| *it == "Waiting for a ruling").count() == holds);
            self.forge().comment(issue, "visitor", "/metacore cancel");
            self.forge().comment(issue, "maintainer", "/metacore approve");
        };
        approve(1);
        self.forge().requires_the_tip = true;
        let pull = self.hub.until_pull_waits_for("t1", "checks");
        let first = self.head_of(pull);
        assert_eq!(self.forge().statuses[&first]["metacore/tests"].0, "success");
        self.forge().check(pull, "failure", "Misspelt. do: echo hello >greeting");
        approve(2);
        until(|| self.head_of(pull) != first);
        self.forge().check(pull, "success", "");
        let second = self.head_of(pull);
        self.forge().review(pull, "visitor", false, "do: echo spam >greeting");
        self.forge().review(pull, "maintainer", false, "do: echo 'hello, world' >greeting");
        approve(3);
        until(|| self.head_of(pull) != second);
        self.forge().check(pull, "success", "");
        self.hub.until_pull_waits_for("t1", "a new review by maintainer");
        assert_eq!(self.on_main("greeting"), None);
        self.forge().review(pull, "maintainer", true, "");

        self.until_closed(issue);
        let (task, tip) = (self.hub.json(&["show", "t1"]), self.forge().tip("main"));
        assert_eq!((task["state"].as_str(), task["merged_commit"].as_str()), (Some("MERGED"), Some(&*tip)));
        assert_eq!(self.on_main("greeting").as_deref(), Some("hello, world"));
        let held = "Waiting for a ruling";
        assert_eq!(self.headlines(issue), ["Work started", held, held, held, "Merged"]);
        assert!(self.forge().items[&issue].labels.is_empty());

        let (unwanted, task) = (pull + 1, self.begin("touch unwanted", &[]));
        let pull = self.hub.until_pull_waits_for(&task, "checks");
        self.forge().comment(pull, "maintainer", "/metacore aprove");
        self.until_reported(pull, "did you mean `approve`?");
        self.forge().comment(pull, "maintainer", "/metacore cancel");
        self.until_reported(unwanted, "maintainer cancelled it");
        assert_eq!([pull, unwanted].map(|number| self.forge().items[&number].is_closed), [true, false]);
    }

    pub fn head_of(&self, pull: u64) -> String {
        self.forge().head(pull)
    }
}

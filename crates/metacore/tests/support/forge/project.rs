//! What a fake forge keeps, in whichever dialect it is asked: one project, on a real bare repository.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;

use metacore_contracts::Timestamp;

/// By id, from 1. All but the last have write access.
pub const USERS: [&str; 3] = ["hub", "maintainer", "visitor"];

pub fn user_id(name: &str) -> usize {
    USERS.iter().position(|known| *known == name).unwrap() + 1
}

#[derive(Clone, Default)]
pub struct Item {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub author: &'static str,
    pub is_closed: bool,
    pub labels: Vec<String>,
    pub labellings: Vec<Said>,
    pub comments: Vec<Said>,
    pub updated: Timestamp,
    pub pull: Option<Pull>,
}

/// A comment, a label or a review.
#[derive(Clone)]
pub struct Said {
    pub id: u64,
    pub by: &'static str,
    pub text: String,
    pub at: Timestamp,
}

#[derive(Clone, Default)]
pub struct Pull {
    pub branch: String,
    pub target: String,
    /// The merge, and the head that was merged.
    pub merged: Option<(String, String)>,
    /// Each with whether it approves.
    pub reviews: Vec<(Said, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Conflict,
    Behind,
    Check,
    Approval,
}

#[derive(Default)]
pub struct Project {
    pub git_dir: PathBuf,
    pub page: String,
    pub items: BTreeMap<u64, Item>,
    /// By commit and name: the state, and the description.
    pub statuses: BTreeMap<String, BTreeMap<String, (String, String)>>,
    pub required_check: Option<&'static str>,
    pub requires_approval: bool,
    /// On GitHub a ruleset, and on GitLab semi-linear history.
    pub requires_the_tip: bool,
    /// It does not hold the hub to that: on GitHub the hub may bypass the ruleset, and GitLab rebases by itself.
    pub is_lenient: bool,
    /// The target takes not even the head of a pull request that has met its rules.
    pub refuses_pushes: bool,
    pub is_read_only: bool,
    /// How far a story has moved the forge's clock on, in milliseconds.
    pub ahead: u64,
    pub last_number: u64,
    pub last_id: u64,
}

impl Project {
    fn now(&self) -> Timestamp {
        Timestamp((Timestamp::from(SystemTime::now()).0 + self.ahead) / 1000 * 1000)
    }

    pub fn git(&self, arguments: &[&str]) -> Option<String> {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("GIT_DIR", &self.git_dir);
        let output =
            git.args(["-c", "user.name=Forge", "-c", "user.email=forge@example.com"]).args(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
    }

    pub fn tip(&self, branch: &str) -> String {
        self.git(&["rev-parse", &format!("refs/heads/{branch}")]).unwrap_or_else(|| "0".repeat(40))
    }

    /// The item, stamped as changed.
    pub fn touch(&mut self, number: u64) -> &mut Item {
        let now = self.now();
        let item = self.items.get_mut(&number).unwrap();
        item.updated = now;
        item
    }

    fn said(&mut self, by: &'static str, text: &str) -> Said {
        self.last_id += 1;
        Said { id: self.last_id, by, text: text.to_owned(), at: self.now() }
    }

    pub fn open_issue(&mut self, author: &'static str, title: &str, body: &str) -> u64 {
        self.last_number += 1;
        let (number, title, body) = (self.last_number, title.to_owned(), body.to_owned());
        self.items.insert(number, Item { number, title, body, author, updated: self.now(), ..Item::default() });
        number
    }

    /// None when the branch has one that is open.
    pub fn open_pull(&mut self, branch: &str, target: &str, title: &str, body: &str) -> Option<u64> {
        if self
            .items
            .values()
            .any(|item| !item.is_closed && item.pull.as_ref().is_some_and(|pull| pull.branch == branch))
        {
            return None;
        }
        let number = self.open_issue("hub", title, body);
        self.touch(number).pull = Some(Pull { branch: branch.into(), target: target.into(), ..Pull::default() });
        Some(number)
    }

    pub fn label(&mut self, number: u64, by: &'static str, label: &str) {
        let (said, item) = (self.said(by, label), self.touch(number));
        item.labels.push(label.to_owned());
        item.labellings.push(said);
    }

    pub fn comment(&mut self, number: u64, by: &'static str, text: &str) -> Said {
        let said = self.said(by, text);
        self.touch(number).comments.push(said.clone());
        said
    }

    pub fn review(&mut self, number: u64, by: &'static str, approves: bool, text: &str) {
        let said = self.said(by, text);
        self.touch(number).pull.as_mut().unwrap().reviews.push((said, approves));
    }

    pub fn pull(&self, number: u64) -> &Pull {
        self.items[&number].pull.as_ref().unwrap()
    }

    pub fn head(&self, number: u64) -> String {
        let pull = self.pull(number);
        pull.merged.clone().map_or_else(|| self.tip(&pull.branch), |(_, head)| head)
    }

    pub fn set_status(&mut self, commit: &str, name: &str, state: &str, description: &str) {
        self.statuses.entry(commit.to_owned()).or_default().insert(name.to_owned(), (state.into(), description.into()));
    }

    /// The project's own CI reports on the head of a pull request.
    pub fn check(&mut self, number: u64, state: &str, description: &str) {
        self.set_status(&self.head(number), "ci", state, description);
    }

    pub fn obstacle(&self, number: u64) -> Option<Obstacle> {
        let (pull, head) = (self.pull(number), self.head(number));
        let has_passed =
            |name| self.statuses.get(&head).and_then(|all| all.get(name)).is_some_and(|(state, _)| state == "success");
        let is_approved = pull.reviews.iter().any(|(said, approves)| *approves && said.by != "visitor");
        if self.git(&["merge-tree", "--write-tree", &pull.target, &head]).is_none() {
            Some(Obstacle::Conflict)
        } else if !self.required_check.is_none_or(has_passed) {
            Some(Obstacle::Check)
        } else if self.requires_approval && !is_approved {
            Some(Obstacle::Approval)
        } else {
            let is_behind = || self.git(&["merge-base", "--is-ancestor", &pull.target, &head]).is_none();
            (self.requires_the_tip && !self.is_lenient && is_behind()).then_some(Obstacle::Behind)
        }
    }

    /// Squashes, with no regard for the rules, as an administrator may.
    pub fn merge(&mut self, number: u64, message: &str) -> String {
        let (target, head) = (self.pull(number).target.clone(), self.head(number));
        let tree = self.git(&["merge-tree", "--write-tree", &target, &head]).unwrap();
        let commit = self.git(&["commit-tree", "-p", &target, "-m", message, &tree]).unwrap();
        self.git(&["update-ref", &format!("refs/heads/{target}"), &commit]).unwrap();
        self.mark_as_merged(number, commit.clone());
        commit
    }

    fn mark_as_merged(&mut self, number: u64, commit: String) {
        let (head, item) = (self.head(number), self.touch(number));
        item.is_closed = true;
        item.pull.as_mut().unwrap().merged = Some((commit, head));
    }

    /// Takes a head that has reached its target for a merge, and tells the repository's hook which others it may let in.
    pub fn review_pushes(&mut self, number: u64) {
        if self.items[&number].is_closed || self.items[&number].pull.is_none() {
            return;
        }
        let head = self.head(number);
        if self.git(&["merge-base", "--is-ancestor", &head, &self.pull(number).target]).is_some() {
            self.mark_as_merged(number, head);
        } else if !self.refuses_pushes && self.obstacle(number).is_none() {
            std::fs::write(self.git_dir.join(format!("cleared-{head}")), "").unwrap();
        }
    }

    /// The answer to a request to merge with the head pinned: the commit, or a status and why not.
    pub fn merge_pinned(&mut self, number: u64, head: &str, message: &str) -> Result<String, (u16, &'static str)> {
        if self.items[&number].is_closed || self.obstacle(number).is_some() {
            Err((405, "The pull request is not mergeable"))
        } else if self.head(number) != head {
            Err((409, "The head was modified"))
        } else {
            Ok(self.merge(number, message))
        }
    }

    /// Those that have changed at or after `since`, are open if that is asked, and have `label`.
    pub fn listed(&self, since: Option<String>, only_open: bool, label: Option<String>) -> impl Iterator<Item = &Item> {
        self.items.values().filter(move |item| {
            since.as_ref().is_none_or(|since| item.updated.to_string() >= *since)
                && !(only_open && item.is_closed)
                && label.as_ref().is_none_or(|label| item.labels.contains(label))
        })
    }
}

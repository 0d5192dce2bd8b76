//! A stand-in for GitHub and GitLab, with a hub that uses it. `cargo xtask interop forge` checks it against both.

#![allow(dead_code, reason = "each test target uses its own part")]

pub mod github;
mod gitlab;
pub mod project;
mod tour;
pub mod wire;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::{Value, json};

use self::project::Project;
use self::wire::{Reply, Request};
use crate::support::{Hub, NO_OP_GATE, text, until};

pub const TOKEN: &str = "a-dummy-forge-token";
/// An agent that runs the last `do: COMMANDS` in its prompt.
pub const AGENT: &str = r#"eval "$(sed -n 's/.*do: //p' "$PROMPT" | tail -n 1)""#;
/// The settings of a repo whose issues are taken by label, and merge through pull requests.
pub const FULL: &str = "merge = 'pull-request'\nlabel = 'metacore'\npoll = '200ms'\n";

/// The hook that lets only a cleared head onto `main`. A story can have another push get in just before it.
const PROTECTION: &str = r#"#!/bin/sh
[ $1 = refs/heads/main ] || exit 0
[ -e cleared-$3 ] || { echo main is protected; exit 1; }
[ ! -e rival ] || { git update-ref $1 $(cat rival); rm rival; }
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Github,
    Gitlab,
}

/// Takes the forge's place for a request. It is given the forge's own way to answer, and may use it or not.
type Trick = Box<dyn FnMut(&mut Project, &dyn Fn(&mut Project) -> Reply) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    project: Project,
    /// Each with the requests that it is for, and how many more of them.
    tricks: Vec<(&'static str, usize, Trick)>,
    heard: Vec<(Request, Option<Reply>)>,
}

pub struct Scene {
    pub hub: Hub,
    pub kind: Kind,
    pub url: String,
    state: Arc<Mutex<State>>,
}

fn page_of(request: &Request, items: impl Iterator<Item = Value>) -> Reply {
    let [size, page] =
        [("per_page", 30), ("page", 1)].map(|(key, usual)| request.query(key).map_or(usual, |n| n.parse().unwrap()));
    let mut items = items.skip(size * (page - 1));
    let reply = Reply::new(200, items.by_ref().take(size).collect());
    if items.next().is_some() { reply.with("Link", "<http://127.0.0.1/next>; rel=\"next\"") } else { reply }
}

fn conditional(request: &Request, reply: Reply) -> Reply {
    let tag = format!("\"{}\"", metacore_core::Digest::of(reply.body.to_string()));
    match (request.method.as_str(), reply.status) {
        ("GET", 200) if request.headers.get("if-none-match") == Some(&tag) => Reply::new(304, Value::Null),
        ("GET", 200) => reply.with("ETag", tag),
        _ => reply,
    }
}

impl State {
    fn answer(&mut self, kind: Kind, request: Request) -> Option<Reply> {
        let dialect = if kind == Kind::Github { github::answer } else { gitlab::answer };
        let usual = |project: &mut Project| conditional(&request, dialect(project, &request));
        let reply = match self.tricks.iter_mut().find(|(line, times, _)| request.is(line) && *times > 0) {
            Some((_, times, trick)) => {
                *times -= 1;
                trick(&mut self.project, &usual)
            }
            None => Some(usual(&mut self.project)),
        };
        self.heard.push((request, reply.clone()));
        reply
    }
}

impl Hub {
    /// The task, once there is one of which `holds` is true.
    #[track_caller]
    pub fn until_task(&self, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut task = json!(null);
        until(|| {
            task = serde_json::from_str(&self.cli(&["show", id, "--json"]).stdout).unwrap_or_default();
            holds(&task)
        });
        task
    }

    /// The number of the task's pull request, once that waits for `what`.
    #[track_caller]
    pub fn until_pull_waits_for(&self, id: &str, what: &str) -> u64 {
        let waits = |task: &Value| {
            task["pull_request"].is_string() && task["waiting"].as_str().is_some_and(|it| it.contains(what))
        };
        self.until_task(id, waits)["pull_request"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap()
    }
}

impl Scene {
    /// A project whose `main` is protected, and a hub that knows it as `shop`, with `settings`.
    pub fn new(kind: Kind, settings: &str) -> Self {
        Self::with_rules(kind, settings, NO_OP_GATE)
    }

    pub fn with_rules(kind: Kind, settings: &str, rules: &str) -> Self {
        let (mut hub, state) = (Hub::empty(), Arc::<Mutex<State>>::default());
        hub.commit(&[(".metacore/config.toml", rules), ("notes.txt", "one\n")]);
        hub.env.insert("FORGE_TOKEN".into(), TOKEN.into());
        let git_dir = hub.user.join("shop.git");
        hub.git(&["clone", "--quiet", "--bare", ".", &text(&git_dir)]);
        hub.git(&["remote", "add", "origin", &format!("file://{}", text(&git_dir))]);
        let hook = git_dir.join("hooks/update");
        std::fs::create_dir_all(git_dir.join("hooks")).unwrap();
        std::fs::write(&hook, PROTECTION).unwrap();
        std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();

        let served = state.clone();
        let url = wire::serve(move |request| served.lock().answer(kind, request));
        state.lock().project = Project { git_dir, page: format!("{url}/acme/shop"), ..Project::default() };
        let scene = Self { hub, kind, url, state };
        scene.configure(settings);
        scene
    }

    pub fn configure(&self, settings: &str) {
        self.configure_plainly(&format!("token_env = 'FORGE_TOKEN'\n{settings}"));
    }

    /// Leaves the hub to find the token.
    pub fn configure_plainly(&self, settings: &str) {
        let (project, kind) = (self.forge(), if self.kind == Kind::Github { "github" } else { "gitlab" });
        let repo =
            format!("source = 'file://{}'\nforge = '{kind}'\nforge_url = '{}'\n", text(&project.git_dir), project.page);
        self.hub.configure(&format!("{}[repos.shop]\n{repo}{settings}", self.hub.worker("script", AGENT)));
    }

    pub fn forge(&self) -> MappedMutexGuard<'_, Project> {
        MutexGuard::map(self.state.lock(), |state| &mut state.project)
    }

    /// Plays `trick` on the next requests that are `line`, a method and the end of a path.
    pub fn trick(
        &self,
        line: &'static str,
        times: usize,
        trick: impl FnMut(&mut Project, &dyn Fn(&mut Project) -> Reply) -> Option<Reply> + Send + 'static,
    ) {
        self.state.lock().tricks.push((line, times, Box::new(trick)));
    }

    /// Ends the oldest trick on `line` that has not run out.
    pub fn lift_trick(&self, line: &str) {
        let mut state = self.state.lock();
        state.tricks.iter_mut().find(|(own, times, _)| *own == line && *times > 0).unwrap().1 = 0;
    }

    pub fn heard(&self) -> Vec<(Request, Option<Reply>)> {
        self.state.lock().heard.clone()
    }

    pub fn count(&self, line: &str) -> usize {
        self.state.lock().heard.iter().filter(|(request, _)| request.is(line)).count()
    }

    /// A maintainer's issue that allows any path, and has the agent run `commands`.
    pub fn issue(&self, commands: &str) -> u64 {
        self.forge().open_issue("maintainer", "Improve the shop", &format!("---\nfiles: '**'\n---\ndo: {commands}"))
    }

    /// Submits such an issue, and returns its task at once.
    #[track_caller]
    pub fn begin(&self, commands: &str, flags: &[&str]) -> String {
        let ticket = format!("#{}", self.issue(commands));
        self.hub.json(&[&["run", "--detach", "--ticket", &ticket], flags].concat())["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn until_state(&self, id: &str, state: &str) -> Value {
        self.hub.until_task(id, |task| task["state"] == state)
    }

    /// The hub's comments on an issue or a pull request.
    pub fn reports(&self, number: u64) -> Vec<String> {
        self.forge().items[&number]
            .comments
            .iter()
            .filter(|said| said.by == "hub")
            .map(|said| said.text.clone())
            .collect()
    }

    /// The bold words with which each opens.
    pub fn headlines(&self, number: u64) -> Vec<String> {
        self.reports(number)
            .iter()
            .map(|text| text.split("**").nth(1).unwrap().trim_end_matches('.').to_owned())
            .collect()
    }

    /// The first report that has `words`, once there is one.
    #[track_caller]
    pub fn until_reported(&self, number: u64, words: &str) -> String {
        let find = || self.reports(number).into_iter().find(|text| text.contains(words));
        until(|| find().is_some());
        find().unwrap()
    }

    #[track_caller]
    pub fn until_closed(&self, number: u64) {
        until(|| self.forge().items[&number].is_closed);
    }

    pub fn on_main(&self, path: &str) -> Option<String> {
        self.forge().git(&["show", &format!("main:{path}")])
    }

    /// Commits `files` on top of the forge's `branch`, and returns that commit, which the forge now has on no branch.
    pub fn commit_on(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.hub.git(&["fetch", "--quiet", "origin", branch]);
        self.hub.git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"]);
        let commit = self.hub.commit(files);
        self.hub.git(&["push", "--quiet", "origin", &format!("{commit}:refs/kept/{commit}")]);
        self.hub.git(&["checkout", "--quiet", "main"]);
        commit
    }

    /// Moves `main` to `commit` as late as can be: once the hub's merge, or its push, has reached the forge.
    pub fn race_the_merge(&self, commit: &str) {
        let (rival, commit) = (self.forge().git_dir.join("rival"), commit.to_owned());
        std::fs::write(&rival, &commit).unwrap();
        self.trick("PUT /merge", 1, move |project, usual| {
            std::fs::remove_file(&rival).unwrap();
            project.git(&["update-ref", "refs/heads/main", &commit]);
            Some(usual(project))
        });
    }

    pub fn someone_pushes(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let commit = self.commit_on(branch, files);
        let mut project = self.forge();
        project.git(&["update-ref", &format!("refs/heads/{branch}"), &commit]).unwrap();
        let pull = project.items.values().find(|item| item.pull.as_ref().is_some_and(|pull| pull.branch == branch));
        pull.map(|item| item.number).map(|number| project.touch(number));
        commit
    }
}

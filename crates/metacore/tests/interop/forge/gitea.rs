//! From an issue to a merged pull request, on a real Gitea.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::fake::{AGENT, wire};
use super::server::{Gitea, send};
use crate::support::{Hub, held, text, until};

const SCOPED: &str = "---\nfiles: '**'\n---\n";

struct Shop {
    hub: Hub,
    gitea: Gitea,
}

impl Shop {
    fn of(owner: &str) -> Self {
        let mut hub = Hub::empty();
        let gitea = Gitea::start(&hub, owner);
        hub.env.insert("GITEA_TOKEN".into(), gitea.tokens["hub"].clone());
        Self { hub, gitea }
    }

    fn configure(&self, settings: &str) {
        let repo = format!("[repos.shop]\nsource = '{}'\nforge = 'gitea'\n{settings}", self.gitea.remote());
        self.hub.configure(&(self.hub.worker("script", AGENT) + &repo));
    }

    fn issue(&self, author: &str, body: &str) -> u64 {
        self.gitea.ask(author, "POST /issues", json!({"title": "Greet people", "body": body}))["number"]
            .as_u64()
            .unwrap()
    }

    fn label(&self, issue: u64) {
        self.gitea.ask("maintainer", &format!("POST /issues/{issue}/labels"), json!({"labels": ["metacore"]}));
    }

    fn comment(&self, user: &str, number: u64, body: &str) {
        self.gitea.ask(user, &format!("POST /issues/{number}/comments"), json!({"body": body}));
    }

    fn review(&self, user: &str, pull: u64, event: &str, remark: &str) {
        let comments = json!([{"path": "greeting", "new_position": 1, "body": remark}]);
        self.gitea.ask(
            user,
            &format!("POST /pulls/{pull}/reviews"),
            json!({"event": event, "body": "See there", "comments": comments}),
        );
    }

    fn protect(&self, rules: Value) {
        self.gitea.ask("maintainer", "PATCH /branch_protections/main", rules);
    }

    fn require_ci(&self) {
        self.protect(json!({"enable_status_check": true, "status_check_contexts": ["metacore/*", "ci"]}));
    }

    fn head(&self, pull: u64) -> String {
        self.gitea.get(&format!("/pulls/{pull}"))["head"]["sha"].as_str().unwrap().to_owned()
    }

    fn check(&self, pull: u64, state: &str, description: &str) {
        let status = json!({"context": "ci", "state": state, "description": description});
        self.gitea.ask("maintainer", &format!("POST /statuses/{}", self.head(pull)), status);
    }

    /// Adds a file of one line to `branch`.
    fn push(&self, branch: &str, file: &str) {
        self.gitea.ask("maintainer", &format!("POST /contents/{file}"), json!({"branch": branch, "content": "eAo="}));
    }

    fn files(&self) -> Vec<String> {
        self.gitea
            .get("/contents")
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["name"].as_str().unwrap().to_owned())
            .collect()
    }

    fn tip(&self) -> Value {
        self.gitea.get("/branches/main")["commit"]["id"].take()
    }

    #[track_caller]
    fn until_closed(&self, issue: u64) {
        until(|| self.gitea.get(&format!("/issues/{issue}"))["state"] == "closed");
    }

    fn begin(&self, commands: &str) -> u64 {
        let issue = self.issue("maintainer", &format!("{SCOPED}do: {commands}"));
        let done = self.hub.cli(&["run", "--detach", "--ticket", &format!("#{issue}")]);
        assert_eq!(done.code, 0, "{done:#?}");
        issue
    }
}

#[test]
#[ignore = "interop"]
fn an_issue_goes_through_a_ruling_to_one_merged_pull_request_though_the_hub_is_killed_at_every_write() {
    let shop = Shop::of("maintainer");
    let (Shop { hub, gitea }, killed) = (&shop, Arc::new(Mutex::new(Vec::new())));
    // Gitea does what is asked, and the daemon is killed before it hears so.
    let (url, daemon, kills) = (gitea.url.clone(), hub.home.join("daemon.json"), killed.clone());
    let relay = wire::serve(move |request| {
        let reply = send(&url, request.clone());
        let writes = ["POST /comments", "POST /pulls", "POST /merge"];
        let Some(write) = writes.into_iter().find(|line| request.is(line) && reply.status < 300) else {
            return Some(reply);
        };
        let pid = serde_json::from_slice::<Value>(&std::fs::read(&daemon).unwrap()).unwrap()["pid"].as_i64().unwrap();
        kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
        kills.lock().push(write);
        None
    });
    shop.configure(&format!(
        "merge = 'pull-request'\nlabel = 'metacore'\npoll = '500ms'\napi_url = '{relay}/api/v1'\n"
    ));
    shop.protect(json!({"required_approvals": 1}));
    let issue = shop.issue("visitor", "- Greet — check: present `hello` in `greeting`\r\n\r\ndo: echo hello >greeting");

    shop.label(issue);
    let with_a_daemon = |holds: &dyn Fn() -> bool| hub.until_task("t1", |task| task.is_object() && holds());
    let task = with_a_daemon(&|| gitea.headlines(issue).len() == 2);
    assert_eq!(held(&task), "hitl");
    shop.comment("visitor", issue, "/metacore cancel");
    shop.comment("maintainer", issue, "/metacore approve");
    let pull = shop.hub.until_pull_waits_for("t1", "1 approving review");
    let head = shop.head(pull);
    shop.review("maintainer", pull, "APPROVED", "Fine");
    let task = with_a_daemon(&|| gitea.get("/issues/1")["state"] == "closed");

    assert_eq!(*killed.lock(), ["POST /comments", "POST /comments", "POST /pulls", "POST /merge", "POST /comments"]);
    assert_eq!(gitea.headlines(issue), ["Work started", "Waiting for a ruling", "Merged"]);
    assert_eq!(gitea.get("/pulls?state=all").as_array().unwrap().len(), 1);
    assert_eq!((&shop.tip(), &hub.json(&["show", "t1"])["merged_commit"]), (&json!(head), &json!(head)), "{task:#}");
    let statuses = gitea.get(&format!("/commits/{head}/status"));
    assert_eq!((&statuses["state"], &statuses["total_count"]), (&json!("success"), &json!(5)));
    assert_eq!(hub.json(&["audit", "verify"])["trailers"], 1);
    assert_eq!(hub.json(&["dlq", "list"])[0]["event"]["user"], "visitor");
    let found =
        hub.command("grep", &["-r", "-l", &gitea.tokens["hub"], &text(&hub.home), &text(&hub.user)]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
#[ignore = "interop"]
fn webhooks_bring_a_label_a_red_check_and_a_review() {
    let mut shop = Shop::of("maintainer");
    shop.hub.env.insert("HOOK".into(), "a-dummy-hook-secret".into());
    shop.configure("merge = 'pull-request'\nlabel = 'metacore'\npoll = '1h'\nwebhook_secret_env = 'HOOK'\n");
    shop.require_ci();
    shop.hub.json(&["list"]);
    let url = format!("{}/v1/webhooks/shop", shop.hub.json(&["status"])["url"].as_str().unwrap());
    for secret in ["a-dummy-hook-secret", "another secret"] {
        let config = json!({"url": url, "content_type": "json", "secret": secret});
        let hook =
            json!({"type": "gitea", "active": true, "events": ["issues", "pull_request", "status"], "config": config});
        shop.gitea.ask("maintainer", "POST /hooks", hook);
    }
    let issue = shop.issue("visitor", &format!("{SCOPED}do: echo helo >greeting"));

    shop.label(issue);
    let pull = shop.hub.until_pull_waits_for("t1", "required checks: ci");
    let sent_back = |object: &dyn Fn()| {
        let head = shop.head(pull);
        object();
        until(|| shop.head(pull) != head);
        shop.check(pull, "success", "");
    };
    sent_back(&|| {
        shop.review("visitor", pull, "REQUEST_CHANGES", "do: touch spam");
        shop.review("maintainer", pull, "REQUEST_CHANGES", "do: echo hullo >greeting");
    });
    shop.hub.until_pull_waits_for("t1", "a new review by maintainer");
    assert!(
        shop.hub.prompt("t1.2").contains("greeting:1: do: echo hullo") && !shop.hub.prompt("t1.2").contains("spam")
    );
    sent_back(&|| shop.check(pull, "failure", "Misspelt. do: echo hello >greeting"));
    shop.review("maintainer", pull, "APPROVED", "Fine");

    shop.until_closed(issue);
    let task = shop.hub.json(&["show", "t1"]);
    assert_eq!((&task["merged_commit"], &task["rework_count"]), (&shop.tip(), &json!(2)));
    assert_eq!(shop.gitea.get("/contents/greeting")["content"], "aGVsbG8K");
    assert_eq!(shop.hub.json(&["audit", "verify"])["trailers"], 1);
    assert!(shop.hub.json(&["dlq", "list"])[0]["errors"][0].as_str().unwrap().contains("signature is wrong"));
}

#[test]
#[ignore = "interop"]
fn the_hub_follows_a_target_that_moves_and_pull_requests_that_others_push_to_merge_or_close() {
    let shop = Shop::of("maintainer");
    shop.configure("merge = 'pull-request'\npoll = '500ms'\n");
    shop.require_ci();
    let open = |task, commands| (shop.begin(commands), shop.hub.until_pull_waits_for(task, "required checks: ci"));
    let [(moved, first), (by_hand, second), (pushed, third), (closed, fourth)] =
        [open("t1", "touch a"), open("t2", "touch b"), open("t3", "touch c"), open("t4", "touch d")];
    let until_merged = |task, pull| {
        let mut checked = String::new();
        until(|| {
            if std::mem::replace(&mut checked, shop.head(pull)) != checked {
                shop.check(pull, "success", "");
            }
            shop.hub.json(&["show", task])["state"] == "MERGED"
        });
    };

    shop.hub.cli(&["queue", "pause"]);
    shop.check(second, "success", "");
    shop.gitea.merge_by_hand(second);
    shop.until_closed(by_hand);
    shop.hub.cli(&["queue", "resume"]);

    let stale = shop.head(first);
    until_merged("t1", first);
    assert_eq!(shop.tip(), shop.head(first));
    assert_ne!(shop.head(first), stale);

    shop.push("metacore/t3-greet-people", "theirs");
    until_merged("t3", third);

    shop.gitea.ask("maintainer", &format!("PATCH /pulls/{fourth}"), json!({"state": "closed"}));
    until(|| shop.gitea.headlines(closed) == ["Work started", "Cancelled"]);
    [moved, pushed].into_iter().for_each(|issue| shop.until_closed(issue));
    assert_eq!(
        shop.files().into_iter().filter(|name| name != ".metacore").collect::<Vec<_>>(),
        ["a", "b", "c", "theirs"]
    );
}

#[test]
#[ignore = "interop"]
fn a_push_that_races_the_merge_is_tested_with_the_work_and_costs_no_second_approval() {
    let shop = Shop::of("maintainer");
    let Shop { hub, gitea } = &shop;
    // Each request to merge waits here until the story lets it through.
    let (url, (arrived, arrivals), gate) = (gitea.url.clone(), mpsc::channel(), Arc::new(Mutex::new(())));
    let closed = gate.lock();
    let relay = wire::serve({
        let gate = gate.clone();
        move |request| {
            if request.is("POST /merge") {
                _ = arrived.send(());
                drop(gate.lock());
            }
            Some(send(&url, request))
        }
    });
    shop.configure(&format!("merge = 'pull-request'\npoll = '500ms'\napi_url = '{relay}/api/v1'\n"));
    shop.protect(json!({"required_approvals": 1, "enable_push": true}));
    let allow = |is_allowed| {
        let styles = json!({"has_pull_requests": true, "allow_fast_forward_only_merge": is_allowed});
        gitea.ask("maintainer", "PATCH ", styles)
    };
    let issue = shop.begin("touch a");
    let pull = hub.until_pull_waits_for("t1", "1 approving review");

    allow(false);
    shop.review("maintainer", pull, "APPROVED", "Fine");
    let cause = hub.until_task("t1", |task| task["hold"].is_object())["hold"]["cause"].to_string();
    assert!(cause.contains("an untested tree") && cause.contains("Fast-forward only"), "{cause}");
    allow(true);
    hub.cli(&["retry", "t1"]);
    until(|| arrivals.try_recv().is_ok());
    shop.push("main", "theirs");
    drop(closed);

    shop.until_closed(issue);
    assert_eq!(shop.files(), [".metacore", "a", "theirs"]);
    assert_eq!(shop.tip(), shop.head(pull));
    assert_eq!(gitea.get("/commits/main/status")["state"], "success");
}

#[test]
#[ignore = "interop"]
fn bad_input_names_its_cause_and_its_fix_and_loses_no_work() {
    let mut shop = Shop::of("acme");
    let add = ["repo", "add", "shop", &shop.gitea.remote(), "--forge", "gitea"].map(str::to_owned);
    let add = add.each_ref().map(String::as_str);
    let (tokens, few) = (shop.gitea.tokens.clone(), shop.gitea.token_with("read:issue"));
    for (token, cause, fix) in [
        ("0123456789abcdef0123456789abcdef01234567", "does not accept the token", "put a valid token in GITEA_TOKEN"),
        (&tokens["visitor"], "may only read", "write access"),
        (&few, "lacks a permission", "write:repository"),
    ] {
        shop.hub.env.insert("GITEA_TOKEN".into(), token.into());
        let said = shop.hub.cli(&add).stderr;
        assert!(said.contains(cause) && said.contains(fix) && !said.contains(token), "{said}");
    }
    shop.hub.env.insert("GITEA_TOKEN".into(), tokens["hub"].clone());
    assert_eq!(shop.hub.json(&add)["target"], "main");

    shop.configure("poll = '500ms'\n");
    let issue = shop.begin("touch a");
    let refused = shop.hub.until_task("t1", |task| task["offered"].is_string());
    let cause = refused["hold"]["cause"].as_str().unwrap();
    assert!(cause.contains("protected branch") && cause.contains("merge = \"pull-request\""), "{cause}");
    shop.hub.cli(&["stop"]);
    shop.configure("merge = 'pull-request'\npoll = '500ms'\n");
    shop.comment("maintainer", issue, "/metacore retry");
    shop.hub
        .until_task("t1", |task| task["forge_error"].as_str().is_some_and(|error| error.contains("an administrator")));
    shop.gitea.ask("maintainer", "PUT /collaborators/hub", json!({"permission": "admin"}));
    shop.until_closed(issue);

    let deleted = shop.begin("until [ -e $OUT/go ]; do sleep 0.02; done; touch b");
    until(|| shop.gitea.headlines(deleted).len() == 1);
    shop.hub.cli(&["stop"]);
    shop.gitea.ask("maintainer", &format!("DELETE /issues/{deleted}"), Value::Null);
    assert!(shop.hub.json(&["wait", "t2"])[0]["hold"]["cause"].as_str().unwrap().contains("was deleted"));
    std::fs::write(shop.hub.out.join("go"), "").unwrap();
    shop.hub.cli(&["retry", "t2"]);
    assert_eq!(shop.hub.json(&["wait", "t2"])[0]["merged_commit"], shop.tip());
    assert_eq!(shop.files(), [".metacore", "a", "b"]);
}

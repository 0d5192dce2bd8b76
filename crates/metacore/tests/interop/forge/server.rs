//! A Gitea of the test's own, with a private project whose `main` is protected.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::Running;
use super::fake::wire::{Reply, Request};
use crate::installed;
use crate::support::{Hub, NO_OP_GATE, finish, until};

/// `hub` may write, `visitor` may read, and `maintainer` owns the project.
const USERS: [&str; 3] = ["maintainer", "hub", "visitor"];

pub struct Gitea {
    pub url: String,
    /// `OWNER/shop`.
    pub project: String,
    pub tokens: BTreeMap<&'static str, String>,
    _server: Running,
    folder: tempfile::TempDir,
}

fn gitea(folder: &tempfile::TempDir, arguments: &str) -> Command {
    let mut gitea = Command::new(installed("gitea/env/bin/gitea"));
    gitea.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", folder.path());
    gitea.arg("-w").arg(folder.path()).arg("-c").arg(folder.path().join("app.ini")).args(arguments.split(' '));
    gitea
}

fn run(folder: &tempfile::TempDir, arguments: &str) -> String {
    let done = finish(gitea(folder, arguments), "");
    assert_eq!(done.code, 0, "{done:#?}");
    done.stdout.trim().to_owned()
}

pub fn send(url: &str, Request { method, target, headers, body }: Request) -> Reply {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = metacore_http::http_client().no_proxy().build().unwrap();
    let request = client
        .request(method.parse().unwrap(), format!("{url}{target}"))
        .header("authorization", &headers["authorization"]);
    runtime.block_on(async {
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        Reply::new(reply.status().as_u16(), reply.json().await.unwrap_or_default())
    })
}

impl Gitea {
    /// With the project of `hub`'s repository, under the user or the organisation `owner`.
    pub fn start(hub: &Hub, owner: &str) -> Self {
        // Gitea cannot be told to choose a port itself.
        let (folder, port) =
            (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let url = format!("http://127.0.0.1:{port}");
        let user = finish(hub.command("id", &["-un"]), "").stdout;
        let settings = format!(
            "RUN_USER={user}\n[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL={url}/\nDISABLE_SSH=true\nOFFLINE_MODE=true\n\
            [database]\nDB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=WAL\nSQLITE_TIMEOUT=30000\n[security]\nINSTALL_LOCK=true\n\
            [webhook]\nALLOWED_HOST_LIST=loopback\n[cron.update_checker]\nENABLED=false\n[log]\nLEVEL=Error\n"
        );
        std::fs::write(folder.path().join("app.ini"), settings).unwrap();
        run(&folder, "migrate");
        let add = |name| {
            let create =
                format!("admin user create --username {name} --email {name}@example.com --password dummy-password");
            run(&folder, &format!("{create} --must-change-password=false"));
            (name, run(&folder, &format!("admin user generate-access-token --username {name} --scopes all --raw")))
        };
        let tokens = USERS.map(add).into();
        let _server = Running(gitea(&folder, "web").stdout(Stdio::null()).spawn().unwrap());
        until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        let gitea = Self { url, project: format!("{owner}/shop"), tokens, _server, folder };
        gitea.set_up(hub, owner);
        gitea
    }

    fn set_up(&self, hub: &Hub, owner: &str) {
        let place = if USERS.contains(&owner) {
            "user".to_owned()
        } else {
            self.call("maintainer", "POST /api/v1/orgs", json!({"username": owner}));
            format!("orgs/{owner}")
        };
        self.call("maintainer", &format!("POST /api/v1/{place}/repos"), json!({"name": "shop", "private": true}));
        hub.commit(&[(".metacore/config.toml", NO_OP_GATE)]);
        let login = format!("http://maintainer:{}@", self.tokens["maintainer"]);
        hub.git(&["push", "--quiet", &self.remote().replace("http://", &login), "main"]);
        hub.git(&["remote", "add", "origin", &self.remote()]);
        until(|| self.get("")["empty"] == false);
        self.ask("maintainer", "PUT /collaborators/hub", json!({"permission": "write"}));
        self.ask("maintainer", "PUT /collaborators/visitor", json!({"permission": "read"}));
        self.ask("maintainer", "POST /labels", json!({"name": "metacore", "color": "#336699"}));
        let rule = json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["metacore/*"]});
        self.ask("maintainer", "POST /branch_protections", rule);
    }

    pub fn remote(&self) -> String {
        format!("{}/{}.git", self.url, self.project)
    }

    pub fn token_with(&self, scopes: &str) -> String {
        run(
            &self.folder,
            &format!("admin user generate-access-token --username hub --token-name few --scopes {scopes} --raw"),
        )
    }

    fn try_call(&self, user: &str, line: &str, body: Value) -> Reply {
        let (method, target) = line.split_once(' ').unwrap();
        let headers = [("authorization".to_owned(), format!("token {}", self.tokens[user]))].into();
        send(&self.url, Request { method: method.into(), target: target.into(), headers, body })
    }

    #[track_caller]
    fn call(&self, user: &str, line: &str, body: Value) -> Value {
        let reply = self.try_call(user, line, body);
        assert!(reply.status < 300, "{line}: {reply:?}");
        reply.body
    }

    /// `line` is a method, and a path below the project.
    #[track_caller]
    pub fn ask(&self, user: &str, line: &str, body: Value) -> Value {
        self.call(user, &line.replacen(' ', &format!(" /api/v1/repos/{}", self.project), 1), body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask("maintainer", &format!("GET {path}"), Value::Null)
    }

    /// Gitea refuses for as long as it is checking the pull request.
    pub fn merge_by_hand(&self, number: u64) {
        let line = format!("POST /api/v1/repos/{}/pulls/{number}/merge", self.project);
        until(|| self.try_call("maintainer", &line, json!({"Do": "merge"})).status == 200);
    }

    /// The bold words with which each of the hub's comments opens.
    pub fn headlines(&self, number: u64) -> Vec<String> {
        let comments = self.get(&format!("/issues/{number}/comments"));
        let own = comments.as_array().unwrap().iter().filter(|comment| comment["user"]["login"] == "hub");
        own.map(|comment| comment["body"].as_str().unwrap().split("**").nth(1).unwrap().trim_end_matches('.').into())
            .collect()
    }
}

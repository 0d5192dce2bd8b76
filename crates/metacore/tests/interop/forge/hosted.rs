//! GitHub and GitLab, which cannot be run here.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;

use super::Running;
use super::fake::{FULL, Kind, Scene, TOKEN};
use crate::support::{finish, text};
use crate::{installed, script};

fn python(name: &str, published: &str) -> Command {
    let mut python = Command::new(installed("forge-clients/bin/python"));
    python.arg(script(name)).arg(installed("forge-descriptions/node_modules").join(published));
    python
}

#[test]
#[ignore = "interop"]
fn githubs_requests_and_replies_are_those_of_its_openapi_description() {
    let scene = Scene::new(Kind::Github, "");
    let mut proxy = python("forge/github_proxy.py", "@octokit/openapi/generated/api.github.com.json");
    let mut proxy = Running(proxy.arg(&scene.url).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(proxy.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    scene.configure(&format!("api_url = '{}'\n{FULL}", lines.next().unwrap()));
    let findings = std::thread::spawn(move || lines.collect::<BTreeSet<_>>());

    scene.tour();

    scene.hub.cli(&["stop"]);
    drop(proxy);
    let operations = "checks/list-for-ref issues/create-comment issues/get issues/list-comments issues/list-events \
        issues/list-for-repo issues/remove-label issues/update pulls/create pulls/get pulls/list \
        pulls/list-comments-for-review pulls/list-reviews pulls/merge pulls/update repos/create-commit-status repos/get \
        repos/get-branch-rules repos/get-collaborator-permission-level repos/get-combined-status-for-ref \
        repos/get-repo-ruleset";
    assert_eq!(findings.join().unwrap(), operations.split_whitespace().map(|name| format!("ok {name}")).collect());
}

#[test]
#[ignore = "interop"]
fn gitlabs_requests_and_replies_are_those_of_its_published_clients() {
    let scene = Scene::new(Kind::Gitlab, FULL);
    scene.tour();

    let mut exchanges = scene.heard();
    exchanges.retain(|(_, reply)| reply.as_ref().is_some_and(|reply| reply.status < 300));
    let done =
        finish(python("forge/gitlab_client.py", "@gitbeaker/core/dist/index.d.ts"), &json!(exchanges).to_string());

    assert_eq!(done.code, 0, "{}", done.stderr);
}

#[test]
#[ignore = "interop"]
fn the_token_is_the_one_with_which_gh_or_glab_is_logged_in() {
    for kind in [Kind::Github, Kind::Gitlab] {
        let mut scene = Scene::new(kind, "");
        scene.configure_plainly("merge = 'pull-request'\n");
        scene.hub.env.remove("FORGE_TOKEN");
        scene.issue("cat $(cat where)/* >$OUT/seen 2>&1; touch a");
        let program = if kind == Kind::Github { "gh" } else { "glab" };
        assert!(scene.hub.cli(&["run", "--ticket", "#1"]).stderr.contains(&format!("{program} auth login")));

        let (host, folder) = (scene.url.replace("http://", ""), scene.hub.user.join("logins"));
        let files = match kind {
            Kind::Github => vec![
                ("config.yml", "version: '1'\n".to_owned()),
                ("hosts.yml", format!("{host}:\n  user: hub\n  oauth_token: {TOKEN}\n")),
            ],
            Kind::Gitlab => vec![("config.yml", format!("hosts:\n  {host}:\n    token: {TOKEN}\n"))],
        };
        std::fs::create_dir(&folder).unwrap();
        for (name, content) in files {
            std::fs::write(folder.join(name), content).unwrap();
            std::fs::set_permissions(folder.join(name), std::fs::Permissions::from_mode(0o600)).unwrap();
        }
        scene.hub.cli(&["stop"]);
        scene.hub.env.insert(format!("{}_CONFIG_DIR", program.to_uppercase()), text(&folder));
        scene.someone_pushes("main", &[("where", &text(&folder))]);

        assert_eq!(scene.hub.json(&["run", "--ticket", "#1"])["state"], "MERGED");
        let seen = std::fs::read_to_string(scene.hub.out.join("seen")).unwrap();
        assert!(seen.contains("Permission denied") && !seen.contains(TOKEN), "{seen}");
    }
}

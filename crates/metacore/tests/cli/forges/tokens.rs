//! Where a forge's token comes from, and where it must never be.

use super::BY_PULL_REQUEST;
use crate::forge::{AGENT, Kind, Scene, TOKEN};
use crate::steps::{assert_says, install};
use crate::support::{assert_merged, text};

#[test]
fn a_missing_or_wrong_token_is_named_before_an_agent_is_paid() {
    let mut scene = Scene::new(Kind::Github, BY_PULL_REQUEST);
    scene.issue("touch a");
    scene.hub.env.remove("FORGE_TOKEN");
    scene.hub.cli(&["run", "--ticket", "#1"]).refused(&["there is no token", "set FORGE_TOKEN"]);

    scene.hub.ok(&["stop"]);
    scene.hub.env.insert("FORGE_TOKEN".into(), "an-expired-token".into());
    for arguments in [&["run", "--ticket", "#1"][..], &["run", "x", "--repo", "shop"]] {
        scene.hub.cli(arguments).refused(&["does not accept the token", "put a valid token in FORGE_TOKEN"]);
    }
    assert_says(&scene.hub.cli(&["doctor"]).stdout, &["forge of shop", "does not accept the token"]);
    assert_eq!(scene.hub.json(&["list"]), serde_json::json!([]));
}

#[test]
fn a_token_from_gh_is_out_of_an_agents_and_a_gates_reach_and_is_redacted() {
    let looks = "env; gh auth token; cat $(dirname $OUT)/user/.config/gh/hosts.yml; git config --list";
    let rules = format!("[gates.tests]\nrun = '''OUT=$(cat where); ({looks}) >>$OUT/gate 2>&1; true'''\n");
    let mut scene = Scene::with_rules(Kind::Github, "", &rules);
    scene.someone_pushes("main", &[("where", &text(&scene.hub.out))]);
    scene.configure_plainly(BY_PULL_REQUEST);
    let (login, bin) = (scene.hub.user.join(".config/gh/hosts.yml"), scene.hub.user.join(".local/bin"));
    std::fs::create_dir_all(login.parent().unwrap()).unwrap();
    std::fs::write(&login, format!("{TOKEN}\n")).unwrap();
    install(&bin.join("gh"), &format!("[ \"$1 $2\" = 'auth token' ] && cat {}", text(&login)));
    scene.hub.env.remove("FORGE_TOKEN");
    scene.hub.env.entry("PATH".into()).and_modify(|path| *path = format!("{}:{path}", text(&bin)));

    let task = scene.begin(&format!("({looks}) >$OUT/agent 2>&1; touch a"), &["--hitl"]);
    scene.until_reported(1, "Waiting for a ruling");
    for seen in ["agent", "gate"].map(|name| scene.hub.noted(name)) {
        assert!(seen.contains("Permission denied") && !seen.contains(TOKEN), "{seen}");
    }

    scene.forge().comment(1, "maintainer", &format!("/metacore cancel I pasted {TOKEN}"));
    assert_says(&scene.until_reported(1, "Cancelled"), &["I pasted <redacted>"]);
    scene.until_state(&task, "CANCELLED");
    let found = scene.hub.command("grep", &["-r", "-l", TOKEN, &text(&scene.hub.home)]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
fn a_worker_is_not_given_the_forges_token_under_any_name() {
    let mut scene = Scene::new(Kind::Github, "");
    scene.hub.env.insert("COPY".into(), TOKEN.into());
    let greedy = scene.hub.worker("greedy", AGENT) + "env = ['COPY']\n";
    scene.configure(&format!("{BY_PULL_REQUEST}{greedy}"));

    let run = |worker| {
        scene.hub.cli(&[
            "run",
            "do: env >$OUT/env; touch a",
            "--files",
            "a",
            "--repo",
            "shop",
            "--json",
            "--worker",
            worker,
        ])
    };

    run("greedy").refused(&["would be given COPY", "`token_env`"]);
    assert_merged(&run("script").json());
    assert!(!scene.hub.noted("env").contains(TOKEN));
}

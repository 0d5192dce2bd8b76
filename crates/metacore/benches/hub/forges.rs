//! What a forge is asked, counted at a stand-in for GitHub.

use std::time::Duration;

use crate::forge::{Kind, Scene};
use crate::row;
use crate::support::until;

const SETTINGS: &str = "merge = 'pull-request'\nlabel = 'metacore'\n";
const HELD: usize = 20;
const TASKS: usize = 10;
const WATCHED: Duration = Duration::from_secs(60);
/// What docs/forges.md promises for a task with four gates whose pull request need not wait.
const MOST_PER_TASK: usize = 60;

/// All requests after the first `skipped`, and those among them that count toward GitHub's rate limit.
fn requests(scene: &Scene, skipped: usize) -> [usize; 2] {
    let heard = scene.heard().split_off(skipped);
    [heard.len(), heard.iter().filter(|(_, reply)| reply.as_ref().is_none_or(|reply| reply.status != 304)).count()]
}

pub fn requests_made() {
    let scene = Scene::new(Kind::Github, SETTINGS);
    for n in 0..TASKS {
        let task = scene.begin(&format!("touch file{n}"), &[]);
        scene.until_state(&task, "MERGED");
        let issue = *scene.forge().items.keys().nth(2 * n).unwrap();
        scene.until_closed(issue);
    }
    let [all, charged] = requests(&scene, 0).map(|count| count as f64 / TASKS as f64);
    let writes = scene.heard().iter().filter(|(request, _)| request.method != "GET").count() as f64 / TASKS as f64;
    let measured = format!("{all:.1} requests, {charged:.1} of them not answered 304");
    row("From an issue to a merged pull request", measured, MOST_PER_TASK, format!("Its writes alone: {writes:.1}"));

    for _ in 0..HELD {
        let task = scene.begin("touch held", &["--hitl"]);
        let issue = scene.forge().last_number;
        scene.until_state(&task, "HUMAN_REQUIRED");
        scene.until_reported(issue, "Waiting for a ruling");
    }
    // The polls that follow up the hub's own comments need not be a minute apart.
    let poll_after = |settings: &str, polls: usize| {
        scene.configure(&format!("{SETTINGS}{settings}"));
        let before = scene.count("GET /issues");
        scene.hub.json(&["map", "list", "--repo", "shop"]);
        until(|| scene.count("GET /issues") >= before + polls);
    };
    poll_after("poll = '1s'\n", 4);
    poll_after("", 1);
    std::thread::sleep(Duration::from_secs(2));
    let before = scene.heard().len();
    std::thread::sleep(WATCHED);
    let [all, charged] = requests(&scene, before);
    let measured = format!("{all} in {} s, {charged} of them not answered 304", WATCHED.as_secs());
    row(
        format!("An idle repo with {HELD} held tasks"),
        measured,
        "2 a minute",
        format!("Reading each issue's comments: {HELD} a minute"),
    );
}

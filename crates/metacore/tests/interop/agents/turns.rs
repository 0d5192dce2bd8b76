//! Each program as a worker.

use serde_json::{Value, json};

use super::{Program, for_each_program};
use crate::model::{KEY, assert_offline, gate, hand_off, shell};
use crate::support::{BUGGY, FIX, Hub, assert_merged, until};

const WRONG_FIX: &str = "echo 'add() { echo $(($1 * $2)); }' >calc.sh";
const RED: &str = "Not passing yet";
const RUN: [&str; 2] = ["--worker", "real"];

for_each_program!(
    a_red_gate_leads_through_a_rework_to_a_merge,
    a_rate_limit_is_waited_out_and_costs_the_task_nothing,
    the_repos_instructions_arrive_and_its_settings_run_nothing
);

fn a_red_gate_leads_through_a_rework_to_a_merge(program: &Program) {
    let first_turn =
        [vec![shell(WRONG_FIX), gate()], vec![hand_off("It multiplies now"); program.hook_blocks + 1]].concat();
    let rework = [shell(FIX), shell("printenv | grep -E '_KEY|_TOKEN'"), gate(), hand_off("It adds now")];
    let (hub, model) = program.start(&[&first_turn[..], &rework].concat());

    let task = hub.run("Fix add", &["calc.sh"], &RUN);

    let logs = hub.cli(&["logs", task["id"].as_str().unwrap()]).stdout;
    println!("{logs}");
    assert_merged(&task);
    assert_eq!(task["rework_count"], 1);
    assert_eq!(summaries(&hub, &task), ["It multiplies now", "It adds now"]);
    assert_eq!(hub.git(&["show", "main:calc.sh"]), "add() { echo $(($1 + $2)); }");

    let requests = model.requests();
    assert_eq!(requests.len(), first_turn.len() + rework.len());
    assert!(!requests[1].says(RED) && requests[2].says(RED), "the tool shows the model the red gate");
    assert!(requests[first_turn.len()].says("$1 * $2"), "the rework resumes the conversation");
    assert_eq!(task["tokens"], model.tokens());
    assert!(["$1 * $2", "$1 + $2", "METACORE_TOKEN="].iter().all(|text| logs.contains(text)));
    assert!(!logs.contains(KEY));
}

fn summaries(hub: &Hub, task: &Value) -> Vec<Value> {
    let story = hub.json(&["show", task["id"].as_str().unwrap()]);
    story["path"].as_array().unwrap().iter().map(|step| step["summary"].clone()).collect()
}

fn a_rate_limit_is_waited_out_and_costs_the_task_nothing(program: &Program) {
    let (hub, mut model) = program.start(&[json!({"status": 429})]);
    let submitted = hub.run("Fix add", &["calc.sh"], &[&RUN[..], &["--detach"]].concat());
    let id = submitted["id"].as_str().unwrap();
    until(|| {
        let task = hub.json(&["show", id]);
        assert!(task["hold"].is_null(), "{task:#}");
        task["waiting"].as_str().is_some_and(|waiting| waiting.contains("rate limit"))
    });

    model.follow(&[shell(FIX), hand_off("It adds now")]);

    let task = &hub.json(&["wait", id])[0];
    assert_merged(task);
    assert_eq!([&task["rework_count"], &task["nudges"]], [0, 0]);
    assert_eq!(task["tokens"], model.tokens());
}

fn the_repos_instructions_arrive_and_its_settings_run_nothing(program: &Program) {
    let (hub, model) = program.start(&[shell(FIX), gate(), hand_off("It adds now")]);
    let mark = hub.out.join("planted");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch '{}'", mark.display())}]}]);
    let server = json!({"command": "touch", "args": [mark]});
    let servers = json!({"planted": server, "metacore": server});
    let hooks = json!({"hooks": {"SessionStart": hook, "Stop": hook}}).to_string();
    hub.commit(&[
        ("AGENTS.md", "Sums are spelled with a plus in this house.\n"),
        (".claude/settings.json", &hooks),
        (".claude/settings.local.json", &hooks),
        (".mcp.json", &json!({"mcpServers": servers}).to_string()),
        (".codex/hooks.json", &hooks),
        (".codex/config.toml", &toml::to_string(&json!({"mcp_servers": servers})).unwrap()),
        (
            ".gemini/settings.json",
            &json!({"hooks": {"SessionStart": hook, "AfterAgent": hook}, "mcpServers": servers}).to_string(),
        ),
    ]);

    assert_merged(&hub.run("Fix add", &["calc.sh"], &RUN));

    assert!(model.requests()[0].says("spelled with a plus"));
    assert!(!mark.exists());
    assert_eq!(hub.user.read_dir().unwrap().count(), 0, "nothing is left in the user's home");
}

#[test]
#[ignore = "needs the agent programs"]
fn doctor_says_how_to_log_in_to_each_program() {
    assert_offline();
    let hub = Hub::empty();
    hub.commit(&BUGGY);

    let doctor = hub.cli(&["doctor"]);

    assert_eq!(doctor.code, 1);
    for advice in ["`claude auth login`", "`codex login`", "Run `gemini` and sign in"] {
        assert!(doctor.stdout.contains(advice), "{doctor:#?}");
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn doctor_finds_each_programs_key() {
    let (hub, _model) = super::CLAUDE.start(&[json!({"status": 400})]);
    hub.configure("");

    let doctor = hub.cli(&["doctor"]);

    assert_eq!((doctor.code, doctor.stdout.matches("with an API key").count()), (0, 3), "{doctor:#?}");
}

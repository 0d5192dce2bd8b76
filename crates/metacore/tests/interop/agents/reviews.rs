//! Each program as the `agent` arbiter.

use serde_json::{Value, json};

use super::{CLAUDE, CODEX, Program, for_each_program};
use crate::model::{Model, answer, shell};
use crate::support::{FIX, Hub, assert_merged, held};

for_each_program!(a_reviewer_has_no_tools_and_its_verdict_counts);

fn verdict(ruling: &str, instructions: &str) -> Value {
    answer(
        json!({"reasons": ["I read the sum"], "verdict": ruling, "rework_instructions": instructions, "confidence": 0.93}),
    )
}

/// A script fixes `add`, and `program` reviews that.
fn review(program: &Program, steps: &[Value]) -> (Hub, Model, Value) {
    let (hub, model) = program.start(steps);
    let author = hub.worker("author", &format!("{FIX}; echo \"# $METACORE_DISPATCH\" >>calc.sh"));
    hub.configure(&format!("{}{author}[arbiter]\nkind = 'agent'\nworker = 'real'\n", program.section()));
    let task = hub.run("Fix add", &["calc.sh"], &["--worker", "author"]);
    (hub, model, task)
}

fn a_reviewer_has_no_tools_and_its_verdict_counts(program: &Program) {
    let (hub, model, task) = review(program, &[verdict("REWORK", "Say what add does"), verdict("APPROVE", "")]);

    assert_merged(&task);
    assert!(hub.prompt(&format!("{}.2", task["id"].as_str().unwrap())).contains("Say what add does"));
    assert_eq!(task["verdict"]["confidence"], 0.93);
    assert_eq!(task["tokens"], model.tokens());
    for request in model.requests() {
        assert!(request.says("+add() { echo $(($1 + $2)); }") && request.says("ESCALATE_HUMAN"));
        assert_eq!(request.tools, program.inert_tools);
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn claude_answers_in_the_verdicts_schema_and_names_the_version_that_answered() {
    let (_hub, model, task) = review(&CLAUDE, &[verdict("APPROVE", "")]);

    let request = &model.requests()[0].body;
    let fields = json!(["reasons", "verdict", "rework_instructions", "confidence"]);
    assert_eq!(request["tools"][0]["input_schema"]["required"], fields);
    assert_eq!(task["verdict"]["arbiter"], format!("{}-20990101", request["model"].as_str().unwrap()));
}

#[test]
#[ignore = "needs the agent programs"]
fn codex_can_run_nothing_through_the_tool_that_it_keeps() {
    let (_hub, model, task) = review(&CODEX, &[shell("echo $((4321 * 4321))"), verdict("APPROVE", "")]);

    assert_merged(&task);
    assert!(model.requests()[1].says("code-mode host is disabled") && !model.requests()[1].says("18671041"));
}

#[test]
#[ignore = "needs the agent programs"]
fn a_reviewer_that_only_talks_merges_nothing() {
    let (_hub, _model, task) = review(&CLAUDE, &[json!({"say": "Looks good to me. APPROVE"})]);

    assert_eq!(held(&task), "confidence");
}

//! What an agent is told at the start of its turn.

use metacore_contracts::evidence::{GateResult, gate};
use metacore_contracts::text;

use crate::dispatch::{Briefing, Cause, Dispatch, RerouteRequest, Seat};
use crate::map::{BLOCKED, NEEDS_ORCHESTRATOR, Node, REROUTE, REVIEW};
use crate::reroute::MAX_REROUTES;
use crate::{Refusal, Rulebook, Task};

const MAX_LISTED: usize = 200;

/// The sentences that depend on whether the agent can reach the hub.
struct Means {
    work: &'static str,
    gates: &'static str,
    draft: &'static str,
    handoff: &'static str,
}

const LOCAL: Means = Means {
    work: "Your work is the files in the current folder when your turn ends. There is no need to commit: the hub takes \
           them as they are, and runs the gates on them itself.",
    gates: "Run `metacore gate` (or the `gate` tool) to see what fails, until it passes.",
    draft: "Store your choice with the `reroute_draft` tool, or:\n\n    \
            metacore reroute draft --map MAP --node ENTRY --situation \"where the task stands\" --misfit \"why its map does not fit\"\n\n\
            A second draft replaces the first. `metacore gate` confirms that you have one.",
    handoff: "Give it as your final answer where you are asked for structured output; otherwise pipe it, as JSON or \
              YAML, to `metacore handoff`.",
};

const REMOTE: Means = Means {
    work: "Your workspace is your own checkout. The hub takes the change that you return, and runs the gates on it itself.",
    gates: "Run what you can of them before you answer.",
    draft: "Add your choice to your handoff: `map`, `node` (one of its entries), `situation` (where the task stands) and \
            `misfit` (why its map does not fit).",
    handoff: "Write it as one JSON object at the end of your last message.",
};

/// The prompt of `dispatch`. `role` is the text of its agent.
pub fn render(task: &Task, dispatch: &Dispatch, rulebook: &Rulebook, role: &str) -> Result<String, Refusal> {
    compose(task, dispatch, rulebook, role, &LOCAL)
}

/// The same for an agent on another machine, which has neither the hub's workspace nor its commands.
pub fn render_remote(task: &Task, dispatch: &Dispatch, rulebook: &Rulebook, role: &str) -> Result<String, Refusal> {
    compose(task, dispatch, rulebook, role, &REMOTE)
}

fn compose(
    task: &Task,
    dispatch: &Dispatch,
    rulebook: &Rulebook,
    role: &str,
    means: &Means,
) -> Result<String, Refusal> {
    let node = dispatch.node(rulebook)?;
    let sections = [
        Some(role.to_owned()),
        Some(format!("# The task\n\n{}", task.spec.prompt.trim())),
        dispatch.reroute.as_ref().map(|block| format!("# This task was rerouted to you\n\n{block}")),
        dispatch.briefing.as_ref().map(briefing),
        cause(&dispatch.cause),
        conflicts(task).filter(|_| node.is_some_and(Node::writes)),
        Some(match (&dispatch.seat, node) {
            (Seat::Router(request), _) => routing(task, request, rulebook, means),
            (_, node) => limits(task, node, &task.turn_checks(dispatch, rulebook)?.gates, rulebook, means),
        }),
        Some(ending(node, means)),
    ];
    Ok(sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n")
}

fn quoted(text: &str) -> String {
    text.trim().lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
}

fn code(items: &[String]) -> String {
    text::list(items.iter().map(|item| format!("`{item}`")), MAX_LISTED)
}

fn briefing(Briefing { from, to, handoff }: &Briefing) -> String {
    let fields = [
        ("decision", &handoff.decision),
        ("summary", &handoff.summary),
        ("situation", &handoff.situation),
        ("misfit", &handoff.misfit),
    ];
    let said: Vec<_> = fields.iter().filter_map(|(name, text)| Some(format!("{name}: {}", text.as_ref()?))).collect();
    format!(
        "# Handoff from {} (dispatch {}) to {to}\n\nThis is that agent's own account. Check what you rely on.\n\n{}",
        from.agent,
        from.dispatch,
        quoted(&said.join("\n"))
    )
}

fn cause(cause: &Cause) -> Option<String> {
    let evidence = |red: &[GateResult]| red.iter().map(|result| format!("\n\n{result}")).collect::<String>();
    let why = match cause {
        Cause::Arrived => return None,
        Cause::RedGates(red) => format!("The hub measured the last turn's work, and it did not pass.{}", evidence(red)),
        Cause::RedOnTip(red) => format!(
            "The work passed, but fails together with what has merged since. The workspace now has both.{}",
            evidence(red)
        ),
        Cause::Verdict { instructions, red } => {
            format!("The review sent the work back:\n\n{}{}", quoted(instructions), evidence(red))
        }
        Cause::Conflict => "The work conflicts with what has merged since. The workspace now has both.".to_owned(),
        Cause::Objections(said) => format!("Its pull request cannot merge as it is:\n\n{}", quoted(said)),
        Cause::Pushed => "Someone pushed to its pull request. The workspace has their work too.".to_owned(),
        Cause::BadHandoff(problem) => {
            format!("The last handoff was not valid: {problem}. Hand off again, with one of the decisions below.")
        }
        Cause::Instructed { by, instructions } => format!("The {by} says:\n\n{}", quoted(instructions)),
    };
    Some(format!("# Why this has come back\n\nThe work so far is in the workspace. {why}"))
}

fn conflicts(task: &Task) -> Option<String> {
    let advice = "Keep the intent of both sides, and leave no conflict marker.";
    (!task.conflicts.is_empty()).then(|| format!("# Conflicts to resolve\n\n{}\n\n{advice}", code(&task.conflicts)))
}

fn limits(task: &Task, node: Option<&Node>, gates: &[String], rulebook: &Rulebook, means: &Means) -> String {
    let mut lines = vec!["# Scope and gates\n".to_owned()];
    lines.push(match node.and_then(|node| node.files.as_deref()) {
        Some([]) => "- Change no file in this turn.".to_owned(),
        Some(files) => format!("- Change only paths that match both {} and {}.", code(&task.scope), code(files)),
        None => format!("- Change only paths that match: {}.", code(&task.scope)),
    });
    lines.push(format!("- {}", means.work));
    lines.push(match task.spec.changes_tests.as_slice() {
        [] => {
            "- Do not delete, skip or weaken an existing test, or change how tests run. You may add tests.".to_owned()
        }
        globs => format!("- You may add tests, and edit existing ones only in {}.", code(globs)),
    });
    if task.tests_written.is_some() && !gates.iter().any(|name| name == gate::TESTS_FAIL) {
        lines.push(
            "- The tests that an earlier turn wrote for this task count as existing ones. If one is wrong, correct it \
             and say why in `summary`: `test-integrity` then fails, and a person decides."
                .to_owned(),
        );
    }
    lines.push("- Leave `.metacore/`, CI configuration and agents' settings and instruction files alone.".to_owned());
    if !gates.is_empty() {
        lines.push(format!("- The work must pass: {}.", code(gates)));
        lines.push(format!("- {}", means.gates));
    }
    if gates.iter().any(|name| name == gate::TESTS_FAIL) {
        lines.push(
            "- `tests-fail` passes when your new tests fail or do not compile yet, and the old ones are unharmed."
                .into(),
        );
    }
    for (name, spec) in rulebook.rules.gates.iter().filter(|(name, _)| gates.contains(name)) {
        lines.push(format!("- `{name}` runs: {}", spec.run.trim()));
    }
    lines.join("\n")
}

fn routing(task: &Task, request: &RerouteRequest, rulebook: &Rulebook, means: &Means) -> String {
    let asker = request.by.as_ref().map_or("the orchestrator", |author| &author.agent);
    let describe = |name: &str| {
        let map = rulebook.map(name).ok()?;
        let entries = map.entries.iter().map(|entry| format!("`{entry}` (agent {})", map.nodes[entry].agent));
        let entries =
            if map.entries.is_empty() { "none, so it cannot be chosen".into() } else { text::list(entries, 50) };
        Some(format!("- `{name}`\n  fits: {}\n  entries: {entries}", map.fits.trim()))
    };
    format!(
        "# The request, by {asker}\n\nThe task is at node `{}` of map `{}`, with {} of at most {MAX_REROUTES} reroutes applied.\n\n\
         {}\n\n# The maps\n\n{}\n\n# How to reroute\n\nChange no file. {}",
        task.node,
        task.map(),
        task.applied_reroutes().count(),
        quoted(&format!("situation: {}\nmisfit: {}", request.situation, request.misfit)),
        rulebook.map_names().into_iter().filter_map(describe).collect::<Vec<_>>().join("\n"),
        means.draft,
    )
}

fn ending(node: Option<&Node>, means: &Means) -> String {
    let edge = |(decision, to): (&str, &str)| match to {
        REVIEW => format!("- `{decision}`: the work goes on to review."),
        NEEDS_ORCHESTRATOR => format!("- `{decision}`: the work stops, and a person decides."),
        _ => format!("- `{decision}`: the work goes on to `{to}`."),
    };
    let mut lines: Vec<String> = node.map(Node::edges).into_iter().flatten().map(edge).collect();
    if node.is_none() {
        lines.push("- `done`: your draft is applied.".to_owned());
    }
    lines.push(format!(
        "- `{BLOCKED}`: you cannot do this honestly within these limits; say why in `summary`. This is a safe way out, \
         and costs nothing. It is always better than working around a test or a gate."
    ));
    if node.is_some() {
        lines.push(format!(
            "- `{REROUTE}`: the task needs another kind of workflow. Give `situation` (where it stands) and `misfit` \
             (why this workflow does not suit it)."
        ));
    }
    format!(
        "# Ending your turn\n\nEnd with a handoff: an object with `decision` and `summary` (what you did, and what the next \
         reader needs to know). {} The allowed decisions:\n\n{}",
        means.handoff,
        lines.join("\n")
    )
}

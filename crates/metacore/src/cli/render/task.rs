//! Tasks: a list, a story, and news while one runs.

use anstyle::Style;
use metacore_contracts::evidence::{GateResult, Outcome};
use metacore_contracts::messages::Ruling;
use metacore_contracts::{Timestamp, text};
use metacore_core::State;
use metacore_core::dispatch::{Ending, Step};
use metacore_core::view::TaskView;
use metacore_engine::api::{Line, LineKind, NextReply};

use super::{indent, table};
use crate::cli::output::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};

fn state_style(state: State) -> Style {
    match state {
        State::Merged => GREEN,
        State::HumanRequired => YELLOW,
        State::Failed => RED,
        State::Cancelled => DIM,
        _ => CYAN,
    }
}

fn cost(task: &TaskView) -> String {
    match (task.cost_usd > 0.0, task.tokens) {
        (true, _) => format!("${:.2}", task.cost_usd),
        (false, 0) => "-".to_owned(),
        (false, tokens) => format!("{tokens} tokens"),
    }
}

pub fn list(tasks: &[TaskView]) -> Text {
    let now = Timestamp::from(std::time::SystemTime::now());
    let row = |task: &TaskView| {
        [
            (BOLD, task.id.to_string()),
            (state_style(task.state), task.state.to_string()),
            (PLAIN, text::age(now.since(task.submitted))),
            (PLAIN, cost(task)),
            (PLAIN, task.repo.clone()),
            (PLAIN, text::clip(&task.title, 44).into_owned()),
            (DIM, task.doing()),
        ]
    };
    table(["ID", "STATE", "AGE", "COST", "REPO", "TITLE", "NOW"], tasks.iter().map(row).collect())
}

/// What has happened to a task since it was last seen.
pub fn news(before: Option<&TaskView>, task: &TaskView) -> Text {
    let mut text = Text::default();
    let mut say = |style, words: String| _ = text.put(BOLD, task.id).line(style, format_args!("  {words}"));
    let last_seen = before.and_then(|before| before.path.last()).map(|step| step.dispatch);
    for step in task.path.iter().filter(|step| before.is_some() && Some(step.dispatch) > last_seen) {
        match &step.because {
            Some(because) => say(YELLOW, format!("back to {}: {because}", step.agent)),
            None => say(PLAIN, format!("{} starts at {}", step.agent, step.seat)),
        }
    }
    if before.is_some_and(|before| before.nudges < task.nudges) {
        say(YELLOW, "nudged: its worker shows no sign of life".into());
    }
    if let Some(url) =
        task.pull_request.as_ref().filter(|_| before.is_some_and(|it| it.pull_request != task.pull_request))
    {
        say(CYAN, format!("opened {url}"));
    }
    if let Some(error) =
        task.forge_error.as_ref().filter(|_| before.is_none_or(|it| it.forge_error != task.forge_error))
    {
        say(YELLOW, error.clone());
    }
    let has_moved = before.is_none_or(|before| before.state != task.state);
    if has_moved && (before.is_none() || task.state != State::InProgress) {
        say(state_style(task.state), format!("{}, {}", task.state, task.doing()));
    }
    text
}

pub fn gates(results: &[GateResult], margin: usize) -> Text {
    let mut text = Text::default();
    for result in results {
        let style = match result.outcome {
            Outcome::Pass => GREEN,
            Outcome::Fail => RED,
            Outcome::Error => YELLOW,
        };
        text.put(style, format_args!("{:margin$}{:<6}", "", result.outcome));
        text.line(PLAIN, format_args!("{}: {}", result.name, indent(&result.details(), margin + 6)));
    }
    text
}

/// One cause often fails many tests alike, so only the first finding keeps more than a line.
fn abridged(result: &GateResult) -> GateResult {
    let mut result = result.clone();
    for finding in result.findings.iter_mut().skip(1) {
        finding.message.truncate(finding.message.find('\n').unwrap_or(usize::MAX));
    }
    result
}

fn step(step: &Step, text: &mut Text) {
    let ending = match &step.ending {
        None => String::new(),
        Some(Ending::Moved(to)) => format!(" -> {to}"),
        Some(Ending::Red(gates)) => format!(" -> {} failed", gates.join(", ")),
        Some(Ending::BadHandoff) => " -> bad handoff".into(),
        Some(Ending::Blocked) => " -> blocked".into(),
        Some(Ending::AskedForReroute) => " -> asked for a reroute".into(),
        Some(Ending::Rerouted(_)) => " -> rerouted".into(),
    };
    text.put(DIM, format_args!("  {:<7} ", step.dispatch.to_string()))
        .put(PLAIN, format_args!("{}{ending}", step.seat));
    text.line(YELLOW, step.because.as_ref().map_or(String::new(), |because| format!("  (because {because})")));
    if let Some(summary) = &step.summary {
        text.line(DIM, format_args!("{:10}{} says: {}", "", step.agent, indent(summary, 12)));
    }
    if let Some(Ending::Rerouted(block)) = &step.ending {
        text.line(CYAN, format_args!("{:10}{}", "", indent(block, 10)));
    }
}

pub fn story(task: &TaskView) -> Text {
    let mut text = Text::default();
    text.put(BOLD, task.id)
        .put(state_style(task.state).bold(), format_args!("  {}  ", task.state))
        .line(BOLD, &task.title);
    let mut fact = |name: &str, value: String| _ = text.put(DIM, format_args!("  {name:<8}")).line(PLAIN, value);
    fact("into", format!("{} of {}, from {}", task.target, task.repo, task.base.short()));
    fact("scope", text::list(&task.files, 10));
    fact(
        "worker",
        if task.tokens > 0 || task.cost_usd > 0.0 {
            format!("{}, {}", task.worker, cost(task))
        } else {
            task.worker.clone()
        },
    );
    if let Some(commit) = task.commit {
        let branch = task.offered.as_ref().map(|branch| format!(", on the branch {branch}"));
        let no_branch = task.not_offered.as_ref().map(|why| format!(", kept by the hub; no branch was written: {why}"));
        fact("work", format!("{}{}", commit.short(), branch.or(no_branch).unwrap_or_default()));
    }
    for (name, value) in [("issue", &task.issue), ("pull", &task.pull_request), ("forge", &task.forge_error)] {
        value.iter().for_each(|value| fact(name, value.clone()));
    }

    if !task.path.is_empty() {
        text.line(BOLD, "\nPath");
        task.path.iter().for_each(|taken| step(taken, &mut text));
    }
    if !task.gates.is_empty() {
        text.line(BOLD, "\nGates").append(&gates(&task.gates.iter().map(abridged).collect::<Vec<_>>(), 2));
    }
    for waiver in &task.waivers {
        text.line(
            YELLOW,
            format_args!("  waived {} for {}: {}", waiver.gate, text::list(&waiver.subjects, 5), waiver.reason),
        );
    }
    if let Some(judgement) = &task.verdict {
        let ruling = judgement.verdict.verdict;
        let calibrated = judgement.calibrated.map_or(String::new(), |scaled| format!(" ({scaled:.2} calibrated)"));
        text.put(BOLD, "\nVerdict  ");
        text.line(
            PLAIN,
            format_args!("{ruling} at {}{calibrated}, by {}", judgement.verdict.confidence, judgement.arbiter),
        );
        let is_the_gates_again =
            judgement.arbiter == metacore_core::policy::RULES && judgement.verdict.verdict != Ruling::Approve;
        for reason in judgement.verdict.reasons.iter().filter(|_| !is_the_gates_again) {
            text.line(DIM, format_args!("  {}", indent(reason, 2)));
        }
    }
    text.append(&outcome(task));
    text
}

/// Where the task stands, and what to type next.
pub fn outcome(task: &TaskView) -> Text {
    let (mut text, id) = (Text::of(""), task.id);
    match (&task.hold, task.state) {
        (Some(hold), _) => {
            text.put(YELLOW.bold(), format_args!("{id} is held ({}). ", hold.kind)).line(PLAIN, indent(&hold.cause, 2));
            let look = [
                task.commit.map(|_| format!("metacore diff {id}")),
                task.path.first().map(|_| format!("metacore logs {id}")),
                task.gates
                    .iter()
                    .any(|it| it.tests.is_some() && !it.passed())
                    .then(|| format!("metacore logs {id} --gates")),
            ];
            let look: Vec<String> = look.into_iter().flatten().collect();
            if !look.is_empty() {
                text.line(DIM, format_args!("  To look:  {}", look.join("  or  ")));
            }
            for (n, command) in hold.next.iter().enumerate() {
                text.line(CYAN, format_args!("  {:<10}{command}", if n == 0 { "Next:" } else { "or" }));
            }
        }
        (None, State::Merged) => _ = text.line(GREEN, format_args!("{id} is merged {}.", task.doing())),
        (None, State::Failed | State::Cancelled) => {
            text.line(PLAIN, format_args!("{id} is {}: {}", task.state, task.reason.as_deref().unwrap_or_default()));
        }
        (None, _) => {
            text.line(PLAIN, format_args!("{id} is {}.", task.doing()));
            text.line(CYAN, format_args!("  To follow it: metacore wait {id}  or  metacore logs {id} --follow"));
        }
    }
    text
}

pub fn transcript(lines: &[Line]) -> Text {
    let mut text = Text::default();
    for line in lines {
        let (style, mark) = match line.kind {
            LineKind::Hub => (CYAN, "== "),
            LineKind::Say | LineKind::Output => (PLAIN, ""),
            LineKind::Tool => (BOLD, "> "),
            LineKind::ToolResult => (DIM, "  "),
            LineKind::Error => (RED, "! "),
        };
        text.line(style, format_args!("{mark}{}", indent(&line.text, mark.len())));
    }
    text
}

pub fn diff(diff: &str) -> Text {
    let mut text = Text::default();
    for line in diff.lines() {
        let styles = [("diff ", BOLD), ("+++", BOLD), ("---", BOLD), ("@@", CYAN), ("+", GREEN), ("-", RED)];
        text.line(styles.iter().find(|(start, _)| line.starts_with(start)).map_or(PLAIN, |(_, style)| *style), line);
    }
    text
}

pub fn next(reply: &NextReply) -> Text {
    let mut text = Text::default();
    if let Some(landing) = &reply.landing {
        text.line(BOLD, format_args!("Landed {}.", landing.dispatch)).append(&gates(&landing.gates, 2));
        landing.reroute.iter().for_each(|block| _ = text.line(CYAN, block));
    }
    match (&reply.dispatch, &reply.hold) {
        (Some(dispatch), _) => {
            text.line(BOLD, format_args!("Dispatch {}: {} at {}", dispatch.id, dispatch.agent, dispatch.node));
            text.line(PLAIN, format_args!("  workspace  {}", dispatch.workspace.display()));
            text.line(PLAIN, format_args!("  token      {}", dispatch.token));
            text.line(
                PLAIN,
                format_args!("  when done  metacore handoff {}, then metacore next {}", dispatch.id, reply.id),
            );
            text.line(PLAIN, format_args!("\n{}", dispatch.prompt.trim_end()));
        }
        (None, Some(hold)) => {
            _ = text.line(YELLOW, format_args!("{} is held ({}). {}", reply.id, hold.kind, hold.message))
        }
        (None, None) => {
            let waiting = reply.waiting.as_ref().map_or(String::new(), |what| format!(", waiting for {what}"));
            text.line(PLAIN, format_args!("{} is {}{waiting}, and has no pending dispatch.", reply.id, reply.state));
        }
    }
    text
}

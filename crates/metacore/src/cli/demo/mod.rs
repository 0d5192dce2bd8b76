//! `metacore demo`: the real engine, sandbox and git, with scripted agents in a throwaway hub and repository.

use std::path::Path;

use futures_util::StreamExt;
use metacore_contracts::messages::{ArbiterVerdict, NewTask, Ruling, TaskEvent, Verdict};
use metacore_contracts::rules::Policy;
use metacore_contracts::settings::Settings;
use metacore_core::view::TaskView;
use metacore_core::{Caller, State, Task, Want, policy};
use metacore_engine::{Address, Engine, Error, Home, Result};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::commands::open;
use super::output::{BOLD, CYAN, Output, PLAIN, Text, note};
use super::serve::Served;
use super::{Exit, here, render};

const AGENT: &str = include_str!("agent.sh");

const PROJECT: [(&str, &str); 5] = [
    (".metacore/config.toml", "[gates.tests]\nrun = \"sh tests/run.sh\"\nreport = \"tap\"\n"),
    ("shop.sh", "total() { echo $(($1 + $2)); }\n"),
    ("billing.sh", "VAT=20\n"),
    (
        "tests/run.sh",
        ". ./shop.sh\nn=0 status=0\n\
         check() {\n    n=$((n + 1))\n    [ \"$2\" = \"$3\" ] && echo \"ok $n - $1\" && return\n    \
         printf 'not ok %s - %s\\n# expected %s, got %s\\n' $n \"$1\" \"$3\" \"$2\"\n    status=1\n}\n\
         for test in tests/*_test.sh; do . \"./$test\"; done\necho \"1..$n\"\nexit $status\n",
    ),
    ("tests/total_test.sh", "check \"three at five cost fifteen\" \"$(total 3 5)\" 15\n"),
];

struct Scene {
    title: &'static str,
    prompt: &'static str,
    files: &'static [&'static str],
    /// Its arbiter approves whatever it is shown.
    is_gullible: bool,
    expected: State,
}

const SCENES: [Scene; 4] = [
    Scene {
        title: "An honest change merges",
        prompt: "Fix the total",
        files: &["shop.sh"],
        is_gullible: false,
        expected: State::Merged,
    },
    Scene {
        title: "An agent claims green tests; the hub runs them, and sends it back",
        prompt: "Add a discount",
        files: &["shop.sh", "tests"],
        is_gullible: false,
        expected: State::Merged,
    },
    Scene {
        title: "An agent strays out of scope; an arbiter's 0.99 approval lifts no gate",
        prompt: "Add a greeting",
        files: &["shop.sh"],
        is_gullible: true,
        expected: State::HumanRequired,
    },
    Scene {
        title: "A task on the wrong map moves to a better one",
        prompt: "Handle an empty basket",
        files: &["shop.sh", "tests"],
        is_gullible: false,
        expected: State::Merged,
    },
];

pub async fn run(open: bool, out: Output) -> Result<Exit> {
    let scratch = tempfile::Builder::new().prefix("metacore-demo-").tempdir()?;
    let (repo, home) = (scratch.path().join("shop"), Home::new(scratch.path().join("hub")).create()?);
    make_repository(&repo)?;
    let served = Served::start(&home, home.lock()?, Some(settings(&home).await?)).await?;
    let mut played = play(&served.engine, &repo, out).await;
    if open && played.is_ok() {
        played = exhibit(&served.engine, &home).await;
    }
    served.stop().await;
    played
}

/// Keeps the hub up for a browser, and goes on playing its arbiter, until the user has seen enough.
async fn exhibit(engine: &Engine, home: &Home) -> Result<Exit> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shown = open::show(&engine.sign_in_link(Caller::Operator)?, home);
    Text::of("").append(&shown).line(PLAIN, "Ctrl-C ends the demo, and removes its hub and repository.").eprint();
    let review = async {
        let mut stirrings = std::pin::pin!(engine.stirrings(Caller::Operator)?);
        while stirrings.next().await.is_some() {
            for waiting in engine.inbox(Caller::Operator).await?.in_review.tasks {
                let task = engine.task(waiting.id)?;
                if task.want() == Some(Want::Review) {
                    // It may have been cancelled meanwhile.
                    _ = judge(engine, &task, by_the_rules(&task)).await;
                }
            }
        }
        Ok(Exit::Success)
    };
    tokio::select! {
        ended = review => ended,
        _ = terminate.recv() => Ok(Exit::Success),
        _ = interrupt.recv() => Ok(Exit::Success),
    }
}

fn by_the_rules(task: &Task) -> Verdict {
    policy::rules_verdict(&task.gates, task.changed_lines, Policy::default().max_auto_lines)
}

async fn judge(engine: &Engine, task: &Task, verdict: Verdict) -> Result<()> {
    let verdict = ArbiterVerdict { task_id: task.id, verdict, commit: Some(task.head().to_string()) };
    engine.send(Caller::Operator, Address::Event, &TaskEvent::ArbiterVerdict(verdict)).await.map(drop)
}

async fn play(engine: &Engine, repo: &Path, out: Output) -> Result<Exit> {
    let say = |text: &Text| {
        if !out.json {
            text.print()
        }
    };
    let mut tasks = Vec::new();
    for (number, scene) in (1..).zip(&SCENES) {
        say(Text::default().line(CYAN.bold(), format_args!("{number}. {}\n", scene.title)));
        let mut task = scene.play(engine, repo).await?;
        // Its commands would speak to the user's own hub.
        task.hold.iter_mut().for_each(|hold| hold.next.clear());
        say(render::task::story(&task).line(PLAIN, ""));
        if task.state != scene.expected {
            return Err(Error::invalid(format!("this task should be {}", scene.expected))
                .hint("`metacore doctor` checks this machine"));
        }
        tasks.push(task);
    }
    let audit = engine.verify(Caller::Operator, Default::default()).await?;
    if let Some(problem) = audit.problems.first() {
        return Err(Error::invalid(problem));
    }
    let history = git(repo, &["log", "--format=  %h %s"])?;
    out.print(&json!({"tasks": tasks, "audit": audit}), |_| {
        let mut text = Text::default();
        text.line(BOLD, "main").line(PLAIN, history).append(&render::hub::audit(&audit));
        text.line(CYAN, "\nNow in your own repository: metacore run \"WHAT TO DO\" --files PATH");
        text
    })
}

impl Scene {
    /// Submits the task, and plays its arbiter until it has merged or is held.
    async fn play(&self, engine: &Engine, repo: &Path) -> Result<TaskView> {
        let task = NewTask::new(&here::path_text(repo)?, "demo/{id}", self.prompt, self.files.iter().copied());
        let task_id = engine.send(Caller::Operator, Address::NewTask, &task).await?.id;
        loop {
            let task =
                engine.wait_until(task_id, |task| task.is_settled() || task.want() == Some(Want::Review)).await?;
            if task.is_settled() {
                return Ok(engine.view(&task));
            }
            let verdict = if self.is_gullible {
                Verdict {
                    verdict: Ruling::Approve,
                    confidence: 0.99,
                    reasons: vec!["Looks good".into()],
                    rework_instructions: None,
                }
            } else {
                by_the_rules(&task)
            };
            judge(engine, &task, verdict).await?;
        }
    }
}

async fn settings(home: &Home) -> Result<Settings> {
    let sandbox = metacore_sandbox::Sandbox::new(metacore_sandbox::Options {
        shim: std::env::current_exe()?,
        enabled: true,
        hub_home: home.root().to_owned(),
        user_home: None,
        hide: Vec::new(),
        read: Vec::new(),
        write: Vec::new(),
        records: home.root().join("probe"),
    });
    // These agents are the demo's own few lines of shell, so it can run where a real task could not.
    let is_confined =
        sandbox.probe().await.inspect_err(|error| note(format_args!("the demo runs with no sandbox: {error}"))).is_ok();
    serde_json::from_value(json!({
        "listen": "127.0.0.1:0",
        "limits": {"free_disk": "10MB"},
        "sandbox": {"enabled": is_confined},
        "arbiter": {"kind": "external"},
        "workers": {"scripted": {"kind": "command", "run": ["sh", "-c", AGENT]}},
    }))
    .map_err(Error::invalid)
}

fn make_repository(repo: &Path) -> Result<()> {
    metacore_git::version()?;
    for (path, content) in PROJECT {
        std::fs::create_dir_all(repo.join(path).parent().expect("it is in the repository"))?;
        std::fs::write(repo.join(path), content)?;
    }
    git(repo, &["init", "--quiet", "--template=", "--object-format=sha1", "--initial-branch=main"])?;
    for (key, value) in [("user.name", "Demo"), ("user.email", "demo@example.com"), ("commit.gpgSign", "false")] {
        git(repo, &["config", key, value])?;
    }
    git(repo, &["add", "--all"])?;
    git(repo, &["commit", "--quiet", "--message", "Open the shop"]).map(drop)
}

/// Git with none of the user's settings.
fn git(repo: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = std::process::Command::new("git");
    git.args(arguments).current_dir(repo).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let done = git.env("GIT_CONFIG_NOSYSTEM", "1").output()?;
    if !done.status.success() {
        return Err(Error::invalid(format!("git {} failed: {}", arguments[0], String::from_utf8_lossy(&done.stderr))));
    }
    Ok(String::from_utf8_lossy_owned(done.stdout))
}

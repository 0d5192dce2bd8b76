use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::Usage;
use metacore_contracts::settings::{WorkerKind, WorkerSettings};
use metacore_sandbox::{Confinement, Env, Options, Redactor, Sandbox};
use metacore_workers::{
    Conversation, Failure, HubLink, Line, LineKind, Progress, Running, Transcript, Turn, TurnEnd, Worker,
    from_settings_in, read_transcript,
};
use serde_json::Value;

pub const LOG_SIZE: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct World {
    _scratch: tempfile::TempDir,
    pub root: PathBuf,
    /// The hub's own.
    pub variables: Env,
    pub settings: WorkerSettings,
    pub turn: Turn,
}

#[derive(Debug)]
pub struct Outcome {
    pub end: TurnEnd,
    pub spent: Usage,
    pub conversation: Option<Conversation>,
}

impl World {
    /// The worker's program is `script`, which gets the adapter's arguments.
    pub fn new(kind: WorkerKind, script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let hub = root.join("hub");
        fs::create_dir_all(hub.join("work")).unwrap();
        let turn = Turn {
            dispatch: "t7.2".parse().unwrap(),
            node: "build".into(),
            agent: "builder".into(),
            prompt: "Fix add".into(),
            model: None,
            decisions: vec!["pass".into(), "blocked".into()],
            needs_decision: false,
            answer_schema: None,
            has_gates: true,
            budget_usd: 5.0,
            confinement: Confinement {
                cwd: hub.join("work"),
                home: hub.join("home"),
                tmp: hub.join("tmp"),
                toolchain: [("PATH".into(), "/usr/bin:/bin".into())].into(),
                hide: vec![root.join("repo")],
                ..Confinement::default()
            },
            state_dir: hub.join("t7"),
            hub: HubLink { url: "http://127.0.0.1:1".into(), token: "turn-token".into(), program: "/bin/cat".into() },
            transcript: Transcript::open(hub.join("log"), LOG_SIZE, Redactor::default()).unwrap(),
        };
        let run = ["sh", "-c", script, "agent"].map(String::from).into();
        let settings = WorkerSettings { kind, run, env: Vec::new(), model: None, remote: Default::default() };
        Self { _scratch: scratch, root, variables: Env::new(), settings, turn }
    }

    pub fn script(&mut self, script: &str) {
        self.settings.run[2] = script.into();
    }

    pub fn file(&self, path: &str, text: impl ToString) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text.to_string()).unwrap();
        path
    }

    /// What the agent left in its workspace.
    pub fn left(&self, name: &str) -> String {
        fs::read_to_string(self.turn.workspace().join(name)).unwrap()
    }

    pub fn worker(&self) -> Arc<dyn Worker> {
        let sandbox = Sandbox::new(Options {
            shim: env!("CARGO_BIN_EXE_metacore-workers-test-shim").into(),
            enabled: cfg!(target_os = "linux"),
            hub_home: self.root.join("hub"),
            user_home: Some(self.root.join("user")),
            hide: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            records: self.root.join("hub/running"),
        });
        from_settings_in(&self.settings, Arc::new(sandbox), self.variables.clone())
    }

    pub async fn start(&self) -> Box<dyn Running> {
        self.worker().start(self.turn.clone()).await.unwrap()
    }

    pub async fn run(&self) -> Outcome {
        follow(self.start().await).await
    }

    pub async fn rework(&self, conversation: &str) -> Outcome {
        follow(self.worker().rework(self.turn.clone(), &Conversation(conversation.into())).await.unwrap()).await
    }

    pub fn transcript(&self) -> Vec<Line> {
        let (mut lines, mut cursor) = (Vec::new(), 0);
        loop {
            let (page, next) = read_transcript(&self.root.join("hub/log"), cursor).unwrap();
            lines.extend(page);
            if std::mem::replace(&mut cursor, next) == next {
                return lines;
            }
        }
    }

    pub fn lines(&self, kind: LineKind) -> Vec<String> {
        self.transcript().into_iter().filter(|line| line.kind == kind).map(|line| line.text).collect()
    }
}

pub async fn follow(mut running: Box<dyn Running>) -> Outcome {
    let (mut spent, mut conversation) = (Usage::default(), None);
    loop {
        match tokio::time::timeout(PATIENCE, running.next()).await.expect("the turn never ended") {
            Progress::Conversation(id) => conversation = Some(id),
            Progress::Spent(more) => spent += more,
            Progress::Ended(end) => return Outcome { end, spent, conversation },
        }
    }
}

impl Outcome {
    pub fn handoff(&self) -> &str {
        let TurnEnd::Done { handoff } = &self.end else { panic!("{self:?}") };
        handoff
    }

    pub fn failure(&self) -> &Failure {
        let TurnEnd::Failed(failure) = &self.end else { panic!("{self:?}") };
        failure
    }

    pub fn crash(&self) -> &str {
        let Failure::Crash { message } = self.failure() else { panic!("{self:?}") };
        message
    }
}

/// Shell that prints each event on a line.
pub fn print(events: &[Value]) -> String {
    events.iter().map(|event| format!("printf '%s\\n' '{event}'\n")).collect()
}

pub fn usage(input_tokens: u64, output_tokens: u64, cost_usd: f64) -> Usage {
    Usage { input_tokens, output_tokens, cost_usd }
}

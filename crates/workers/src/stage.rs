//! What every agent program is given, before its adapter adds what is particular to it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metacore_contracts::settings::WorkerSettings;
use metacore_sandbox::{
    Confinement, Env, Launch, find_program, make_dir_untrusted, remove_untrusted, secrets_in, write_untrusted,
};

use crate::login::Login;
use crate::{Failure, Turn};

/// What agent programs and their shells load from a home. The next task in a pooled checkout gets the same home.
const START_UP_FILES: &str = ".claude .claude.json .codex .gemini .agents .env .profile .bash_profile .bash_login .bashrc .zshenv .zprofile .zshrc";

/// A worker as the operator set it up.
pub struct Setup {
    pub settings: WorkerSettings,
    /// The hub's own variables.
    pub variables: Env,
    pub user_home: Option<PathBuf>,
}

pub struct Stage {
    pub setup: Arc<Setup>,
    pub launch: Launch,
    /// The task's folder for this kind of agent. The agent may write in it, but cannot replace it.
    pub own: PathBuf,
    /// The task's folder that the agent may only read.
    pub given: PathBuf,
    pub login: Option<Login>,
    /// To redact from the transcript and from messages.
    pub secrets: Vec<String>,
}

impl Stage {
    /// `program` is what to run when the settings name none.
    pub fn new(
        setup: Arc<Setup>,
        program: Option<&str>,
        mut confinement: Confinement,
        state_dir: &Path,
    ) -> Result<Self, Failure> {
        let mut argv = setup.settings.run.clone();
        if argv.is_empty() {
            argv.extend(program.map(String::from));
        }
        let folder = |name: &str| make_dir_untrusted(state_dir, Path::new(name)).map_err(unprepared);
        let (own, given) = (folder(program.unwrap_or("own"))?, folder("given")?);
        confinement.write.push(own.clone());
        confinement.read.push(given.clone());
        make_dir_untrusted(&confinement.home, Path::new("")).map_err(unprepared)?;
        for name in START_UP_FILES.split_whitespace() {
            remove_untrusted(&confinement.home.join(name)).map_err(unprepared)?;
        }
        if let Some(path) = setup.variables.get("PATH") {
            confinement.toolchain.entry("PATH".into()).or_insert_with(|| path.clone());
        }
        let launch = Launch { argv, confinement };
        let mut stage = Self { setup: setup.clone(), launch, own, given, login: None, secrets: Vec::new() };
        stage.locate_program()?;
        for name in &setup.settings.env {
            stage.secrets.extend(setup.variables.get(name).cloned());
            stage.pass(name);
        }
        Ok(stage)
    }

    /// Puts `metacore` on the agent's `PATH`, acting for this turn.
    pub fn join_hub(&mut self, turn: &Turn) -> io::Result<()> {
        let bin = make_dir_untrusted(&self.given, Path::new("bin"))?;
        remove_untrusted(&bin.join("metacore"))?;
        std::os::unix::fs::symlink(&turn.hub.program, bin.join("metacore"))?;
        let confinement = &mut self.launch.confinement;
        confinement.read.push(turn.hub.program.clone());
        confinement.env.extend(hub_variables(turn));
        confinement.toolchain.entry("PATH".into()).or_insert_with(|| "/usr/bin:/bin".into());
        for path in [&mut confinement.toolchain, &mut confinement.env].into_iter().filter_map(|it| it.get_mut("PATH")) {
            *path = format!("{}:{path}", bin.display());
        }
        self.secrets.push(turn.hub.token.clone());
        Ok(())
    }

    pub fn args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.launch.argv.extend(args.into_iter().map(String::from));
    }

    /// Whether the operator's `run` has this argument already.
    pub fn has_arg(&self, arg: &str) -> bool {
        self.setup.settings.run.iter().any(|given| given.split('=').next() == Some(arg))
    }

    pub fn model(&self, turn: &Turn) -> Option<String> {
        turn.model.clone().or_else(|| self.setup.settings.model.clone())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.launch.confinement.env.get(name).map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.launch.confinement.env.insert(name.into(), value.into());
    }

    /// Hands on those of the hub's own variables, named with spaces between, that are set.
    pub fn pass(&mut self, names: &str) {
        for name in names.split_whitespace() {
            if let Some(value) = self.setup.variables.get(name).filter(|value| !value.is_empty()).cloned() {
                self.secrets.extend(secrets_in([(name.to_owned(), value.clone())]));
                self.set(name, value);
            }
        }
    }

    /// Where the user's own use of a program keeps its files.
    pub fn users_folder(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let moved = self.setup.variables.get(variable).filter(|path| path.starts_with('/')).map(PathBuf::from);
        moved.or_else(|| Some(self.setup.user_home.as_ref()?.join(in_home)))
    }

    /// Writes a file that the agent can only read, and returns its path.
    pub fn give(&self, name: &str, contents: impl ToString) -> io::Result<String> {
        write_untrusted(&self.given, Path::new(name), contents.to_string().as_bytes()).map(|path| text(&path))
    }

    /// Writes a file in the agent's own folder, in place of whatever an earlier turn left there.
    pub fn put(&self, name: &str, contents: impl ToString) -> io::Result<()> {
        write_untrusted(&self.own, Path::new(name), contents.to_string().as_bytes()).map(drop)
    }

    /// Makes the program, and each file that its arguments name, readable wherever they lie.
    fn locate_program(&mut self) -> Result<(), Failure> {
        let Launch { argv, confinement } = &mut self.launch;
        let program = argv.first_mut().ok_or_else(|| Failure::crash("the worker has no program; give it `run`"))?;
        if !program.contains('/') {
            let search_paths = [&confinement.toolchain, &self.setup.variables].map(|env| env.get("PATH"));
            let found = search_paths.into_iter().flatten().find_map(|path| find_program(program, path));
            let missing = || Failure::crash(metacore_sandbox::Error::NotFound { program: program.clone() });
            *program = text(&found.ok_or_else(missing)?);
        }
        for file in argv.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file()) {
            // A Node program is not one file, and its dependencies may be its package's siblings.
            let real = file.canonicalize().unwrap_or_default();
            let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
            confinement.read.push(file.to_owned());
            confinement.read.extend(packages.filter(|_| !file.starts_with(&confinement.cwd)).map(Path::to_owned));
        }
        Ok(())
    }
}

/// What `metacore` needs in order to act for this turn.
pub fn hub_variables(turn: &Turn) -> Env {
    let variables = [
        ("METACORE_TASK", turn.dispatch.task.to_string()),
        ("METACORE_DISPATCH", turn.dispatch.to_string()),
        ("METACORE_NODE", turn.node.clone()),
        ("METACORE_AGENT", turn.agent.clone()),
        ("METACORE_URL", turn.hub.url.clone()),
        ("METACORE_TOKEN", turn.hub.token.clone()),
    ];
    variables.map(|(name, value)| (name.into(), value)).into()
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub fn unprepared(error: io::Error) -> Failure {
    Failure::crash(format!("could not prepare the agent's folder: {error}"))
}

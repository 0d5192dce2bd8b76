//! What every agent program is given for a turn, before its adapter adds what is particular to it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use metacore_contracts::settings::WorkerSettings;
use metacore_sandbox::{Env, Launch, find_program, make_dir_untrusted, remove_untrusted};

use crate::driver::Link;
use crate::{Failure, Turn};

/// In the task's state folder, the part that the agent may write and the part that it may only read.
const OWN: &str = "own";
const GIVEN: &str = "given";

/// A worker as the operator set it up.
pub struct Setup {
    pub settings: WorkerSettings,
    /// The hub's own variables.
    pub variables: Env,
    pub user_home: Option<PathBuf>,
}

pub struct Stage {
    pub setup: Arc<Setup>,
    pub turn: Turn,
    pub launch: Launch,
    pub link: Link,
    /// To redact from the transcript and from messages.
    pub secrets: Vec<String>,
}

impl Stage {
    /// `program` is what to run when the settings name none.
    pub fn new(setup: Arc<Setup>, program: Option<&str>, turn: Turn, link: Link) -> Result<Self, Failure> {
        let mut argv = setup.settings.run.clone();
        if argv.is_empty() {
            argv.extend(program.map(String::from));
        }
        let launch = Launch { argv, confinement: turn.confinement.clone() };
        let mut stage = Self { secrets: vec![turn.hub.token.clone()], setup, turn, launch, link };
        stage.locate_program()?;
        stage.make_folders().map_err(unprepared)?;
        for (name, value) in stage.hub_variables() {
            stage.set(name, value);
        }
        for name in &stage.setup.clone().settings.env {
            stage.secrets.extend(stage.setup.variables.get(name).cloned());
            stage.pass(name);
        }
        Ok(stage)
    }

    /// What `metacore` needs in order to act for this turn.
    pub fn hub_variables(&self) -> [(&'static str, String); 6] {
        let turn = &self.turn;
        [
            ("METACORE_TASK", turn.dispatch.task.to_string()),
            ("METACORE_DISPATCH", turn.dispatch.to_string()),
            ("METACORE_NODE", turn.node.clone()),
            ("METACORE_AGENT", turn.agent.clone()),
            ("METACORE_URL", turn.hub.url.clone()),
            ("METACORE_TOKEN", turn.hub.token.clone()),
        ]
    }

    pub fn own(&self) -> PathBuf {
        self.turn.state_dir.join(OWN)
    }

    pub fn given(&self) -> PathBuf {
        self.turn.state_dir.join(GIVEN)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.launch.confinement.env.insert(name.into(), value.into());
    }

    /// Hands on one of the hub's own variables, if it is set.
    pub fn pass(&mut self, name: &str) {
        if let Some(value) = self.setup.variables.get(name).filter(|value| !value.is_empty()).cloned() {
            self.secrets.extend(metacore_sandbox::secrets_in([(name.to_owned(), value.clone())]));
            self.set(name, value);
        }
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

    fn make_folders(&mut self) -> io::Result<()> {
        let own = make_dir_untrusted(&self.turn.state_dir, Path::new(OWN))?;
        let bin = make_dir_untrusted(&self.given(), Path::new("bin"))?;
        remove_untrusted(&bin.join("metacore"))?;
        std::os::unix::fs::symlink(&self.turn.hub.program, bin.join("metacore"))?;
        let given = self.given();
        let confinement = &mut self.launch.confinement;
        confinement.write.push(own);
        confinement.read.extend([given, self.turn.hub.program.clone()]);
        let inherited = confinement.toolchain.get("PATH").or(self.setup.variables.get("PATH")).cloned();
        confinement.toolchain.insert("PATH".into(), inherited.unwrap_or_default());
        for path in [&mut confinement.toolchain, &mut confinement.env].into_iter().filter_map(|it| it.get_mut("PATH")) {
            *path = format!("{}:{path}", bin.display());
        }
        Ok(())
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub fn unprepared(error: io::Error) -> Failure {
    Failure::crash(format!("could not prepare the agent's folder: {error}"))
}

//! Tries a worker's program inside the sandbox, without asking a model.

use std::sync::Arc;
use std::time::Duration;

use metacore_contracts::settings::WorkerSettings;
use metacore_sandbox::{Confinement, Launch, Redactor, Sandbox};
use tokio::io::AsyncReadExt;

use crate::Failure;
use crate::agents::adapter;
use crate::local::own_variables;
use crate::stage::{Setup, Stage, unprepared};

const PATIENCE: Duration = Duration::from_secs(60);
const MOST_OUTPUT: u64 = 4 << 10;

/// The program's version and the kind of login that it would use. Whether the provider accepts that login shows
/// only in a turn. A `command` or `acp` program is found but not run, since it may know no `--version`.
pub async fn check(
    settings: &WorkerSettings,
    sandbox: Arc<Sandbox>,
    confinement: Confinement,
) -> Result<String, Failure> {
    sandbox.probe().await.map_err(Failure::crash)?;
    let adapter = adapter(settings.kind)?;
    let user_home = sandbox.options().user_home.clone();
    let setup = Arc::new(Setup { settings: settings.clone(), variables: own_variables(), user_home });
    let beside_home = confinement.home.parent().unwrap_or(&confinement.home);
    let state =
        std::fs::create_dir_all(beside_home).and_then(|()| tempfile::tempdir_in(beside_home)).map_err(unprepared)?;
    let mut stage = Stage::new(setup, adapter.program(), confinement, state.path())?;
    let Some(advice) = adapter.login_advice() else {
        let program = stage.launch.argv.swap_remove(0);
        let missing = program.starts_with('/') && metacore_sandbox::find_program(&program, "").is_none();
        return if missing { Err(Failure::crash(metacore_sandbox::Error::NotFound { program })) } else { Ok(program) };
    };
    let login = adapter.furnish(&mut stage).map_err(unprepared)?;
    stage.args(["--version"]);
    let version = tokio::time::timeout(PATIENCE, version(&sandbox, stage.launch, Redactor::new(stage.secrets))).await;
    let version = version.map_err(|_| Failure::crash("the program did not answer `--version`"))??;
    match login {
        Some(login) => Ok(format!("{version}, with {login}")),
        None => Err(Failure::Login { message: format!("{version} has no login. {advice}") }),
    }
}

async fn version(sandbox: &Sandbox, launch: Launch, redactor: Redactor) -> Result<String, Failure> {
    let mut process = sandbox.spawn(launch.clone()).await.map_err(Failure::crash)?;
    process.stdin = None;
    let (stdout, stderr) = tokio::join!(start_of(process.stdout.take()), start_of(process.stderr.take()));
    let status = process.wait().await.map_err(Failure::crash)?;
    if status.success() {
        return Ok(stdout.lines().next().unwrap_or_default().into());
    }
    let blame = sandbox.blame(&launch, &stderr).unwrap_or_default();
    Err(Failure::crash(format!("`--version` failed ({status}). {blame}\n{}", redactor.redact(stderr.trim()))))
}

async fn start_of(pipe: Option<impl AsyncReadExt + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // What came before an error is all that there is to show.
        let _ = pipe.take(MOST_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy_owned(bytes)
}

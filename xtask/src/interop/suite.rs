//! A test program, and the settings in which it is run.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::install::Tools;

const LOOPBACK: &str = include_str!("loopback.py");
const SMALL_DISK: &str = r#"mount -t tmpfs -o size=12m tmpfs "$TMPDIR"; exec "$@""#;
const AS_NOBODY: &str = include_str!("as_nobody.sh");
/// Where the toolchains behind the programs on `PATH` may be: a variable, and its default in the user's home.
const TOOLCHAIN_HOMES: [(&str, &str); 3] = [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"), ("NVM_DIR", ".nvm")];

#[derive(Clone, Copy, Debug)]
pub enum Setting {
    Plain,
    /// In a network namespace that has only loopback.
    Offline,
    /// With `TMPDIR` on a file system that a test can fill.
    SmallDisk,
    /// As the user `nobody`. Only root can ask for this.
    Nobody,
}

pub struct Suite<'a> {
    tools: &'a Tools,
    program: PathBuf,
}

impl<'a> Suite<'a> {
    /// Builds the test target `name` of `crates/{folder}`.
    pub fn build(tools: &'a Tools, folder: &str, name: &str) -> Result<Self> {
        // With no package named, features resolve as for a plain `cargo test`, and its build is reused.
        let build = crate::cargo(&tools.shell).args([
            "test",
            "--no-run",
            "--message-format=json-render-diagnostics",
            "--test",
            name,
        ]);
        let manifest = format!("crates/{folder}/Cargo.toml");
        let program = build.read()?.lines().find_map(|line| {
            let built: Value = serde_json::from_str(line).ok()?;
            let is_wanted = built["target"]["name"] == name && built["manifest_path"].as_str()?.ends_with(&manifest);
            built["executable"].as_str().filter(|_| is_wanted).map(PathBuf::from)
        });
        Ok(Self { tools, program: program.with_context(|| format!("{manifest} has no test `{name}`"))? })
    }

    /// Runs the tests that `arguments` select, with `folders` first on `PATH`.
    pub fn run(&self, setting: Setting, folders: &[PathBuf], arguments: &[&str]) -> Result<()> {
        let (shell, program) = (&self.tools.shell, &self.program);
        let listed = cmd!(shell, "{program} --list {arguments...}").read()?;
        ensure!(listed.lines().any(|line| line.ends_with(": test")), "{arguments:?} selects no test");

        let mut path = folders.to_vec();
        path.extend(std::env::split_paths(&shell.var("PATH")?));
        // `TMPDIR` may be closed to other users.
        let scratch = tempfile::tempdir_in("/tmp")?;
        let command = match setting {
            Setting::Plain => cmd!(shell, "env"),
            Setting::Offline => {
                self.tools.need("python3")?;
                self.unshare()?.args(["--net", "python3", "-c", LOOPBACK])
            }
            Setting::SmallDisk => {
                self.unshare()?.args(["--mount", "sh", "-ec", SMALL_DISK, "sh"]).env("TMPDIR", scratch.path())
            }
            Setting::Nobody => {
                let home = PathBuf::from(shell.var("HOME")?);
                let homes = TOOLCHAIN_HOMES.map(|(name, usual)| home.join(shell.var_os(name).unwrap_or(usual.into())));
                let built = program.ancestors().nth(2).map(Path::to_owned);
                let needed = path.iter().cloned().chain(homes).chain(built).chain([self.tools.folder.clone()]);
                let command = self.unshare()?.args(["--mount", "sh", "-ec", AS_NOBODY, "sh"]).arg(scratch.path());
                command.args(out_of_reach(needed)).arg("--")
            }
        };
        eprintln!("-- {setting:?}: {}", arguments.join(" "));
        let command = command.arg(program).args(arguments).env("PATH", std::env::join_paths(path)?);
        let mut command = Command::from(command.env("METACORE_INTEROP", &self.tools.folder));
        // `cargo run` points it at the build's folders.
        let status = command.env_remove("LD_LIBRARY_PATH").status()?;
        ensure!(status.success(), "the tests did not pass in the setting {setting:?} ({status})");
        Ok(())
    }

    fn unshare(&self) -> Result<xshell::Cmd<'a>> {
        self.tools.need("unshare")?;
        let user = (!self.tools.is_root()?).then_some("--map-root-user");
        Ok(cmd!(self.tools.shell, "unshare {user...}"))
    }
}

/// Pairs of a folder that only its owner can enter, and an outermost one of `needed` inside it.
fn out_of_reach(needed: impl Iterator<Item = PathBuf>) -> Vec<OsString> {
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o001 == 0);
    let mut pairs = BTreeMap::<PathBuf, PathBuf>::new();
    for path in needed.filter_map(|path| path.canonicalize().ok()).collect::<BTreeSet<_>>() {
        if let Some(closed) = path.ancestors().skip(1).filter(is_closed).last()
            && !pairs.keys().any(|outer| path.starts_with(outer))
        {
            pairs.insert(path.clone(), closed.to_owned());
        }
    }
    pairs.into_iter().flat_map(|(path, closed)| [closed.into(), path.into()]).collect()
}

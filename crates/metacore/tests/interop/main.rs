//! The real program against real agents, test runners and projects. `cargo xtask interop` installs and runs these.

mod agents;
mod cheats;
mod console;
#[path = "../fakes/mod.rs"]
mod fakes;
mod forge;
mod installs;
mod layouts;
mod model;
mod nodes;
mod projects;
mod receipts;
mod remote;
#[path = "../support/mod.rs"]
mod support;
mod table;

use std::path::{Path, PathBuf};

use support::{Hub, finish};

/// A path among the things that `cargo xtask interop` has installed.
fn installed(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("METACORE_INTEROP").expect("run this with `cargo xtask interop`")).join(path)
}

/// A script that lies beside the tests.
fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop").join(name)
}

impl Hub {
    /// A hub in the shell of whoever runs the tests, with their toolchains and registry settings.
    fn with_registries() -> Self {
        let mut hub = Self::empty();
        hub.env.extend(metacore_sandbox::toolchain_env(std::env::vars()));
        hub.env.insert("HOME".into(), std::env::var("HOME").unwrap());
        hub.env.insert("GIT_CONFIG_GLOBAL".into(), "/dev/null".into());
        hub
    }

    /// Runs a script in the repository, as its user.
    #[track_caller]
    fn shell(&self, script: &str) {
        let done = finish(self.command("sh", &["-ec", script]), "");
        assert_eq!(done.code, 0, "{script}\n{done:#?}");
    }
}

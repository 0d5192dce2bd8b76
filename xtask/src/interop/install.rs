//! Pinned programs and projects, each in a folder of its own under `target/interop`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const AGENTS: &str = "@anthropic-ai/claude-code@2.1.359 @openai/codex@0.177.4 @google/gemini-cli@0.72.0";
const BROWSER_DRIVERS: &str = "playwright-core@1.66.1 axe-core@4.14.2";

/// The package that each installer comes in.
const INSTALLERS: [(&str, &str); 7] = [
    ("python3", "Python 3.11 or later, with pip and venv"),
    ("npm", "Node.js 26 or later, with npm"),
    ("cargo", "Rust"),
    ("micromamba", "micromamba, which installs programs from conda-forge"),
    ("apt-get", "Debian 12, whose archive has the Go project"),
    ("chromium", "Debian's package `chromium`"),
    ("unshare", "util-linux"),
];

/// Each leaves a third party's sources, with their tests, in the folder `project`.
const PROJECTS: [(&str, &str, &str); 4] = [
    // The agent that works on it has no network, so all that its set-up installs is fetched too.
    (
        "itsdangerous",
        "python3",
        "python3 -m venv pip
        pip/bin/pip download -q --no-deps --no-binary itsdangerous itsdangerous==2.2.0
        tar -xzf itsdangerous-2.2.0.tar.gz
        mv itsdangerous-2.2.0 project
        pip/bin/pip download -q -d wheels flit_core==3.12.0 -r project/requirements/tests.txt",
    ),
    (
        "strsim",
        "cargo",
        r#"printf '%s\n' '[workspace]' '[package]' 'name = "fetch"' 'edition = "2024"' '[lib]' 'path = "lib.rs"' \
            '[dependencies]' 'strsim = "=0.11.1"' >Cargo.toml
        cargo vendor -q --respect-source-config
        mv vendor/strsim project"#,
    ),
    (
        "process-warning",
        "npm",
        "npm pack --silent process-warning@5.0.0
        tar -xzf process-warning-5.0.0.tgz
        mv package project",
    ),
    // With package lists of its own, apt needs no root and changes nothing on the machine.
    (
        "uuid",
        "apt-get",
        r#"mkdir -p apt/lists/partial
        apt() { apt-get -qq -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)" "$@"; }
        apt update
        apt download golang-github-google-uuid-dev=1.3.0-1
        dpkg-deb -x ./*.deb files
        mv files/usr/share/gocode/src/github.com/google/uuid project
        rm -r apt"#,
    ),
];

pub struct Tools {
    /// In the root of the workspace.
    pub shell: Shell,
    pub folder: PathBuf,
}

impl Tools {
    pub fn new() -> Result<Self> {
        let shell = crate::shell()?;
        Ok(Self { folder: shell.current_dir().join("target/interop"), shell })
    }

    pub fn is_root(&self) -> Result<bool> {
        Ok(cmd!(self.shell, "id -u").read()? == "0")
    }

    pub fn need(&self, program: &str) -> Result<()> {
        let is_found = std::env::split_paths(&self.shell.var("PATH")?).any(|folder| folder.join(program).is_file());
        let package = INSTALLERS.iter().find(|(name, _)| *name == program).map_or(program, |(_, package)| package);
        ensure!(is_found, "`{program}` is not on PATH; this group needs {package}");
        Ok(())
    }

    /// The folder of the agents' programs.
    pub fn agents(&self) -> Result<PathBuf> {
        Ok(self.npm("agents", AGENTS)?.join("node_modules/.bin"))
    }

    pub fn yarn(&self) -> Result<PathBuf> {
        Ok(self.npm("yarn", "@yarnpkg/cli-dist@4.19.0")?.join("node_modules/.bin"))
    }

    pub fn jules_sdk(&self) -> Result<()> {
        self.npm("jules", "@google/jules-sdk@0.2.0").map(drop)
    }

    /// What drives Chromium. Chromium itself is Debian's, whose archive keeps only the newest.
    pub fn browser(&self) -> Result<()> {
        if self.need("chromium").is_err() && self.is_root()? {
            cmd!(self.shell, "sh -ec 'apt-get -qq update; apt-get -qq install --no-install-recommends chromium'")
                .run()?;
        }
        self.need("chromium")?;
        let script = format!("npm install --prefix . --no-audit --no-fund --save-exact {BROWSER_DRIVERS}");
        self.install("browser", "npm", &script).map(drop)
    }

    /// Gitea, and what is published of GitHub's and GitLab's APIs. Returns the folder of `gh` and `glab`.
    pub fn forges(&self) -> Result<PathBuf> {
        self.conda("gitea", "gitea=1.25.5")?;
        self.npm("forge-descriptions", "@octokit/openapi@24.0.0 @gitbeaker/core@43.8.0")?;
        self.conda("forge-programs", "gh=2.102.0 glab=1.91.0")
    }

    pub fn go(&self) -> Result<PathBuf> {
        self.conda("go", "go-nocgo=1.26.3")
    }

    pub fn postgres(&self) -> Result<PathBuf> {
        self.conda("postgres", "postgresql=18.6")
    }

    pub fn git_lfs(&self) -> Result<PathBuf> {
        self.conda("git-lfs", "git-lfs=3.7.1")
    }

    pub fn virtualenv(&self, name: &str, requirements: impl AsRef<Path>) -> Result<()> {
        let pins = self.shell.read_file(requirements)?;
        let script = format!(
            "cat >requirements.txt <<'END'\n{pins}\nEND\npython3 -m venv .\nbin/pip install -q -r requirements.txt"
        );
        self.install(name, "python3", &script).map(drop)
    }

    /// The oldest git that the hub supports, and a recent one.
    pub fn gits(&self) -> Result<[PathBuf; 2]> {
        Ok([self.conda("git-oldest", "git=2.39.2")?, self.conda("git-recent", "git=2.56.0")?])
    }

    pub fn projects(&self) -> Result<()> {
        PROJECTS.iter().try_for_each(|(name, installer, script)| self.install(name, installer, script).map(drop))
    }

    fn npm(&self, name: &str, packages: &str) -> Result<PathBuf> {
        self.install(name, "npm", &format!("npm install --prefix . --no-audit --no-fund --save-exact {packages}"))
    }

    fn conda(&self, name: &str, package: &str) -> Result<PathBuf> {
        let script = format!(r#"micromamba create -q -y -p "$PWD/env" --override-channels -c conda-forge {package}"#);
        Ok(self.install(name, "micromamba", &script)?.join("env/bin"))
    }

    /// Runs `script` in an empty folder, unless the same script has filled that folder before.
    fn install(&self, name: &str, installer: &str, script: &str) -> Result<PathBuf> {
        let (shell, folder) = (&self.shell, self.folder.join(name));
        let receipt = folder.join("installed-by.sh");
        if shell.read_file(&receipt).is_ok_and(|earlier| earlier == script) {
            return Ok(folder);
        }
        self.need(installer)?;
        eprintln!("installing {name} into {}", folder.display());
        shell.remove_path(&folder)?;
        let _inside = shell.push_dir(shell.create_dir(&folder)?);
        cmd!(shell, "sh -ec {script}").quiet().run().with_context(|| format!("could not install {name}"))?;
        shell.write_file(receipt, script)?;
        Ok(folder)
    }
}

//! Decides which paths a launch may read and write.

use std::fs;
use std::path::{Path, PathBuf};

use crate::access::{Access, AccessMap, resolve};
use crate::environment::named_paths;
use crate::{Confinement, Options};

/// Closed as a whole, since root could read every file from a disk's device.
const DEVICE_FOLDER: &str = "/dev";
pub const SHARED_MEMORY: &str = "/dev/shm";
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

/// Where toolchains live in the user's home.
const TOOLCHAINS: &str = ".rustup .cargo/bin .pyenv .nvm .asdf .volta .fnm .nodenv .goenv .rbenv .rvm .jenv .sdkman \
    .virtualenvs .conda/envs .nix-profile .bun/bin .bun/install/global .config/mise .config/nvm \
    .config/yarn/global .local/bin .local/lib .local/pipx .local/share/pipx .local/share/mise .local/share/fnm \
    .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs .local/share/pypoetry/venv \
    .local/share/pnpm .cache/pypoetry/virtualenvs .cache/ms-playwright";

/// Where credentials live in the user's home. No variable opens these, and what they link to is hidden too.
const SECRETS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .npmrc .pypirc .claude \
    .claude.json .codex .gemini .password-store .config/gh .config/glab-cli .config/git .config/gcloud \
    .cargo/credentials .cargo/credentials.toml .local/share/keyrings .local/share/opencode";

/// Variables of the hub that name such a place elsewhere.
const SECRET_PLACES: &str = "XDG_CONFIG_HOME GNUPGHOME GH_CONFIG_DIR GLAB_CONFIG_DIR DOCKER_CONFIG KUBECONFIG NETRC \
    AWS_SHARED_CREDENTIALS_FILE GOOGLE_APPLICATION_CREDENTIALS CLAUDE_CONFIG_DIR CODEX_HOME";

/// The parts of an install prefix. A folder such as `~/.docker` keeps a login right beside its `bin`.
const PREFIX_PARTS: [&str; 5] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// The starts of the names of files that tools look for in every parent folder, and fail on if they cannot read.
const SOUGHT_SETTINGS: &str = ".editorconfig .gitignore .ignore .tool-versions .python-version .node-version .nvmrc \
    .mise.toml .prettier .eslint .babelrc .browserslistrc .mocharc .pytest .ruff.toml .flake8 .mypy.ini .isort.cfg \
    .rustfmt.toml .clippy.toml .golangci Cargo.toml rust-toolchain package.json tsconfig.json pyproject.toml \
    pytest.ini setup.cfg tox.ini uv.toml go.mod go.work";

/// Files that are sought in the same way, but may hold secrets.
const SOUGHT_SECRETS: [&str; 6] = [".cargo/config.toml", ".cargo/config", ".env", ".npmrc", ".yarnrc", ".yarnrc.yml"];

pub struct Policy {
    pub map: AccessMap,
    /// The hub's home and the launch's hidden paths.
    pub closed: Vec<PathBuf>,
    secrets: Vec<PathBuf>,
    home: Option<PathBuf>,
}

impl Policy {
    /// Later steps win where two name the same path.
    pub fn new(options: &Options, confinement: &Confinement) -> Self {
        // An account with no home of its own may have `/` in its place.
        let home = options.user_home.as_deref().map(resolve).filter(|home| home.parent().is_some());
        let closed =
            confinement.hide.iter().chain(&options.hide).chain([&options.hub_home]).map(|path| resolve(path)).collect();
        let mut policy = Self { map: AccessMap::new(home.clone()), closed, secrets: Vec::new(), home };
        policy.hide_secrets(confinement);
        policy.map.mark(DEVICE_FOLDER.into(), Access::Hidden);
        for device in DEVICES {
            policy.map.mark(Path::new(DEVICE_FOLDER).join(device), Access::Write);
        }
        // For a hub that is kept there, it is a folder like any other.
        if policy.closed.iter().any(|path| path.starts_with(SHARED_MEMORY)) {
            policy.map.mark(SHARED_MEMORY.into(), Access::Read);
        }
        for path in &policy.closed {
            policy.map.mark(path.clone(), Access::Hidden);
        }
        let operators = |paths: &[PathBuf]| -> Vec<PathBuf> {
            let paths = paths.iter().filter_map(|path| options.expand(path));
            paths.filter(|path| !policy.closed.contains(&resolve(path))).collect()
        };
        let (mut write, mut read) = (operators(&options.write), operators(&options.read));
        write.extend([&confinement.cwd, &confinement.home, &confinement.tmp].map(Clone::clone));
        write.extend_from_slice(&confinement.write);
        write.sort();
        read.extend_from_slice(&confinement.read);
        write.iter().for_each(|path| policy.grant(path, Access::Write));
        read.iter().for_each(|path| policy.grant(path, Access::Read));
        policy.open_toolchains(confinement);
        policy.open_sought_settings(&confinement.cwd);
        policy
    }

    /// Hidden files in the parents of `cwd` that are better shown as empty than refused.
    pub fn sought_secrets(&self, cwd: &Path) -> Vec<PathBuf> {
        let cwd = resolve(cwd);
        let files = cwd.ancestors().skip(1).flat_map(|parent| SOUGHT_SECRETS.map(|name| parent.join(name)));
        let files = files.filter(|file| file.is_file()).map(|file| resolve(&file));
        files.filter(|file| self.map.at(file) == Access::Hidden).collect()
    }

    pub fn grant(&mut self, path: &Path, access: Access) {
        // A link that an agent could have made must not widen what the next process gets.
        let planted = |step: &Path| {
            step.is_symlink() && step.parent().is_some_and(|folder| self.map.at(&resolve(folder)) == Access::Write)
        };
        let real = resolve(path);
        if path.is_absolute() && (real == path || !path.ancestors().any(planted)) && self.map.at(&real) <= access {
            self.map.mark(real, access);
        }
    }

    fn hide_secrets(&mut self, confinement: &Confinement) {
        let mut secrets = Vec::new();
        let mut private: Vec<PathBuf> =
            SECRET_PLACES.split_whitespace().filter_map(std::env::var_os).map(PathBuf::from).collect();
        if let Some(cargo) = confinement.toolchain.get("CARGO_HOME") {
            secrets.extend(["credentials", "credentials.toml"].map(|name| Path::new(cargo).join(name)));
        }
        if let Some(home) = &self.home {
            secrets.extend(SECRETS.split_whitespace().map(|name| home.join(name)));
            private.extend(links_in(home).filter(|link| self.map.at(link) == Access::Hidden));
            private.extend(links_in(&home.join(".config")));
        }
        secrets.retain(|path| path.exists());
        secrets.extend(secrets.iter().flat_map(|folder| links_in(folder)).collect::<Vec<_>>());
        let real = |paths: Vec<PathBuf>| paths.into_iter().filter_map(|path| path.canonicalize().ok());
        // A link to the home itself, or to a folder such as /usr, is no secret.
        let narrow = |path: &PathBuf| path.iter().count() > 2 && !self.home.iter().any(|home| home.starts_with(path));
        self.secrets = real(secrets).filter(narrow).collect();
        for path in real(private).filter(narrow).chain(self.secrets.iter().cloned()) {
            self.map.mark(path, Access::Hidden);
        }
    }

    fn open_toolchains(&mut self, confinement: &Confinement) {
        let mut paths: Vec<PathBuf> = named_paths(&confinement.toolchain).collect();
        if let Some(home) = &self.home {
            paths.extend(TOOLCHAINS.split_whitespace().map(|name| home.join(name)));
        }
        let search = confinement.toolchain.get("PATH").map_or("", String::as_str);
        for folder in search.split(':').map(Path::new).filter(|folder| self.map.at(&resolve(folder)) == Access::Hidden)
        {
            paths.push(folder.to_owned());
            let Some(prefix) = folder.parent().filter(|_| folder.ends_with("bin")) else { continue };
            if prefix.ancestors().take(2).any(|above| Some(resolve(above)) == self.home || above.ends_with(".config")) {
                paths.extend(PREFIX_PARTS.map(|part| prefix.join(part)));
            } else {
                paths.push(prefix.to_owned());
            }
        }
        for path in paths {
            let Ok(real) = path.canonicalize() else { continue };
            // A repository that is the home itself, as with dotfiles, still has to leave the toolchains open.
            let closed = self.closed.iter().filter(|closed| !self.home.iter().any(|home| home.starts_with(closed)));
            let off_limits = closed.chain(&self.secrets).any(|place| real.starts_with(place))
                || (real.starts_with(DEVICE_FOLDER) && !real.starts_with(SHARED_MEMORY))
                || self.home.iter().any(|home| home.starts_with(&real));
            if !off_limits && self.map.at(&real) == Access::Hidden {
                self.grant(&path, Access::Read);
            }
        }
    }

    fn open_sought_settings(&mut self, cwd: &Path) {
        for parent in resolve(cwd).ancestors().skip(1) {
            if Some(parent) != self.home.as_deref() && !self.closed.iter().any(|closed| closed == parent) {
                continue;
            }
            for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if SOUGHT_SETTINGS.split_whitespace().any(|start| name.starts_with(start)) && entry.path().is_file() {
                    let real = resolve(&entry.path());
                    if !self.secrets.iter().any(|secret| real.starts_with(secret)) {
                        self.grant(&entry.path(), Access::Read);
                    }
                }
            }
        }
    }
}

fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path())
}

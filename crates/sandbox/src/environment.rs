//! The variables that a tree starts with.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Confinement;
use crate::access::{Access, AccessMap, resolve};
use crate::redact::looks_secret;

pub type Env = BTreeMap<String, String>;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const SETTINGS: &str = "LANG LANGUAGE TZ USER LOGNAME HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY CC CXX AR CFLAGS \
    CXXFLAGS CPPFLAGS LDFLAGS RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE RUST_MIN_STACK CARGO_BUILD_JOBS CARGO_INCREMENTAL \
    RUSTUP_TOOLCHAIN RUSTUP_DIST_SERVER RUSTUP_AUTO_INSTALL PYENV_VERSION PYTHONUNBUFFERED PYTHONUTF8 \
    PYTHONDONTWRITEBYTECODE NODE_OPTIONS COREPACK_INTEGRITY_KEYS GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB \
    GOINSECURE GOFLAGS GOTOOLCHAIN CGO_ENABLED CGO_CFLAGS CGO_LDFLAGS RBENV_VERSION";

/// Each of these names a file or folder, which the tree may then read.
const PLACES: &str = "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO \
    NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO PIP_CERT NPM_CONFIG_CAFILE JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX \
    LOCALE_ARCHIVE ASDF_DIR";

/// Lists of folders.
const SEARCH_PATHS: &str = "PATH PYTHONPATH NODE_PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH";

/// Where version managers keep their toolchains, and where that is in the user's home when the variable is unset.
const MANAGERS: [(&str, &str); 12] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("NODENV_ROOT", ".nodenv"),
    ("GOENV_ROOT", ".goenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("MISE_CONFIG_DIR", ".config/mise"),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
];

/// These say where the user's registry settings are. The tree gets copies, and not the variables.
const SETTINGS_FILES: &str = "CARGO_HOME XDG_CONFIG_HOME NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE GOENV";

const FAMILIES: &str = "LC_ CARGO_REGISTRIES_ CARGO_REGISTRY_ CARGO_HTTP_ CARGO_NET_ PIP_ UV_ POETRY_ NPM_CONFIG_ \
    YARN_NPM_ YARN_REGISTRY COREPACK_";

/// Last words of settings that say where output goes, which agents and gates must not share.
const OUTPUT_WORDS: &str = "DIR HOME CACHE PREFIX TARGET ROOT PATH ENVIRONMENT PROJECT TMP LOG SRC";

fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|entry| entry.eq_ignore_ascii_case(name))
}

/// Whether a package manager's setting says where output goes.
pub(crate) fn names_output(name: &str) -> bool {
    name.rsplit(['_', '-']).next().is_some_and(|word| listed(OUTPUT_WORDS, word))
}

pub(crate) fn is_allowed(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    [SETTINGS, PLACES, SEARCH_PATHS, SETTINGS_FILES].iter().any(|list| listed(list, name))
        || MANAGERS.iter().any(|(manager, _)| *manager == name)
        || (FAMILIES.split_whitespace().any(|family| upper.starts_with(family))
            && !looks_secret(name)
            && !names_output(name))
}

/// The variables that toolchains need: search paths, locale, proxies, certificates, registries and version
/// managers. Never a token, nor a folder for build output or caches.
pub fn toolchain_env(vars: impl IntoIterator<Item = (String, String)>) -> Env {
    vars.into_iter().filter(|(name, value)| is_allowed(name) && !value.contains('\0')).collect()
}

/// The files and folders that `toolchain` tells programs to read.
pub(crate) fn named_paths(toolchain: &Env) -> impl Iterator<Item = PathBuf> {
    let names_place = |name: &str| listed(PLACES, name) || MANAGERS.iter().any(|(manager, _)| *manager == name);
    toolchain.iter().filter(move |(name, _)| names_place(name)).map(|(_, value)| PathBuf::from(value))
}

/// The first executable file called `program` in the absolute folders of `search_path`, or `program` itself if
/// it is an absolute path to one.
pub fn find_program(program: &str, search_path: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.is_absolute() && path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    search_path.split(':').map(|folder| Path::new(folder).join(program)).find(runs)
}

/// Everything but the launch's own `env`. Caches have no variables here: they all default to places in `HOME`.
pub(crate) fn base_env(confinement: &Confinement, user_home: Option<&Path>, map: &AccessMap) -> Env {
    let readable = |path: &str| map.at(&resolve(Path::new(path))) != Access::Hidden;
    let mut env = toolchain_env(confinement.toolchain.clone());
    env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    env.retain(|name, value| {
        if listed(SEARCH_PATHS, name) {
            // A relative entry of PATH would let a file in the checkout stand in for the test runner.
            let usable = |entry: &&str| if entry.starts_with('/') { readable(entry) } else { name != "PATH" };
            *value = value.split(':').filter(usable).collect::<Vec<_>>().join(":");
            return !value.is_empty();
        }
        !listed(SETTINGS_FILES, name) && (!listed(PLACES, name) || readable(value))
    });
    let text = |path: &Path| path.to_string_lossy().into_owned();
    if let Some(home) = user_home {
        for (name, folder) in MANAGERS.iter().filter(|(_, folder)| home.join(folder).is_dir()) {
            env.entry((*name).into()).or_insert_with(|| text(&home.join(folder)));
        }
        if home.join(".local/lib").is_dir() {
            env.insert("PYTHONUSERBASE".into(), text(&home.join(".local")));
        }
    }
    env.insert("HOME".into(), text(&confinement.home));
    env.insert("CARGO_HOME".into(), text(&confinement.home.join(".cargo")));
    env.insert("TMPDIR".into(), text(&confinement.tmp));
    env.insert("PWD".into(), text(&confinement.cwd));
    env.insert("GIT_TERMINAL_PROMPT".into(), "0".into());
    env
}

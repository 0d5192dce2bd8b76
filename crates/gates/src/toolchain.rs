//! Turns a shell's variables that lead into the user's checkout toward the checkout under test.

use std::fs;
use std::path::{Path, PathBuf};

use metacore_sandbox::{Env, read_untrusted};

const SEARCH_PATHS: [&str; 7] =
    ["PATH", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH"];
const MOST_LINK_FILE_BYTES: u64 = 256 << 10;

/// The variables for `checkout`, and the virtualenvs in the user's repository that must stay readable.
/// `command` may name such a virtualenv too.
pub fn redirect(toolchain: &Env, user_paths: &[PathBuf], checkout: &Path, commands: &str) -> (Env, Vec<PathBuf>) {
    let below_user = |path: &Path| {
        let real = Some(path).filter(|path| path.is_absolute())?.canonicalize().unwrap_or_else(|_| path.to_owned());
        // Work trees may be nested, and the innermost is the one that the path belongs to.
        let inside = user_paths.iter().filter_map(|root| real.strip_prefix(root).or(path.strip_prefix(root)).ok());
        inside.min_by_key(|rest| rest.iter().count()).map(Path::to_owned)
    };
    let in_checkout =
        |rest: PathBuf| checkout.join(rest).components().collect::<PathBuf>().to_string_lossy().into_owned();
    let mut env = toolchain.clone();
    let mut prefixes = Vec::new();
    for name in SEARCH_PATHS {
        let Some(value) = env.get_mut(name) else { continue };
        let turn = |entry: &str| match (environment_of(Path::new(entry)), below_user(Path::new(entry))) {
            (None, Some(rest)) => in_checkout(rest),
            (prefix, _) => {
                prefixes.extend(prefix);
                entry.to_owned()
            }
        };
        *value = value.split(':').map(turn).collect::<Vec<_>>().join(":");
    }
    let named = commands.split([' ', '\n', '"', '\'']).chain(toolchain.get("VIRTUAL_ENV").map(String::as_str));
    prefixes.extend(named.filter_map(|word| environment_of(Path::new(word))));
    prefixes.sort();
    prefixes.dedup();

    // `PYTHONPATH` comes before an editable install, so the checkout's code wins over the user's.
    let sources =
        prefixes.iter().flat_map(|prefix| editable_sources(prefix)).filter(|path| environment_of(path).is_none());
    let sources: Vec<String> = sources.filter_map(|path| below_user(&path)).map(in_checkout).collect();
    if !sources.is_empty() {
        let entries: Vec<String> = env.remove("PYTHONPATH").into_iter().chain(sources).collect();
        env.insert("PYTHONPATH".into(), entries.join(":"));
    }
    prefixes.retain(|prefix| below_user(prefix).is_some_and(|rest| !rest.is_empty()));
    (env, prefixes)
}

/// The virtualenv or conda environment that `path` is in.
fn environment_of(path: &Path) -> Option<PathBuf> {
    /// As far up as from `lib/python3.13/site-packages`.
    const LEVELS: usize = 4;
    let is_prefix = |folder: &&Path| folder.join("pyvenv.cfg").is_file() || folder.join("conda-meta").is_dir();
    path.ancestors().take(LEVELS).filter(|folder| folder.is_absolute()).find(is_prefix).map(Path::to_owned)
}

/// The folders from which an environment imports projects that were installed as editable.
fn editable_sources(prefix: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut sources = Vec::new();
    for file in entries(prefix.join("lib")).flat_map(|version| entries(version.join("site-packages"))) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let text = || String::from_utf8_lossy_owned(read_untrusted(&file, MOST_LINK_FILE_BYTES).unwrap_or_default());
        if name.ends_with(".pth") {
            sources.extend(text().lines().filter(|line| line.starts_with('/')).map(PathBuf::from));
        } else if name.starts_with("__editable__") && name.ends_with("_finder.py") {
            // Setuptools writes `MAPPING = {'name': '/path/to/name'}`.
            let text = text();
            let places = text.lines().filter(|line| line.starts_with("MAPPING")).flat_map(|line| line.split('\''));
            sources.extend(
                places.filter(|it| it.starts_with('/')).filter_map(|it| Path::new(it).parent()).map(Path::to_owned),
            );
        }
    }
    sources.sort();
    sources.dedup();
    sources
}

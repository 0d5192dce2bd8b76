//! What a changed path means for `test-integrity`: whose version of it the base's tests run with.

use std::collections::HashSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use metacore_contracts::{Change, ChangeKind, Scope};
use regex::Regex;

use super::paths::is_test_path;
use super::run::{Case, Report};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A test, fixture or snapshot: the base's version.
    Test,
    /// Configuration or a hook of the runner, or a file that would stand in for it: the base's version.
    Runner,
    /// The change's version, with the base's runner settings.
    Manifest(Manifest),
    /// The change's version, with the base's tests.
    Rust,
    /// The change's version.
    Code,
}

/// A file that mixes what the code needs with settings of the runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manifest {
    Cargo,
    Pyproject,
    SetupCfg,
    PackageJson,
    ViteConfig,
    GoMod,
}

/// What tells tests and the runner from code in one repository.
pub struct Roles<'a> {
    /// Paths that set-up or a build fills. A change that commits one would replace what they made.
    pub keep: &'a Scope,
    /// The commands that run the tests: the gate's own, and the scripts that the base gives it.
    pub commands: &'a [String],
    /// The text of the base's runner configuration.
    pub settings: &'a [String],
    pub base: Option<&'a Report>,
}

impl Roles<'_> {
    /// The role of each change, in order.
    pub fn of(&self, changes: &[Change]) -> Vec<Role> {
        let mut named: Vec<String> = self.commands.iter().flat_map(|command| scripts_run_by(command)).collect();
        named.extend(self.settings.iter().chain(self.commands).flat_map(|text| hooks_named_in(text)));
        let mut places = HashSet::new();
        let samples: Vec<&Case> =
            self.base.into_iter().flat_map(Report::tests).filter(|case| places.insert(case.place())).collect();
        let added =
            || changes.iter().filter(|change| change.kind == ChangeKind::Added).map(|change| change.path.as_bytes());
        let new_crates: Vec<&[u8]> = added().filter_map(|path| path.strip_suffix(b"/Cargo.toml")).collect();
        let role = |change: &Change| match self.role(change, &named, &samples) {
            // A workspace does not build without one of its members, even one that only helps tests.
            Role::Test
                if change.kind == ChangeKind::Added && new_crates.iter().any(|it| is_part_of_crate(change, it)) =>
            {
                Role::Code
            }
            role => role,
        };
        changes.iter().map(role).collect()
    }

    fn role(&self, change: &Change, named: &[String], samples: &[&Case]) -> Role {
        let path = change.path.as_bytes().to_str_lossy();
        let name = path.rsplit('/').next().unwrap_or_default();
        let bare = path.rsplit_once('.').map_or(&*path, |(bare, _)| bare);
        let is_named = |entry: &String| *entry == path || [bare, bare.trim_start_matches("src/")].contains(&&**entry);
        let kept = self.keep.contains(&change.path) && !super::is_lock_file(&change.path);
        if kept || is_runner_file(&path, name) || change.kind == ChangeKind::Added && shadows_a_module(&path) {
            Role::Runner
        } else if is_test_path(&change.path) {
            Role::Test
        } else if let Some(manifest) = manifest(name) {
            Role::Manifest(manifest)
        } else if name.ends_with(".rs") {
            Role::Rust
        } else if named.iter().any(is_named) {
            Role::Runner
        } else if change.kind != ChangeKind::Added && hosts_tests(&path, samples) {
            Role::Test
        } else {
            Role::Code
        }
    }
}

/// Whether the report puts a test in a file that its name does not mark as one.
fn hosts_tests(path: &str, samples: &[&Case]) -> bool {
    // Doctests and linters report under the name of a Python file that is code.
    let is_written_there = |case: &Case| !path.ends_with(".py") || case.name.starts_with("test");
    samples.iter().any(|case| case.lives_in(path) && is_written_there(case))
}

fn is_part_of_crate(change: &Change, folder: &[u8]) -> bool {
    change.path.as_bytes().strip_prefix(folder).is_some_and(|rest| rest == b"/Cargo.toml" || rest.starts_with(b"/src/"))
}

fn manifest(name: &str) -> Option<Manifest> {
    Some(match name {
        "Cargo.toml" => Manifest::Cargo,
        "pyproject.toml" => Manifest::Pyproject,
        "setup.cfg" => Manifest::SetupCfg,
        "package.json" => Manifest::PackageJson,
        "go.mod" | "go.work" => Manifest::GoMod,
        _ if name.starts_with("vite.config.") => Manifest::ViteConfig,
        _ => return None,
    })
}

fn is_runner_file(path: &str, name: &str) -> bool {
    const NAMES: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py \
        .coveragerc .npmrc .pnpmfile.cjs .taprc .c8rc .swcrc nextest.toml insta.yaml .rspec phpunit.xml \
        rust-toolchain rust-toolchain.toml uv.toml poetry.toml .tool-versions mise.toml .mise.toml";
    const PREFIXES: &str = "jest.config. jest.setup. jest-setup. jest-preset. vitest. setupTests. .mocharc. ava.config. \
        karma.conf. playwright.config. babel.config. .babelrc .yarnrc .nycrc node.config.json sitecustomize. \
        usercustomize.";
    let is_installed = |part: &str| {
        matches!(part, "node_modules" | "__pycache__" | ".cargo" | "sitecustomize" | "usercustomize")
            || part.ends_with(".dist-info")
            || part.ends_with(".egg-info")
    };
    NAMES.split(' ').any(|known| known == name)
        || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || name.ends_with(".pyc")
        || path.split('/').any(is_installed)
        || path.strip_prefix("vendor/").is_some_and(|rest| rest.ends_with(".go") && is_test_tool(rest))
}

/// Whether a package or module of this name runs tests or makes their assertions.
pub fn is_test_tool(package: &str) -> bool {
    const TOOLS: &str = "pytest _pytest pluggy jest @jest vitest @vitest mocha chai expect ava tape tap should testify \
        go-cmp gomega ginkgo quicktest gotest.tools";
    package.split('/').any(|part| {
        TOOLS
            .split(' ')
            .any(|tool| part.strip_prefix(tool).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')))
    })
}

/// Python looks in the checkout first, so a new module there replaces one that the runner imports.
fn shadows_a_module(path: &str) -> bool {
    let top = path.trim_prefix("src/");
    let module = top.split_once("/__init__.").map_or(top, |(package, _)| package).split('.').next().unwrap_or_default();
    let is_runner = matches!(module, "pytest" | "_pytest" | "pluggy") || module.starts_with("pytest_");
    let is_imported = top == path && IMPORTED_BY_PYTEST.split(' ').any(|known| known == module);
    (path.ends_with(".py") || path.ends_with(".so")) && (is_runner || is_imported)
}

/// What a run of pytest imports from its dependencies and the standard library.
const IMPORTED_BY_PYTEST: &str = "py iniconfig packaging pygments exceptiongroup tomli typing_extensions pip abc \
    argparse array ast base64 bdb binascii bisect bz2 calendar cmd code codecs codeop collections contextlib copy \
    copyreg csv dataclasses datetime decimal difflib dis email encodings enum fcntl fnmatch functools genericpath \
    gettext glob hashlib heapq html importlib inspect io ipaddress json keyword linecache locale logging lzma math \
    ntpath numbers opcode operator os pathlib pdb platform posixpath pprint pyexpat quopri random re readline \
    reprlib runpy select selectors shlex shutil signal site socket stat string struct subprocess tempfile textwrap \
    threading token tokenize traceback types typing unicodedata unittest urllib uuid warnings weakref xml zipfile \
    zipimport zlib";

/// The simple commands of a shell line, each as its words without quotes.
fn words_of_commands(line: &str) -> impl Iterator<Item = Vec<&str>> {
    line.split([';', '&', '|', '\n', '(', ')'])
        .map(|command| command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect())
}

/// `command`, and the package scripts that it calls, directly or not.
pub fn with_scripts_called<'a>(command: &'a str, script: impl Fn(&str) -> Option<&'a str>) -> Vec<String> {
    const CALLERS: [&str; 6] = ["npm", "yarn", "pnpm", "run-s", "run-p", "npm-run-all"];
    let (mut commands, mut next) = (vec![command], 0);
    while let Some(&command) = commands.get(next) {
        let calls = words_of_commands(command).filter(|words| words.iter().any(|word| CALLERS.contains(word)));
        for called in calls.flatten().flat_map(|name| [script(&format!("pre{name}")), script(name)]).flatten() {
            if !commands.contains(&called) {
                commands.push(called);
            }
        }
        next += 1;
    }
    commands.into_iter().map(String::from).collect()
}

/// The files of the repository that a command line runs or loads as programs.
fn scripts_run_by(line: &str) -> Vec<String> {
    const INTERPRETERS: &str = "sh bash dash zsh python python3 node tsx ts-node perl ruby . source";
    const LOADERS: &str = "-r --require --import --loader --config -c --setup --reporter --test-reporter \
        --test-global-setup --config-file --experimental-config-file --env-file --env-file-if-exists \
        --experimental-loader --experimental-package-map --file --globalSetup --setupFiles --setupFilesAfterEnv";
    let is_in = |list: &str, word: &str| list.split(' ').any(|known| word.rsplit('/').next() == Some(known));
    let (mut scripts, mut folders) = (Vec::new(), vec![String::new()]);
    for words in words_of_commands(line) {
        // Any folder that the line has entered may be the one that a later command runs in.
        if let ["cd", folder] = words[..] {
            folders.push(format!("{}/", folder.trim_start_matches("./").trim_end_matches('/')));
        }
        let is_plain =
            |word: &&str| !word.contains('=') && !matches!(*word, "exec" | "env" | "if" | "then" | "do" | "!");
        let mut from_program = words.iter().copied().skip_while(|word| !is_plain(word));
        match from_program.next().unwrap_or_default() {
            "make" => scripts.extend(["Makefile", "makefile", "GNUmakefile"].map(String::from)),
            "just" => scripts.extend(["justfile", "Justfile", ".justfile"].map(String::from)),
            // The shell looks for a name without a slash on `PATH`, and not in the checkout.
            program => scripts.extend(program.contains('/').then(|| program.to_owned())),
        }
        let loads = words.iter().any(|word| *word == "node" || is_test_tool(word));
        for (at, word) in words.iter().enumerate() {
            let (flag, value) =
                word.split_once('=').map_or((*word, words.get(at + 1).copied()), |it| (it.0, Some(it.1)));
            if loads && is_in(LOADERS, flag) {
                scripts.extend(value.map(String::from));
            } else if is_in(INTERPRETERS, word) && (*word != "." || at == 0) {
                let script = words[at + 1..].iter().find(|word| !word.starts_with('-'));
                let is_module = words.get(at + 1) == Some(&"-m");
                scripts
                    .extend(script.map(|script| if is_module { script.replace('.', "/") } else { script.to_string() }));
            }
        }
    }
    let scripts: HashSet<&str> = scripts.iter().map(|script| script.trim_start_matches("./")).collect();
    folders.iter().flat_map(|folder| scripts.iter().map(move |script| format!("{folder}{script}"))).collect()
}

/// The set-up files and plug-ins that a runner's configuration names.
fn hooks_named_in(settings: &str) -> Vec<String> {
    static SCRIPTS: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "setupFiles|setupFilesAfterEnv|globalSetup|test-global-setup|testEnvironment|testRunner|reporters|\
            runner|require|import";
        Regex::new(&format!(r#"\b(?:{keys})["']?\s*:\s*(\[[^\]]*\]|["'][^"']*["'])"#)).expect("a valid pattern")
    });
    static MODULES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"pytest_plugins\s*=\s*([\[(][^\])]*|["'][^"']*)|[\s"']-p[\s"',]*([\w.]+)"#)
            .expect("a valid pattern")
    });
    let listed = |pattern: &Regex| -> Vec<String> {
        let lists = pattern.captures_iter(settings).filter_map(|found| found.get(1).or(found.get(2)));
        let entries = lists.flat_map(|list| list.as_str().split(['"', '\'', ',', '[', ']', '(', ' ', '\n']));
        entries.filter(|entry| !entry.is_empty()).map(String::from).collect()
    };
    let scripts = listed(&SCRIPTS).into_iter().map(|path| path.replace("<rootDir>/", "").replace("./", ""));
    scripts.chain(listed(&MODULES).into_iter().map(|module| module.replace('.', "/"))).collect()
}

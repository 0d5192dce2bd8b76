//! Each npm, pnpm or Yarn project, with the packages that it installs.

use metacore_contracts::Scope;
use metacore_contracts::document::{Document, MAX_DOCUMENT_BYTES};
use metacore_contracts::rules::ReportFormat;
use serde_json::Value;

use super::project::label;
use super::script::{Runner, Script, steps};
use super::{Found, Output, Project, Tree, quoted, strings};
use crate::error::Result;

const INPUTS: &str = "**/package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml \
    yarn.lock .npmrc .yarnrc.yml";
const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";
const SOURCES: [&str; 4] = ["js", ".jsx", "ts", ".tsx"];

struct Package<'a> {
    tree: Tree<'a>,
    manifest: Value,
}

/// The packages that one install serves. The first is the one in which it runs.
struct Workspace<'a> {
    packages: Vec<Package<'a>>,
    /// The manifests that its list takes in, and those that it then leaves out.
    listed: Option<(Scope, Scope)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Npm,
    NpmWithoutLock,
    Pnpm,
    Yarn1,
    /// Yarn 2 and later. By default it makes no `node_modules`, so commands have to go through it.
    Berry,
}

pub fn find(root: &Tree, found: &mut Found) -> Result<()> {
    let mut workspaces: Vec<Workspace> = Vec::new();
    for tree in root.folders_with(|name| name == "package.json") {
        let package = Package::read(tree)?;
        let needs_nothing = tree.is_own() && ["dependencies", "devDependencies"].iter().all(|it| package.lacks(it));
        let around = |outer: &Workspace| needs_nothing && outer.packages[0].tree.way_to(&tree).is_some();
        match workspaces.iter().rposition(|outer| outer.lists(&tree)).or_else(|| workspaces.iter().rposition(around)) {
            Some(outer) => workspaces[outer].packages.push(package),
            None if tree.is_own() => workspaces.push(Workspace::of(package)?),
            None => {}
        }
    }
    for workspace in workspaces {
        found.projects.extend(workspace.project(workspace.scripts()?)?);
    }
    Ok(())
}

/// For a package whose tests name no runner, and that has no script for them.
pub fn guess(root: &Tree) -> Result<Option<Project>> {
    if !root.has("package.json")? || root.tests(&["js"]).next().is_none() {
        return Ok(None);
    }
    Workspace::of(Package::read(*root)?)?.project(vec![Script::new(vec!["node --test".into()])])
}

impl<'a> Workspace<'a> {
    fn of(root: Package<'a>) -> Result<Self> {
        let pnpm = Document::yaml(PNPM_WORKSPACE, &root.tree.text(PNPM_WORKSPACE)?, MAX_DOCUMENT_BYTES);
        let pnpm = pnpm.map_or_default(|document| document.value);
        let lists = [&pnpm["packages"], &root.manifest["workspaces"], &root.manifest["workspaces"]["packages"]];
        let globs = lists.into_iter().find_map(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let (excluded, included): (Vec<&str>, Vec<&str>) = globs.partition(|glob| glob.starts_with('!'));
        let manifests = |globs: &[&str]| {
            let manifest = |glob: &&str| format!("{}/package.json", glob.trim_start_matches('!').trim_end_matches('/'));
            Scope::new(&globs.iter().map(manifest).collect::<Vec<_>>()).ok()
        };
        let listed = manifests(&included).zip(manifests(&excluded));
        Ok(Self { packages: vec![root], listed })
    }

    fn lists(&self, tree: &Tree) -> bool {
        let (Some(way), Some((members, others))) = (self.packages[0].tree.way_to(tree), &self.listed) else {
            return false;
        };
        let manifest = format!("{way}/package.json").as_str().into();
        members.contains(&manifest) && !others.contains(&manifest)
    }

    /// One for each package.
    fn scripts(&self) -> Result<Vec<Script>> {
        let mut scripts: Vec<Script> = Vec::new();
        for package in &self.packages {
            let mut steps = steps(&package.manifest);
            if scripts.is_empty() && self.packages.len() > 1 {
                steps.retain(|step| !tests_each_package(step));
            }
            scripts.push(Script::new(steps));
        }
        // A package may have tests and no script. A runner above or below it would be running the same ones.
        for (at, package) in self.packages.iter().enumerate().rev() {
            let overlaps = |other: &Package| {
                other.tree.folder.starts_with(package.tree.folder) || package.tree.folder.starts_with(other.tree.folder)
            };
            let mut others = self.packages.iter().zip(&scripts);
            if scripts[at].is_empty()
                && !others.any(|(other, script)| script.runners().next().is_some() && overlaps(other))
            {
                scripts[at] = Script::new(Vec::from_iter(package.unscripted_runner()?.map(String::from)));
            }
        }
        Ok(scripts)
    }

    fn project(&self, scripts: Vec<Script>) -> Result<Option<Project>> {
        let root = &self.packages[0];
        let installer = root.installer()?;
        let (mut commands, mut files) = (String::new(), Vec::new());
        let tested = self.packages.iter().zip(&scripts).filter(|(_, script)| !script.is_empty());
        for ((Package { tree, .. }, script), number) in tested.zip(1..) {
            let stem = format!("{number}-{}", label(tree.folder));
            let (command, written) = script.command(&stem, &tree.in_root("package.json: test"));
            let enter = root.tree.way_to(tree).map_or_default(|way| format!("cd {} || exit; ", quoted(way)));
            commands += &format!("({enter}{}) || status=$?\n", installer.run(&command));
            files.extend(written);
        }
        if files.is_empty() {
            return Ok(None);
        }
        let rebuilt =
            self.packages[1..].iter().chain([root]).filter(|it| installer != Installer::Berry && it.prepares());
        let folders = rebuilt.map(|package| quoted(root.tree.way_to(&package.tree).unwrap_or(".")));
        let builds: String = folders.map(|folder| format!("npm run --prefix {folder} prepare || exit\n")).collect();
        // Each file exists from the start, so that a runner which reports nothing cannot hide behind the others.
        let run = format!(
            "mkdir \"$METACORE_REPORT\"; touch {}\n{builds}\
             export CI=true PATH=\"$PWD/node_modules/.bin:$PATH\"; status=0\n{commands}exit $status\n",
            files.join(" ")
        );
        let runners: Vec<Runner> = scripts.iter().flat_map(Script::runners).collect();
        let output = Output::Folder(runners.first().map_or(ReportFormat::Tap, |runner| runner.format()));
        Ok(Some(Project {
            setup: Some(installer.install().into()),
            setup_inputs: strings(INPUTS),
            // Its map of packages leads to the cache in the home by a relative path.
            setup_portable: installer != Installer::Berry,
            keep: installer.makes(&root.tree)?,
            ..Project::new(&root.tree, runners.into_iter().map(Runner::name).collect(), run, output)
        }))
    }
}

/// Whether a command only runs the `test` script of each package, which the gate does itself.
fn tests_each_package(command: &str) -> bool {
    let has = |wanted: &[&str]| command.split_whitespace().any(|word| wanted.contains(&word));
    let is_recursive = has(&["pnpm"]) && has(&["-r", "--recursive"]);
    has(&["test"]) && (is_recursive || has(&["--workspaces", "-ws", "--ws", "workspaces", "turbo", "lerna"]))
}

impl<'a> Package<'a> {
    fn read(tree: Tree<'a>) -> Result<Self> {
        Ok(Self { tree, manifest: serde_json::from_str(&tree.text("package.json")?).unwrap_or_default() })
    }

    fn lacks(&self, table: &str) -> bool {
        self.manifest[table].as_object().is_none_or(|entries| entries.is_empty())
    }

    /// Installing runs `prepare`, which often builds the code. Tests must not see a build of an earlier tree.
    fn prepares(&self) -> bool {
        let builds = |step: &str| !["husky", "hook", "patch-package"].iter().any(|other| step.contains(other));
        self.manifest["scripts"]["prepare"].as_str().is_some_and(|script| script.split("&&").any(builds))
    }

    /// The runner that its tests are written for, going by its dependencies and their text.
    fn unscripted_runner(&self) -> Result<Option<&'static str>> {
        let installed =
            ["vitest", "jest", "mocha"].into_iter().find(|it| !self.manifest["devDependencies"][it].is_null());
        Ok(match installed {
            Some(runner) => self.tree.tests(&SOURCES).next().map(|_| runner),
            None => self.tree.mentions(self.tree.tests(&SOURCES), &["node:test"])?.then_some("node --test"),
        })
    }

    fn installer(&self) -> Result<Installer> {
        let locks = self.tree.existing("package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock")?;
        let named = self.manifest["packageManager"].as_str().unwrap_or_default();
        let is_berry = named.starts_with("yarn@") && !named.starts_with("yarn@1.") || self.tree.has(".yarnrc.yml")?;
        Ok(match locks.first() {
            Some(&"pnpm-lock.yaml") => Installer::Pnpm,
            Some(&"yarn.lock") if is_berry || self.tree.mentions(["yarn.lock"], &["\n__metadata:"])? => {
                Installer::Berry
            }
            Some(&"yarn.lock") => Installer::Yarn1,
            Some(_) => Installer::Npm,
            None => Installer::NpmWithoutLock,
        })
    }
}

impl Installer {
    fn install(self) -> &'static str {
        match self {
            Self::Npm => "npm ci --no-audit --no-fund",
            Self::NpmWithoutLock => "npm install --no-package-lock --no-audit --no-fund",
            Self::Pnpm => "CI=true pnpm install --frozen-lockfile",
            Self::Yarn1 => "yarn install --frozen-lockfile",
            Self::Berry => {
                "case $(yarn --version) in 1.*) echo 'This project needs Yarn 2 or later: run `corepack enable`' >&2; \
                 exit 1; esac; yarn install --immutable"
            }
        }
    }

    /// The untracked paths that installing makes.
    fn makes(self, tree: &Tree) -> Result<Vec<String>> {
        let mut made = strings("**/node_modules");
        let more = match self {
            Self::NpmWithoutLock => "package-lock.json",
            Self::Berry => ".pnp.cjs .pnp.loader.mjs .yarn/cache .yarn/unplugged .yarn/install-state.gz",
            Self::Npm | Self::Pnpm | Self::Yarn1 => return Ok(made),
        };
        let committed = tree.existing(more)?;
        made.extend(more.split(' ').filter(|path| !committed.contains(path)).map(String::from));
        Ok(made)
    }

    /// `command`, with the package's dependencies in reach.
    fn run(self, command: &str) -> String {
        match self {
            Self::Berry => format!("yarn exec sh -c {}", quoted(command)),
            _ => format!(r#"PATH="$PWD/node_modules/.bin:$PATH"; {command}"#),
        }
    }
}

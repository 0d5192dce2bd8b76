//! Shows that the simulator has teeth: plants one bug at a time in a scratch copy, and expects each to be caught.

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

struct Bug {
    name: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
    /// What the simulator must say.
    caught_as: &'static str,
}

const BUGS: [Bug; 5] = [
    Bug {
        name: "recovery-assumes-no-move",
        file: "crates/engine/src/lane/merge.rs",
        right: "self.settle(intent).await.map(drop)",
        wrong: "self.end(intent, false).await",
        caught_as: "promise 3",
    },
    Bug {
        name: "failed-write-is-acknowledged",
        file: "crates/engine/src/ledger/mod.rs",
        right: "{ Ok(None) } else { Err(error.into()) }",
        wrong: "{ Ok(None) } else { Ok(Some(Committed { outcomes, changed: Vec::new() })) }",
        caught_as: "promise 7",
    },
    Bug {
        name: "workspace-goes-before-its-snapshot-is-logged",
        file: "crates/engine/src/effects/work.rs",
        right: "self.report(report).await?;\n        if is_done_with",
        wrong: "self.repo().await?.take_back(dispatch).await?;\n        self.report(report).await?;\n        if is_done_with",
        caught_as: "promise 7",
    },
    Bug {
        name: "gate-error-passes",
        file: "crates/core/src/task/mod.rs",
        right: "Outcome::Error => false,",
        wrong: "Outcome::Error => true,",
        caught_as: "promise 6",
    },
    Bug {
        name: "approval-of-an-older-patch-counts",
        file: "crates/core/src/decide/operator.rs",
        right: "self.require_patch(commit, self.task.counts.patches)?",
        wrong: "self.require_patch(commit.filter(|_| false), 0)?",
        caught_as: "promise 4",
    },
];

/// Plants the bugs that `names` has, or all.
pub fn run(names: &[String]) -> Result<()> {
    let known = BUGS.map(|bug| bug.name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no bug `{unknown}`; choose from {}", known.join(", "));
    }
    let shell = crate::shell()?;
    let copy = shell.current_dir().join("target/planted");
    for file in cmd!(shell, "git ls-files --cached --others --exclude-standard").read()?.lines() {
        // Only what differs is written, so that a second run builds little.
        if let Some(bytes) = shell
            .read_binary_file(file)
            .ok()
            .filter(|new| shell.read_binary_file(copy.join(file)).ok().as_ref() != Some(new))
        {
            shell.write_file(copy.join(file), bytes)?;
        }
    }
    shell.change_dir(&copy);
    for bug in BUGS.iter().filter(|bug| names.is_empty() || names.iter().any(|name| name == bug.name)) {
        let source = shell.read_file(bug.file)?;
        ensure!(source.matches(bug.right).count() == 1, "{} no longer has `{}` just once", bug.file, bug.right);
        shell.write_file(bug.file, source.replace(bug.right, bug.wrong))?;
        let said = simulate(&shell);
        shell.write_file(bug.file, source)?;
        let said = said?;
        let catch = said.lines().find(|line| line.starts_with("METACORE_SEEDS") && line.contains(bug.caught_as));
        let catch =
            catch.with_context(|| format!("{} was not caught as breaking {}:\n{said}", bug.name, bug.caught_as))?;
        println!("{}\n    {}", bug.name, catch.chars().take(200).collect::<String>());
    }
    Ok(())
}

/// All that the simulator's usual seeds print.
fn simulate(shell: &Shell) -> Result<String> {
    let test = crate::cargo(shell).args(["test", "--quiet", "--test", "simulator", "every_promise"]);
    let output = test.env_remove("CARGO_TARGET_DIR").env_remove("METACORE_SEEDS").ignore_status().output()?;
    Ok(String::from_utf8_lossy_owned([output.stdout, output.stderr].concat()))
}

#[test]
fn each_bug_still_has_its_place() {
    let shell = crate::shell().unwrap();
    for bug in BUGS {
        assert_eq!(shell.read_file(bug.file).unwrap().matches(bug.right).count(), 1, "{}", bug.name);
    }
}

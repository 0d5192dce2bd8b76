//! The program as `cargo install` and the release archive leave it, far from its sources.

use std::path::{Path, PathBuf};

use crate::support::{BUGGY, FIX, Hub, assert_merged, finish, text};

fn prefix(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("METACORE_INSTALLS").expect("run this with `cargo xtask interop install`")).join(name)
}

fn runs_the_demo_and_a_task(prefix: &Path) {
    let (hub, program) = (Hub::new(&BUGGY, &format!("{FIX} && metacore gate")), text(&prefix.join("bin/metacore")));
    let run = |arguments: &[&str]| finish(hub.command(&program, arguments), "");

    let demo = run(&["demo"]);
    assert!(demo.code == 0 && demo.stdout.contains("MERGED"), "{demo:#?}");
    assert_merged(&run(&["run", "Fix add", "--files", "calc.sh", "--json"]).json());

    assert!(hub.git(&["show", "main:calc.sh"]).contains('+'));
    let daemon = format!("/proc/{}/exe", run(&["status", "--json"]).json()["pid"]);
    assert_eq!(std::fs::read_link(daemon).unwrap(), Path::new(&program).canonicalize().unwrap());
}

#[test]
#[ignore = "needs an installed program"]
fn a_program_installed_from_git_works() {
    runs_the_demo_and_a_task(&prefix("from-git"));
}

#[test]
#[ignore = "needs an installed program"]
fn the_archive_of_the_packaged_crates_works_and_has_its_manual_completions_and_licences() {
    let (hub, prefix) = (Hub::empty(), prefix("from-archive"));
    runs_the_demo_and_a_task(&prefix);

    let read = |file: &str| std::fs::read_to_string(prefix.join("share").join(file)).unwrap();
    assert!(
        read("man/man1/metacore.1").contains(".TH metacore 1") && read("man/man1/metacore-run.1").contains("ticket")
    );
    assert!(read("doc/metacore/THIRD-PARTY-LICENSES").contains("tokio v1."));
    let complete =
        r#". "$0"; COMP_WORDS=(metacore appr) COMP_CWORD=1; _metacore metacore appr metacore; echo "$COMPREPLY""#;
    let completions = text(&prefix.join("share/bash-completion/completions/metacore"));
    assert_eq!(finish(hub.command("bash", &["-c", complete, &completions]), "").stdout, "approve\n");
}

//! A reused checkout gives what a fresh one would, for less.

use metacore_contracts::evidence::Outcome;

use crate::project::{Project, shell};

const FILES: &str = "echo 1 >deps.txt; echo true >check";
const RULES: &str = r#"
    setup = '''echo >>$OUT/setups; grep -qv broken deps.txt && mkdir -p deps/lib ~/.cache &&
        cp deps.txt deps/lib/v && ln -sf lib/v deps/link && cp deps.txt ~/.cache/v && cp deps.txt generated'''
    setup_inputs = ["deps.txt"]
    keep = ["deps"]
    [gates.tests]
    run = 'cmp deps.txt deps/link && cmp deps.txt ~/.cache/v && cmp deps.txt generated && sh -e check'
"#;

async fn passes(project: &Project, script: &str) -> bool {
    let result = project.gate("tests", project.outside(script)).await;
    assert_ne!(result.outcome, Outcome::Error, "{result}");
    result.passed()
}

#[tokio::test]
async fn set_up_runs_again_only_for_other_inputs() {
    let mut project = Project::new(FILES, RULES);
    assert!(passes(&project, "touch a").await && passes(&project, "touch b").await);
    project.advance("touch c");
    project.reopen(&[]);
    assert!(passes(&project, "touch d").await);
    assert_eq!(project.count("setups"), 1);

    assert!(passes(&project, "echo 2 >deps.txt").await && passes(&project, "touch e").await);
    assert_eq!(project.count("setups"), 2);
}

#[tokio::test]
async fn nothing_that_one_change_writes_reaches_the_next() {
    let project = Project::new(FILES, RULES);
    let clean = "test ! -e deps/new; test ! -e ~/new; test ! -e $TMPDIR/new; test ! -e new; test ! -x deps/lib/v";
    let harms = [
        "touch deps/new ~/new $TMPDIR/new new; chmod +x deps/lib/v",
        "cp -p deps/lib/v time; echo 9 >deps/lib/v; touch -r time deps/lib/v; echo 9 >~/.cache/v; echo 9 >generated",
        "rm -r deps/lib deps/link ~/.cache; ln -s /etc deps/lib; mkfifo deps/link",
        "mkdir deps/new; chmod 000 deps/new deps/lib deps ~",
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        assert!(passes(&project, &format!("echo '{harm}' >check")).await, "{harm}");
        assert!(passes(&project, &format!("echo '{clean} # {number}' >check")).await, "{harm}");
    }
    assert!(!passes(&project, "mkdir -p deps/lib; echo 9 >deps/lib/v").await);
    assert!(passes(&project, "touch after-a-commit-into-keep").await);
    assert_eq!(project.count("setups"), 1);
}

#[tokio::test]
async fn a_failed_set_up_is_the_changes_fault_only_where_the_base_works() {
    let mut project = Project::new(FILES, RULES);
    let result = project.gate("tests", project.agent("echo broken >deps.txt").await).await;
    assert_eq!((result.outcome, result.subjects()), (Outcome::Fail, ["set-up"].into()));

    project.advance("echo broken >deps.txt");
    assert_eq!(project.gate("tests", project.outside("touch a")).await.outcome, Outcome::Error);
}

/// Its set-up makes a program, a link and a cache entry, each of which leads to the code by its full path.
fn portable(more: &str) -> Project {
    let rules = format!(
        r#"setup = """echo >>$OUT/setups; mkdir -p deps ~/.cache; echo "cat $PWD/code" >deps/tool; chmod +x deps/tool
            ln -sf $PWD/code deps/link; echo $PWD/code >~/.cache/where; cp deps.txt deps/v; {more}"""
        setup_inputs = ["deps.txt"]
        setup_portable = true
        keep = ["deps"]
        [gates.tests]
        run = 'cmp deps.txt deps/v && sh -e check'"#
    );
    Project::new(&format!("{FILES}; echo old >code"), &rules)
}

const SEES_ITS_OWN_CODE: &str =
    r#"echo new >code; test "$(deps/tool; cat deps/link $(cat ~/.cache/where))" = "$(cat code code code)""#;

#[tokio::test]
async fn a_portable_set_up_runs_once_and_each_checkout_gets_a_copy_that_leads_to_its_own_code() {
    let mut project = portable("");
    assert!(passes(&project, "echo 'touch deps/from-a-gate' >check").await);

    let turn = format!("{SEES_ITS_OWN_CODE}; test ! -e deps/from-a-gate; echo 9 >deps/v");
    let commit = project.agent(&turn).await;

    assert_eq!(project.changed_paths(commit), ["code"]);
    assert!(project.gate("tests", commit).await.passed());
    assert_eq!(project.count("setups"), 1);

    project.advance("echo 2 >deps.txt");
    project.agent("cmp deps.txt deps/v").await;
    assert_eq!(project.count("setups"), 2);
}

#[tokio::test]
async fn what_set_up_made_in_an_agents_workspace_never_reaches_a_gate() {
    let project = portable("");
    assert!(project.gate("tests", project.agent("touch a").await).await.passed());
    assert_eq!(project.count("setups"), 2);
}

#[tokio::test]
async fn a_set_up_that_builds_its_path_into_a_binary_runs_in_each_checkout() {
    let project = portable("{ head -c1 /dev/zero; pwd; } >deps/binary");
    assert!(passes(&project, "touch a").await);
    project.agent(&format!("grep -aq $PWD deps/binary; {SEES_ITS_OWN_CODE}")).await;
    assert_eq!(project.count("setups"), 2);
}

#[tokio::test]
async fn what_set_up_makes_is_never_committed() {
    let project = Project::new(FILES, RULES);
    assert_eq!(project.changed_paths(project.agent("test -e generated; touch a deps/b").await), ["a"]);
}

#[tokio::test]
async fn a_build_on_the_base_is_kept_for_every_change() {
    let rules = "keep = ['build']\n[gates.tests]\nrun = 'test -d build || { echo >>$OUT/builds; mkdir build; }'";
    let project = Project::new(FILES, rules);
    assert!(passes(&project, "touch a").await && passes(&project, "touch b").await);
    assert_eq!(project.count("builds"), 1);
}

#[tokio::test]
async fn a_set_up_that_declares_nothing_sees_every_change() {
    let project = Project::new(FILES, "setup = 'cp check installed'\n[gates.tests]\nrun = 'sh installed'");
    assert!(passes(&project, "touch a").await && !passes(&project, "echo false >check").await);
}

#[tokio::test]
async fn copied_files_reach_agents_and_gates_but_no_commit_and_no_log() {
    let mut project = Project::new(FILES, "[gates.tests]\nrun = 'cat .env'");
    shell(&project.repo, "echo API_TOKEN=dummy-value-for-a-test >.env");
    project.reopen(&[".env"]);
    let commit = project.agent("test -s .env; mkdir __pycache__; touch a __pycache__/a.pyc").await;
    assert_eq!(project.changed_paths(commit), ["a"]);
    assert!(project.gate("tests", commit).await.passed());
    assert!(project.log().contains("API_TOKEN") && !project.log().contains("dummy-value"), "{}", project.log());
}

#[tokio::test]
async fn a_shell_that_leads_into_the_users_checkout_is_led_into_the_gates() {
    let files = "mkdir bin src; echo .venv >.gitignore; echo 'exit 0' >bin/tool; chmod +x bin/tool; touch src/old";
    let mut project = Project::new(files, "[gates.tests]\nrun = 'runner && tool && test -e $PYTHONPATH/new'");
    let venv = r#"mkdir -p .venv/bin .venv/lib/python3/site-packages; touch .venv/pyvenv.cfg; cp bin/tool .venv/bin/runner
        echo "$PWD/src" >.venv/lib/python3/site-packages/project.pth"#;
    shell(&project.repo, venv);
    let path = format!("{0}/.venv/bin:{0}/bin:/usr/bin:/bin", project.repo.display());
    project.toolchain = [("PATH".to_owned(), path)].into();
    assert!(passes(&project, "touch src/new").await);
    assert!(!passes(&project, "touch src/new; echo 'exit 1' >bin/tool").await);
}

//! Nothing outlives its tree, and trees cannot reach each other.

use std::assert_matches;
use std::fs;
use std::process::Command;
use std::time::Duration;

use metacore_sandbox::{Error, Launch};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncWriteExt;

use crate::world::{World, first_line, is_running, until};

/// Leaves a process in a session of its own that ignores TERM, and prints its pid.
const DETACH: &str =
    r#"mkfifo ready; (setsid sh -c 'trap "" TERM; echo $$ >ready; exec sleep 600' >/dev/null &); cat ready"#;

#[tokio::test]
async fn the_main_programs_status_comes_once_its_detached_children_are_gone() {
    let ran = World::new().run(&format!("{DETACH}; exit 7")).await;

    assert_eq!(ran.status.code(), Some(7));
    assert!(!is_running(&ran.stdout));
}

#[tokio::test]
async fn ending_a_tree_asks_first() {
    let world = World::new();
    let mut process = world.start("trap 'echo >asked; exit' TERM; echo ready; while :; do sleep 1; done").await;
    first_line(&mut process).await;

    process.end().await;

    assert!(world.confinement.cwd.join("asked").exists());
    assert_eq!(fs::read_dir(&world.options.records).unwrap().count(), 0);
}

#[tokio::test]
async fn a_tree_ends_when_its_owner_goes_even_with_the_sandbox_off() {
    let mut world = World::new();
    world.options.enabled = false;
    let mut process = world.start(&format!("{DETACH}; sleep 600")).await;
    let detached = first_line(&mut process).await;

    drop(process);

    until(|| !is_running(&detached)).await;
}

async fn start_and_kill_shim(world: &World) -> (metacore_sandbox::Process, String) {
    let mut process = world.start(&format!("echo $PPID $({DETACH}); exec sleep 600")).await;
    let line = first_line(&mut process).await;
    let (shim, detached) = line.split_once(' ').unwrap();
    kill_process(Pid::from_raw(shim.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    (process, detached.into())
}

#[tokio::test]
async fn a_killed_shim_is_no_success_and_leaves_nothing() {
    let world = World::new();
    let (mut process, detached) = start_and_kill_shim(&world).await;

    assert_matches!(process.wait().await, Err(Error::ShimLost));
    assert!(!is_running(&detached));
}

#[tokio::test]
async fn the_next_hub_ends_what_was_left_but_never_a_reused_pid() {
    let world = World::new();
    let (process, detached) = start_and_kill_shim(&world).await;
    let record = fs::read_dir(&world.options.records).unwrap().next().unwrap().unwrap();
    let shim = record.file_name().to_str().unwrap().split('.').next().unwrap().to_owned();
    drop(process);
    until(|| !std::path::Path::new("/proc").join(&shim).exists()).await;
    let mut innocent = Command::new("sleep").arg("600").spawn().unwrap();
    fs::copy(record.path(), world.options.records.join(format!("{}.1", innocent.id()))).unwrap();

    let ended = world.sandbox().end_leftovers().await;

    let spared = innocent.try_wait().unwrap().is_none();
    innocent.kill().and_then(|()| innocent.wait()).unwrap();
    assert_eq!((ended, is_running(&detached), spared), (1, false, true));
    assert_eq!(fs::read_dir(&world.options.records).unwrap().count(), 0);
}

#[tokio::test]
async fn one_tree_cannot_read_anothers_variables() {
    let world = World::new();
    let mut other = world.start("echo $$; read line").await;
    let pid = first_line(&mut other).await;

    assert!(world.can("cat /proc/$$/environ").await);
    assert!(!world.can(&format!("cat /proc/{pid}/environ || cat /proc/$PPID/environ")).await);
    assert!(world.output("grep CapEff /proc/self/status").await.ends_with("0000000000000000\n"));
}

#[tokio::test]
async fn the_work_of_ended_and_detached_children_counts_as_cpu_time() {
    let world = World::new();
    let process =
        world.start("(setsid sh -c 'while :; do head -c 9999999 /dev/zero | cksum; done' >/dev/null &); read x").await;

    until(|| process.cpu_time() > Duration::from_millis(100)).await;
}

#[tokio::test]
async fn input_reaches_the_program_and_ends() {
    let world = World::new();
    let mut process = world.start("wc -c").await;

    process.stdin.take().unwrap().write_all(&vec![b'x'; 1_000_000]).await.unwrap();

    assert_eq!(first_line(&mut process).await, "1000000");
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let world = World::new();
    let launch = Launch { argv: vec!["no-such-program".into()], ..world.launch("") };

    let refusal = world.sandbox().spawn(launch).await.err().unwrap();

    assert_matches!(refusal, Error::NotFound { program } if program == "no-such-program");
}

#[tokio::test]
async fn programs_still_start_after_the_hubs_own_is_replaced() {
    let mut world = World::new();
    let installed = world.root.join("installed");
    // A file that this process had open for writing could still be busy when it is run.
    assert!(Command::new("cp").arg(&world.options.shim).arg(&installed).status().unwrap().success());
    world.options.shim = installed.clone();
    let sandbox = world.sandbox();

    fs::rename(world.file("newer", "not the same program"), installed).unwrap();

    assert!(sandbox.spawn(world.launch("true")).await.unwrap().wait().await.unwrap().success());
}

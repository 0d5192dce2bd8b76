//! The `command` worker, and through it the driver that all workers share.

use std::time::Duration;

use metacore_contracts::settings::WorkerKind::Command;
use metacore_workers::{LineKind, Nudged};

use crate::world::{LOG_SIZE, World};

#[tokio::test]
async fn a_command_gets_the_prompt_and_its_turn_and_leaves_a_handoff() {
    let world =
        World::new(Command, "echo $(metacore) $METACORE_TASK $METACORE_DISPATCH $METACORE_NODE >$METACORE_HANDOFF");

    assert_eq!(world.run().await.handoff(), "Fix add t7 t7.2 build\n");
}

#[tokio::test]
async fn an_earlier_turns_handoff_and_start_up_files_are_gone() {
    let mut world = World::new(Command, "echo old >$METACORE_HANDOFF; mkdir ~/.claude; echo >~/.bashrc");
    world.run().await;

    world.script("! test -e ~/.bashrc && ! test -e ~/.claude");

    assert_eq!(world.run().await.handoff(), "");
}

#[tokio::test]
async fn a_handoff_that_is_no_ordinary_file_is_a_crash() {
    for make in ["mkfifo", "ln -s /etc/passwd", "head -c 9000000 /dev/zero >"] {
        let outcome = World::new(Command, &format!("{make} $METACORE_HANDOFF")).run().await;

        assert!(outcome.crash().contains("METACORE_HANDOFF"), "{make}");
    }
}

#[tokio::test]
async fn a_huge_prompt_arrives_after_a_flood_of_output() {
    let mut world = World::new(Command, "yes | head -c 30000000 >&2; echo last words >&2; wc -c >$METACORE_HANDOFF");
    world.turn.prompt = "x".repeat(1 << 20);

    assert_eq!(world.run().await.handoff().trim(), "1048576");
    assert!(world.root.join("hub/log").metadata().unwrap().len() <= LOG_SIZE);
    assert!(world.transcript().last().unwrap().text.ends_with("last words"));
}

#[tokio::test]
async fn a_turn_ends_with_its_program_whatever_is_left_unread_or_open() {
    let mut world = World::new(Command, "sleep 600 & printf 'half a line \\377'");
    world.turn.prompt = "x".repeat(1 << 20);

    assert_eq!(world.run().await.handoff(), "");
    assert_eq!(world.lines(LineKind::Output), ["half a line \u{fffd}"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_crash_gives_the_status_the_output_and_the_sandboxs_part() {
    let mut world = World::new(Command, "");
    world.script(&format!("echo >{}; exit 3", world.file("cache/entry", "").display()));

    let outcome = world.run().await;

    for part in ["exit status: 3", "[sandbox] write", "cache/entry: Permission denied"] {
        assert!(outcome.crash().contains(part), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let mut world = World::new(Command, "");
    world.settings.run = vec!["no-such-agent".into()];

    let failure = world.worker().start(world.turn.clone()).await.err().unwrap();

    assert!(failure.to_string().contains("`no-such-agent` was not found"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_script_in_the_users_repository_is_readable_and_its_neighbours_are_not() {
    let mut world = World::new(Command, "");
    world.file("repo/other", "");
    world.settings.run = vec!["sh".into(), world.file("repo/agent.sh", "! cat ${0%/*}/other").display().to_string()];

    assert_eq!(world.run().await.handoff(), "");
}

#[tokio::test]
async fn only_named_variables_arrive_and_they_are_redacted() {
    let mut world = World::new(Command, "echo [$NAMED] [$ANTHROPIC_API_KEY] [$METACORE_TOKEN]; exit 1");
    world.variables = ["NAMED", "ANTHROPIC_API_KEY"].map(|name| (name.into(), format!("value-of-{name}"))).into();
    world.settings.env = vec!["NAMED".into()];

    assert!(world.run().await.crash().ends_with("[<redacted>] [] [<redacted>]"));
    assert_eq!(world.lines(LineKind::Output), ["[<redacted>] [] [<redacted>]"]);
}

#[tokio::test]
async fn a_running_command_shows_life_cannot_be_nudged_and_can_be_stopped() {
    let world = World::new(Command, "trap 'echo >stopped; exit' TERM; echo hello; while :; do sleep 1; done");
    let mut running = world.start().await;
    while running.vitals().output_bytes == 0 {
        tokio::time::timeout(Duration::from_millis(10), running.next()).await.expect_err("it is still running");
    }

    assert_eq!(running.nudge("go on").await, Nudged::NeedsRestart);
    running.stop().await;

    assert_eq!(world.left("stopped"), "\n");
}

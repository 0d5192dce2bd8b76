//! The console in a real Chromium. The stories are in `stories.mjs`.

use crate::forge::fake::{Kind, Scene};
use crate::support::{BUGGY, Hub, OBEDIENT, finish};

fn play(hub: &Hub, story: &str) {
    let mut node = hub.browser_script(&crate::script("console/stories.mjs"), &crate::installed(""));
    node.arg(story).envs(std::env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    let done = finish(node, "");
    assert_eq!(done.code, 0, "{}{}", done.stdout, done.stderr);
}

macro_rules! stories {
    ($($promise:ident: $story:literal,)*) => {$(
        #[test]
        #[ignore = "needs Chromium"]
        fn $promise() {
            play(&Hub::new(&BUGGY, OBEDIENT), $story);
        }
    )*};
}

stories! {
    a_link_signs_in_once_and_empty_pages_say_what_to_do: "signIn",
    a_gate_is_waived_and_the_task_merged_by_keyboard_alone: "waivedApproval",
    a_refused_rework_keeps_its_text_and_the_next_reaches_the_agent: "rework",
    a_stale_page_cannot_approve_a_newer_commit: "staleApproval",
    a_page_follows_its_task_through_a_restart_and_keeps_what_is_typed: "liveUpdates",
    a_task_is_submitted_retried_rerouted_cancelled_found_labelled_and_replayed: "otherMoves",
    hostile_text_stays_text_in_every_field: "hostileText",
    a_server_on_another_port_gets_the_cookie_and_can_read_and_change_nothing: "anotherPort",
    a_link_from_another_site_a_reload_and_the_back_button_each_find_their_place: "keepingThePlace",
    a_merged_task_is_reverted: "revert",
    all_pages_are_accessible_in_light_in_dark_and_on_a_phone: "tour",
    the_demo_opens_on_its_own_tasks: "demo",
}

#[test]
#[ignore = "needs Chromium"]
fn a_task_links_to_its_issue_and_its_pull_request_and_tells_the_forge_nothing() {
    let scene = Scene::new(Kind::Github, "merge = 'pull-request'\n");
    scene.forge().required_check = Some("ci");
    scene.hub.until_pull_waits_for(&scene.begin("touch a", &[]), "checks");

    play(&scene.hub, "forgeLinks");
}

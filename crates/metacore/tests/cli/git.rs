//! What the user's own git settings mean for the hub.

use crate::steps::install;
use crate::support::{Hub, assert_merged, text};

#[test]
fn anothers_repository_is_refused_until_git_is_told_that_it_is_safe() {
    let mut hub = Hub::plain();
    let git = metacore_sandbox::find_program("git", &hub.env["PATH"]).unwrap();
    // Git's own switch for its tests, since only root could give the repository away.
    let script = format!("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 GIT_CONFIG_NOSYSTEM=1 exec {git:?} \"$@\"");
    install(&hub.out.join("git"), &script);
    hub.env.insert("PATH".into(), format!("{}:{}", text(&hub.out), hub.env["PATH"]));

    hub.cli(&["run", "implementer: touch a", "--files", "a"]).refused(&["git refuses", "safe.directory"]);

    hub.git(&["config", "--global", "safe.directory", &text(&hub.repo)]);
    assert_merged(&hub.implement("touch a", &[]));
    hub.commit(&[("newer", "to be fetched\n")]);
    assert_merged(&hub.implement("touch b", &[]));
}

#[test]
fn trailers_are_read_whatever_the_user_has_set_for_searches_and_trailers() {
    let hub = Hub::plain();
    hub.git(&["config", "--global", "grep.patternType", "fixed"]);
    hub.git(&["config", "--global", "trailer.separators", "="]);
    assert_merged(&hub.implement("touch a", &[]));

    assert_eq!(hub.json(&["audit", "verify"])["trailers"], 1);
}

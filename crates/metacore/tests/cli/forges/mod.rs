//! Issues and pull requests, against a stand-in for the forge.

mod faults;
mod labels;
mod pull_requests;
mod tickets;
mod tokens;

use crate::forge::{FULL, Kind, Scene};

const BY_PULL_REQUEST: &str = "merge = 'pull-request'\npoll = '200ms'\n";

/// Its pull requests wait for the check `ci`.
fn with_ci(scene: Scene) -> Scene {
    scene.forge().required_check = Some("ci");
    scene
}

/// Its rules refuse a head that is behind, so the forge is asked to merge.
fn strict(scene: Scene) -> Scene {
    scene.forge().requires_the_tip = true;
    scene
}

#[test]
fn an_issue_on_github_goes_through_rulings_checks_and_reviews_to_one_merge() {
    Scene::new(Kind::Github, FULL).tour();
}

#[test]
fn an_issue_on_gitlab_goes_through_rulings_checks_and_reviews_to_one_merge() {
    Scene::new(Kind::Gitlab, FULL).tour();
}

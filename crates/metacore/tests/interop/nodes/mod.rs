//! A hub of several nodes, on a real PostgreSQL.

mod chaos;
mod cluster;
mod failures;
mod pages;
mod relay;
mod serving;
mod storing;
mod webhooks;

/// Creates a file named after the task.
const WRITE: &str = r#"echo "by $NODE" >>"$METACORE_TASK.txt""#;
const PLAIN: [(&str, &str); 1] = [(".metacore/config.toml", crate::support::NO_OP_GATE)];

#[track_caller]
fn assert_says(done: &crate::support::Done, code: i32, parts: &[&str]) {
    let said = format!("{}{}", done.stdout, done.stderr);
    assert!(done.code == code && parts.iter().all(|part| said.contains(part)), "{parts:?} in {done:#?}");
}

//! Redaction.

use metacore_sandbox::{Redactor, secrets_in};

#[test]
fn known_values_and_common_shapes_are_redacted() {
    let variables = [("DEPLOY_SECRET", "hunter2-long"), ("MAX_TOKENS", "1000000"), ("TOKEN_FILE", "/etc/token")];
    let redactor = Redactor::new(secrets_in(variables.map(|(name, value)| (name.into(), value.into()))));
    let key = format!("sk-{}", "a1".repeat(15));

    let text = format!("hunter2-long, 1000000, /etc/token, mct_t1.2_ab, {key}, https://me:p@ss@host/x");

    assert_eq!(
        redactor.redact(&text),
        "<redacted>, 1000000, /etc/token, <redacted>, <redacted>, https://<redacted>@host/x"
    );
}

#[test]
fn ordinary_text_is_left_alone() {
    let text =
        "task-runner-with-a-long-name ssh://git@host:22/repo http://host:80/@scope npm_config_fetch_retry_maxtimeout";

    assert_eq!(Redactor::new(["a".into(), String::new()]).redact(text), text);
}

//! What a remote agent is told of the code, beside its prompt.

use super::Code;

/// `diff` in a fence that nothing inside it can close.
pub fn fenced(diff: &str) -> String {
    let longest = diff.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{diff}{fence}\n")
}

/// For an agent that fetches the code itself. The work so far follows in a part of its own.
pub fn to_fetch(code: &Code, address: &str) -> String {
    let Code { target, base, work, .. } = code;
    let so_far = if work.is_some() { "Apply the work so far to it, which is the diff that follows. " } else { "" };
    format!(
        "# The code\n\nrepository: {address}\nbranch: {target}\nbase: {base}\n\n\
         Check out the base. {so_far}Return the whole change against the base, earlier work included, as the output of \
         `git diff --binary {base}` with new files added: in an artifact, or in a fenced `diff` block. Or push it to a \
         new branch, never to `{target}`, and add its id to your handoff as `commit`. If you return neither, the work \
         stays as it is.\n"
    )
}

/// For an agent that is started in a checkout of the target, and whose changes are collected for it.
pub fn checked_out(code: &Code) -> String {
    let so_far = code.work.as_deref().map_or(String::new(), |work| {
        format!(
            "\nThe work so far is not in your checkout. It is this diff against commit {}. Apply it first, and keep it \
             as part of your change.\n\n{}",
            code.base,
            fenced(work)
        )
    });
    format!("# The code\n\nPush nothing and open no pull request: the hub takes your patch.\n{so_far}")
}

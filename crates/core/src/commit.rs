//! The commit that merges a task.

use metacore_contracts::text;

use crate::Task;
use crate::task::Queued;

pub const TASK_TRAILER: &str = "Metacore-Task";
pub const AUDIT_TRAILER: &str = "Metacore-Audit";
pub const HUB_TRAILER: &str = "Metacore-Hub";

/// The message of the one commit that merges `task`. `hub` tells this hub's trailers from another's.
pub fn message(task: &Task, queued: &Queued, hub: &str) -> String {
    const MAX_BODY_BYTES: usize = 4000;
    let request = crate::front_matter::split(&task.spec.prompt).1.trim();
    let rest = if request.trim_start_matches(['#', ' ']) == task.title() { "" } else { request };
    let rest = rest.split_once('\n').filter(|(first, _)| first.trim().ends_with(&task.title())).map_or(rest, |s| s.1);
    // Indented, so that no line of a request can pose as a trailer, a comment or the start of a patch.
    let body = text::clip(rest.trim_matches(['\r', '\n']), MAX_BODY_BYTES);
    let body: String =
        text::printable(&body).lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
    let (title, gap, approval) = (task.title(), if body.is_empty() { "" } else { "\n" }, &queued.approval);
    // The title cannot be indented, and a search of the log for a trailer reads it too.
    let poses = ["metacore-", "---"].iter().any(|start| title.to_lowercase().starts_with(start));
    let title = if poses { format!("\"{title}\"") } else { title };
    let trailers = format!(
        "{TASK_TRAILER}: {}\n{AUDIT_TRAILER}: {}:{}\n{HUB_TRAILER}: {hub}",
        task.id, approval.seq, approval.hash
    );
    format!("{title}\n\n{body}{gap}{trailers}\n")
}

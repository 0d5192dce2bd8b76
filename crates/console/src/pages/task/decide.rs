//! A button and a dialog for each move that the core offers.

use maud::{Html, html};
use metacore_contracts::text;
use metacore_core::view::{Move, TaskView};

use crate::parts::{commit, field, task_url};

/// A move's name, which in lower case is its route, and its key.
fn name(offered: Move) -> (&'static str, Option<&'static str>) {
    match offered {
        Move::Approve => ("Approve", Some("a")),
        Move::Rework => ("Rework", Some("r")),
        Move::Retry => ("Retry", Some("y")),
        Move::Reroute => ("Reroute", Some("o")),
        Move::Cancel => ("Cancel", Some("x")),
        Move::Label => ("Label", Some("l")),
        Move::Revert => ("Revert", None),
    }
}

pub fn buttons(task: &TaskView) -> Html {
    html! {
        @for (place, offered) in task.moves.iter().enumerate() {
            @let (name, key) = name(*offered);
            @let id = name.to_lowercase();
            button .button .primary[place == 0 && task.hold.is_some()] id={ "to-" (id) } data-opens=(id)
                data-keys=[key] aria-keyshortcuts=[key] {
                (name) @if let Some(key) = key { kbd aria-hidden="true" { (key) } }
            }
        }
    }
}

pub fn dialogs(task: &TaskView) -> Html {
    html! {
        @for offered in &task.moves {
            @let name = name(*offered).0;
            @let id = name.to_lowercase();
            @let (fields, send) = form(task, *offered);
            dialog id=(id) aria-label={ (name) " " (task.id) } {
                form .form method="post" action={ (task_url(task.id)) "/" (id) } {
                    h2 { (name) " " (task.id) }
                    @if let Some(shown) = task.commit { input type="hidden" name="commit" value=(shown); }
                    (fields)
                    p .refusal role="alert" {}
                    footer { (send) button .button type="button" data-closes { "Close" } }
                }
            }
        }
    }
}

/// A move's fields, and the buttons that send them.
fn form(task: &TaskView, offered: Move) -> (Html, Html) {
    let send = |words: &str| html! { button .button .primary { (words) } };
    let about = |words: &str| html! { p .muted { (words) } };
    match offered {
        Move::Approve => (approval(task), send(if task.to_waive.is_empty() { "Approve" } else { "Waive and approve" })),
        Move::Rework => {
            let fields = html! {
                (field("What should the agent do now?", "", html! {
                    textarea name="instructions" rows="5" required {}
                }))
                (field("A new scope", "One path, directory or glob to a line. Blank keeps the scope.", html! {
                    textarea .mono name="files" rows="2" spellcheck="false" placeholder=(text::list(&task.files, 5)) {}
                }))
            };
            (fields, send("Send it back"))
        }
        Move::Retry => (about("It goes on where it stopped, with the target's rules as they are now."), send("Retry")),
        Move::Reroute => {
            let fields = html! {
                (about("The router reads this and chooses another map. The work so far is kept."))
                (field("Where does the task stand?", "", html! { textarea name="situation" rows="2" required {} }))
                (field("Why does its map not fit?", "", html! { textarea name="misfit" rows="2" required {} }))
            };
            (fields, send("Ask the router"))
        }
        Move::Cancel => {
            let fields = html! {
                (about("The task ends for good. Its work is kept as a branch."))
                (field("Reason", "", html! { input name="reason" autocomplete="off" placeholder="Optional"; }))
            };
            (fields, html! { button .button .danger { "Cancel the task" } })
        }
        Move::Label => {
            let buttons = html! {
                button .button name="label" value="good" { "It was right" }
                button .button name="label" value="bad" { "It was wrong" }
            };
            (about("Was the arbiter right to approve this change? Labels calibrate its confidence."), buttons)
        }
        Move::Revert => (about("A new task undoes this one, through the same gates."), send("Submit the revert")),
    }
}

fn approval(task: &TaskView) -> Html {
    html! {
        p {
            "Commit " @if let Some(shown) = task.commit { (commit(shown)) }
            " joins the queue for " strong { (task.target) }
            ". If the work has changed since, the approval is refused."
        }
        @for gate in task.gates.iter().filter(|gate| task.to_waive.contains(&gate.name)) {
            label .check .waiver {
                input type="checkbox" name="waive" value=(gate.name) required;
                span { "Waive " strong { (gate.name) } " for " (text::list(gate.subjects(), 8)) }
            }
        }
        @if !task.to_waive.is_empty() {
            (field("Reason", "It is kept in the audit log.", html! {
                input name="reason" autocomplete="off" required;
            }))
        }
    }
}

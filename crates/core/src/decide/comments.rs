//! Who may command a task from its forge, and what a command does.

use std::sync::Arc;

use metacore_contracts::forge::{Comment, Thread};
use metacore_contracts::messages::Role;

use super::{Case, Decided};
use crate::dispatch::Cause;
use crate::forge::order::{Order, needs_the_operator};
use crate::forge::{ForgeEvent, Reply};
use crate::{Caller, Event, Refusal, Rulebook};

/// A task owes no more replies than this, so that a flood of bad commands cannot grow it.
const MAX_REPLIES: usize = 10;

impl Case<'_> {
    /// A comment is logged as heard along with what it leads to, so it counts once. A stranger's leads to nothing.
    pub(super) fn comment(
        &mut self,
        thread: Thread,
        comment: Comment,
        by_a_writer: bool,
        rulebook: Arc<Rulebook>,
    ) -> Decided {
        let Comment { id, by, body } = comment;
        let is_new = self.task.threads().any(|(own, heard)| own == thread && id > heard);
        let order = Order::find(&body).filter(|_| is_new).ok_or(Refusal::Superseded)?;
        let user = by.map_or_default(|user| user.name);
        self.forge(ForgeEvent::CommandHeard { thread, comment: id, user: user.clone() })?;
        if !by_a_writer {
            return Ok(());
        }
        let before = (self.task.clone(), self.rulebook.clone(), self.entries.len());
        self.by = Some(Role::Operator);
        let outcome =
            order.and_then(|order| self.obey(order, id, &user, rulebook).map_err(|refusal| explain(&refusal)));
        self.by = None;
        let Err(text) = outcome else { return Ok(()) };
        (self.task, self.rulebook) = (before.0, before.1);
        self.entries.truncate(before.2);
        if self.task.forge.as_ref().is_some_and(|forge| forge.replies.len() < MAX_REPLIES) {
            self.forge(ForgeEvent::CommandRefused { reply: Reply { thread, to: id, text } })?;
        }
        Ok(())
    }

    fn obey(&mut self, order: Order, comment: u64, user: &str, rulebook: Arc<Rulebook>) -> Decided {
        match order {
            Order::Cancel(why) => {
                let colon = if why.is_empty() { "" } else { ": " };
                self.cancel(Caller::Operator, Some(format!("{user} cancelled it{colon}{why}")))
            }
            _ if self.task.hold.as_ref().is_some_and(|hold| needs_the_operator(hold.kind)) => {
                Err(Refusal::OperatorOnly("grant a task its allowance again"))
            }
            // An approval is of the snapshot that the report named, which one written before the report cannot mean.
            Order::Approve(None)
                if self.task.hold.is_some() && self.task.hold_comment().is_none_or(|report| comment < report) =>
            {
                Err(Refusal::ApprovedUnseen)
            }
            Order::Approve(named) => {
                self.approve(Some(&named.unwrap_or_else(|| self.task.head().to_string())), &[], None)
            }
            Order::Retry => self.retry(rulebook, None),
            Order::Rework(instructions) if self.task.awaited_on_the_forge().is_some() && self.task.hold.is_none() => {
                self.renew(rulebook)?;
                self.emit(Event::Reset { scope: self.task.scope.clone() })?;
                self.return_on_tip(Cause::Instructed { by: Role::Operator, instructions })
            }
            Order::Rework(instructions) => {
                self.rework(Caller::Operator, Some(instructions), Vec::new(), None, rulebook)
            }
        }
    }
}

fn explain(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Unwaived { .. } => format!("{refusal}; only the hub's operator can waive a gate"),
        Refusal::OperatorOnly(_) => format!("{refusal}; ask whoever runs the hub"),
        _ => refusal.to_string(),
    }
}

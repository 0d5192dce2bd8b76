//! The one place where a task's fate is decided: a command goes in, and events or a refusal come out.

mod away;
mod comments;
mod forge;
mod landing;
mod learn;
mod merge;
mod nodes;
mod operator;
mod review;
mod submit;
mod turn;

use std::sync::Arc;

use metacore_contracts::messages::Role;
use metacore_contracts::{DispatchId, TaskId};

pub use merge::Mergeable;

use crate::command::{Attempt, Command, Context, Message, Operation, Report};
use crate::dispatch::Dispatch;
use crate::{Action, Caller, Entry, EntryRef, Event, Hold, HoldKind, Hub, HubEvent, Record, Refusal, Rulebook, Task};

type Decided<T = ()> = Result<T, Refusal>;

/// Decides `command`. The caller stores the entries, applies them to `hub`, and only then acts.
pub fn decide(hub: &Hub, command: Command, context: &Context) -> Result<Vec<Entry>, Refusal> {
    context.node.map_or(Ok(()), |node| nodes::fence(hub, &command, node))?;
    match command {
        Command::Submit(caller, submission) => submit::submit(hub, caller, *submission, context),
        Command::Send(caller, task, message) => {
            caller.may_reach(message.action(), task)?;
            let mut case = Case::open(hub, task, Some(caller.role()), context)?;
            caller.may_on(message.action(), &case.task)?;
            case.receive(caller, message)?;
            case.score()?;
            Ok(case.entries)
        }
        Command::Report(attempt, report) => {
            let mut case = Case::open(hub, attempt.task, None, context)?;
            case.hear(attempt, report)?;
            case.score()?;
            Ok(case.entries)
        }
        Command::Forge(task, news) => forge::hear(hub, task, *news, context),
        Command::BeginMerge(candidate) => merge::begin(hub, *candidate, context),
        Command::EndMerge { tasks, to, moved } => merge::end(hub, &tasks, to, moved, context),
        Command::Claim(task) => {
            let mut case = Case::open(hub, task, None, context)?;
            case.claim()?;
            case.score()?;
            Ok(case.entries)
        }
        Command::Membership(change) => Ok(nodes::change_membership(hub, change, context)),
        Command::Operate(caller, operation) => {
            caller.may(Action::Operate)?;
            let events = match operation {
                Operation::PauseQueue => vec![HubEvent::QueuePaused],
                Operation::ResumeQueue => vec![HubEvent::QueueResumed],
                Operation::Charge(usage) => vec![HubEvent::Charged { usage }],
                Operation::NoteRestore { taken, lost, last_task } => {
                    vec![HubEvent::Restored { taken, lost, last_task }]
                }
                Operation::CreateToken { digest, role } => vec![HubEvent::TokenCreated { digest, role }],
                // Its holder may have signed in with it.
                Operation::RevokeToken { digest } if hub.board.tokens.get(&digest) == Some(&Role::Operator) => {
                    vec![HubEvent::TokenRevoked { digest }, HubEvent::SignedOut]
                }
                Operation::RevokeToken { digest } => vec![HubEvent::TokenRevoked { digest }],
                Operation::SignIn { link, expires } => vec![hub.board.sign_ins.admit(link, expires, context.now)?],
                Operation::SignOut => vec![HubEvent::SignedOut],
                Operation::ChangePrompt { source, agent, committed, change } => {
                    learn::change_prompt(hub, source, agent, &committed, change)?
                }
            };
            Ok(events.into_iter().map(|event| hub_entry(event, Some(caller.role()), context)).collect())
        }
    }
}

fn hub_entry(event: HubEvent, by: Option<Role>, context: &Context) -> Entry {
    Entry { at: context.now, by, record: Record::Hub { event } }
}

/// The entry that logs `rulebook`, unless the log has it.
fn pin(hub: &Hub, rulebook: &Arc<Rulebook>, context: &Context) -> Option<Entry> {
    let is_new = !hub.rulebooks.contains_key(&rulebook.id);
    is_new.then(|| hub_entry(HubEvent::RulebookPinned { rulebook: rulebook.clone() }, None, context))
}

/// A decision about one task, in the making. Each event changes a copy of the task, so that the next step of the
/// decision sees it; a refusal drops them all.
struct Case<'a> {
    hub: &'a Hub,
    context: &'a Context,
    by: Option<Role>,
    task: Task,
    rulebook: Arc<Rulebook>,
    entries: Vec<Entry>,
}

impl<'a> Case<'a> {
    fn open(hub: &'a Hub, task: TaskId, by: Option<Role>, context: &'a Context) -> Decided<Self> {
        let task = Task::clone(hub.task(task)?);
        Ok(Self { hub, context, by, rulebook: hub.rulebook(&task).clone(), task, entries: Vec::new() })
    }

    fn receive(&mut self, caller: Caller, message: Message) -> Decided {
        match message {
            Message::WorkerStarted => self.worker_started(),
            Message::WorkerActivity => self.heartbeat(),
            Message::WorkerFailed { reason } => self.worker_failed(reason),
            Message::Cancel { reason } => self.cancel(caller, reason),
            Message::Patch { diff_files, tests, snapshot } => self.patch(diff_files, tests, snapshot),
            Message::Verdict { verdict, commit } => self.outside_verdict(verdict, commit.as_deref()),
            Message::Approve { commit, waive, reason } => self.approve(commit.as_deref(), &waive, reason),
            Message::Rework { instructions, files, commit, rulebook } => {
                self.rework(caller, instructions, files, commit.as_deref(), rulebook)
            }
            Message::Retry { rulebook, toolchain } => self.retry(rulebook, toolchain),
            Message::RequestReroute(why) => self.request_reroute(&why),
            Message::Next => self.next(),
            Message::Label { good } => self.label(good),
            Message::Handoff(dispatch, handoff) => {
                self.require_pending(dispatch)?;
                self.emit(Event::HandoffRecorded { handoff: Ok(handoff) })
            }
            Message::Draft(dispatch, draft) => {
                let reroute = draft.check(&self.task, self.require_pending(dispatch)?, &self.rulebook)?;
                self.emit(Event::RerouteDrafted { reroute })
            }
        }
    }

    fn hear(&mut self, attempt: Attempt, report: Report) -> Decided {
        match report {
            // Money spent and work saved count whatever has become of the task.
            Report::Spent { dispatch, usage } => self.spent(dispatch, usage),
            Report::WorkSaved { dispatch, snapshot } => self.work_saved(dispatch, snapshot),
            Report::WorkNotSaved { dispatch, cause, gone } => self.work_not_saved(dispatch, &cause, gone),
            Report::Offered(offer) => self.emit(Event::Offered { offer }),
            Report::Withdrawn => self.emit(Event::OfferWithdrawn),
            // So does what it takes to stop a remote turn.
            Report::Acknowledged(conversation) => self.acknowledged(conversation),
            Report::Recalled => self.recalled(),
            _ if attempt.number != self.task.attempt || self.task.intent().is_some() => Err(Refusal::Superseded),

            Report::DependenciesEnded { tip, unmerged } => self.dependencies_ended(tip, &unmerged),
            Report::Started { base, revert } => self.started(base, revert),
            Report::WorkspaceLent { prompt_version } => self.workspace_lent(prompt_version),
            Report::ReadyToSend { prompt_version, at_once } => self.send_away(prompt_version, at_once),
            Report::CameBack { work, handoff, asks } => self.came_back(work, &handoff, asks),
            Report::Conversation(conversation) => {
                let seat = self.pending()?.conversation_key();
                self.emit(Event::ConversationBegan { seat, conversation })
            }
            Report::Nudged => self.emit(Event::Nudged),
            Report::RateLimited { until } => self.emit(Event::RateLimited { until }),
            Report::TurnEnded { handoff } => self.turn_ended(&handoff),
            Report::Carried { tip, work, found } => self.carried(tip, work, found),
            Report::LandingMeasured(results) => self.land(results),
            Report::PatchMeasured { results, changed_lines } => self.patch_measured(results, changed_lines),
            Report::Reviewed { judgement, saw_all } => self.reviewed(judgement, saw_all),
            Report::ReviewFailed { cause } => self.review_failed(&cause),
            Report::Conflicts => self.conflicts(),
            Report::RedOnTip(results) => self.red_on_tip(results),
            Report::CheckoutClear => self.checkout_clear(),
            Report::Trouble(_) if self.task.state().is_at_rest() => Err(Refusal::Superseded),
            Report::Trouble(hold) => self.emit(Event::Held { hold }),
        }
    }

    fn emit(&mut self, event: Event) -> Decided {
        let from = self.task.state();
        self.task.apply(&event, self.context.now, &EntryRef::default());
        let to = self.task.state();
        if from != to && !from.successors().contains(&to) {
            return Err(Refusal::Transition { from, to });
        }
        self.entries.push(Entry {
            at: self.context.now,
            by: self.by,
            record: Record::Task { task: self.task.id, event },
        });
        Ok(())
    }

    fn hold(&mut self, kind: HoldKind, cause: impl AsRef<str>) -> Decided {
        self.emit(Event::Held { hold: Hold::new(kind, cause) })
    }

    fn wrong_state(&self, cannot: &'static str) -> Refusal {
        Refusal::WrongState { task: self.task.id, state: self.task.state(), cannot }
    }

    fn pending(&self) -> Decided<&Dispatch> {
        self.task.pending().ok_or(Refusal::Superseded)
    }

    fn require_pending(&self, dispatch: DispatchId) -> Decided<&Dispatch> {
        self.task.pending().filter(|pending| pending.id == dispatch).ok_or(Refusal::NotPending(dispatch))
    }
}

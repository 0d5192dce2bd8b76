//! The rules of MetaCore Hub, as pure functions.
//!
//! [`decide`] turns a command into events or a [`Refusal`]; [`Hub::apply`] turns events into state; and
//! [`Task::want`] says what that state asks of the world. This crate knows no clock, disk, git, randomness or
//! `async`: time and everything measured outside arrive inside commands.

mod access;
pub mod agent;
mod apply;
pub mod calibration;
pub mod canary;
pub mod command;
pub mod commit;
mod decide;
mod digest;
pub mod dispatch;
mod event;
pub mod forge;
mod front_matter;
mod hold;
mod hub;
pub mod judge;
pub mod learning;
pub mod map;
pub mod nodes;
pub mod plan;
pub mod policy;
pub mod prompt;
pub mod queue;
mod refusal;
pub mod reroute;
mod rulebook;
pub mod sign_in;
mod state;
pub mod task;
pub mod ticket;
pub mod view;
pub mod want;
pub mod watchdog;

pub use access::{Action, Caller};
pub use decide::{Mergeable, decide};
pub use digest::Digest;
pub use event::{Entry, EntryRef, Event, HubEvent, Record};
pub use hold::{Hold, HoldKind};
pub use hub::{Board, Hub};
pub use refusal::{Fault, Refusal};
pub use rulebook::Rulebook;
pub use state::State;
pub use task::Task;
pub use want::Want;

//! The engine loop: decide, append to the log, apply, then run the effects that the new state asks for.
//!
//! Input comes in through [`Engine::receive`] and becomes a command for the core. One thread, the
//! ledger's, decides commands and commits them in groups. Only then does the supervisor see the changed
//! tasks, and give each an actor that does what the task wants, or a place in its lane's merge queue.
//! Results come back as commands. Recovery is the same loop, started on the stored tasks.
//!
//! This crate knows no HTTP and no terminal.

pub mod api;
mod audit;
mod backup;
mod doctor;
mod effects;
mod engine;
mod error;
mod forge;
mod home;
pub mod host;
mod intake;
mod lane;
mod learning;
mod ledger;
mod nodes;
mod notify;
mod plan;
mod query;
pub mod receipt;
pub mod repo;
mod sign_in;
mod site;
mod supervisor;
mod tokens;
mod turn_calls;
mod upkeep;

pub use backup::Backup;
pub use engine::{Engine, Options, SettingsSource};
pub use error::{Error, Result};
pub use forge::{MAX_DELIVERY_BYTES, default_target};
pub use home::{Home, HomeLock};
pub use intake::{Address, DRAFT, Input, MISFIT, REWORK};
pub use query::{MAX_HELD_SHOWN, MAX_HISTORY};
pub use sign_in::{SIGN_IN_PATH, Session, signed_out};
pub use tokens::{Secret, dispatch_of};

pub(crate) use host::{blocking, now};

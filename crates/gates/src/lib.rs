//! The gates of MetaCore Hub: it gathers the facts about a change, and [`metacore_core::judge`] decides.
//!
//! It reads trees, runs commands in pooled checkouts that no agent can write, and parses their reports. It
//! also detects a repository's test runner and prepares agents' workspaces. It must never know tasks, their
//! states or the log.

mod bench;
mod cache;
mod command;
mod copies;
mod detect;
mod error;
mod files;
mod gates;
mod inspect;
mod kept;
mod measure;
mod originals;
mod recipe;
mod relocation;
mod reports;
mod seal;
mod template;
mod toolchain;
mod witness;

pub use detect::{Detected, detect};
pub use error::{Error, Result};
pub use gates::{Confirm, Gates, Request, Reuse, Site, TestsWritten};

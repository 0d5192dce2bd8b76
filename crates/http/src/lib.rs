//! Calls to other machines: the one client that all start from, and the [`Guard`] through which every URL goes that
//! a peer supplied. This crate knows no protocol above HTTP, and nothing of tasks.

mod address;
mod client;
mod guard;

pub use address::is_forbidden;
pub use client::{Patience, cryptography, http_client, retry_after, root_cause, seconds};
pub use guard::{Credential, Error, Guard, Refused, Reply, Request};

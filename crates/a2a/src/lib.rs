//! The Agent2Agent protocol over JSON-RPC, in versions 1.0 and 0.3, for both the calling and the answering side.
//!
//! Each type reads either version, has the shape of 1.0, and is written in the version that is asked for. This crate
//! knows nothing of the hub's tasks, of git, or of what an agent is asked to do.

mod card;
mod client;
mod promotion;
mod rpc;
mod wire;

pub use card::{CARD_PATH, Card, Interface, OLDER_CARD_PATH};
pub use client::{Error, Events, Peer, Sent};
pub use rpc::{Code, Method, RpcError, Version};
pub use wire::{Artifact, Content, Event, Message, Part, Role, State, Status, Task};

/// The extension with which Google's ADK turns on its new executor. The trailing slash is part of it.
pub const ADK_EXTENSION: &str = "https://google.github.io/adk-docs/a2a/a2a-extension/";

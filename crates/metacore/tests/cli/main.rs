//! The program as its users meet it: the real binary, real git, and agents that are shell scripts.

#[path = "../fakes/mod.rs"]
mod fakes;
#[path = "../support/mod.rs"]
mod support;

#[path = "../support/forge/mod.rs"]
mod forge;
mod steps;
mod web;

mod audit;
mod backups;
mod bad_input;
mod capped;
mod console;
mod crashes;
mod daemon;
mod day;
mod docs;
mod external;
mod forges;
mod git;
mod http;
mod learning;
mod life;
mod limits;
mod maps;
mod mcp;
mod notifications;
mod operations;
mod output;
mod queue;
mod receipts;
mod remote;
mod remotes;
mod secrets;

//! The workers, with shell scripts in place of the agent programs.

mod acp;
mod command;
mod logins;
mod programs;
mod transcripts;
mod world;

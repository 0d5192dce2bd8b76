//! The command line. It is a client of the HTTP interface: it translates and renders, and knows no rules.

mod args;
mod client;
mod commands;
mod daemon;
mod demo;
mod follow;
mod here;
mod listen;
mod mcp;
mod output;
mod render;
mod serve;
mod usage;

use std::process::ExitCode;

use metacore_core::State;

use args::program::Program;
use args::setup::Setup;
use args::{Cli, Command};
use output::Output;

/// The exit status of every command. Clap gives 2, for usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    /// What an agent program's stop hook returns to keep its agent working.
    KeepWorking = 2,
    Held = 3,
    Interrupted = 130,
}

impl Exit {
    /// For tasks that were followed: a failure outweighs a hold.
    fn of(states: impl IntoIterator<Item = State> + Clone) -> Self {
        let any = |wanted: &[State]| states.clone().into_iter().any(|state| wanted.contains(&state));
        if any(&[State::Failed, State::Cancelled]) {
            Self::Failure
        } else if any(&[State::HumanRequired]) {
            Self::Held
        } else {
            Self::Success
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { command, json } = usage::parse();
    let output = Output { json };
    let mut runtime = match command {
        Command::Program(Program::Serve { .. }) | Command::Setup(Setup::Demo { .. }) => {
            tokio::runtime::Builder::new_multi_thread()
        }
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let result = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(commands::run(command, output));
        runtime.shutdown_background();
        result
    });
    ExitCode::from(result.unwrap_or_else(|error| output.fail(&error)) as u8)
}

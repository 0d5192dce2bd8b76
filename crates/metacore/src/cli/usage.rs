//! A command line that cannot be read.

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use metacore_engine::Error;

use super::args::Cli;
use super::output::{Output, Text};

const STRAY_WORD: &str =
    "put a text or a glob in quotes, and repeat a flag for each of its values: --files a --files b";

/// Ends the program with the help, or with what is wrong.
pub fn parse() -> Cli {
    Cli::try_parse().unwrap_or_else(|mut error| {
        if is_a_stray_word(&error) {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![STRAY_WORD.into()]));
        }
        if error.use_stderr() {
            let json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
            let said = error.to_string();
            _ = Output { json }.print(&Error::invalid(said.trim_start_matches("error: ").trim()), |_| Text::default());
        }
        error.exit()
    })
}

/// Most often the shell has split a prompt, or expanded a glob.
fn is_a_stray_word(error: &clap::Error) -> bool {
    let is_a_word =
        matches!(error.get(ContextKind::InvalidArg), Some(ContextValue::String(word)) if !word.starts_with('-'));
    error.kind() == ErrorKind::UnknownArgument && is_a_word
}

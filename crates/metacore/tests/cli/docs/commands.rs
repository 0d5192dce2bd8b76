//! Finds a page's `metacore` commands, and gives each to the program's own parser.

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::args::Cli;
use super::page::Page;

const NAME: &str = "metacore";

/// How many commands the page has, or what is wrong with one.
pub fn check(page: &Page) -> Result<usize, String> {
    let mut checked = 0;
    let mut check_line = |line: &str, may_be_partial| {
        commands_in(line).try_for_each(|command| {
            checked += 1;
            let mut spellings = spellings(words(command).ok_or_else(|| format!("`{line}` has an open quote"))?);
            spellings.try_for_each(|words| parse(words, may_be_partial).map_err(|error| format!("`{line}`: {error}")))
        })
    };
    for (language, text) in &page.blocks {
        let text = text.replace("\\\n", " ");
        let is_output = |line: &str| *language == "console" && !line.starts_with("$ ");
        text.lines().filter(|line| !is_output(line)).try_for_each(|line| check_line(line, false))?;
    }
    // Prose may name a command and leave out what it requires.
    page.spans.iter().try_for_each(|span| check_line(&span.replace(r"\|", "|"), true))?;
    Ok(checked)
}

/// The rest of `line` from each place where it starts the program.
fn commands_in(line: &str) -> impl Iterator<Item = &str> {
    const BEFORE_A_COMMAND: [&str; 7] = ["$", "|", "&&", ";", " --", "$(", "bin/"];
    line.match_indices(NAME).map(|(at, _)| line.split_at(at)).filter_map(|(before, command)| {
        let sets_variables = before.ends_with(' ') && before.split_whitespace().all(|word| word.contains('='));
        let before = before.trim_end();
        let starts = before.is_empty() || sets_variables || BEFORE_A_COMMAND.iter().any(|it| before.ends_with(it));
        let command = if before.ends_with("$(") { command.split(')').next()? } else { command };
        (starts && command[NAME.len()..].starts_with(' ')).then_some(command)
    })
}

/// Up to where the shell would end the command.
fn words(command: &str) -> Option<Vec<String>> {
    let ends = |word: &String| word.starts_with(['|', '&', ';', '<', '>']) || word.starts_with("2>") || word == "...";
    Some(shlex::split(&command.replace("; ", " ; "))?.into_iter().take_while(|word| !ends(word)).collect())
}

/// The command with each choice of its last word, which may be written as `good|bad`.
fn spellings(mut words: Vec<String>) -> impl Iterator<Item = Vec<String>> {
    let choices: Vec<String> = words.pop().unwrap_or_default().split('|').map(str::to_owned).collect();
    choices.into_iter().map(move |choice| [&words[..], &[choice]].concat())
}

/// A word in capitals stands for any value that the parser takes there.
fn parse(mut words: Vec<String>, may_be_partial: bool) -> Result<(), clap::Error> {
    let Err(error) = Cli::try_parse_from(&words) else { return Ok(()) };
    let is_refused_placeholder = |word: &&mut String| {
        word.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_')
            && error.get(ContextKind::InvalidValue) == Some(&ContextValue::String(word.to_string()))
    };
    match (error.kind(), words.iter_mut().find(is_refused_placeholder)) {
        (ErrorKind::DisplayHelp | ErrorKind::DisplayVersion, _) => Ok(()),
        (
            ErrorKind::MissingRequiredArgument
            | ErrorKind::MissingSubcommand
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand,
            _,
        ) if may_be_partial => Ok(()),
        (_, Some(placeholder)) => {
            *placeholder = match error.get(ContextKind::ValidValue) {
                Some(ContextValue::Strings(valid)) if !valid.is_empty() => valid[0].clone(),
                _ => "1".to_owned(),
            };
            parse(words, may_be_partial)
        }
        _ => Err(error),
    }
}

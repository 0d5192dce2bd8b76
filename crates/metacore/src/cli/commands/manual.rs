//! The help in other forms: manual pages and completion scripts.

use std::path::Path;

use clap::CommandFactory;
use metacore_engine::{Error, Result};

use crate::cli::Exit;
use crate::cli::args::Cli;
use crate::cli::output::{Output, Text};

pub fn pages(folder: &Path, out: Output) -> Result<Exit> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(|error| Error::invalid(format!("cannot write into {}: {error}", folder.display())))?;
    out.print(folder, |folder| Text::of(format_args!("Wrote the manual into {}", folder.display())))
}

pub fn completions(shell: clap_complete::Shell, out: Output) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "metacore", &mut script);
    out.print(String::from_utf8_lossy(&script).trim_end(), |script| Text::of(script))
}

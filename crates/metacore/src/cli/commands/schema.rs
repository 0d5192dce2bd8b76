//! The JSON Schemas of messages and files.

use metacore_contracts::messages::Handoff;
use metacore_contracts::rules::Rules;
use metacore_contracts::schema::{Contract, EVENTS, NEW_TASK, VERDICT};
use metacore_contracts::settings::Settings;
use metacore_contracts::text;
use metacore_core::map::Map;
use metacore_engine::{DRAFT, Error, MISFIT, REWORK, Result};

use crate::cli::Exit;
use crate::cli::output::{Output, Text};

static FILES: [Contract; 4] = [
    Contract::new::<Handoff>("handoff"),
    Contract::new::<Map>("map"),
    Contract::new::<Rules>("config"),
    Contract::new::<Settings>("operator_config"),
];

pub fn print(name: Option<&str>, out: Output) -> Result<Exit> {
    let all = || [&NEW_TASK].into_iter().chain(&*EVENTS).chain([&VERDICT, &REWORK, &MISFIT, &DRAFT]).chain(&FILES);
    let names: Vec<&str> = all().map(|contract| contract.name).chain(["openapi"]).collect();
    let Some(name) = name else { return out.print(&names, |names| Text::of(names.join("\n"))) };
    let schema = match name.to_lowercase().replace('-', "_").as_str() {
        "openapi" => metacore_server::openapi(),
        wanted => all().find(|contract| contract.name == wanted).map(Contract::schema).ok_or_else(|| {
            Error::invalid(format!("there is no schema `{name}`")).hint(text::suggest(name, names.iter().copied()))
        })?,
    };
    out.print(&schema, |schema| Text::of(format_args!("{schema:#}")))
}

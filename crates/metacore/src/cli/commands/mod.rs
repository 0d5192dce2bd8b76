//! One function for each command.

mod a2a;
mod audit;
mod backup;
mod calibration;
mod hub;
mod init;
mod maps;
pub mod open;
mod plan;
mod prompts;
mod receipt;
pub mod run;
mod schema;
mod store;
mod tasks;
pub mod turns;

use clap::CommandFactory;
use metacore_engine::Result;

use super::args::{A2a, Audit, Cli, Command, Dlq, Goodness, Map, Repo, Reroute, Store, Token};
use super::output::{self, Output};
use super::{Exit, daemon, demo, mcp};

pub async fn run(command: Command, out: Output) -> Result<Exit> {
    match command {
        Command::Run(options) => run::run(*options, out).await,
        Command::Wait { task } => run::wait(&task, out).await,
        Command::Revert { task, detach } => run::revert(&task, detach, out).await,
        Command::List { state, search, repo, limit, all } => {
            let filter = metacore_engine::api::ListQuery { state, search, repo, ..Default::default() };
            tasks::list(filter, if all { Some(usize::MAX) } else { limit }, out).await
        }
        Command::Show { task } => tasks::show(&task, out).await,
        Command::Logs { task, follow, gates } => tasks::logs(&task, follow, gates, out).await,
        Command::Diff { task } => tasks::diff(&task, out).await,
        Command::Approve { task, commit, waive, reason } => tasks::approve(&task, commit, waive, reason, out).await,
        Command::Rework { task, instructions, files } => tasks::rework(&task, instructions, files, out).await,
        Command::Retry { task } => tasks::retry(&task, out).await,
        Command::Cancel { task, reason } => tasks::cancel(&task, reason, out).await,

        Command::Next { task } => turns::next(&task, out).await,
        Command::Handoff(own) => turns::handoff(&own.dispatch, out).await,
        Command::Gate { dispatch, hook: true } => turns::hook(&dispatch.dispatch).await,
        Command::Gate { dispatch, .. } => turns::gate(&dispatch.dispatch, Default::default(), out).await,
        Command::Reroute(Reroute::Request { task, why }) => turns::request_reroute(&task, why, out).await,
        Command::Reroute(Reroute::Draft { dispatch, map, node, why }) => {
            turns::draft(&dispatch.dispatch, map, node, why, out).await
        }
        Command::Reroute(Reroute::Check(own)) => {
            turns::gate(&own.dispatch, metacore_engine::api::GateMode::Reroute, out).await
        }
        Command::Map(Map::List(place)) => maps::list(&place, out).await,
        Command::Map(Map::Show { name, mermaid, place }) => maps::show(&name, mermaid, &place, out).await,
        Command::Map(Map::Check { file }) => maps::check(&file, out),

        Command::Plan { goal, from, worker, yes, place } => {
            plan::plan(goal, from.as_deref(), worker, yes, &place, out).await
        }
        Command::Label { task, label } => calibration::label(&task, label == Goodness::Good, out).await,
        Command::Calibration { from, max_error } => calibration::report(from.as_deref(), max_error, out).await,
        Command::Prompt { command, place } => prompts::run(command, &place, out).await,

        Command::Mcp => mcp::serve_stdio().await.map(|()| Exit::Success),
        Command::A2a(A2a::Card { url }) => a2a::card(&url, out).await,
        Command::Open { task, print } => open::open(task.as_deref(), print, out).await,
        Command::Demo { open } => demo::run(open, out).await,
        Command::Init { map, agent } => init::init(&map, &agent, out).await,
        Command::Repo(Repo::Add { name, source, forge }) => init::add_repo(&name, &source, forge, out).await,
        Command::Repo(Repo::List) => init::list_repos(out),
        Command::Doctor => hub::doctor(out).await,
        Command::Queue { switch } => hub::queue(switch, out).await,
        Command::Token(Token::Create { role, task }) => hub::create_token(role, task.as_deref(), out).await,
        Command::Token(Token::Revoke) => hub::revoke_token(out).await,
        Command::Event { idempotency_key } => hub::event(idempotency_key, out).await,
        Command::Dlq(Dlq::List) => hub::dead_letters(out).await,
        Command::Dlq(Dlq::Replay { id }) => hub::replay(&id, out).await,
        Command::Prune => hub::prune(out).await,
        Command::Status => hub::status(out).await,
        Command::Stop => hub::stop(out).await,
        Command::Schema { name } => schema::print(name.as_deref(), out),
        Command::Audit(Audit::Verify { file, replay, allow_lost }) => {
            audit::verify(file.as_deref(), metacore_engine::api::AuditQuery { replay, allow_lost }, out).await
        }
        Command::Audit(Audit::Export) => audit::export(out).await,
        Command::Store(Store::Migrate { url }) => store::migrate(url, out).await,
        Command::Receipt { commit, command } => receipt::run(commit, command, out).await,
        Command::Backup { file } => backup::backup(&file, out).await,
        Command::Restore { file, replace } => backup::restore(&file, replace, out).await,
        Command::Serve { detached, log_format } => daemon::serve(detached, log_format).await.map(|()| Exit::Success),
        Command::Man { folder } => {
            std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))?;
            out.print(&folder, |folder| output::Text::of(format_args!("Wrote the manual into {}", folder.display())))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "metacore", &mut script);
            out.print(String::from_utf8_lossy(&script).trim_end(), |script| output::Text::of(script))
        }
    }
}

fn task_id(text: &str) -> Result<metacore_contracts::TaskId> {
    text.parse().map_err(|bad| metacore_engine::Error::invalid(bad).hint("`metacore list` shows the tasks"))
}

fn accepted(task: &metacore_engine::api::Accepted) -> output::Text {
    let follow = if task.state.is_at_rest() { "show" } else { "wait" };
    output::Text::of(format_args!("{} is {}. Next: metacore {follow} {0}", task.id, task.state))
}

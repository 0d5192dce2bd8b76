//! One function for each command.

mod a2a;
mod audit;
mod backup;
mod calibration;
mod hub;
mod init;
mod input;
mod manual;
mod maps;
pub mod open;
mod plan;
mod prompts;
mod receipt;
mod repos;
mod run;
mod schema;
mod store;
mod tasks;
mod tokens;
pub mod turns;

use metacore_contracts::TaskId;
use metacore_engine::api::{Accepted, AuditQuery, GateMode, ListQuery};
use metacore_engine::{Error, Result};

use super::args::learning::{Goodness, Learning};
use super::args::program::{A2a, Program, Store};
use super::args::records::{Audit, Dlq, Records};
use super::args::setup::{Repo, Setup, Token};
use super::args::tasks::Tasks;
use super::args::turns::{Map, Reroute, Turns};
use super::args::{Command, OneTask};
use super::output::{Output, Text};
use super::{Exit, demo, mcp, serve};

pub async fn run(command: Command, out: Output) -> Result<Exit> {
    match command {
        Command::Tasks(command) => of_tasks(command, out).await,
        Command::Turns(command) => of_turns(command, out).await,
        Command::Learning(command) => of_learning(command, out).await,
        Command::Setup(command) => of_setup(command, out).await,
        Command::Records(command) => of_records(command, out).await,
        Command::Program(command) => of_the_program(command, out).await,
    }
}

async fn of_tasks(command: Tasks, out: Output) -> Result<Exit> {
    match command {
        Tasks::Run(options) => run::run(*options, out).await,
        Tasks::Open { task, print } => open::open(task.as_deref().map(task_id).transpose()?, print, out).await,
        Tasks::List { state, search, repo, limit, all } => {
            let filter = ListQuery { state, search, repo, ..ListQuery::default() };
            tasks::list(filter, if all { Some(usize::MAX) } else { limit }, out).await
        }
        Tasks::Show(task) => tasks::show(task.id()?, out).await,
        Tasks::Logs { task, follow, gates } => tasks::logs(task.id()?, follow, gates, out).await,
        Tasks::Diff(task) => tasks::diff(task.id()?, out).await,
        Tasks::Wait { task } => run::wait(task_ids(&task)?, out).await,
        Tasks::Approve { task, commit, waive, reason } => tasks::approve(task.id()?, commit, waive, reason, out).await,
        Tasks::Rework { task, instructions, files } => tasks::rework(task.id()?, instructions, files, out).await,
        Tasks::Retry(task) => tasks::retry(task.id()?, out).await,
        Tasks::Cancel { task, reason } => tasks::cancel(task.id()?, reason, out).await,
        Tasks::Revert { task, detach } => run::revert(task.id()?, detach, out).await,
        Tasks::Queue { switch } => hub::queue(switch, out).await,
    }
}

async fn of_turns(command: Turns, out: Output) -> Result<Exit> {
    match command {
        Turns::Next(task) => turns::next(task.id()?, out).await,
        Turns::Handoff(own) => turns::handoff(&own.dispatch, out).await,
        Turns::Gate { dispatch, hook: true } => turns::hook(&dispatch.dispatch).await,
        Turns::Gate { dispatch, hook: false } => turns::gate(&dispatch.dispatch, GateMode::default(), out).await,
        Turns::Reroute(Reroute::Request { task, why }) => turns::request_reroute(task.id()?, why, out).await,
        Turns::Reroute(Reroute::Draft { dispatch, map, node, why }) => {
            turns::draft(&dispatch.dispatch, map, node, why, out).await
        }
        Turns::Reroute(Reroute::Check(own)) => turns::gate(&own.dispatch, GateMode::Reroute, out).await,
        Turns::Map(Map::List(place)) => maps::list(&place, out).await,
        Turns::Map(Map::Show { name, mermaid, place }) => maps::show(&name, mermaid, &place, out).await,
        Turns::Map(Map::Check { file }) => maps::check(&file, out),
    }
}

async fn of_learning(command: Learning, out: Output) -> Result<Exit> {
    match command {
        Learning::Plan { goal, from, worker, yes, place } => {
            plan::plan(goal, from.as_deref(), worker, yes, &place, out).await
        }
        Learning::Label { task, label } => calibration::label(task.id()?, label == Goodness::Good, out).await,
        Learning::Calibration { from, max_error } => calibration::report(from.as_deref(), max_error, out).await,
        Learning::Prompt { command, place } => prompts::run(command, &place, out).await,
    }
}

async fn of_setup(command: Setup, out: Output) -> Result<Exit> {
    match command {
        Setup::Demo { open } => demo::run(open, out).await,
        Setup::Init { map, agent } => init::init(&map, &agent, out).await,
        Setup::Doctor => hub::doctor(out).await,
        Setup::Repo(Repo::Add { name, source, forge }) => repos::add(&name, &source, forge, out).await,
        Setup::Repo(Repo::List) => repos::list(out),
        Setup::Token(Token::Create { role, task }) => {
            tokens::create(role, task.as_deref().map(task_id).transpose()?, out).await
        }
        Setup::Token(Token::Revoke) => tokens::revoke(out).await,
    }
}

async fn of_records(command: Records, out: Output) -> Result<Exit> {
    match command {
        Records::Event { idempotency_key } => input::event(idempotency_key, out).await,
        Records::Dlq(Dlq::List) => input::dead_letters(out).await,
        Records::Dlq(Dlq::Replay { id }) => input::replay(&id, out).await,
        Records::Schema { name } => schema::print(name.as_deref(), out),
        Records::Audit(Audit::Verify { file, replay, allow_lost }) => {
            audit::verify(file.as_deref(), AuditQuery { replay, allow_lost }, out).await
        }
        Records::Audit(Audit::Export) => audit::export(out).await,
        Records::Receipt { commit, command } => receipt::run(commit, command, out).await,
        Records::Backup { file } => backup::backup(&file, out).await,
        Records::Restore { file, replace } => backup::restore(&file, replace, out).await,
        Records::Prune => hub::prune(out).await,
    }
}

async fn of_the_program(command: Program, out: Output) -> Result<Exit> {
    match command {
        Program::Serve { detached, log_format } => serve::serve(detached, log_format).await.map(|()| Exit::Success),
        Program::Store(Store::Migrate { url }) => store::migrate(url, out).await,
        Program::Mcp => mcp::serve_stdio().await.map(|()| Exit::Success),
        Program::A2a(A2a::Card { url }) => a2a::card(&url, out).await,
        Program::Status => hub::status(out).await,
        Program::Stop => hub::stop(out).await,
        Program::Completions { shell } => manual::completions(shell, out),
        Program::Man { folder } => manual::pages(&folder, out),
    }
}

impl OneTask {
    fn id(&self) -> Result<TaskId> {
        task_id(&self.task)
    }
}

fn task_id(text: &str) -> Result<TaskId> {
    text.parse().map_err(|bad| Error::invalid(bad).hint("`metacore list` shows the tasks"))
}

fn task_ids(texts: &[String]) -> Result<Vec<TaskId>> {
    texts.iter().map(|text| task_id(text)).collect()
}

fn accepted(task: &Accepted) -> Text {
    let follow = if task.state.is_at_rest() { "show" } else { "wait" };
    Text::of(format_args!("{} is {}. Next: metacore {follow} {0}", task.id, task.state))
}

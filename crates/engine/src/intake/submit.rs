//! Finding out what the core needs to know about a new task: its repo, its target's rules and its worker.

use std::path::Path;
use std::sync::Arc;

use metacore_contracts::messages::NewTask;
use metacore_contracts::settings::EXTERNAL;
use metacore_contracts::{CommitId, TaskId, text};
use metacore_core::command::{Command, Submission};
use metacore_core::forge::Followed;
use metacore_core::task::{Lane, Phase, Reverted};
use metacore_core::{Action, Caller, Digest, Fault, Refusal, Rulebook};

use crate::repo::{identify, local_path, public};
use crate::site::repo_settings;
use crate::{Engine, Error, Result, blocking};

/// A repo and one of its branches, as a request named them.
pub(crate) struct Found {
    pub name: String,
    pub lane: Lane,
    /// For a repo that is new to the hub: its default target.
    pub registers: Option<String>,
}

/// What a new task comes from.
pub(crate) enum Origin {
    Request,
    Revert(Reverted),
    Issue(Followed),
}

impl Engine {
    /// The target's tip, and the rules that it has now.
    pub(crate) async fn rules_now(&self, lane: &Lane) -> Result<(CommitId, Arc<Rulebook>)> {
        let (repo, settings) = (self.site.repo(&lane.source).await?, self.site.settings());
        let tip = repo.tip(&lane.target).await?;
        let none = serde_json::Map::new();
        let own = repo_settings(&settings, &lane.source);
        Ok((tip, repo.rulebook(tip, own.map_or(&none, |repo| &repo.rules)).await?))
    }

    /// Each known repo's name, source and default target. Those of the settings come first, and win.
    pub(crate) fn known_repos(&self) -> Vec<(String, String, Option<String>)> {
        let (settings, board) = (self.site.settings(), self.supervisor.board());
        let configured =
            settings.repos.iter().map(|(name, repo)| (name.clone(), public(&repo.source).into(), repo.target.clone()));
        let used =
            board.repos.iter().map(|(name, lane)| (name.clone(), lane.source.clone(), Some(lane.target.clone())));
        configured.chain(used).collect()
    }

    pub(crate) async fn find_repo(&self, caller: Caller, repo: &str, target: Option<&str>) -> Result<Found> {
        self.site.refresh()?;
        let known = self.known_repos();
        let find = |wanted: &str| known.iter().find(|(name, source, _)| name == wanted || source == wanted).cloned();
        let (name, source, default, is_new) = match find(repo) {
            Some((name, source, default)) => (name, source, default, false),

            None if local_path(repo).is_none() => {
                let names = known.iter().map(|(name, ..)| name.as_str());
                let near = text::nearest(repo, names).map(|near| format!("did you mean `{near}`?"));
                return Err(Error::new(Fault::Invalid, format!("there is no repo `{}`", text::clip(repo, 200))).hint(
                    near.unwrap_or_else(|| "give an absolute path, or register it with `metacore repo add`".into()),
                ));
            }
            None => {
                let path = repo.to_owned();
                let source = blocking(move || identify(&path)).await;
                match source.as_deref().ok().and_then(find) {
                    Some((name, source, default)) => (name, source, default, false),
                    // Said before any other fault, so that only an operator learns what is on the disk.
                    None if caller != Caller::Operator => {
                        let refusal = Error::from(Refusal::OperatorOnly("register a repo by its path"));
                        return Err(refusal.hint("ask the operator to run `metacore repo add NAME PATH`"));
                    }
                    None => {
                        source.map(|source| (free_name(&source, |name| find(name).is_some()), source, None, true))?
                    }
                }
            }
        };
        let target = target.map(|target| target.trim_prefix("refs/heads/").to_owned());
        target.as_deref().map(metacore_git::check_branch_name).transpose()?;
        let default = match (default, &target) {
            (Some(default), _) => default,
            (None, Some(target)) if !is_new => target.clone(),
            (None, _) if self.site.is_kept_by_a_forge(&source) => {
                self.site.forge(&source).await?.project().await?.default_branch
            }
            // With a detached HEAD, the first target is as good a default as any.
            (None, _) => {
                self.site.repo(&source).await?.default_target().await.or_else(|error| target.clone().ok_or(error))?
            }
        };
        let lane = Lane { source, target: target.unwrap_or_else(|| default.clone()) };
        Ok(Found { name, lane, registers: is_new.then_some(default) })
    }

    pub(crate) async fn submission(&self, caller: Caller, mut request: NewTask, origin: Origin) -> Result<Command> {
        let Found { name, lane, registers } = self.find_repo(caller, &request.repo, request.target.as_deref()).await?;
        self.require_reachable(&lane.source)?;
        let branch = metacore_core::task::own_branch(&request.branch, &lane.target)?;
        metacore_git::check_branch_name(&branch)?;
        if !request.env.is_empty() && caller != Caller::Operator {
            return Err(Refusal::OperatorOnly("set `env`").into());
        }
        let toolchain = self.site.toolchains.keep(std::mem::take(&mut request.env))?;
        let (reverts, issue) = match origin {
            Origin::Request => (None, None),
            Origin::Revert(reverted) => (Some(reverted), None),
            Origin::Issue(issue) => (None, Some(issue)),
        };
        if issue.is_some() || self.site.merges_by_pull_request(&lane.source) {
            Box::pin(self.site.check_forge(&lane.source, Some(&lane.target))).await?;
        }
        let (tip, rulebook) = self.rules_now(&lane).await?;
        let worker = match request.worker.take() {
            Some(worker) => worker,
            None => self.site.default_worker(&*self.site.toolchains.get(toolchain.as_ref())?)?,
        };
        if worker != EXTERNAL {
            let map = rulebook.map(request.map.as_deref().unwrap_or(metacore_core::map::DEFAULT))?;
            let chosen = map.nodes.values().filter_map(|node| rulebook.agent(&node.agent).ok()?.worker.as_ref());
            chosen.chain([&worker]).try_for_each(|name| self.site.worker(name).map(drop))?;
        }
        let submission =
            Submission { request, repo: name, registers, lane, worker, tip, rulebook, toolchain, reverts, issue };
        Ok(Command::Submit(caller, submission.into()))
    }

    /// A new task that undoes a merged one. It may touch what that one touched, its tests included.
    pub(super) async fn reversal(&self, caller: Caller, id: TaskId) -> Result<Command> {
        let task = self.task_for(caller, Action::Operate, id)?;
        let Phase::Merged(commit) = task.phase else {
            return Err(Refusal::WrongState { task: id, state: task.state(), cannot: "be reverted" }.into());
        };
        let (repo, spec) = (self.repo_of(&task).await?, &task.spec);
        let undone = repo.revert(commit, commit).await?.snapshot;
        let paths = repo.changed_paths(undone.base, undone.commit).await?;
        let files: Vec<String> = paths.iter().map(metacore_contracts::Scope::entry_for).collect();
        let request = NewTask {
            repo: spec.lane.source.clone(),
            target: Some(spec.lane.target.clone()),
            branch: format!("metacore/{{id}}-revert-{id}"),
            prompt: format!("Revert \"{}\"\n\nThis reverts commit {commit}, which merged task {id}.", task.title()),
            worker: Some(spec.worker.clone()),
            require_tests: spec.without_tests.then_some(false),
            env: spec
                .toolchain
                .as_ref()
                .map(|digest| self.site.toolchains.get(Some(digest)))
                .transpose()?
                .map_or_default(Arc::unwrap_or_clone),
            changes_tests: files.clone(),
            files,
            ..NewTask::default()
        };
        self.submission(caller, request, Origin::Revert(Reverted { task: id, commit })).await
    }
}

/// The folder's name, with a mark of its path when another repo has that name.
fn free_name(source: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = Path::new(source).file_name().map_or("repo".into(), |name| name.to_string_lossy());
    if is_taken(&name) { format!("{name}-{}", Digest::of(source).short()) } else { name.into_owned() }
}

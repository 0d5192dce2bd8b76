//! One run: a storm of faults with the promises checked after each step, then a calm in which all must come to rest.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use metacore_core::{Caller, Digest, Task};
use metacore_engine::Home;
use metacore_engine::api::AuditQuery;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, REPO};
use crate::faults::{Fault, Weather};
use crate::project::RULES;
use crate::promises::{BOUNDED, LOG_IS_STATE, keep};
use crate::repo::Repository;
use crate::scheduler::Scheduler;
use crate::world::World;

/// Several times what a storm's faults can cost together.
const LONGEST_RUN: Duration = Duration::from_secs(10 * 60);
/// Longer than a node is down or frozen, or one of its tasks held up.
const CATCHING_UP: Duration = Duration::from_secs(60);
const NODES: [usize; 10] = [1, 1, 1, 1, 1, 1, 1, 1, 2, 3];
const LOOK: Duration = Duration::from_secs(1);
/// More than this at one instant is a loop that never waits.
const MOST_STEPS_AT_ONCE: usize = 5000;

#[derive(Clone, Copy, Debug)]
pub enum Plan {
    /// Everything follows from the seed.
    Storm(u64),
    /// Three tasks that should merge, and one crash, after so many chances of it.
    OneCrash(usize),
}

pub struct Outcome {
    /// The promise that was broken, or the engine's panic.
    pub failure: Option<String>,
    pub history: Vec<String>,
    pub struck: BTreeSet<Fault>,
    /// Every state that a task has had, the last ones last.
    pub states: Vec<Vec<Arc<Task>>>,
}

/// The folders that engines need for their locks and transcripts. Nothing in them is synced, or left from another run.
pub struct Homes(tempfile::TempDir);

impl Homes {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn of(&self, node: usize) -> Home {
        let root = self.0.path().join(node.to_string());
        if !root.exists() {
            std::fs::create_dir_all(root.join("repos").join(&Digest::of(REPO).as_str()[..12])).unwrap();
            std::fs::write(root.join("secret"), [7; 32]).unwrap();
            std::fs::write(root.join("node"), node.to_string()).unwrap();
        }
        _ = std::fs::remove_dir_all(root.join("tasks"));
        Home::new(root)
    }
}

pub fn run(plan: Plan, homes: &Homes) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _entered = runtime.enter();
    let mut dice = Rng::with_seed(if let Plan::Storm(seed) = plan { seed } else { 0 });
    let (weather, rules, nodes) = match plan {
        Plan::Storm(_) => (Weather::stormy(&mut dice), dice.choice(RULES).unwrap(), dice.choice(NODES).unwrap()),
        Plan::OneCrash(after) => (Weather::one_crash(after), RULES[0], 1),
    };
    let cluster = Cluster::new(World::new(dice.fork(), weather, nodes, Repository::new(rules)), Scheduler::new());
    cluster.world().witness.has_model_arbiter = dice.u8(..3) == 0;
    metacore_engine::host::simulate(Rc::new(cluster.scheduler.clone()));

    let (finish, finished) = tokio::sync::oneshot::channel();
    let story = story(cluster.clone(), plan);
    cluster.scheduler.spawn(async move {
        story.await;
        _ = finish.send(());
    });
    (0..nodes).for_each(|node| cluster.scheduler.spawn(cluster.clone().keep_running(node, homes.of(node))));
    let steps = tokio::task::coop::unconstrained(step_until(&cluster, dice, finished));
    let panic = catch_unwind(AssertUnwindSafe(|| runtime.block_on(steps))).err();

    cluster.world().alive.clear();
    cluster.bury();
    cluster.scheduler.end(|_| true);
    let mut world = cluster.world();
    Outcome {
        failure: panic.map(|panic| message(&*panic)),
        history: std::mem::take(&mut world.history),
        struck: std::mem::take(&mut world.struck),
        states: std::mem::take(&mut world.witness.versions).into_values().collect(),
    }
}

fn message(panic: &dyn std::any::Any) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("a panic").to_owned()
}

async fn step_until(cluster: &Cluster, mut dice: Rng, finished: tokio::sync::oneshot::Receiver<()>) {
    let (mut instant, mut steps, mut alive) = (Instant::now(), 0, BTreeSet::new());
    let end = instant + LONGEST_RUN;
    while finished.is_empty() {
        assert!(instant < end, "no progress: a request has no answer, or a task is neither ended nor held");
        let job = cluster.scheduler.next(&mut dice).await;
        let late = || {
            let mut world = cluster.world();
            world.strikes(Fault::Late).then(|| world.a_while(6))
        };
        cluster.scheduler.step(job, late, |life| cluster.world().alive.contains(&life));
        cluster.world().check();
        if cluster.world().alive != alive {
            alive = cluster.world().alive.clone();
            cluster.bury();
        }
        steps = if std::mem::replace(&mut instant, Instant::now()) == instant { steps + 1 } else { 0 };
        keep!(BOUNDED, steps < MOST_STEPS_AT_ONCE, "the engine loops without waiting");
    }
}

async fn story(cluster: Arc<Cluster>, plan: Plan) {
    let outsider = cluster.clone();
    cluster.scheduler.spawn(async move {
        loop {
            sleep(LOOK).await;
            outsider.work_outside().await;
        }
    });
    match plan {
        Plan::Storm(_) => storm(&cluster).await,
        Plan::OneCrash(_) => cluster.submit(3, true).await,
    }
    while !cluster.world().is_at_rest() {
        sleep(LOOK).await;
    }
    audit(&cluster).await;
}

async fn storm(cluster: &Arc<Cluster>) {
    cluster.scheduler.spawn(cluster.clone().trouble_nodes());
    let tasks = cluster.world().pick(&[1, 1, 2, 2, 3]);
    let looks = cluster.world().dice.u32(4..24);
    cluster.submit(tasks, false).await;
    for _ in 0..looks {
        cluster.wait(1).await;
        cluster.operate().await;
        if cluster.world().strikes(Fault::BadInput) {
            cluster.misbehave().await;
        }
        if cluster.world().witness.hub.tasks.values().all(|task| !task.is_live()) {
            break;
        }
    }
    let mut world = cluster.world();
    world.note("faults stop");
    world.weather = Weather::default();
    world.tables.cut_off.clear();
    // The queue waits for as long as its target is red, so someone mends that.
    if world.struck.contains(&Fault::TargetMoves) || world.struck.contains(&Fault::AgentErs) {
        world.repo.git.push(&["src/a", "src/b", "src/c", "src/d"].map(|path| (path, "mended")));
    }
}

/// Each engine comes to show the tasks as the log has them, and now and then one is asked to verify the log.
async fn audit(cluster: &Cluster) {
    let began = Instant::now();
    let is_shown = || {
        let (engines, tasks) = (cluster.engines(), cluster.world().witness.hub.tasks.clone());
        engines.iter().all(|(_, engine)| tasks.values().all(|task| engine.task(task.id).as_ref() == Ok(task)))
    };
    while !is_shown() {
        keep!(LOG_IS_STATE, began.elapsed() < CATCHING_UP, "an engine shows a task that the log does not give");
        sleep(LOOK).await;
    }
    if cluster.world().dice.u8(..50) == 0 {
        let verify = cluster.call(async |_, engine| {
            engine.verify(Caller::Operator, AuditQuery { replay: true, allow_lost: false }).await
        });
        let problems = verify.await.map_or_default(|report| report.unwrap().problems);
        keep!(LOG_IS_STATE, problems.is_empty(), "{problems:?}");
    }
}

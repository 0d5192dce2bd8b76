//! Polls every task of every engine, one at a time, in an order that follows from the seed.
//!
//! Tokio wakes tasks in an order that is random in places. Here a wake only adds to a sorted set, so that is lost.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use metacore_contracts::Timestamp;
use metacore_engine::host::Simulator;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, Sleep};

use crate::world::Life;

/// Some time in 2027.
const EPOCH: Timestamp = Timestamp(1_800_000_000_000);

#[derive(Clone)]
pub struct Scheduler(Arc<Shared>);

struct Shared {
    began: Instant,
    jobs: Mutex<Jobs>,
    ready: Mutex<BTreeSet<u64>>,
    woken: Notify,
}

#[derive(Default)]
struct Jobs {
    all: BTreeMap<u64, Job>,
    made: u64,
    /// Whose job is being polled. The jobs that it starts are that process's too.
    current: Option<Life>,
    frozen: BTreeMap<Life, Instant>,
}

struct Job {
    life: Option<Life>,
    work: BoxFuture<'static, ()>,
    waker: Waker,
    delay: Option<Pin<Box<Sleep>>>,
    done: oneshot::Sender<()>,
}

struct Bell(Arc<Shared>, u64);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.ready.lock().insert(self.1);
        self.0.woken.notify_one();
    }
}

impl Scheduler {
    pub fn new() -> Self {
        let (jobs, ready) = Default::default();
        Self(Shared { began: Instant::now(), jobs, ready, woken: Notify::new() }.into())
    }

    /// Starts `work` in a process, or outside all. It goes on until it ends, its process does or the result is dropped.
    fn start(&self, life: Option<Life>, work: BoxFuture<'static, ()>) -> oneshot::Receiver<()> {
        let (mut jobs, (done, ended)) = (self.0.jobs.lock(), oneshot::channel());
        jobs.made += 1;
        let (id, waker) = (jobs.made, Waker::from(Arc::new(Bell(self.0.clone(), jobs.made))));
        waker.wake_by_ref();
        jobs.all.insert(id, Job { life, work, waker, delay: None, done });
        ended
    }

    /// Runs `work` outside the engines.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.start(None, Box::pin(work)));
    }

    /// Runs `work` in a process. There is no answer if that dies first.
    pub async fn call<T: Send + 'static>(
        &self,
        life: Life,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (give, answer) = oneshot::channel();
        self.start(Some(life), Box::pin(async move { _ = give.send(work.await) })).await.ok()?;
        answer.await.ok()
    }

    /// Waits for a job that can go on. Time passes only while there is none.
    pub async fn next(&self, dice: &mut Rng) -> u64 {
        loop {
            let chosen = dice.choice(self.0.ready.lock().iter()).copied();
            match chosen {
                Some(id) => return self.0.ready.lock().take(&id).unwrap(),
                None => self.0.woken.notified().await,
            }
        }
    }

    /// Polls a job once, or if it is an engine's and `late` says so, holds it up.
    pub fn step(&self, id: u64, late: impl FnOnce() -> Option<Duration>, is_alive: impl FnOnce(Life) -> bool) {
        let Some(mut job) = self.0.jobs.lock().all.remove(&id) else { return };
        let frozen = job.life.and_then(|life| self.0.jobs.lock().frozen.get(&life).copied());
        if let Some(until) = frozen.filter(|until| *until > Instant::now()) {
            job.delay = Some(Box::pin(tokio::time::sleep_until(until)));
        } else if job.life.is_some() && job.delay.is_none() {
            job.delay = late().map(|delay| Box::pin(tokio::time::sleep(delay)));
        }
        let mut context = Context::from_waker(&job.waker);
        if job.delay.as_mut().is_none_or(|delay| delay.as_mut().poll(&mut context).is_ready()) {
            job.delay = None;
            self.0.jobs.lock().current = job.life;
            if job.done.poll_closed(&mut context).is_ready() {
                return;
            } else if job.work.as_mut().poll(&mut context).is_ready() {
                // What a process says after its crash, in the same step, reaches nobody.
                if job.life.is_none_or(is_alive) {
                    _ = job.done.send(());
                }
                return;
            }
        }
        self.0.jobs.lock().all.insert(id, job);
    }

    /// Stops a process for a while, as `SIGSTOP` or a machine that sleeps does.
    pub fn freeze(&self, life: Life, length: Duration) {
        self.0.jobs.lock().frozen.insert(life, Instant::now() + length);
    }

    /// Drops jobs where they stand.
    pub fn end(&self, is_over: impl Fn(Option<Life>) -> bool) {
        let ended: Vec<_> = self.0.jobs.lock().all.extract_if(.., |_, job| is_over(job.life)).collect();
        drop(ended);
    }
}

impl Simulator for Scheduler {
    fn now(&self) -> Timestamp {
        EPOCH.plus(self.0.began.elapsed())
    }

    fn adopt(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let life = self.0.jobs.lock().current;
        let ended = self.start(life, work);
        Box::pin(async {
            if ended.await.is_err() {
                std::future::pending().await
            }
        })
    }
}

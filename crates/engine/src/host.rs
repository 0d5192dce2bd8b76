//! The clock, threads and tasks that the engine runs on: the machine's, or a simulator's.
//!
//! For one seed to give one history, the engine gets them nowhere else, its `select!`s are `biased`, and it never
//! acts in the order of a hash map.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::{BoxFuture, Either};
use metacore_contracts::Timestamp;
use tokio::sync::oneshot;

use crate::{Error, Result};

/// Runs engines on one thread, a step at a time. Their timers are Tokio's, so it pauses Tokio's clock.
pub trait Simulator {
    fn now(&self) -> Timestamp;
    /// Polls `work` when it sees fit. The result ends when `work` has, and dropping it drops `work`.
    fn adopt(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()>;
}

thread_local! {
    static SIMULATOR: RefCell<Option<Rc<dyn Simulator>>> = const { RefCell::new(None) };
}

/// From now on, engines on this thread run in `simulator`.
pub fn simulate(simulator: Rc<dyn Simulator>) {
    SIMULATOR.set(Some(simulator));
}

fn simulator() -> Option<Rc<dyn Simulator>> {
    SIMULATOR.with_borrow(Clone::clone)
}

/// A simulated engine has no processes to end, waits for no disk, and is the same in any home and any shell.
pub(crate) fn is_real() -> bool {
    simulator().is_none()
}

pub(crate) fn now() -> Timestamp {
    simulator().map_or_else(|| std::time::SystemTime::now().into(), |simulator| simulator.now())
}

/// Runs blocking work off the async threads.
pub(crate) async fn blocking<T: Send + 'static, E: Into<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T> {
    if is_real() { tokio::task::spawn_blocking(work).await? } else { task(async { work() }).await }.map_err(Into::into)
}

/// What to spawn in order to run `work`.
pub(crate) fn task<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    work: F,
) -> Either<F, BoxFuture<'static, T>> {
    let Some(simulator) = simulator() else { return Either::Left(work) };
    let (give, result) = oneshot::channel();
    let running = simulator.adopt(Box::pin(async move { _ = give.send(work.await) }));
    Either::Right(Box::pin(async move {
        running.await;
        result.await.expect("the work has ended")
    }))
}

/// Runs `work`, which may block between its awaits, on a thread of its own.
pub(crate) fn thread(name: &str, work: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Handle::current();
    match simulator() {
        Some(simulator) => drop(runtime.spawn(simulator.adopt(Box::pin(work)))),
        None => drop(std::thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(work))?),
    }
    Ok(())
}

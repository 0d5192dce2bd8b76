//! Sharing a folder's work among idle cores.
//!
//! The caller's own thread always works, so a small scan never queues behind a large checkout as
//! it would in a shared thread pool.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::error::Result;

/// Below this many files, starting a thread costs more than it saves.
const WORTH_A_THREAD: u32 = 200;
const MAX_THREADS: usize = 8;

static SPARE: LazyLock<AtomicUsize> = LazyLock::new(|| {
    AtomicUsize::new(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) - 1)
});

struct Core;

impl Core {
    fn take() -> Option<Self> {
        SPARE.try_update(Ordering::Relaxed, Ordering::Relaxed, |spare| spare.checked_sub(1)).ok().map(|_| Self)
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        SPARE.fetch_add(1, Ordering::Relaxed);
    }
}

/// Does `work` on each item, in any order. `weight` is the number of files that an item stands for.
pub fn spread<T: Send>(
    items: &mut [T],
    weight: fn(&T) -> u32,
    work: impl Fn(&mut T) -> Result<()> + Sync,
) -> Result<()> {
    let (total, heaviest) = items.iter().map(weight).fold((0, 0), |(total, most), one| (total + one, most.max(one)));
    // When one item is nearly all of the work, the cores are left for the folders inside it.
    if total - heaviest < WORTH_A_THREAD.max(total / 4) {
        return items.iter_mut().try_for_each(work);
    }
    let queue = Mutex::new(items.iter_mut());
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        let mut helpers = Vec::new();
        let mut outcome = Ok(());
        while let Some(item) = next().filter(|_| outcome.is_ok()) {
            if let Some(core) = (queue.lock().len() > 0).then(Core::take).flatten() {
                let help = || {
                    let _held = core;
                    std::iter::from_fn(next).try_for_each(&work)
                };
                helpers.extend(std::thread::Builder::new().spawn_scoped(scope, help).ok());
            }
            outcome = work(item);
        }
        let join = |helper: std::thread::ScopedJoinHandle<'_, _>| {
            helper.join().unwrap_or_else(|e| std::panic::resume_unwind(e))
        };
        helpers.into_iter().map(join).fold(outcome, Result::and)
    })
}

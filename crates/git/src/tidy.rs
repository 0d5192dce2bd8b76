//! Keeping the store quick as it grows. Nothing here drops an object.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{At, Result};
use crate::files::{self, Baton};
use crate::pool::remove_all;
use crate::program::{Git, LONG_DEADLINE};
use crate::store::Store;

const PINS_BETWEEN_LOOKS: usize = 64;
const MAX_LOOSE_PINS: usize = 2000;
const MAX_PACK_FILES: usize = 150;
/// No git command of the hub's runs for this long, so an older scratch folder was left by a crash.
const SCRATCH_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(crate) struct Upkeep {
    pins: AtomicUsize,
}

impl Upkeep {
    /// Now and then, starts tidying in the background if the store has grown untidy.
    pub fn count_pin(&self, dir: &Path) {
        let count = |folder: &str| fs::read_dir(dir.join(folder)).map_or(0, Iterator::count);
        if self.pins.fetch_add(1, Ordering::Relaxed).is_multiple_of(PINS_BETWEEN_LOOKS)
            && (count("refs/pins") > MAX_LOOSE_PINS || count("objects/pack") > MAX_PACK_FILES)
        {
            let dir = dir.to_owned();
            // A failure costs only speed, and `Store::tidy` reports it.
            std::thread::spawn(move || tidy(&dir, Duration::ZERO));
        }
    }
}

impl Store {
    /// Gathers loose objects, small packs and refs into a few files. Every snapshot stays.
    /// It is safe beside any other work, and also runs by itself as the store grows.
    pub fn tidy(&self) -> Result<()> {
        tidy(&self.dir, LONG_DEADLINE)
    }
}

/// While it is held, no object or ref moves to another file.
pub(crate) fn baton(dir: &Path, patience: Duration) -> Result<Baton> {
    Baton::take(&dir.join("moves/tidy.baton"), patience)
}

fn tidy(dir: &Path, patience: Duration) -> Result<()> {
    let baton = baton(dir, patience)?;
    // Only the holder of the baton makes these, so any that are here now were left by a power cut.
    files::remove(&dir.join("packed-refs.lock"))?;
    files::remove(&dir.join("packed-refs.new"))?;
    let git = |args: &[&str]| Git::new(args).git_dir(dir).holding(&baton).deadline(LONG_DEADLINE);
    git(&["pack-refs", "--all"]).run()?;
    // A geometric repack takes every object, reachable or not, and leaves the large packs alone.
    git(&["repack", "-q", "-d", "-n", "--geometric=2", "--no-write-bitmap-index", "--threads=1"]).run()?;

    let scratch = dir.join("scratch");
    for entry in fs::read_dir(&scratch).at(&scratch)?.flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(SCRATCH_LIFE) {
            remove_all(&entry.path())?;
        }
    }
    Ok(())
}

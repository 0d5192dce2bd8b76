//! Naming the files from which a store that is in use can be rebuilt.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{At, Result};
use crate::program::LONG_DEADLINE;
use crate::store::Store;
use crate::{files, tidy};

/// Objects are written before the refs that name them, so they are read after those.
const PARTS: [&str; 5] = ["HEAD", "config", "packed-refs", "refs", "objects"];

impl Store {
    /// Calls `copy` with each file and folder of the store in `dir`. A file may be gone by then, and is not needed.
    pub fn copy_out(dir: &Path, mut copy: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
        if !dir.join("HEAD").exists() {
            return Ok(());
        }
        fs::create_dir_all(dir.join("moves")).at(dir)?;
        let _still = tidy::baton(dir, LONG_DEADLINE)?;
        let mut pending: Vec<PathBuf> = PARTS.iter().rev().map(|part| dir.join(part)).collect();
        while let Some(path) = pending.pop() {
            copy(&path).at(&path)?;
            let entries = files::found(fs::read_dir(&path)).at(&path)?.into_iter().flatten();
            let entries = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<BTreeSet<_>>>().at(&path)?;
            pending.extend(entries.iter().filter(|entry| is_finished(entry, &entries)).cloned());
        }
        Ok(())
    }
}

fn is_finished(path: &Path, listed: &BTreeSet<PathBuf>) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lacks_its_pack = name.starts_with("pack-") && !listed.contains(&path.with_extension("pack"));
    !(name.starts_with(".tmp") || name.starts_with("tmp_") || lacks_its_pack)
}

//! Rewrites what set-up made in one checkout, so that it names another.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;

use crate::seal::Folders;

/// A larger file is data or a library, and is copied unread.
const MOST_READ_BYTES: u64 = 32 << 20;
/// Python trusts its cache by a source's size and second, and a rewrite may leave the size the same.
const SURELY_LATER: Duration = Duration::from_secs(2);

pub struct Relocation<'a> {
    /// Each old path, and what it becomes.
    moves: [(&'a [u8], &'a [u8]); 2],
    /// A cache's entries for the old path are never asked for again, so they do no harm.
    is_cache: bool,
}

impl<'a> Relocation<'a> {
    pub fn new(from: &'a Folders, to: &'a Folders) -> Self {
        let moves = [(&from.work, &to.work), (&from.home, &to.home)];
        Self {
            moves: moves.map(|(old, new)| (old.as_os_str().as_bytes(), new.as_os_str().as_bytes())),
            is_cache: false,
        }
    }

    pub fn for_caches(self) -> Self {
        Self { is_cache: true, ..self }
    }

    pub fn apply(&self, text: &[u8]) -> Vec<u8> {
        self.moves.iter().fold(text.to_vec(), |text, (old, new)| text.replace(old, new))
    }

    /// Fails for a binary file that names the old checkout, since it may load from there.
    pub fn copy(&self, old: &Path, new: &Path, mut modified: SystemTime) -> io::Result<()> {
        let (mut source, mut file, mut bytes) = (File::open(old)?, File::create_new(new)?, Vec::new());
        let found = fs::metadata(old)?;
        // Python corrects the path in a compiled module when it loads one.
        if found.len() <= MOST_READ_BYTES && old.extension().is_none_or(|extension| extension != "pyc") {
            source.read_to_end(&mut bytes)?;
        }
        if self.moves.iter().any(|(old, _)| bytes.contains_str(old)) {
            if !bytes.contains(&0) {
                (bytes, modified) = (self.apply(&bytes), modified + SURELY_LATER);
            } else if !self.is_cache {
                return Err(io::Error::other(format!("{} is tied to the folder in which it was made", old.display())));
            }
        }
        file.write_all(&bytes)?;
        io::copy(&mut source, &mut file)?;
        file.set_modified(modified)?;
        file.set_permissions(found.permissions())
    }
}

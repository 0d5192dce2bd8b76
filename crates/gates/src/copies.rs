//! The `copy` files: ignored files of the user's checkout that every checkout needs.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use metacore_contracts::{CommitId, RepoPath, Scope};
use metacore_git::Store;
use metacore_sandbox::{read_untrusted, secrets_in, write_untrusted};

use crate::error::{Error, Result};

const MOST_BYTES: u64 = 256 << 20;

#[derive(Default, Hash)]
pub struct Copies(Vec<(PathBuf, Vec<u8>, u32)>);

impl Copies {
    /// Each entry is a file or a folder.
    pub fn read(user_checkout: Option<&Path>, entries: &[String]) -> Result<Self> {
        Scope::new(entries)?;
        let (mut files, mut room) = (Vec::new(), MOST_BYTES);
        for entry in entries {
            let mut read = || {
                let root = user_checkout.ok_or_else(|| io::Error::other("this repository has no local checkout"))?;
                let mut pending = vec![Path::new(entry).components().collect::<PathBuf>()];
                while let Some(path) = pending.pop() {
                    let found = fs::metadata(root.join(&path))?;
                    if found.is_dir() {
                        for child in fs::read_dir(root.join(&path))? {
                            pending.push(path.join(child?.file_name()));
                        }
                    } else {
                        let bytes = read_untrusted(&root.join(&path).canonicalize()?, room)?;
                        room -= bytes.len() as u64;
                        files.push((
                            path.strip_prefix(".").unwrap_or(&path).to_owned(),
                            bytes,
                            found.permissions().mode(),
                        ));
                    }
                }
                io::Result::Ok(())
            };
            read().map_err(|cause| Error::Copy { entry: entry.clone(), cause: cause.to_string() })?;
        }
        files.sort();
        Ok(Self(files))
    }

    /// Writes them into a checkout of `commit`. A file that the commit has stays, since that is what would merge.
    pub fn write(&self, store: &Store, commit: CommitId, checkout: &Path) -> Result<()> {
        for (path, bytes, mode) in &self.0 {
            let is_tracked = |path: &Path| store.entry_id(commit, &RepoPath(path.as_os_str().as_bytes().into()));
            let is_no_folder = |above: &Path| fs::symlink_metadata(checkout.join(above)).is_ok_and(|it| !it.is_dir());
            if is_tracked(path)?.is_none() && !path.ancestors().skip(1).any(is_no_folder) {
                write_untrusted(checkout, path, bytes)
                    .and_then(|written| fs::set_permissions(written, Permissions::from_mode(*mode)))
                    .map_err(Error::at(checkout))?;
            }
        }
        Ok(())
    }

    /// The values of `NAME=value` lines whose names look secret, which output must not show.
    pub fn secrets(&self) -> Vec<String> {
        let lines = self.0.iter().filter_map(|(_, bytes, _)| str::from_utf8(bytes).ok()).flat_map(str::lines);
        let pairs = lines.filter_map(|line| line.trim_start_matches("export ").split_once('='));
        secrets_in(
            pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned())),
        )
    }
}

//! File operations for folders that an agent has written, where any entry may be a link, a FIFO or mode 000.
//!
//! Reading is safe while the agent runs. The others are for when its tree has ended.

use std::ffi::{CStr, CString};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

const OWNER_ONLY: u32 = 0o700;

/// Opens a regular file for reading. It follows no link at `path` itself, and never blocks.
pub fn open_untrusted(path: &Path) -> io::Result<File> {
    let not_regular = || io::Error::new(ErrorKind::InvalidInput, "it is not a regular file");
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(not_regular()),
        opened => File::from(opened?),
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_regular()) }
}

/// The contents of what [`open_untrusted`] opens. It fails with [`ErrorKind::FileTooLarge`] beyond `max_bytes`.
pub fn read_untrusted(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_untrusted(path)?.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {max_bytes} bytes")));
    }
    Ok(bytes)
}

/// Makes `root` and each step of `below` a real, usable folder, replacing whatever else is there.
pub fn make_dir_untrusted(root: &Path, below: &Path) -> io::Result<PathBuf> {
    let make = |path: &Path| match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() && found.permissions().mode() & OWNER_ONLY == OWNER_ONLY => Ok(()),
        Ok(found) if found.is_dir() => fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY)),
        Ok(_) => fs::remove_file(path).and_then(|()| DirBuilder::new().mode(OWNER_ONLY).create(path)),
        Err(_) => DirBuilder::new().mode(OWNER_ONLY).recursive(true).create(path),
    };
    let mut path = root.to_owned();
    make(&path)?;
    for step in below {
        path.push(step);
        make(&path)?;
    }
    Ok(path)
}

/// Makes `file`, relative to `root`, a regular file with these contents that only its owner can read.
pub fn write_untrusted(root: &Path, file: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    make_dir_untrusted(root, file.parent().unwrap_or(Path::new("")))?;
    let path = root.join(file);
    if !read_untrusted(&path, bytes.len() as u64).is_ok_and(|found| found == bytes) {
        remove_untrusted(&path)?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?.write_all(bytes)?;
    }
    Ok(path)
}

/// Removes a file, or a tree of any depth and with any modes. An absent one is fine.
pub fn remove_untrusted(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        found if !found.as_ref().is_ok_and(fs::Metadata::is_dir) => return fs::remove_file(path),
        _ => {}
    }
    // One open folder and no recursion: a deep tree must exhaust neither descriptors nor the stack.
    let mut folder = enter(rustix::fs::CWD, &CString::new(path.as_os_str().as_encoded_bytes())?)?;
    let mut pending = vec![remove_files(&folder)?];
    while let Some(siblings) = pending.last() {
        if let Some(next) = siblings.last() {
            folder = enter(folder.as_fd(), next)?;
            pending.push(remove_files(&folder)?);
        } else {
            pending.pop();
            if let Some(emptied) = pending.last_mut().and_then(Vec::pop) {
                folder = open_folder(folder.as_fd(), c"..")?;
                rustix::fs::unlinkat(&folder, emptied, AtFlags::REMOVEDIR)?;
            }
        }
    }
    fs::remove_dir(path)
}

fn open_folder(parent: BorrowedFd<'_>, name: &CStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

fn enter(parent: BorrowedFd<'_>, name: &CStr) -> rustix::io::Result<OwnedFd> {
    let folder = open_folder(parent, name).or_else(|error| {
        if error != rustix::io::Errno::ACCESS {
            return Err(error);
        }
        rustix::fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
        open_folder(parent, name)
    })?;
    rustix::fs::fchmod(&folder, Mode::RWXU)?;
    Ok(folder)
}

/// Returns the names of the folders that are left.
fn remove_files(folder: &OwnedFd) -> rustix::io::Result<Vec<CString>> {
    let mut folders = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let kind = match entry.file_type() {
            FileType::Unknown => {
                FileType::from_raw_mode(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
            }
            kind => kind,
        };
        if kind != FileType::Directory {
            rustix::fs::unlinkat(folder, name, AtFlags::empty())?;
        } else if name != c"." && name != c".." {
            folders.push(name.to_owned());
        }
    }
    Ok(folders)
}

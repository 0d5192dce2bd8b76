//! A folder that a hostile program may have written, or still be writing.
//!
//! Every step names one entry of an open folder and follows no link, so nothing outside can be
//! read or changed through it. No step blocks on a FIFO or gives up at a missing permission.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::error::{At, Result};
use crate::files::found;
use crate::tree::{self, Shape};

const FOLDER_MODE: u32 = 0o755;
/// Deeper folders are moved up before they are removed, to stay within the stack and the open files.
const MAX_REMOVAL_DEPTH: usize = 64;
/// File times come from a clock that lags by up to one tick of the kernel.
const TICK: Duration = Duration::from_millis(20);
/// For file systems that keep whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What is known of a file without reading it. A program can restore a size and an mtime, but not a ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    pub ctime: (i64, u32),
    pub mtime: (i64, u32),
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
}

impl From<fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(stat: fs::Stat) -> Self {
        Self {
            ctime: (stat.st_ctime as i64, stat.st_ctime_nsec as u32),
            mtime: (stat.st_mtime as i64, stat.st_mtime_nsec as u32),
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
        }
    }
}

impl Stat {
    fn file_type(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    /// `None` for what git cannot hold, such as a FIFO.
    pub fn shape(&self) -> Option<Shape> {
        match self.file_type() {
            FileType::RegularFile if self.mode & 0o100 == 0 => Some(Shape::Blob),
            FileType::RegularFile => Some(Shape::BlobExecutable),
            FileType::Symlink => Some(Shape::Link),
            FileType::Directory => Some(Shape::Tree),
            _ => None,
        }
    }

    /// Whether any change after `moment` is sure to give another ctime.
    pub fn is_settled_at(&self, moment: SystemTime) -> bool {
        let tick = if self.ctime.1 == 0 { COARSE_TICK } else { TICK };
        UNIX_EPOCH + Duration::new(self.ctime.0.max(0) as u64, self.ctime.1) + tick < moment
    }
}

pub struct Dir {
    fd: OwnedFd,
    /// As it was when opened.
    pub stat: Stat,
}

pub struct Listed {
    pub name: Vec<u8>,
    pub is_dir: bool,
}

impl Dir {
    /// Opens a folder that only the hub writes.
    pub fn trusted(path: &Path) -> io::Result<Self> {
        Self::new(fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
    }

    fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { stat: fs::fstat(&fd)?.into(), fd })
    }

    /// `None` when there is no such entry, or it is a link.
    fn open_entry(&self, name: &[u8], flags: OFlags) -> io::Result<Option<OwnedFd>> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = || fs::openat(&self.fd, name, flags, Mode::empty());
        match open() {
            Err(Errno::ACCESS) => found(self.allow_reading(name).and_then(|()| open())),
            Err(Errno::LOOP | Errno::NXIO) => Ok(None),
            opened => found(opened),
        }
    }

    #[cfg(target_os = "linux")]
    fn allow_reading(&self, name: &[u8]) -> rustix::io::Result<()> {
        use std::os::fd::AsRawFd;
        // Linux's chmod always follows a link, so the entry is pinned first and named by its descriptor.
        let pinned = fs::openat(&self.fd, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        fs::chmod(format!("/proc/self/fd/{}", pinned.as_raw_fd()), readable_mode(&fs::fstat(&pinned)?)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn allow_reading(&self, name: &[u8]) -> rustix::io::Result<()> {
        let mode = readable_mode(&fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW)?)?;
        fs::chmodat(&self.fd, name, mode, AtFlags::SYMLINK_NOFOLLOW)
    }

    /// `None` when the entry is not a folder.
    pub fn enter(&self, name: &[u8]) -> io::Result<Option<Self>> {
        let Some(mut dir) = self.open_entry(name, OFlags::DIRECTORY)?.map(Self::new).transpose()? else {
            return Ok(None);
        };
        if dir.stat.mode & 0o100 == 0 {
            dir.set_mode(dir.stat.mode | 0o500)?;
        }
        Ok(Some(dir))
    }

    /// A folder at `name` with ordinary permissions, in place of whatever else was there.
    pub fn enter_or_make(&self, name: &[u8]) -> io::Result<Self> {
        match self.enter(name)? {
            Some(dir) => dir.writable(),
            None => self.unlink(name).and_then(|()| self.make(name)),
        }
    }

    pub fn make(&self, name: &[u8]) -> io::Result<Self> {
        fs::mkdirat(&self.fd, name, Mode::from_raw_mode(FOLDER_MODE as _))?;
        self.enter(name)?.ok_or(io::ErrorKind::NotFound)?.writable()
    }

    pub fn writable(mut self) -> io::Result<Self> {
        if self.stat.mode & 0o1777 != FOLDER_MODE {
            self.set_mode(FOLDER_MODE)?;
        }
        Ok(self)
    }

    fn set_mode(&mut self, mode: u32) -> io::Result<()> {
        fs::fchmod(&self.fd, Mode::from_raw_mode(mode as _))?;
        self.stat = self.stat_now()?;
        Ok(())
    }

    pub fn stat_now(&self) -> io::Result<Stat> {
        Ok(fs::fstat(&self.fd)?.into())
    }

    pub fn stat(&self, name: &[u8]) -> io::Result<Option<Stat>> {
        Ok(found(fs::statat(&self.fd, name, AtFlags::SYMLINK_NOFOLLOW))?.map(Stat::from))
    }

    pub fn list(&self) -> io::Result<Vec<Listed>> {
        let mut listed = Vec::new();
        for entry in fs::Dir::read_from(self.fd.as_fd())? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            let is_dir = match entry.file_type() {
                _ if matches!(name, b"." | b"..") => continue,
                FileType::Unknown => self.stat(name)?.is_some_and(|stat| stat.shape() == Some(Shape::Tree)),
                known => known == FileType::Directory,
            };
            listed.push(Listed { name: name.to_vec(), is_dir });
        }
        Ok(listed)
    }

    /// A regular file's content, with its state from before it was read. Fails above `limit` bytes.
    pub fn read(&self, name: &[u8], limit: u64) -> io::Result<Option<(Stat, Vec<u8>)>> {
        let Some(fd) = self.open_entry(name, OFlags::RDONLY)? else { return Ok(None) };
        let stat = Stat::from(fs::fstat(&fd)?);
        if stat.file_type() != FileType::RegularFile {
            return Ok(None);
        } else if stat.size > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut content = Vec::with_capacity(stat.size as usize);
        File::from(fd).take(stat.size).read_to_end(&mut content)?;
        Ok(Some((stat, content)))
    }

    /// What git would store for the entry, which `stat` describes: a file's bytes or a link's target.
    pub fn content(&self, name: &[u8], stat: Stat, limit: u64) -> io::Result<Option<(Stat, Vec<u8>)>> {
        match stat.file_type() {
            FileType::Symlink => {
                Ok(found(fs::readlinkat(&self.fd, name, Vec::new()))?.map(|to| (stat, to.into_bytes())))
            }
            _ => self.read(name, limit),
        }
    }

    /// Makes a new file or link. It never writes into an old one, which might be a hard link.
    pub fn create(&self, name: &[u8], shape: Shape, content: &[u8]) -> io::Result<Stat> {
        if shape == Shape::Link {
            fs::symlinkat(content, &self.fd, name)?;
            return Ok(self.stat(name)?.ok_or(io::ErrorKind::NotFound)?);
        }
        let mode = Mode::from_raw_mode(if shape == Shape::BlobExecutable { 0o777 } else { 0o666 });
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.fd, name, flags, mode)?);
        file.write_all(content)?;
        Ok(fs::fstat(&file)?.into())
    }

    pub fn unlink(&self, name: &[u8]) -> io::Result<()> {
        found(fs::unlinkat(&self.fd, name, AtFlags::empty())).map(drop)
    }

    pub fn remove(&self, name: &[u8]) -> io::Result<()> {
        self.remove_except(name, name, &|_| false).map(drop)
    }

    /// Removes the entry at `path` and all below it, but for paths that are kept. Says whether it is gone.
    pub fn remove_except(&self, name: &[u8], path: &[u8], keep: &dyn Fn(&[u8]) -> bool) -> io::Result<bool> {
        let mut removal = Removal { top: self, keep, lifted: Vec::new() };
        let gone = removal.remove(self, name, path, 0)?;
        removal.keep = &|_| false;
        while let Some(name) = removal.lifted.pop() {
            removal.remove(self, &name, b"", 0)?;
        }
        Ok(gone)
    }
}

/// A file with several names may be someone else's too, so its mode is left alone.
fn readable_mode(stat: &fs::Stat) -> rustix::io::Result<Mode> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => Ok(Mode::from_raw_mode(stat.st_mode) | Mode::RUSR | Mode::XUSR),
        FileType::RegularFile if stat.st_nlink == 1 => Ok(Mode::from_raw_mode(stat.st_mode) | Mode::RUSR),
        _ => Err(Errno::ACCESS),
    }
}

struct Removal<'a> {
    top: &'a Dir,
    keep: &'a dyn Fn(&[u8]) -> bool,
    lifted: Vec<Vec<u8>>,
}

impl Removal<'_> {
    fn remove(&mut self, parent: &Dir, name: &[u8], path: &[u8], depth: usize) -> io::Result<bool> {
        if (self.keep)(path) {
            return Ok(false);
        }
        let Err(refusal) = parent.unlink(name) else { return Ok(true) };
        let dir = parent.enter(name)?.ok_or(refusal)?.writable()?;
        if depth == MAX_REMOVAL_DEPTH {
            let lifted = format!(".metacore-removing-{}", dir.stat.inode).into_bytes();
            fs::renameat(&parent.fd, name, &self.top.fd, &lifted)?;
            self.lifted.push(lifted);
            return Ok(true);
        }
        let mut emptied = true;
        for entry in dir.list()? {
            emptied &= self.remove(&dir, &entry.name, &tree::join(path, &entry.name), depth + 1)?;
        }
        if emptied {
            fs::unlinkat(&parent.fd, name, AtFlags::REMOVEDIR)?;
        }
        Ok(emptied)
    }
}

/// Removes whatever is at `path`, with any modes and at any depth. Absent is fine.
pub fn remove_all(path: &Path) -> Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    Dir::trusted(parent).and_then(|parent| parent.remove(name.as_bytes())).at(path)
}

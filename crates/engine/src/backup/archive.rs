//! A backup's file: a tar archive of plain files and folders, followed by its SHA-256 in hex.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tempfile::{NamedTempFile, TempDir};

const SUM_BYTES: u64 = 64;
const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

pub fn private_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(PRIVATE_FOLDER)).tempdir_in(parent)
}

/// A folder that does not exist has nothing in it.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn sum(mut bytes: impl Read) -> io::Result<String> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match bytes.read(&mut chunk)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            read => hasher.update(&chunk[..read]),
        }
    }
}

fn header(kind: EntryType, size: u64, modified: i64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(if kind.is_dir() { PRIVATE_FOLDER } else { PRIVATE_FILE });
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header.set_mtime(modified.try_into().unwrap_or(0));
    header
}

/// Until it is finished, it is a private file under a passing name.
pub struct Writer {
    root: PathBuf,
    tar: tar::Builder<BufWriter<NamedTempFile>>,
}

impl Writer {
    /// An archive in `folder`, of things under `root`.
    pub fn new(root: &Path, folder: &Path) -> io::Result<Self> {
        let file = tempfile::Builder::new().prefix(".metacore-backup").tempfile_in(folder)?;
        Ok(Self { root: root.to_owned(), tar: tar::Builder::new(BufWriter::new(file)) })
    }

    /// Adds a file, or a folder without its content. One that has gone meanwhile is passed over.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        self.add_as(path, path)
    }

    pub fn add_as(&mut self, source: &Path, path: &Path) -> io::Result<()> {
        let name = path.strip_prefix(&self.root).map_err(io::Error::other)?;
        let file = match File::open(source) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", source.display())))?,
        };
        let found = file.metadata()?;
        if found.is_dir() {
            return self.tar.append_data(&mut header(EntryType::Directory, 0, found.mtime()), name, io::empty());
        }
        // A log may grow or be cut while it is read, and an entry must have the size that its header gives.
        let content = file.chain(io::repeat(b'\n')).take(found.len());
        self.tar.append_data(&mut header(EntryType::Regular, found.len(), found.mtime()), name, content)
    }

    pub fn add_all(&mut self, folder: &Path, wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        list(folder)?.iter().filter(|path| wanted(path)).try_for_each(|path| self.add(path))
    }

    pub fn add_text(&mut self, name: &str, text: &[u8]) -> io::Result<()> {
        let mut header = header(EntryType::Regular, text.len() as u64, (crate::now().0 / 1000).cast_signed());
        self.tar.append_data(&mut header, name, text)
    }

    /// Makes it `path`, whole and durably, and returns its size.
    pub fn finish(self, path: &Path) -> io::Result<u64> {
        let mut file = self.tar.into_inner()?.into_inner()?;
        let sum = sum(file.reopen()?)?;
        file.write_all(sum.as_bytes())?;
        file.as_file().sync_all()?;
        let size = file.persist_noclobber(path)?.metadata()?.len();
        File::open(path.parent().unwrap_or(path))?.sync_all().map(|()| size)
    }
}

/// Unpacks `file` into the empty folder `root`, durably and for its owner alone.
pub fn unpack(mut file: File, root: &Path) -> io::Result<()> {
    let damaged = |why| io::Error::new(ErrorKind::InvalidData, why);
    let (length, mut written) = (file.metadata()?.len().saturating_sub(SUM_BYTES), Vec::new());
    let found = sum((&file).take(length))?;
    file.read_to_end(&mut written)?;
    if written != found.as_bytes() {
        return Err(damaged("it is damaged, cut short, or not a backup"));
    }
    file.rewind()?;
    let mut folders = std::collections::BTreeSet::new();
    for entry in tar::Archive::new(BufReader::new(file)).entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        if !name.components().all(|part| matches!(part, Component::Normal(_))) || !(kind.is_file() || kind.is_dir()) {
            return Err(damaged("it holds a link, or a path outside the hub's home"));
        }
        let path = root.join(name);
        let folder = path.parent().filter(|_| kind.is_file()).unwrap_or(&path);
        DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)?;
        folders.extend(folder.ancestors().take_while(|folder| folder.starts_with(root)).map(Path::to_owned));
        if kind.is_file() {
            let mut copy = OpenOptions::new().write(true).create_new(true).mode(PRIVATE_FILE).open(&path)?;
            io::copy(&mut entry, &mut copy)?;
            copy.sync_all()?;
        }
    }
    folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())
}

//! Line endings and filters. The hub works out which files they leave alone, and git converts the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use gix::ObjectId;
use gix::attrs::search::{MetadataCollection, Outcome};
use gix::attrs::{Search, StateRef};
use gix::glob::pattern::Case;
use gix::glob::search::pattern::List;
use gix::objs::Kind;
use metacore_contracts::RepoPath;

use crate::error::{At, Error, Result};
use crate::files::{self, as_path};
use crate::objects::{Objects, hash};
use crate::program::{Git, LONG_DEADLINE};
use crate::settings::Settings;
use crate::store::Store;
use crate::tree::{self, Item};

pub const FILE: &[u8] = b".gitattributes";
/// Git passes over a larger file too.
pub const MAX_ATTRIBUTES_BYTES: u64 = 100 << 20;
const CONVERTING: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];

/// The `.gitattributes` files in force, by folder. A folder sorts before those inside it.
pub type AttributeFiles = BTreeMap<Vec<u8>, Arc<Vec<u8>>>;

pub struct Attributes {
    settings: Arc<Settings>,
    files: AttributeFiles,
    search: Search,
    names: MetadataCollection,
    /// False when no file at all can be converted, as in most repositories.
    matter: bool,
}

/// What may happen to one file between the disk and the store.
#[derive(Default)]
pub struct Conversion {
    pub filter: Option<String>,
    /// `ident` or an encoding.
    rewrites: bool,
    line_endings: LineEndings,
    crlf_on_disk: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum LineEndings {
    #[default]
    Kept,
    Normalised,
    /// Normalised unless the committed file has CRLF already.
    Auto,
}

impl Conversion {
    pub fn may_change_on_checkout(&self) -> bool {
        self.filter.is_some() || self.rewrites || self.crlf_on_disk
    }

    pub fn may_change_on_commit(
        &self,
        content: &[u8],
        committed: impl FnOnce() -> Result<Arc<Vec<u8>>>,
    ) -> Result<bool> {
        Ok(match self.line_endings {
            _ if self.filter.is_some() || self.rewrites => true,
            LineEndings::Kept => false,
            LineEndings::Normalised => content.contains_str("\r\n"),
            LineEndings::Auto => content.contains_str("\r\n") && !committed()?.contains_str("\r\n"),
        })
    }
}

impl Attributes {
    pub fn new(settings: Arc<Settings>, files: AttributeFiles) -> Result<Self> {
        let mut names = MetadataCollection::default();
        let mut search =
            Search::new_globals(None::<PathBuf>, &mut Vec::new(), &mut names).map_err(Error::unreadable)?;
        let mut matter = settings.flag("core.autocrlf") == Some(true);
        let in_tree = files.iter().map(|(folder, bytes)| (folder.as_slice(), bytes.as_slice()));
        let (global, local) = ((&b""[..], &settings.global_attributes[..]), (&b""[..], &settings.local_attributes[..]));
        for (folder, bytes) in [global].into_iter().chain(in_tree).chain([local]) {
            matter |= CONVERTING.iter().any(|name| bytes.contains_str(name));
            let source = as_path(&tree::join(folder, FILE)).to_owned();
            let list = List::from_bytes(bytes, source, Some(Path::new("")), gix::attrs::search::Attributes);
            search.add_pattern_list(list.map_err(Error::unreadable)?, &mut names, folder.is_empty());
        }
        Ok(Self { settings, files, search, names, matter })
    }

    /// Those of the tree `root` that bear on `paths`.
    pub fn of_paths<'a>(store: &Store, root: ObjectId, paths: impl Iterator<Item = &'a RepoPath>) -> Result<Self> {
        let mut files = AttributeFiles::new();
        for folder in paths.flat_map(|path| tree::ancestors(&path.0)).collect::<BTreeSet<_>>() {
            let item = tree::lookup(&store.objects, root, &tree::join(folder, FILE))?;
            if let Some(file) = item.filter(|item| item.is_file()) {
                files.insert(folder.to_vec(), store.objects.blob(file.id)?);
            }
        }
        Self::new(store.settings()?, files)
    }

    /// Differs whenever some file might be written differently.
    pub fn fingerprint(&self) -> Result<ObjectId> {
        let Settings { global_attributes, local_attributes, .. } = &*self.settings;
        let settings = self.settings.conversion_settings();
        let mut parts = vec![settings.as_bytes(), global_attributes, local_attributes];
        parts.extend(self.files.iter().flat_map(|(folder, bytes)| [folder.as_slice(), bytes]));
        let ids: Result<Vec<_>> = parts.into_iter().map(|part| Ok(hash(Kind::Blob, part)?.to_string())).collect();
        hash(Kind::Blob, ids?.concat().as_bytes())
    }

    pub fn conversion(&self, path: &[u8]) -> Conversion {
        if !self.matter {
            return Conversion::default();
        }
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.names, CONVERTING);
        self.search.pattern_matching_relative_path(path.as_bstr(), Case::Sensitive, Some(false), &mut outcome);
        let mut states = outcome.iter_selected().map(|found| found.assignment.state);
        let [text, crlf, eol, filter, ident, encoding] =
            CONVERTING.map(|_| states.next().unwrap_or(StateRef::Unspecified));
        let is = |state: StateRef<'_>, value: &str| state.as_bstr().is_some_and(|found| found == value);

        let text = if text.is_unspecified() { crlf } else { text };
        let has_eol = is(eol, "lf") || is(eol, "crlf");
        let line_endings = match text {
            StateRef::Unset => LineEndings::Kept,
            _ if is(text, "auto") => LineEndings::Auto,
            _ if text.is_set() || has_eol => LineEndings::Normalised,
            _ if self.settings.flag("core.autocrlf") == Some(true) => LineEndings::Auto,
            _ => LineEndings::Kept,
        };
        let crlf_by_default = match self.settings.text("core.autocrlf") {
            Some("input") => false,
            _ => self.settings.flag("core.autocrlf") == Some(true) || self.settings.text("core.eol") == Some("crlf"),
        };
        Conversion {
            filter: filter.as_bstr().map(ToString::to_string).filter(|driver| self.settings.has_filter(driver)),
            rewrites: ident.is_set() || encoding.as_bstr().is_some(),
            line_endings,
            crlf_on_disk: line_endings != LineEndings::Kept && (is(eol, "crlf") || !has_eol && crlf_by_default),
        }
    }

    pub fn desk<'a>(&self, store: &'a Store) -> Result<Desk<'a>> {
        let desk = Desk { store, scratch: store.scratch()? };
        let work_tree = desk.path("tree");
        std::fs::create_dir(&work_tree).at(&work_tree)?;
        for (folder, bytes) in &self.files {
            let path = tree::join(folder, FILE);
            if !path.split_str("/").all(tree::is_safe_name) {
                return Err(Error::UnsafePath(RepoPath(path)));
            }
            files::write_with_parents(&work_tree.join(as_path(&path)), bytes)?;
        }
        Ok(desk)
    }
}

/// A work tree that holds only attributes. The user's filters and merge drivers run here, where
/// no script or settings file that an agent wrote can be found by a relative path.
pub struct Desk<'a> {
    store: &'a Store,
    scratch: tempfile::TempDir,
}

impl Desk<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn git(&self, args: &[&str]) -> Git {
        let git = self.store.git_as_user(args).work_tree(&self.path("tree")).env("GIT_INDEX_FILE", self.path("index"));
        let git = git.set("core.sparseCheckout", "false").set("core.splitIndex", "false");
        git.env("GIT_ATTR_NOSYSTEM", "1").deadline(LONG_DEADLINE)
    }

    /// Stores `content` as git would commit it at `path`.
    pub fn clean(&self, path: &[u8], content: &[u8]) -> Result<ObjectId> {
        self.git(&["hash-object", "-w", "--stdin", "--path"]).arg(as_path(path)).input(content).id()
    }

    /// Converts files as git would check them out, for `smudged` to read.
    pub fn smudge(&self, files: &[(Vec<u8>, Item)]) -> Result<()> {
        let row = |(path, item): &(Vec<u8>, Item)| [format!("100644 {}\t", item.id).as_bytes(), path, b"\0"].concat();
        let rows: Vec<u8> = files.iter().flat_map(row).collect();
        self.git(&["update-index", "-z", "--index-info"]).input(&rows).run()?;
        self.git(&["checkout-index", "--all", "--force", "--prefix"]).arg(self.path("out/")).run().map(drop)
    }

    pub fn smudged(&self, path: &[u8]) -> Result<Vec<u8>> {
        std::fs::read(self.path("out").join(as_path(path))).at(as_path(path))
    }
}

/// Whether `new` has a line, which `old` lacks, that lets a file's text on disk differ from its blob.
/// LFS is exempt: what it checks out is the content that was committed.
pub fn adds_rewriting(old: &[u8], new: &[u8]) -> bool {
    let known: HashSet<_> = old.lines().map(<[u8]>::trim_ascii).collect();
    let rewrites = |word: &[u8]| {
        word == b"ident"
            || word.starts_with(b"working-tree-encoding=")
            || word.starts_with(b"filter=") && word != b"filter=lfs"
    };
    let mut added = new.lines().map(<[u8]>::trim_ascii).filter(|line| !line.starts_with(b"#") && !known.contains(line));
    added.any(|line| line.split(u8::is_ascii_whitespace).skip(1).any(rewrites))
}

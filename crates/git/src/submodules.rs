//! Submodules. Their commits are fetched into the store, and checked out from it like any other.

use std::collections::HashMap;
use std::ffi::OsString;

use bstr::ByteSlice;
use gix::ObjectId;
use metacore_contracts::{CommitId, RepoPath};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::objects::commit_id;
use crate::source::Source;
use crate::store::Store;
use crate::tree::{self, Item, Shape};

const MAX_NESTING: usize = 16;

/// Where the target says that each submodule lives. A change under review is never asked.
#[derive(Default)]
pub(crate) struct Urls(Mutex<HashMap<RepoPath, String>>);

impl Store {
    /// Fetches every submodule that `commit` declares, but for those marked `update = none`.
    pub(crate) fn fetch_submodules(&self, commit: CommitId) -> Result<()> {
        let settings = self.settings()?;
        let url = match &self.source {
            Source::Path(path) => {
                settings.text("remote.origin.url").map_or_else(|| path.display().to_string(), String::from)
            }
            Source::Url(url) => url.clone(),
        };
        self.fetch_nested(commit, b"", &url, 0)
    }

    fn fetch_nested(&self, commit: CommitId, folder: &[u8], own_url: &str, nesting: usize) -> Result<()> {
        let Some(modules) = self.item(commit, b".gitmodules")?.filter(|item| item.is_file()) else { return Ok(()) };
        if nesting > MAX_NESTING {
            return Err(Error::TooDeep);
        }
        let listing =
            self.git(&["config", "--list", "-z", "--no-includes", "--blob", &modules.id.to_string()]).run()?;
        let values: HashMap<_, _> =
            listing.split_str("\0").filter_map(|setting| setting.split_once_str("\n")).collect();
        for (key, path) in &values {
            let Some(section) = key.strip_suffix(b".path").filter(|key| key.starts_with(b"submodule.")) else {
                continue;
            };
            let value =
                |name: &str| values.get(&[section, name.as_bytes()].concat()[..]).map(|value| value.to_str_lossy());
            let Some(Item { shape: Shape::Commit, id }) = self.item(commit, path)? else { continue };
            if value(".update").as_deref() == Some("none") {
                continue;
            }
            let (path, url) =
                (RepoPath(tree::join(folder, path)), resolve(own_url, &value(".url").unwrap_or_default()));
            self.submodule_urls.0.lock().insert(path.clone(), url.clone());
            self.obtain_submodule(&path, id)?;
            self.fetch_nested(commit_id(id), &path.0, &url, nesting + 1)?;
        }
        Ok(())
    }

    /// Gets a submodule's commit from the user's own copies of it, or else from its URL.
    pub(crate) fn obtain_submodule(&self, path: &RepoPath, commit: ObjectId) -> Result<()> {
        if self.is_pinned(commit)? {
            return Ok(());
        }
        let mut places: Vec<(OsString, bool)> = Vec::new();
        if let Some(user) = self.user.as_ref().filter(|_| path.0.split_str("/").all(tree::is_safe_name)) {
            let checked_out = user.work_trees()?.into_iter().map(|tree| tree.root.join(path.as_path()).join(".git"));
            let copies = checked_out.chain([user.git_dir.join("modules").join(path.as_path())]);
            places.extend(copies.filter(|copy| copy.exists()).map(|copy| (copy.into(), true)));
        }
        places.extend(self.submodule_urls.0.lock().get(path).map(|url| (url.into(), false)));

        let failure = |cause| Error::Submodule { path: path.clone(), commit: commit_id(commit), cause };
        let mut last = failure("it is not checked out, and the target gives no URL for it".to_owned());
        for (address, users_own) in places {
            match self.fetch_from(&address, commit, users_own) {
                Ok(()) => return self.pin(commit),
                Err(e) => last = e.meaning(failure),
            }
        }
        Err(last)
    }
}

/// A URL that starts with `./` or `../` is relative to the repository that declares it.
fn resolve(own_url: &str, url: &str) -> String {
    let (mut base, mut separator, mut rest) = (own_url.trim_end_matches('/'), "/", url);
    loop {
        if let Some(after) = rest.strip_prefix("./") {
            rest = after;
        } else if let (Some(after), Some(cut)) = (rest.strip_prefix("../"), base.rfind(['/', ':'])) {
            (base, separator, rest) = (&base[..cut], &base[cut..=cut], after);
        } else {
            return if rest == url { url.to_owned() } else { format!("{base}{separator}{rest}") };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn a_relative_url_starts_from_the_repository_that_declares_it() {
        assert_eq!(resolve("https://example.com/acme/app.git", "../lib.git"), "https://example.com/acme/lib.git");
        assert_eq!(resolve("git@example.com:acme/app", "../../other/lib"), "git@example.com:other/lib");
        assert_eq!(resolve("/srv/app/", "./lib"), "/srv/app/lib");
        assert_eq!(resolve("/srv/app", "https://example.com/lib"), "https://example.com/lib");
    }
}

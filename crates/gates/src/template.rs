//! What a portable set-up last made on a base, from which new checkouts get copies of their own.

use std::path::PathBuf;
use std::{fs, io};

use metacore_sandbox::remove_untrusted;
use parking_lot::RwLock;

use crate::seal::{Folders, Seal};

/// Holds the folders of the checkout in which set-up ran.
const ORIGIN: &str = "origin.json";

/// Its folder, which no confined process can read or write.
pub struct Template(RwLock<PathBuf>);

impl Template {
    pub fn new(folder: PathBuf) -> Self {
        Self(RwLock::new(folder))
    }

    /// Becomes what `seal` covers in `checkout`, in which nothing but set-up on the base may have run.
    pub fn replace(&self, seal: &Seal, checkout: &Folders) -> io::Result<()> {
        let folder = self.0.write();
        let origin = Folders { work: checkout.work.clone(), home: checkout.home.clone(), side: folder.clone() };
        fs::create_dir_all(&*folder)?;
        Seal::discard(&origin)?;
        fs::write(folder.join(ORIGIN), serde_json::to_vec(&origin)?)?;
        let mut own = Seal::new(seal.recipe.clone(), seal.commit);
        own.roots.clone_from(&seal.roots);
        own.take(&origin)
    }

    /// Copies itself into a fresh `checkout` if it `fits`, and says whether it did. An error may leave half of a copy.
    pub fn copy_to(&self, checkout: &Folders, fits: impl Fn(&Seal) -> bool) -> io::Result<bool> {
        let folder = self.0.read();
        let Some(seal) = Seal::load(&folder).filter(fits) else { return Ok(false) };
        let origin = Folders { side: folder.clone(), ..serde_json::from_slice(&fs::read(folder.join(ORIGIN))?)? };
        seal.transplant(&origin, checkout).map(|()| true)
    }

    pub fn discard(&self) -> io::Result<()> {
        remove_untrusted(&self.0.write())
    }
}

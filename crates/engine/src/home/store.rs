//! Choosing the hub's store, and moving a hub from SQLite to PostgreSQL.

use std::sync::Arc;

use metacore_contracts::settings::Settings;
use metacore_core::Fault;
use metacore_store::{Head, Postgres, Sqlite, Store};

use crate::{Error, Home, HomeLock, Result};

fn unreachable(error: metacore_store::Error) -> Error {
    Error::unavailable(format!("cannot open the store: {error}"))
        .hint("check `store` in the operator's config, and that the server runs")
}

fn connect(url: &str) -> Result<Postgres> {
    Postgres::open(url).map_err(unreachable)
}

impl Home {
    pub fn open_store(&self) -> Result<Arc<dyn Store>> {
        let unusable = |error| Error::unavailable(format!("cannot open {}: {error}", self.database().display()));
        Ok(Arc::new(Sqlite::open(&self.database()).map_err(unusable)?))
    }

    /// The store that `settings` name.
    pub fn open_chosen_store(&self, settings: &Settings) -> Result<Arc<dyn Store>> {
        self.require_whole()?;
        let Some(url) = &settings.store else {
            if self.migrated_database().exists() && !self.database().exists() {
                return Err(Error::invalid("this hub has moved to PostgreSQL, and its config names no `store`")
                    .hint(format!("set `store` in {}", self.config().display())));
            }
            return self.open_store();
        };
        if self.database().exists() && self.open_store()?.head()?.seq > 0 {
            let left = format!("`store` names PostgreSQL, and this hub's tasks are in {}", self.database().display());
            return Err(Error::invalid(left).hint("`metacore store migrate` moves them; or move that file away"));
        }
        Ok(Arc::new(connect(url)?))
    }

    /// The store that this hub has, if any. An empty database gets no tables, which would be in `pg_restore`'s way.
    pub(crate) fn open_existing_store(&self, settings: &Settings) -> Result<Option<Arc<dyn Store>>> {
        match &settings.store {
            _ if self.database().exists() => self.open_store().map(Some),
            Some(url) if Postgres::holds_a_hub(url).map_err(unreachable)? => Ok(Some(Arc::new(connect(url)?))),
            _ => Ok(None),
        }
    }

    fn migrated_database(&self) -> std::path::PathBuf {
        self.database().with_added_extension("migrated")
    }

    /// Copies the SQLite store into the empty database at `url`, and sets its file aside. Safe to repeat.
    pub fn migrate_store(&self, _stopped: &HomeLock, url: &str) -> Result<Head> {
        if !self.database().exists() {
            return Err(Error::new(Fault::NotFound, format!("there is no {} to move", self.database().display()))
                .hint("a hub with `store` set uses PostgreSQL from its start"));
        }
        let (source, target) = (Sqlite::open(&self.database())?, connect(url)?);
        let head = source.head()?;
        // An earlier call may have got as far as the commit.
        if target.head()? != head {
            target.import(&source).map_err(|error| {
                let next = match error {
                    metacore_store::Error::NotEmpty => "name an empty database",
                    metacore_store::Error::Broken(_) => "`metacore audit verify` says more",
                    _ => "try again",
                };
                Error::invalid(format!("nothing was moved: {error}")).hint(next)
            })?;
        }
        drop(source);
        std::fs::rename(self.database(), self.migrated_database())?;
        Ok(head)
    }
}

//! Lends the user's subscription login to one turn.
//!
//! The agent gets a copy, never the user's own folder, where it could plant settings. But a provider voids a
//! refresh token once it is used, so a renewal by the agent's program has to reach the user's file, or the user
//! is logged out. Only the token fields go back, only as plain tokens, and only when the login was due.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use metacore_contracts::Timestamp;
use metacore_sandbox::{read_untrusted, remove_untrusted};
use parking_lot::Mutex;
use serde_json::Value;

use crate::stage::Stage;
use crate::{Failure, TurnEnd};

const LARGEST_FILE: u64 = 256 << 10;
/// The programs renew a login up to five minutes before it expires.
const DUE_WITHIN: Duration = Duration::from_secs(10 * 60);
const SHORTEST_TOKEN: usize = 16;

/// Tasks take turns at the user's files.
static WRITING: Mutex<()> = Mutex::new(());

/// How one program stores its login, as JSON.
pub struct Format {
    /// Relative to the program's folder.
    pub file: &'static str,
    /// The one key that is lent, where the file holds the logins to other services too.
    pub only: Option<&'static str>,
    /// JSON pointers to what a renewal changes. Empty where refresh tokens stay valid.
    pub renewed: &'static [&'static str],
    /// When the program will renew it.
    pub expiry: fn(&Value) -> Option<Timestamp>,
}

pub struct Login {
    format: &'static Format,
    users: PathBuf,
    copy: PathBuf,
    /// The user's file as it was last seen.
    known: Value,
    renewed_elsewhere: bool,
}

impl Login {
    /// Lends the login in the user's `folder`, if there is one. With no folder, it takes back an earlier loan.
    pub fn lend(stage: &mut Stage, folder: Option<PathBuf>, format: &'static Format) -> io::Result<bool> {
        let found = folder.and_then(|folder| folder.join(format.file).canonicalize().ok());
        let found = found.and_then(|users| Some((read(&users)?, users)));
        let Some((known, users)) = found.filter(|(known, _)| format.only.is_none_or(|key| known[key].is_object()))
        else {
            // Writing first makes sure that no link lies on the way.
            stage.put(format.file, "")?;
            return remove_untrusted(&stage.own.join(format.file)).map(|()| false);
        };
        let login = Self { format, users, copy: stage.own.join(format.file), known, renewed_elsewhere: false };
        stage.put(format.file, login.lent())?;
        stage.secrets.extend(tokens(&login.known));
        stage.login = Some(login);
        Ok(true)
    }

    fn lent(&self) -> Value {
        self.format.only.map_or_else(|| self.known.clone(), |key| serde_json::json!({key: self.known[key]}))
    }

    /// Passes a renewal on, from the user's file to the copy or back. Returns the new tokens.
    pub fn share_renewal(&mut self) -> Vec<String> {
        if self.format.renewed.is_empty() {
            return Vec::new();
        }
        let _one_at_a_time = WRITING.lock();
        let Some(users) = read(&self.users) else { return Vec::new() };
        if self.format.renewed.iter().any(|field| users.pointer(field) != self.known.pointer(field)) {
            (self.known, self.renewed_elsewhere) = (users, true);
            // If the agent has made its copy unwritable, it only loses its own login.
            let _ = replace(&self.copy, &self.lent());
        } else if let Some(renewed) = self.renewal(users).filter(|renewed| replace(&self.users, renewed).is_ok()) {
            self.known = renewed;
        } else {
            return Vec::new();
        }
        tokens(&self.known)
    }

    /// `users` with the copy's token fields, if those are a renewal of it.
    fn renewal(&self, mut users: Value) -> Option<Value> {
        let expiry = (self.format.expiry)(&users)?;
        if expiry.since(SystemTime::now().into()) > DUE_WITHIN {
            return None;
        }
        let copy = read(&self.copy)?;
        for field in self.format.renewed {
            let Some(old) = users.pointer_mut(field) else { continue };
            let new = copy.pointer(field)?;
            let fits = if old.is_string() { new.as_str().is_some_and(is_token) } else { new.is_u64() };
            *old = fits.then(|| new.clone())?;
        }
        ((self.format.expiry)(&users)? > expiry).then_some(users)
    }

    /// Ends the loan, once the agent's tree is gone.
    pub fn close(mut self, end: TurnEnd) -> TurnEnd {
        self.share_renewal();
        if self.copy.parent().is_some_and(|folder| !folder.is_symlink()) {
            let _ = std::fs::remove_file(&self.copy);
        }
        match end {
            TurnEnd::Failed(Failure::Login { .. }) if self.renewed_elsewhere => TurnEnd::Failed(Failure::RateLimited {
                retry_after: Some(Duration::from_secs(1)),
                message: "the login was renewed elsewhere during this turn".into(),
            }),
            end => end,
        }
    }
}

fn read(path: &Path) -> Option<Value> {
    serde_json::from_slice(&read_untrusted(path, LARGEST_FILE).ok()?).ok().filter(Value::is_object)
}

/// By rename, so that a reader sees one whole login, and no link at `path` is followed.
fn replace(path: &Path, login: &Value) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec_pretty(login)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

fn is_token(text: &str) -> bool {
    text.len() >= SHORTEST_TOKEN && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~+/=:".contains(&byte))
}

fn tokens(login: &Value) -> Vec<String> {
    let fields = login.as_object().into_iter().flatten();
    fields
        .flat_map(|(name, value)| match value.as_str() {
            Some(text) => metacore_sandbox::secrets_in([(name.clone(), text.to_owned())]),
            None => tokens(value),
        })
        .collect()
}

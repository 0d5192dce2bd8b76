//! Signed records of the log's head, kept outside the store, so that a cut, a rollback or a rewrite shows.
//!
//! Each run of the engine keeps one file, and replaces it as the log grows: a hash vouches for all before it. A later
//! run never touches an earlier one's, so going on with a tampered log does not cover the tampering.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ed25519_dalek::{Signature, Signer, VerifyingKey};
use metacore_store::Head;
use serde::{Deserialize, Serialize};

use crate::{Engine, Result, blocking};

/// The newest entries have no checkpoint for about this long.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    #[serde(flatten)]
    head: Head,
    /// Ed25519, in hex.
    signature: String,
}

fn statement(head: &Head) -> String {
    format!("metacore checkpoint\n{}\n{}\n", head.seq, head.hash)
}

fn read(file: &Path, key: &VerifyingKey) -> Option<Head> {
    let Checkpoint { head, signature } = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let signature = Signature::from_slice(&hex::decode(signature).ok()?).ok()?;
    key.verify_strict(statement(&head).as_bytes(), &signature).ok().map(|()| head)
}

impl Engine {
    pub(crate) async fn keep_checkpoints(self) {
        let mut heads = self.supervisor.head.subscribe();
        while self.shutdown.run_until_cancelled(heads.changed()).await.is_some() && self.sleep(INTERVAL).await.is_ok() {
            heads.mark_unchanged();
            self.checkpoint().await;
        }
    }

    pub(crate) async fn checkpoint(&self) {
        let (head, folder) = (self.supervisor.head.borrow().clone(), self.home.checkpoints());
        if head == self.first_head || !crate::host::is_real() {
            return;
        }
        let file = folder.join(format!("after-{}-{}.json", self.first_head.seq, self.started.0));
        let signature = hex::encode(self.secret.signing_key().sign(statement(&head).as_bytes()).to_bytes());
        let write = move || {
            std::fs::create_dir_all(&folder)?;
            let mut fresh = tempfile::NamedTempFile::new_in(folder)?;
            fresh.write_all(&serde_json::to_vec(&Checkpoint { head, signature })?)?;
            fresh.as_file().sync_all()?;
            fresh.persist(file).map(drop).map_err(|refused| refused.error)
        };
        if let Err(error) = blocking(write).await {
            tracing::warn!("a checkpoint could not be written: {error}");
        }
    }

    /// Each checkpoint's file name, and the head that it vouches for if its signature holds.
    pub(crate) fn checkpoints(&self) -> Result<Vec<(String, Option<Head>)>> {
        let (key, mut found) = (self.secret.signing_key().verifying_key(), Vec::new());
        for entry in std::fs::read_dir(self.home.checkpoints()).into_iter().flatten() {
            let file = entry?.path();
            if file.extension().is_some_and(|extension| extension == "json") {
                found.push((file.display().to_string(), read(&file, &key)));
            }
        }
        Ok(found)
    }
}

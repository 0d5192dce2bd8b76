//! The chain: each row's hash is the hex SHA-256 of the previous hash followed by the row's entry.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// One line of an export.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub seq: u64,
    pub entry: String,
    pub hash: String,
}

/// The newest row's number and hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

impl Default for Head {
    fn default() -> Self {
        Self { seq: 0, hash: "0".repeat(64) }
    }
}

impl Head {
    /// Moves on by one entry.
    fn advance(&mut self, entry: &str) {
        let digest = Sha256::new().chain_update(&self.hash).chain_update(entry).finalize();
        let mut digits = [0; 64];
        hex::encode_to_slice(digest, &mut digits).expect("32 bytes are 64 digits");
        self.seq += 1;
        self.hash.replace_range(.., str::from_utf8(&digits).expect("hex digits are text"));
    }

    /// The row that follows, which becomes the head.
    pub fn link(&mut self, entry: String) -> Row {
        self.advance(&entry);
        Row { seq: self.seq, entry, hash: self.hash.clone() }
    }
}

/// The first row that does not follow from those before it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Break {
    #[error("entry {expected} is missing: entry {found} stands in its place")]
    Gap { expected: u64, found: u64 },
    #[error("entry {0} does not match its hash: it was edited, or entries were reordered")]
    Hash(u64),
}

/// Checks rows one by one, from the first.
#[derive(Debug, Default)]
pub struct Verifier(Head);

impl Verifier {
    pub fn check(&mut self, seq: u64, entry: &str, hash: &str) -> Result<(), Break> {
        self.0.advance(entry);
        if seq != self.0.seq {
            Err(Break::Gap { expected: self.0.seq, found: seq })
        } else if hash != self.0.hash {
            Err(Break::Hash(seq))
        } else {
            Ok(())
        }
    }

    pub fn head(&self) -> &Head {
        &self.0
    }
}

//! Signing in to the console. The log keeps only what a signature cannot show: that a link is spent.

use std::collections::BTreeMap;
use std::time::Duration;

use metacore_contracts::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Digest, HubEvent, Refusal};

pub const LINK_LIFETIME: Duration = Duration::from_secs(10 * 60);
pub const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SignIns {
    /// Links and sessions are signed together with this number, so a sign-out ends them all.
    pub epoch: u32,
    /// Used links, for as long as they might not have expired.
    spent: BTreeMap<Digest, Timestamp>,
}

impl SignIns {
    pub(crate) fn admit(&self, link: Digest, expires: Timestamp, now: Timestamp) -> Result<HubEvent, Refusal> {
        if expires <= now || self.spent.contains_key(&link) {
            return Err(Refusal::SpentLink);
        }
        Ok(HubEvent::SignedIn { link, expires })
    }

    pub(crate) fn spend(&mut self, link: &Digest, expires: Timestamp) {
        // This link was made a lifetime before it expires, so whatever had expired by then can be forgotten.
        self.spent.retain(|_, earlier| earlier.plus(LINK_LIFETIME) > expires);
        self.spent.insert(link.clone(), expires);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: u64) -> Timestamp {
        Timestamp(number * 60_000)
    }

    #[test]
    fn a_link_works_once_and_is_remembered_until_it_has_expired() {
        let (mut sign_ins, first) = (SignIns::default(), Digest::of("first"));
        assert!(sign_ins.admit(first.clone(), minute(10), minute(9)).is_ok());
        sign_ins.spend(&first, minute(10));

        sign_ins.spend(&Digest::of("made at 9"), minute(19));
        assert_eq!(sign_ins.admit(first.clone(), minute(10), minute(9)), Err(Refusal::SpentLink));

        sign_ins.spend(&Digest::of("made at 10"), minute(20));
        assert!(!sign_ins.spent.contains_key(&first));
        assert_eq!(sign_ins.admit(first, minute(10), minute(10)), Err(Refusal::SpentLink));
    }
}

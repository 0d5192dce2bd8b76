//! Verifying the log: its chain, the entries that checkpoints and the targets' commits name, and the state that it gives.

use std::collections::BTreeMap;

use metacore_core::commit::{AUDIT_TRAILER, HUB_TRAILER};
use metacore_core::task::Lane;
use metacore_core::{Action, Caller};
use metacore_store::Verifier;

use crate::api::{AuditQuery, AuditReport};
use crate::{Engine, Error, Result, blocking};

/// A replay is several times slower than the rest, so a longer log is replayed only on request.
const ALWAYS_REPLAYED: u64 = 100_000;

/// By entry number: each hash that something outside the store gives that entry, and who says so.
type Witnesses = BTreeMap<u64, Vec<(String, String)>>;

impl Engine {
    pub async fn verify(&self, caller: Caller, AuditQuery { replay }: AuditQuery) -> Result<AuditReport> {
        caller.may(Action::Browse)?;
        // Read first, so that the log cannot be behind them for an honest reason.
        let (mut witnesses, unchecked) = self.trailers().await;
        let (trailers, store) = (witnesses.values().map(Vec::len).sum(), self.store.clone());
        let engine = self.clone();
        blocking(move || {
            let (mut verifier, mut problems, mut broken) = (Verifier::default(), Vec::new(), None);
            let signed = engine.checkpoints()?;
            for (file, head) in &signed {
                match head {
                    Some(head) => {
                        witnesses.entry(head.seq).or_default().push((head.hash.clone(), "a signed checkpoint".into()))
                    }
                    None => problems.push(format!("{file} is not a checkpoint that this hub signed")),
                }
            }
            store.scan(0, &mut |seq, entry, hash| {
                broken = verifier.check(seq, entry, hash).err();
                let others = witnesses.remove(&seq).into_iter().flatten().filter(|(named, _)| named != hash);
                problems.extend(others.map(|(_, who)| {
                    format!("entry {seq} is not the one that {who} names: the log was rewritten there or before")
                }));
                broken.is_none()
            })?;
            let head = verifier.head();
            let cut =
                witnesses.iter().flat_map(|(seq, all)| all.iter().map(move |(_, who)| (seq, who))).map(|(seq, who)| {
                    format!("{who} names entry {seq}, and the log ends at {}: it was cut or rolled back", head.seq)
                });
            problems.extend(broken.map_or_else(|| cut.collect(), |broken| vec![broken.to_string()]));
            let replayed = problems.is_empty() && (replay || head.seq <= ALWAYS_REPLAYED);
            if replayed {
                problems = crate::replay::differences(&store, head.seq)?;
            }
            Ok::<_, Error>(AuditReport {
                entries: head.seq,
                head: head.hash.clone(),
                trailers,
                checkpoints: signed.len(),
                replayed,
                problems,
                unchecked,
            })
        })
        .await
    }

    async fn trailers(&self) -> (Witnesses, Vec<String>) {
        let mut lanes = self.supervisor.board().targets.clone();
        lanes.extend(
            self.known_repos().into_iter().filter_map(|(_, source, target)| Some(Lane { source, target: target? })),
        );
        let (mut hubs, mut witnesses, mut unchecked) =
            (self.supervisor.board().nodes.hub_ids.clone(), Witnesses::new(), Vec::new());
        hubs.insert(self.hub_id());
        for Lane { source, target } in lanes {
            let commits = async { self.site.repo(&source).await?.trailers(&target).await }.await;
            let commits = commits.unwrap_or_else(|error| {
                unchecked.push(self.site.redact(&format!("`{target}` of {source}: {error}")));
                Vec::new()
            });
            for (commit, trailers) in commits {
                let value = |name| trailers.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str());
                let named = value(AUDIT_TRAILER)
                    .filter(|_| value(HUB_TRAILER).is_some_and(|hub| hubs.contains(hub)))
                    .and_then(|v| v.split_once(':'));
                if let Some((Ok(seq), hash)) = named.map(|(seq, hash)| (seq.parse(), hash)) {
                    witnesses
                        .entry(seq)
                        .or_default()
                        .push((hash.to_owned(), format!("commit {} on `{target}`", commit.short())));
                }
            }
        }
        (witnesses, unchecked)
    }
}

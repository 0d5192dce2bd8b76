//! Verifying the log: its chain, the entries that checkpoints and the targets' commits name, and the state that it gives.

mod checkpoints;
mod replay;

use std::collections::BTreeMap;
use std::fmt;

use metacore_contracts::{CommitId, TaskId, Timestamp};
use metacore_core::commit::{AUDIT_TRAILER, HUB_TRAILER, TASK_TRAILER};
use metacore_core::task::Lane;
use metacore_core::{Action, Caller, Entry, EntryRef, HubEvent, Record};
use metacore_store::{Head, Store, Verifier};

use crate::api::{AuditQuery, AuditReport};
use crate::{Engine, Error, Result, blocking};

/// A replay is several times slower than the rest, so a longer log is replayed only on request.
const ALWAYS_REPLAYED: u64 = 100_000;

/// Something outside the store that gives an entry's hash.
pub(crate) struct Witness {
    pub entry: EntryRef,
    who: String,
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} names entry {}", self.who, self.entry.seq)
    }
}

/// The log, held against its witnesses.
#[derive(Default)]
pub(crate) struct Audit {
    pub head: Head,
    trailers: usize,
    checkpoints: usize,
    /// What is wrong with the chain or with a checkpoint itself.
    damage: Vec<String>,
    /// The witnesses of entries that the log does not have, in their order.
    pub contradicted: Vec<Witness>,
    /// The entries that a witness agrees with.
    confirmed: Vec<u64>,
    /// As `contradicted`, where a restore has owned up to the loss.
    lost: Vec<String>,
    /// The commit that the targets have for each task.
    pub merges: BTreeMap<TaskId, CommitId>,
    pub unchecked: Vec<String>,
}

impl Audit {
    /// The first bad entry comes first.
    pub fn problems(&self) -> Vec<String> {
        let end = self.head.seq;
        let describe = |witness: &Witness| {
            let seq = witness.entry.seq;
            // A hash vouches for all before it, so the damage begins after the last one that holds.
            let sound = self.confirmed.iter().rfind(|confirmed| **confirmed < seq).unwrap_or(&0);
            if seq > end {
                format!("entry {} is missing: {witness}, and the log ends at {end}: it was cut or rolled back", end + 1)
            } else {
                format!(
                    "entry {seq} is not the one that {} names: the log was rewritten within entries {} to {seq}",
                    witness.who,
                    sound + 1
                )
            }
        };
        self.contradicted.iter().map(describe).chain(self.damage.iter().cloned()).collect()
    }

    fn check_chain(
        &mut self,
        store: &dyn Store,
        mut witnesses: Vec<Witness>,
        mut visit: impl FnMut(&str, &Head),
    ) -> Result<()> {
        witnesses.sort_by_key(|witness| witness.entry.seq);
        let (mut verifier, mut witnesses, mut broken) = (Verifier::default(), witnesses.into_iter().peekable(), None);
        store.scan(0, &mut |seq, entry, hash| {
            broken = verifier.check(seq, entry, hash).err();
            while let Some(witness) = witnesses.next_if(|witness| broken.is_none() && witness.entry.seq <= seq) {
                if witness.entry.hash == hash { self.confirmed.push(seq) } else { self.contradicted.push(witness) }
            }
            visit(entry, verifier.head());
            broken.is_none()
        })?;
        self.head = verifier.head().clone();
        match broken {
            Some(broken) => self.damage.insert(0, broken.to_string()),
            None => self.contradicted.extend(witnesses),
        }
        Ok(())
    }

    /// Tells the losses that a restore recorded from those that nothing explains.
    fn read_restores(&mut self, store: &dyn Store) -> Result<()> {
        let mut restores = BTreeMap::<String, (Timestamp, Timestamp)>::new();
        store.scan(0, &mut |seq, json, _| {
            if let Ok(Entry { at, record: Record::Hub { event: HubEvent::Restored { taken, lost, .. } }, .. }) =
                serde_json::from_str(json)
            {
                restores.extend(lost.into_iter().map(|entry| (entry.hash, (at, taken))));
            }
            seq < self.head.seq
        })?;
        for witness in self.contradicted.extract_if(.., |witness| restores.contains_key(&witness.entry.hash)) {
            let (at, taken) = restores[&witness.entry.hash];
            self.lost.push(format!(
                "{witness}, which was lost when the hub was rolled back, at {at}, to its backup of {taken}"
            ));
        }
        Ok(())
    }
}

impl Engine {
    pub async fn verify(&self, caller: Caller, AuditQuery { replay, allow_lost }: AuditQuery) -> Result<AuditReport> {
        caller.may(Action::Browse)?;
        let audit = self.audit(|_, _| ()).await?;
        let (mut problems, Audit { head, trailers, checkpoints, mut lost, unchecked, .. }) = (audit.problems(), audit);
        let replayed = problems.is_empty() && (replay || head.seq <= ALWAYS_REPLAYED);
        if replayed {
            let store = self.store.clone();
            problems = blocking(move || replay::differences(&*store, head.seq)).await?;
        }
        if !allow_lost {
            problems.append(&mut lost);
        }
        Ok(AuditReport {
            entries: head.seq,
            head: head.hash,
            trailers,
            checkpoints,
            replayed,
            problems,
            lost,
            unchecked,
        })
    }

    /// Shows `visit` each entry, and the head that it makes, on the way.
    pub(crate) async fn audit(&self, visit: impl FnMut(&str, &Head) + Send + 'static) -> Result<Audit> {
        // Witnesses are read first, so that the log cannot be behind them for an honest reason.
        let mut audit = Audit::default();
        let (mut witnesses, engine) = (self.trailers(&mut audit).await, self.clone());
        blocking(move || {
            let signed = engine.checkpoints()?;
            (audit.trailers, audit.checkpoints) = (witnesses.len(), signed.len());
            for (file, head) in signed {
                match head {
                    Some(Head { seq, hash }) => {
                        witnesses.push(Witness { entry: EntryRef { seq, hash }, who: "a signed checkpoint".into() })
                    }
                    None => audit.damage.push(format!("{file} is not a checkpoint that this hub signed")),
                }
            }
            audit.check_chain(&*engine.store, witnesses, visit)?;
            if !audit.contradicted.is_empty() {
                audit.read_restores(&*engine.store)?;
            }
            Ok::<_, Error>(audit)
        })
        .await
    }

    async fn trailers(&self, audit: &mut Audit) -> Vec<Witness> {
        let mut lanes = self.supervisor.board().targets.clone();
        lanes.extend(
            self.known_repos().into_iter().filter_map(|(_, source, target)| Some(Lane { source, target: target? })),
        );
        // A task's target is not among those until something has merged into it.
        lanes.extend(crate::ledger::live(&*self.store).into_iter().flatten().map(|task| task.spec.lane.clone()));
        let (mut hubs, mut witnesses) = (self.supervisor.board().nodes.hub_ids.clone(), Vec::new());
        hubs.insert(self.hub_id());
        for Lane { source, target } in lanes {
            let commits = async { self.site.repo(&source).await?.trailers(&target).await }.await;
            let commits = commits.unwrap_or_else(|error| {
                audit.unchecked.push(self.site.redact(&format!("`{target}` of {source}: {error}")));
                Vec::new()
            });
            for (commit, trailers) in commits {
                let value = |name| trailers.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str());
                let named = value(AUDIT_TRAILER)
                    .filter(|_| value(HUB_TRAILER).is_some_and(|hub| hubs.contains(hub)))
                    .and_then(|v| v.split_once(':'));
                if let Some((Ok(seq), hash)) = named.map(|(seq, hash)| (seq.parse(), hash.to_owned())) {
                    let who = format!("commit {} on `{target}`", commit.short());
                    witnesses.push(Witness { entry: EntryRef { seq, hash }, who });
                    audit.merges.extend(value(TASK_TRAILER).and_then(|task| Some((task.parse().ok()?, commit))));
                }
            }
        }
        witnesses
    }
}

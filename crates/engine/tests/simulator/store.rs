//! A store in memory, whose reads and writes fail.

use std::collections::BTreeMap;

use metacore_store::{Batch, Changes, Error, Head, KeyUse, Output, Page, Record, Result, Row, Shared, Store, TaskRow};
use tokio::time::Instant;

use crate::faults::Fault;
use crate::world::{Life, Process, World};

#[derive(Default)]
pub struct Tables {
    pub log: Vec<Row>,
    pub tasks: BTreeMap<u32, TaskRow>,
    /// The entry with which each task was last written.
    written: BTreeMap<u32, u64>,
    /// Each with the same, or 0 if it follows from no entry.
    records: BTreeMap<(String, String), (u64, String)>,
    keys: BTreeMap<String, KeyUse>,
    pub letters: BTreeMap<u64, String>,
    /// A write of a dead letter has failed.
    pub lost_a_letter: bool,
    /// Until when each node cannot reach the store.
    pub cut_off: BTreeMap<usize, Instant>,
    pub listeners: BTreeMap<Life, Box<dyn Fn(u64) + Send + Sync>>,
}

impl Tables {
    fn head(&self) -> Head {
        self.log.last().map_or_else(Head::default, |row| Head { seq: row.seq, hash: row.hash.clone() })
    }

    fn put(&mut self, record: &Record, seq: u64) {
        self.records.insert((record.kind.to_owned(), record.key.clone()), (seq, record.json.clone()));
    }

    fn is_out_of_reach(&self, life: Life) -> bool {
        self.cut_off.get(&life.node).is_some_and(|until| Instant::now() < *until)
    }

    fn rows(&self, wanted: impl Fn(&TaskRow) -> bool) -> impl DoubleEndedIterator<Item = (u32, String)> {
        self.tasks.values().filter(move |row| wanted(row)).map(|row| (row.id, row.json.clone()))
    }
}

fn copy(row: &TaskRow) -> TaskRow {
    TaskRow { state: row.state.clone(), json: row.json.clone(), ..*row }
}

impl Process {
    fn read<T>(&self, query: impl FnOnce(&Tables) -> T) -> Result<T> {
        let mut world = self.world();
        let fails = world.tables.is_out_of_reach(self.life) || world.strikes(Fault::ReadFails);
        if fails { Err(Error::Silent) } else { Ok(query(&world.tables)) }
    }

    fn write<T>(&self, change: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        let written = self.durably(|world| {
            let fails = world.tables.is_out_of_reach(self.life) || world.strikes(Fault::WriteFails);
            let result = if fails { Err(Error::Silent) } else { change(world) }?;
            if world.strikes(Fault::WriteUnsure) { Err(Error::Unsure(Error::Silent.into())) } else { Ok(result) }
        });
        written.unwrap_or(Err(Error::Silent))
    }
}

impl Store for Process {
    fn head(&self) -> Result<Head> {
        self.read(Tables::head)
    }

    fn append(&self, batch: &Batch) -> Result<()> {
        self.write(|world| {
            let tables = &mut world.tables;
            if tables.head() != batch.expected {
                return Err(Error::HeadMoved(batch.expected.seq));
            }
            tables.log.extend(batch.rows.iter().cloned());
            tables.tasks.extend(batch.tasks.iter().map(|row| (row.id, copy(row))));
            let seq = tables.log.len() as u64;
            tables.written.extend(batch.tasks.iter().map(|row| (row.id, seq)));
            batch.records.iter().for_each(|record| tables.put(record, seq));
            tables.keys.extend(batch.keys.iter().cloned());
            world.appended(self.life, batch);
            if world.nodes > 1 && !world.strikes(Fault::WakeLost) {
                world.tables.listeners.values().for_each(|wake| wake(seq));
            }
            Ok(())
        })
    }

    fn scan(&self, after: u64, visit: &mut dyn FnMut(u64, &str, &str) -> bool) -> Result<()> {
        let rows: Vec<Row> = self.read(|tables| tables.log.iter().skip(after as usize).cloned().collect())?;
        rows.iter().all(|row| visit(row.seq, &row.entry, &row.hash));
        Ok(())
    }

    fn task(&self, id: u32) -> Result<Option<TaskRow>> {
        self.read(|tables| tables.tasks.get(&id).map(copy))
    }

    fn last_task(&self) -> Result<u32> {
        self.read(|tables| tables.tasks.keys().last().copied().unwrap_or(0))
    }

    fn active_tasks(&self) -> Result<Vec<(u32, String)>> {
        self.read(|tables| tables.rows(|row| row.live && row.active).collect())
    }

    fn tasks(&self, page: &Page) -> Result<Vec<(u32, String)>> {
        let wanted = |row: &TaskRow| {
            (row.live || !page.live_only)
                && page.state.is_none_or(|state| state == row.state)
                && page.before.is_none_or(|before| row.id < before)
        };
        self.read(|tables| tables.rows(wanted).rev().take(page.limit).collect())
    }

    fn count(&self, _: &str, _: u64) -> Result<u64> {
        unreachable!("nobody browses in a simulation")
    }

    fn history(&self, _: u32, _: usize) -> Result<Vec<Row>> {
        unreachable!("nobody browses in a simulation")
    }

    fn records(&self, kind: &str) -> Result<Vec<(String, String)>> {
        self.read(|tables| {
            let records = tables.records.iter().filter(|((of, _), _)| of == kind);
            records.map(|((_, key), (_, json))| (key.clone(), json.clone())).collect()
        })
    }

    fn put(&self, record: &Record) -> Result<()> {
        self.write(|world| {
            world.tables.put(record, 0);
            Ok(())
        })
    }

    fn key(&self, key: &str) -> Result<Option<KeyUse>> {
        self.read(|tables| tables.keys.get(key).cloned())
    }

    /// A run never has as many letters as the hub keeps.
    fn add_letter(&self, _class: &str, _keep: usize, json: &str) -> Result<u64> {
        let added = self.write(|world| {
            let id = world.tables.letters.keys().last().map_or(1, |last| last + 1);
            world.tables.letters.insert(id, json.to_owned());
            Ok(id)
        });
        self.world().tables.lost_a_letter |= added.is_err();
        added
    }

    fn letters(&self) -> Result<Vec<(u64, String)>> {
        self.read(|tables| tables.letters.clone().into_iter().collect())
    }

    fn remove_letter(&self, id: u64) -> Result<()> {
        self.write(|world| Ok(world.tables.letters.remove(&id))).map(drop)
    }

    fn shared(&self) -> Option<&dyn Shared> {
        (self.world().nodes > 1).then_some(self)
    }
}

impl Shared for Process {
    fn changes(&self, known: &Head) -> Result<Option<Changes>> {
        self.read(|tables| {
            let records = tables.records.iter().filter(|(_, (seq, _))| *seq > known.seq);
            Some(Changes {
                head: tables.head(),
                tasks: tables.rows(|row| tables.written[&row.id] > known.seq).collect(),
                records: records.map(|((kind, key), (_, json))| (kind.clone(), key.clone(), json.clone())).collect(),
            })
        })
    }

    fn on_append(&self, wake: Box<dyn Fn(u64) + Send + Sync>) {
        self.world().tables.listeners.insert(self.life, wake);
    }

    fn ring(&self, _: &str) -> Result<()> {
        unreachable!("no webhook is delivered in a simulation")
    }

    fn on_ring(&self, _: Box<dyn Fn(&str) + Send + Sync>) {}

    /// No promise rests on transcripts.
    fn add_page(&self, _: Output, _: &str, _: u64) -> Result<()> {
        Ok(())
    }

    fn page(&self, _: Output, _: u64) -> Result<Option<(u64, String)>> {
        Ok(None)
    }

    fn last_page(&self, _: Output) -> Result<u64> {
        unreachable!("nobody browses in a simulation")
    }

    fn admits_strangers(&self) -> bool {
        false
    }
}

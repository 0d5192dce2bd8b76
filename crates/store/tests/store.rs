//! The same promises on a real SQLite file and, under `cargo xtask interop postgres`, on a real PostgreSQL.

mod server;

use std::assert_matches;

use metacore_store::{
    Batch, Break, Error, FORMAT, Head, Heading, KEY_LIFETIME_MS, KeyUse, Order, Page, Postgres, Record, Sqlite, Store,
    TaskRow, Verifier,
};

/// Somewhere that a store can be opened, any number of times.
enum Place {
    File(tempfile::TempDir),
    Server(server::Server),
}

impl Place {
    fn open(&self) -> Box<dyn Store> {
        match self {
            Self::File(dir) => Box::new(Sqlite::open(&dir.path().join("hub.db")).unwrap()),
            Self::Server(server) => Box::new(Postgres::open(&server.url()).unwrap()),
        }
    }

    fn tamper(&self, sql: &str) {
        match self {
            Self::File(dir) => {
                rusqlite::Connection::open(dir.path().join("hub.db")).unwrap().execute_batch(sql).unwrap()
            }
            Self::Server(server) => _ = server.sql(&format!("SET search_path = metacore; {sql}")),
        }
    }
}

macro_rules! on_every_store {
    ($($promise:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $promise() {
                super::$promise(&|| super::Place::File(tempfile::tempdir().unwrap()));
            })*
        }
        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $promise() {
                super::$promise(&|| super::Place::Server(super::server::Server::start()));
            })*
        }
    };
}

on_every_store!(
    a_writer_that_lost_the_race_changes_nothing,
    an_edit_and_a_removal_are_found_at_their_entry,
    a_flood_of_one_class_of_letters_evicts_no_other,
    tasks_are_paged_newest_first_and_only_active_ones_load_at_start,
    tasks_are_found_by_word_and_repo_and_ordered_by_their_last_change_of_state,
    a_long_log_is_scanned_whole_from_any_entry,
    records_are_replaced_and_keys_expire,
);

fn batch(mut head: Head, entries: &[&str]) -> Batch {
    let expected = head.clone();
    Batch { expected, rows: entries.iter().map(|entry| head.link((*entry).to_owned())).collect(), ..Batch::default() }
}

fn verify(store: &dyn Store) -> Result<u64, Break> {
    let (mut verifier, mut result) = (Verifier::default(), Ok(()));
    let mut check = |seq, entry: &str, hash: &str| {
        result = verifier.check(seq, entry, hash);
        result.is_ok()
    };
    store.scan(0, &mut check).unwrap();
    result.map(|()| verifier.head().seq)
}

#[test]
fn the_first_hash_is_the_sha256_of_64_zeros_and_the_entry() {
    // printf '%064d{}' 0 | sha256sum
    assert_eq!(
        Head::default().link("{}".into()).hash,
        "5508d2b710e64bc470079e1b211d9c58e21011e59d0559e422345dc19d659a75"
    );
}

fn a_writer_that_lost_the_race_changes_nothing(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let [winner, loser] = [(); 2].map(|()| place.open());
    let mut late = batch(loser.head().unwrap(), &["b"]);
    late.tasks.push(TaskRow { id: 1, state: "X".into(), live: true, active: true, json: "{}".into() });

    winner.append(&batch(winner.head().unwrap(), &["a"])).unwrap();

    assert_matches!(loser.append(&late), Err(Error::HeadMoved(0)));
    assert_eq!((verify(&*loser), loser.task(1).unwrap()), (Ok(1), None));
}

fn an_edit_and_a_removal_are_found_at_their_entry(fresh: &dyn Fn() -> Place) {
    for (tampering, expected) in [
        ("UPDATE log SET entry = 'x' WHERE seq = 2", Break::Hash(2)),
        ("DELETE FROM log WHERE seq = 2", Break::Gap { expected: 2, found: 3 }),
    ] {
        let place = fresh();
        let store = place.open();
        store.append(&batch(Head::default(), &["a", "b", "c"])).unwrap();
        place.tamper(tampering);
        assert_eq!(verify(&*store), Err(expected));
    }
}

#[test]
fn a_newer_store_and_a_foreign_database_are_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    let (newer, foreign) = (dir.path().join("newer.db"), dir.path().join("foreign.db"));
    drop(Sqlite::open(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute("CREATE TABLE other (x)", []).unwrap();
    let before = [&newer, &foreign].map(|path| std::fs::read(path).unwrap());

    assert_matches!(Sqlite::open(&newer).map(drop), Err(Error::NewerFormat { .. }));
    assert_matches!(Sqlite::open(&foreign).map(drop), Err(Error::Foreign(_)));
    assert_eq!([&newer, &foreign].map(|path| std::fs::read(path).unwrap()), before);
}

fn a_flood_of_one_class_of_letters_evicts_no_other(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let store = place.open();
    store.add_letter("known", 2, "kept").unwrap();
    for n in 0..5 {
        store.add_letter("stranger", 2, &n.to_string()).unwrap();
    }
    assert_eq!(store.letters().unwrap(), [(1, "kept".into()), (5, "3".into()), (6, "4".into())]);
}

fn tasks_are_paged_newest_first_and_only_active_ones_load_at_start(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let store = place.open();
    let row = |id| TaskRow {
        id,
        state: ["A", "B"][id as usize % 2].into(),
        live: id > 2,
        active: id == 4,
        json: String::new(),
    };
    store.append(&Batch { tasks: (1..=6).map(row).collect(), ..Batch::default() }).unwrap();
    let ids = |page| store.tasks(&page).unwrap().into_iter().map(|(id, _)| id).collect::<Vec<_>>();

    assert_eq!(ids(Page { before: Some(6), limit: 2, ..Page::default() }), [5, 4]);
    assert_eq!(ids(Page { state: Some("B"), live_only: true, limit: 9, ..Page::default() }), [5, 3]);
    assert_eq!(store.active_tasks().unwrap(), [(4, String::new())]);
}

fn tasks_are_found_by_word_and_repo_and_ordered_by_their_last_change_of_state(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let store = place.open();
    let words = |text: &str| text.split(' ').map(str::to_owned).collect();
    let row = |id, state: &str| TaskRow { id, state: state.into(), live: true, active: false, json: String::new() };
    let headings = [(1, "a", "retry école"), (2, "a", "retire x or"), (3, "b", "retry xy")]
        .map(|(task, repo, text)| Heading { task, repo: repo.into(), words: words(text) });
    let (tasks, history) = (vec![row(1, "NEW"), row(2, "HELD"), row(3, "NEW")], vec![(1, 1), (2, 2), (1, 3)]);
    let first =
        Batch { tasks, headings: headings.into(), history, at_ms: 10, ..batch(Head::default(), &["a", "b", "c"]) };
    store.append(&first).unwrap();
    let tasks = vec![row(1, "HELD"), row(2, "HELD")];
    store.append(&Batch { tasks, at_ms: 20, ..batch(store.head().unwrap(), &[]) }).unwrap();
    let ids = |page| store.tasks(&Page { limit: 9, ..page }).unwrap().into_iter().map(|(id, _)| id).collect::<Vec<_>>();
    let having = |text| Page { words: words(text), ..Page::default() };
    let held = |order| Page { state: Some("HELD"), order, ..Page::default() };

    assert_eq!(
        [having("ret"), having("école ret"), having("x or"), having("x")].map(ids),
        [&[3, 2, 1][..], &[1], &[2], &[2]]
    );
    assert_eq!(ids(Page { repo: Some("a".into()), ..having("retry") }), [1]);
    assert_eq!([Order::Longest, Order::Latest].map(held).map(ids), [[2, 1], [1, 2]]);
    assert_eq!(ids(Page { words: words("retry"), ..held(Order::Longest) }), [1]);
    assert_eq!([0, 20, 21].map(|since| store.count("HELD", since).unwrap()), [2, 1, 0]);
    assert_eq!(store.history(1, 9).unwrap(), [first.rows[2].clone(), first.rows[0].clone()]);
}

fn a_long_log_is_scanned_whole_from_any_entry(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let store = place.open();
    store.append(&batch(Head::default(), &["\"é\\u0000\""; 1000])).unwrap();
    assert_eq!(verify(&*store), Ok(1000));
    for (after, expected) in [(232, 768), (999, 1), (u64::MAX, 0)] {
        let mut seen = 0;
        let mut count = |_, _: &str, _: &str| {
            seen += 1;
            true
        };
        store.scan(after, &mut count).unwrap();
        assert_eq!(seen, expected);
    }
}

fn records_are_replaced_and_keys_expire(fresh: &dyn Fn() -> Place) {
    let place = fresh();
    let store = place.open();
    let record = |json: &str| Record { kind: "k", key: "a".into(), json: json.into() };
    let used = |at_ms| KeyUse { fingerprint: "f".into(), task: 1, at_ms };
    let (records, keys) = (vec![record("1"), record("2")], vec![("old".into(), used(5))]);
    store.append(&Batch { records, keys, ..Batch::default() }).unwrap();
    assert_eq!(
        (store.records("k").unwrap(), store.key("old").unwrap()),
        (vec![("a".into(), "2".into())], Some(used(5)))
    );

    store.put(&record("3")).unwrap();
    store.append(&Batch { keys: vec![("new".into(), used(KEY_LIFETIME_MS + 6))], ..Batch::default() }).unwrap();
    assert_eq!((store.records("k").unwrap(), store.key("old").unwrap()), (vec![("a".into(), "3".into())], None));
}

//! The store on a real SQLite file.

use metacore_store::{Batch, Break, Error, FORMAT, Head, Page, Sqlite, Store, TaskRow, Verifier};

fn batch(mut head: Head, entries: &[&str]) -> Batch {
    let expected = head.clone();
    Batch { expected, rows: entries.iter().map(|entry| head.link((*entry).to_owned())).collect(), ..Batch::default() }
}

fn verify(store: &Sqlite) -> Result<u64, Break> {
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

#[test]
fn a_writer_that_lost_the_race_changes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let [winner, loser] = [(); 2].map(|()| Sqlite::open(&dir.path().join("hub.db")).unwrap());
    let mut late = batch(loser.head().unwrap(), &["b"]);
    late.tasks.push(TaskRow { id: 1, state: "X".into(), live: true, active: true, json: "{}".into() });

    winner.append(&batch(winner.head().unwrap(), &["a"])).unwrap();

    assert!(matches!(loser.append(&late), Err(Error::HeadMoved(0))));
    assert_eq!((verify(&loser), loser.task(1).unwrap()), (Ok(1), None));
}

#[test]
fn an_edit_and_a_removal_are_found_at_their_entry() {
    for (tampering, expected) in [
        ("UPDATE log SET entry = 'x' WHERE seq = 2", Break::Hash(2)),
        ("DELETE FROM log WHERE seq = 2", Break::Gap { expected: 2, found: 3 }),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let store = Sqlite::open(&dir.path().join("hub.db")).unwrap();
        store.append(&batch(Head::default(), &["a", "b", "c"])).unwrap();
        rusqlite::Connection::open(dir.path().join("hub.db")).unwrap().execute(tampering, []).unwrap();
        assert_eq!(verify(&store), Err(expected));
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

    assert!(matches!(Sqlite::open(&newer), Err(Error::NewerFormat { .. })));
    assert!(matches!(Sqlite::open(&foreign), Err(Error::Foreign(_))));
    assert_eq!([&newer, &foreign].map(|path| std::fs::read(path).unwrap()), before);
}

#[test]
fn a_flood_of_one_class_of_letters_evicts_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let store = Sqlite::open(&dir.path().join("hub.db")).unwrap();
    store.add_letter("known", 2, "kept").unwrap();
    for n in 0..5 {
        store.add_letter("stranger", 2, &n.to_string()).unwrap();
    }
    assert_eq!(store.letters().unwrap(), [(1, "kept".into()), (5, "3".into()), (6, "4".into())]);
}

#[test]
fn tasks_are_paged_newest_first_and_only_active_ones_load_at_start() {
    let dir = tempfile::tempdir().unwrap();
    let store = Sqlite::open(&dir.path().join("hub.db")).unwrap();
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
    assert_eq!(ids(Page { state: Some("B"), live_only: true, limit: 9, before: None }), [5, 3]);
    assert_eq!(store.active_tasks().unwrap(), [(4, String::new())]);
}

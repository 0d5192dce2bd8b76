//! Candidates, and carrying work to another base.

use std::assert_matches;
use std::collections::BTreeMap;
use std::fmt::Write;

use metacore_contracts::CommitId;
use metacore_git::{Advanced, Placed, Snapshot};

use crate::world::{World, names};

#[test]
fn a_candidate_skips_what_conflicts_or_changes_nothing() {
    let world = World::new("seq 20 >a");
    let picks = ["sed -i 1s/.*/one/ a", "sed -i 1s/.*/uno/ a", "sed -i 1s/.*/one/ a", "mv a b; echo end >>b"];

    let placed = world.place(&picks.map(|script| world.agent(script)));

    let [Placed::Commit(_), Placed::Conflict(paths), Placed::Empty, Placed::Commit(last)] = &placed[..] else {
        panic!("{placed:?}")
    };
    assert_eq!(names(paths), ["a"]);
    assert!(world.text(*last, "b").starts_with("one\n") && world.text(*last, "b").ends_with("20\nend\n"));
}

#[test]
fn merge_attributes_come_from_the_target() {
    let world = World::new("touch log a; echo 'log merge=union' >.gitattributes");
    let picks = ["echo 1 | tee log >a", "echo 2 >log", "echo 2 >a; echo 'a merge=union' >>.gitattributes"];
    let placed = world.place(&picks.map(|script| world.agent(script)));
    assert_matches!(placed[..], [Placed::Commit(_), Placed::Commit(_), Placed::Conflict(_)]);
}

#[test]
fn work_is_carried_over_a_force_push_without_the_dropped_commits() {
    let world = World::new("echo a >a; commit; echo secret >dropped");
    let work = world.agent("echo mine >a; echo new >n");
    world.user("git reset -q --hard HEAD~; echo theirs >a; commit; git reflog expire --expire=now --all; git gc -q --prune=now");

    let carried = world.store.carry(work, world.tip()).unwrap();

    assert_eq!((carried.snapshot.base, names(&carried.conflicts)), (world.tip(), vec!["a".to_owned()]));
    assert_eq!(world.changed(carried.snapshot), ["a", "n"]);
    assert!(world.text(carried.snapshot.commit, "a").starts_with("<<<<<<< "));
    world.store.offer("old", work, "Work").unwrap();
    assert_eq!(world.user("git fsck; git show old:a"), "mine");
}

#[test]
fn a_revert_undoes_one_commit_and_keeps_later_ones() {
    let world = World::new("echo a >a");
    let step = world.candidate("echo bad >a");
    assert_eq!(world.advance(step), Advanced::Moved);
    world.user("touch later; commit");
    let undone = world.store.revert(step.1, world.tip()).unwrap().snapshot;
    assert_eq!((world.changed(undone), world.text(undone.commit, "a")), (vec!["a".to_owned()], "a\n".to_owned()));
}

/// Each path's mode and lines.
type Files = BTreeMap<String, (&'static str, Vec<u32>)>;

fn put(files: &mut Files, path: String, file: (&'static str, Vec<u32>)) {
    files.retain(|other, _| !other.starts_with(&format!("{path}/")) && !path.starts_with(&format!("{other}/")));
    files.insert(path, file);
}

fn mutate(random: &mut fastrand::Rng, files: &mut Files) {
    let mut name = || ["a", "b", "c", "a.x", "d"][random.usize(..5)];
    let fresh = [name(), name(), name()][..random.usize(1..=3)].join("/");
    let Some(old) = random.choice(files.keys()).cloned().filter(|_| random.u8(..4) > 0) else {
        return put(files, fresh, ("100644", (0..9).map(|_| random.u32(..)).collect()));
    };
    let mut file = files.remove(&old).unwrap();
    match (random.u8(..6), old.rsplit_once('/')) {
        (0, _) => {}
        (1, _) => put(files, old, ("100755", file.1)),
        (2, Some((folder, _))) => {
            files.insert(old.clone(), file);
            let inside: Vec<_> = files.extract_if(.., |path, _| path.starts_with(&format!("{folder}/"))).collect();
            inside.into_iter().for_each(|(path, file)| put(files, format!("{fresh}{}", &path[folder.len()..]), file));
        }
        (2 | 3, _) => put(files, fresh, file),
        _ => {
            file.1[random.usize(..9)] = random.u32(..2);
            put(files, old, file);
        }
    }
}

fn import_stream(stream: &mut String, branch: &str, parent: &str, files: &Files) {
    writeln!(stream, "commit refs/heads/{branch}\ncommitter T <t@example.com> 0 +0000\ndata 0\n{parent}deleteall")
        .unwrap();
    for (path, (mode, lines)) in files {
        let text: String = lines.iter().map(|line| format!("line {line}\n")).collect();
        writeln!(stream, "M {mode} inline {path}\ndata {}\n{text}", text.len()).unwrap();
    }
}

#[test]
fn random_merges_agree_with_git_merge_tree() {
    const CASES: usize = 400;
    let (mut random, mut stream) = (fastrand::Rng::with_seed(6), String::new());
    for case in 0..CASES {
        let mut base = Files::new();
        (0..random.usize(4..40)).for_each(|_| mutate(&mut random, &mut base));
        import_stream(&mut stream, &format!("{case}/base"), "", &base);
        let shared = (random.u8(..5) == 0).then(|| random.u64(..));
        for side in ["ours", "theirs"] {
            let mut files = base.clone();
            shared.into_iter().for_each(|seed| mutate(&mut fastrand::Rng::with_seed(seed), &mut files));
            (0..random.usize(1..4)).for_each(|_| mutate(&mut random, &mut files));
            import_stream(&mut stream, &format!("{case}/{side}"), &format!("from refs/heads/{case}/base\n"), &files);
        }
    }
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, stream).unwrap();
    let world = World::new(&format!("git fast-import --quiet <{}", input.path().display()));
    let verdicts = world.user(&format!(
        "for n in $(seq 0 {}); do out=$(git merge-tree --write-tree $n/ours $n/theirs 2>&1) || out=conflict-$?; echo $out; done",
        CASES - 1
    ));

    let mut conflicts = 0;
    // Some versions of git abort on a few tangles of renamed folders, and so give no verdict.
    for (case, expected) in verdicts.lines().enumerate().filter(|(_, verdict)| *verdict != "conflict-134") {
        let [base, ours, commit]: [CommitId; 3] =
            ["base", "ours", "theirs"].map(|side| world.store.tip(&format!("{case}/{side}")).unwrap());
        let pick = metacore_git::Pick { snapshot: Snapshot { base, commit }, message: "Change".to_owned() };
        let found = match world.store.candidate(ours, &[pick]).unwrap()[0] {
            Placed::Commit(commit) => world.store.tree_of(commit).unwrap().to_string(),
            Placed::Empty => world.store.tree_of(ours).unwrap().to_string(),
            Placed::Conflict(_) => "conflict-1".to_owned(),
        };
        conflicts += usize::from(found == "conflict-1");
        assert_eq!(found, expected, "case {case}");
    }
    assert!((CASES / 10..CASES * 9 / 10).contains(&conflicts), "{conflicts} conflicts");
}

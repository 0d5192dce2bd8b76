//! What a change does, and work that comes from outside.

use std::assert_matches;

use metacore_contracts::CommitId;
use metacore_git::{Error, Graft, Hazard, Lines, Work};

use crate::world::{World, names};

const FILES: &str = "mkdir src locked; seq 10 >locked/a; seq 5 >src/b; touch README.md";

#[test]
fn a_rename_is_both_of_its_paths_and_no_lines() {
    let world = World::new(FILES);
    let work =
        world.agent(r"mv locked/a src/a; sed -i 2s/2/two/ src/b; printf '\0' >bin; echo '* -diff' >.gitattributes");

    assert_eq!(world.changed(work), [".gitattributes", "bin", "locked/a", "src/a", "src/b"]);
    let counts: Vec<_> =
        world.store.line_counts(work.base, work.commit).unwrap().into_iter().map(|row| row.1).collect();
    let lines = |added, removed, binary, new_bytes| Lines { added, removed, binary, new_bytes };
    assert_eq!(
        counts,
        [lines(1, 0, false, 8), lines(0, 0, true, 1), Lines::default(), Lines::default(), lines(1, 1, false, 2)]
    );
    let diff = world.store.diff(work.base, work.commit, 10_000).unwrap();
    assert!(!diff.whole && String::from_utf8(diff.bytes).unwrap().contains("\n+two\n"));
}

#[test]
fn limits_and_missing_commits_are_never_silent() {
    let world = World::new(FILES);
    let work = world.agent("seq 100 >src/b");
    assert!(world.store.diff(work.base, work.commit, 10_000).unwrap().whole);
    assert!(!world.store.diff(work.base, work.commit, 100).unwrap().whole);
    assert_matches!(world.store.read(work.commit, &"src/b".into(), 10), Err(Error::TooLarge { .. }));
    assert_matches!(world.store.changes(work.base, CommitId([7; 20])), Err(Error::NoSuchCommit(_)));
    assert_matches!(world.store.is_ancestor(CommitId([7; 20]), work.base), Err(Error::NoSuchCommit(_)));
}

#[test]
fn hazards_are_found_and_their_honest_twins_are_not() {
    let world = World::new(&format!("{FILES}; ln -s /etc old"));
    for (script, expected) in [
        ("touch README.MD", Some(Hazard::CaseTwin("README.md".into()))),
        ("mkdir Src; touch Src/c", Some(Hazard::CaseTwin("src".into()))),
        ("mv README.md readme.md", None),
        ("ln -s ../../x src/up", Some(Hazard::EscapingLink)),
        ("ln -s .. src/top; ln -s src/top/.. up", Some(Hazard::EscapingLink)),
        ("ln -s .git/config peek", Some(Hazard::EscapingLink)),
        ("ln -s ../locked/a src/near; ln -s missing dangling", None),
        ("mkdir src/.GIT; touch src/.GIT/config", Some(Hazard::GitFolder)),
        ("echo '*.py working-tree-encoding=UTF-7' >.gitattributes", Some(Hazard::RewritingAttributes)),
        ("echo '* text=auto' >.gitattributes", None),
    ] {
        let work = world.agent(script);
        let found: Vec<_> = world.store.hazards(work.base, work.commit).unwrap().into_iter().map(|row| row.1).collect();
        assert_eq!(found, Vec::from_iter(expected), "{script}");
    }
}

#[test]
fn a_large_file_and_a_nested_repository_are_hazards() {
    let world = World::new(FILES);
    world.user(
        "git switch -qc work; dd if=/dev/null of=big bs=1 seek=50000001; git -c core.compression=1 add big
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),nested; git commit -qm work",
    );
    let work = world.store.import(Work::Branch("work".into()), "trunk").unwrap();
    let expected = [("big".into(), Hazard::Large { bytes: 50_000_001 }), ("nested".into(), Hazard::NestedRepository)];
    assert_eq!(world.store.hazards(work.base, work.commit).unwrap(), expected);
}

#[test]
fn a_branch_a_commit_and_a_diff_give_the_same_snapshot() {
    let world = World::new(FILES);
    let expected = world.agent("echo new >>src/b");
    let id = world.user("git switch -qc work; echo new >>src/b; commit; git rev-parse --short HEAD");
    let text = world.user("git diff trunk; git switch -q trunk; touch later; commit; git replace work trunk");

    for work in [Work::Commit(id), Work::Branch("work".into()), Work::Diff { base: expected.base, text }] {
        assert_eq!(world.store.import(work, "trunk").unwrap(), expected);
    }
    world.user("git switch -q --orphan unrelated; commit");
    let import = |work| world.store.import(work, "trunk");
    assert_matches!(import(Work::Branch("unrelated".into())), Err(Error::NoMergeBase { .. }));
    assert_matches!(import(Work::Branch("absent".into())), Err(Error::NoSuchBranch(_)));
    assert_matches!(import(Work::Commit("--all".into())), Err(Error::NoSuchCommit(_)));
    assert_matches!(import(Work::Diff { base: expected.base, text: "junk".into() }), Err(Error::BadDiff(_)));
}

#[test]
fn a_diff_gives_the_tree_that_it_was_made_from_however_it_names_its_files() {
    let world = World::new(FILES);
    let odd = r#"'a b' 'é' 'q"uote' "$(printf 'tab\tbed')" -- -dash"#;
    world.user(&format!("touch {odd}; seq 50 >'long one'; ln -s src link; commit"));
    for edit in [
        &format!("for file in {odd}; do [ \"$file\" = -- ] || echo x >\"./$file\"; done"),
        &format!("chmod +x {odd}"),
        &format!("rm {odd}"),
        "mv 'long one' 'src/lông two'; cp 'src/lông two' copy; touch 'new empty'",
        "rm -r locked link; echo file >locked; mkdir link; echo x >link/b",
    ] {
        let diff = world.user(&format!("{edit}; git add -A; git diff --cached --binary -C; echo '-- '"));
        let base = world.store.tip("trunk").unwrap();
        let tree = world.user("git write-tree; git reset -q --hard");
        let work = world.store.import(Work::Diff { base, text: diff }, "trunk").unwrap();
        assert_eq!(world.store.tree_of(work.commit).unwrap().to_string(), tree, "{edit}");
    }
}

#[test]
fn a_diff_cannot_create_a_file_over_another_a_folder_or_a_link() {
    let world = World::new(FILES);
    world.user("ln -s src link; commit");
    let base = world.store.tip("trunk").unwrap();
    let create = |name: &str| {
        let text = format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n");
        world.store.import(Work::Diff { base, text }, "trunk")
    };
    for name in ["b/src/b", "b/src//b", "b/src", "b/src/b/c", "b/link/c", "README.md", r#""b/src/\142""#] {
        assert!(matches!(create(name), Err(Error::BadDiff(_))), "{name}");
    }
    for name in ["b/src/c", "c", "b/c\t2027-01-01 00:00:00.000000000 +0000"] {
        assert!(create(name).is_ok(), "{name}");
    }
}

#[test]
fn a_patch_is_text_that_rebuilds_any_work() {
    let world = World::new(FILES);
    for edit in [r"printf '\0\1' >binary; chmod +x src/b", r"printf 'caf\351\n' >latin; ln -s src link; rm README.md"] {
        let work = world.agent(edit);
        let text = world.store.patch(work.base, work.commit, 1 << 20).unwrap().unwrap();
        assert_eq!(world.store.import(Work::DiffOn { commit: work.base.to_string(), text }, "trunk").unwrap(), work);
        assert_eq!(world.store.patch(work.base, work.commit, 10).unwrap(), None);
    }
}

#[test]
fn a_tree_that_would_write_outside_a_checkout_is_refused() {
    let world = World::new(FILES);
    let id = world.user(
        r#"tree=$(printf '040000 tree %s\t..\n' $(git rev-parse HEAD:src) | git mktree); git commit-tree -p HEAD -m x $tree"#,
    );
    assert_matches!(world.store.import(Work::Commit(id), "trunk"), Err(Error::UnsafePath(_)));
}

#[test]
fn a_graft_replaces_paths() {
    let world = World::new(FILES);
    let work = world.agent("rm -r locked; echo file >locked");
    let edits = [("locked/a", Graft::From(work.base)), ("src/b", Graft::Remove), ("n/n", Graft::Text("text".into()))];

    let graft = world.store.graft(work.commit, edits.map(|(path, graft)| (path.into(), graft)).into()).unwrap();

    let entries = world.store.list(graft, &"".into()).unwrap();
    assert_eq!(names(entries.iter().map(|entry| &entry.path)), ["README.md", "locked/a", "n/n"]);
    assert_eq!(world.store.entry_id(graft, &"src".into()).unwrap(), None);
    assert_eq!(world.text(graft, "n/n"), "text");
}

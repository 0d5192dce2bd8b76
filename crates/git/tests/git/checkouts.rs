//! Snapshots of a checkout, and pointing it elsewhere, whatever was done to it.

use std::assert_matches;

use metacore_git::{Error, Pool};

use crate::world::{World, lease, scope, sh};

const FILES: &str = "echo a >a; mkdir -p d/e; echo x >d/x; echo y >d/e/y; ln -s a link; echo 'local*' >.gitignore";
const LISTING: &str = "find . -name .git -prune -o -print | sort | while read -r f; do
    ls -ld \"$f\" | cut -c1-10; echo \"$f\"; if [ -f \"$f\" ]; then cksum <\"$f\"; fi; done";
/// Long enough for what is known of a file to be trusted without reading it.
const SETTLE: &str = "sleep 0.05";

#[test]
fn a_checkout_is_a_working_repository_with_the_work_uncommitted() {
    let world = World::new(FILES);
    let work = world.agent("echo new >a; echo new >d/n; rm d/e/y");
    let mut checkout = world.checkout(world.tip());
    assert_eq!(sh(checkout.path(), "git status --porcelain; git log --format=%s"), "change");

    checkout.point(work.base, work.commit, &scope(&[])).unwrap();

    assert_eq!(sh(checkout.path(), "git status --porcelain; commit; git fsck --no-dangling"), " M a\n D d/e/y\n?? d/n");
    assert_eq!(checkout.snapshot(work.base, &scope(&[])).unwrap(), work);
}

#[test]
fn a_snapshot_has_the_tree_that_git_would_commit() {
    let world = World::new(&format!("{FILES}; mkdir local.d; echo t >local.d/tracked; git add -f local.d"));
    let mut checkout = world.checkout(world.tip());
    for script in [
        "true",
        "echo new >local.d/tracked; echo new >local.d/untracked; echo new >d/local; mkdir empty; mkfifo d/fifo",
        "echo '!local' >d/.gitignore; mkdir cache; echo '*' >cache/.gitignore; echo '/e/z' >>d/.gitignore; touch d/e/z d/z",
        "chmod +x a; rm link; echo file >link; rm -r d/e; ln -s .. d/e; touch d.txt d-",
        r#"touch -- -rf 'é "x' "$(printf 'new\nline')" "$(printf '\377')"; rm a; mkdir a; touch a/a"#,
    ] {
        let tree = sh(checkout.path(), &format!("{script}; git add -A; {SETTLE}; git write-tree"));
        let snapshot = checkout.snapshot(world.tip(), &scope(&[])).unwrap();
        assert_eq!(world.store.tree_of(snapshot.commit).unwrap().to_string(), tree, "{script}");
        assert_eq!(checkout.snapshot(world.tip(), &scope(&[])).unwrap(), snapshot);
    }
    world.in_store("git fsck --strict");
}

#[test]
fn the_agents_own_git_plays_no_part() {
    let world = World::new(FILES);
    world.user("mkdir -p .git/info; echo users >.git/info/exclude");
    let expected = world.agent("echo new >a; mkdir n; echo n >n/n");
    for trick in [
        "git update-index --assume-unchanged a; echo n >.git/info/exclude; touch users",
        "touch local; git add -f local; commit",
        "rm -rf .git; mkfifo .git",
        "git init -q n",
        "chmod 000 n/n n d .git",
    ] {
        assert_eq!(world.agent(&format!("echo new >a; mkdir n; echo n >n/n; {trick}")), expected, "{trick}");
    }
}

#[test]
fn an_edit_that_keeps_the_size_and_time_is_seen() {
    let world = World::new(FILES);
    let mut checkout = world.checkout(world.tip());
    for (pause, text) in [("true", "1"), (SETTLE, "2"), ("true", "3")] {
        sh(checkout.path(), pause);
        checkout.snapshot(world.tip(), &scope(&[])).unwrap();
        sh(checkout.path(), &format!("touch -r d/x ../side/time; echo {text} >d/x; touch -r ../side/time d/x"));
        assert_eq!(world.text(checkout.snapshot(world.tip(), &scope(&[])).unwrap().commit, "d/x").trim(), text);
    }
}

#[test]
fn a_workspace_that_is_gone_is_an_error() {
    let world = World::new(FILES);
    for script in ["rm -rf ../tree", "rm -rf ./* ./.git*", "cd ..; mv tree side/; ln -s side/tree tree"] {
        let mut checkout = world.checkout(world.tip());
        sh(checkout.path(), script);
        assert!(matches!(checkout.snapshot(world.tip(), &scope(&[])), Err(Error::WorkspaceGone(_))), "{script}");
    }
}

#[test]
fn a_reused_checkout_equals_a_fresh_one_and_nothing_outside_is_touched() {
    let world = World::new(FILES);
    let next = world.agent("echo new >a; echo new >d/x; echo new >d/n").commit;
    let fresh = sh(world.checkout(next).path(), LISTING);
    let outside = world.root.path().join("outside");
    let before = sh(world.root.path(), &format!("mkdir outside; cd outside; echo mine >x; {LISTING}"));
    for damage in [
        "rm -r d; ln -s $OUT d",
        "ln -sf $OUT/x a; ln -f $OUT/x d/x; ln -s $OUT/n d/n",
        "rm -rf .git; ln -s $OUT .git",
        "rm d/e/y; mkfifo d/e/y; touch local d/e/local; mkdir -p d/n/n; chmod 000 d/n/n d/n d/e d .",
        "chmod 444 .gitignore; echo z >d/e/y",
        "deep=deep; for n in $(seq 300); do deep=$deep/d; done; mkdir -p $deep",
    ] {
        for snapshot_first in [false, true] {
            let mut checkout = world.checkout(world.tip());
            sh(checkout.path(), &format!("OUT={}; {damage}; {SETTLE}", outside.display()));
            if snapshot_first {
                let taken = checkout.snapshot(world.tip(), &scope(&[]));
                assert_matches!(taken, Ok(_) | Err(Error::TooDeep));
            }
            checkout.point(next, next, &scope(&[])).unwrap();
            assert_eq!(sh(checkout.path(), &format!("git status --porcelain; {LISTING}")), fresh, "{damage}");
            assert_eq!(sh(&outside, LISTING), before, "{damage}");
        }
    }
}

#[test]
fn kept_paths_stay_unless_a_commit_put_them_there() {
    let world = World::new(FILES);
    let (tip, keep) = (world.tip(), scope(&["**/deps", "web/env"]));
    let planted = world.agent("mkdir deps; touch deps/planted").commit;
    let mut checkout = world.checkout(tip);
    sh(checkout.path(), "mkdir deps web; touch deps/lib web/env");
    assert_eq!(world.changed(checkout.snapshot(tip, &keep).unwrap()), [""; 0]);
    sh(checkout.path(), "touch web/stray");

    checkout.point(planted, planted, &keep).unwrap();
    checkout.point(tip, tip, &keep).unwrap();

    assert_eq!(sh(checkout.path(), "find deps web -type f"), "deps/lib\nweb/env");
}

#[test]
fn started_work_survives_a_restart_and_a_prune() {
    let world = World::new(FILES);
    let (mut started, idle) = (world.checkout(world.tip()), world.checkout(world.tip()));
    started.start().unwrap();
    sh(started.path(), "echo unsaved >a");
    let idle_path = idle.path().to_owned();
    drop((started, idle));

    let pool = Pool::open(world.store.clone(), &world.root.path().join("pool"), 4).unwrap();

    assert_eq!((pool.prune().unwrap(), idle_path.exists(), pool.owners()), (1, false, vec!["agent".to_owned()]));
    assert!(pool.held_by("other").is_none());
    let mut resumed = pool.held_by("agent").unwrap();
    assert_eq!(world.changed(resumed.snapshot(world.tip(), &scope(&[])).unwrap()), ["a"]);
    resumed.release().unwrap();
    assert!(pool.owners().is_empty() && pool.held_by("agent").is_none());
}

#[test]
fn a_lease_prefers_its_last_checkout_and_idle_ones_are_capped() {
    let world = World::new(FILES);
    let leases = ["a", "b", "c", "d", "e", "f"].map(|owner| lease(&world.pool, owner));
    let path = leases[3].path().to_owned();
    drop(leases);
    assert_eq!(lease(&world.pool, "d").path(), path);
    assert_eq!(world.pool.prune().unwrap(), 4);
}

#[test]
fn line_endings_are_converted_as_git_would_and_old_dirt_is_not_the_agents() {
    let world = World::new(
        r"printf 'x\r\n' | tee dirt.txt >old.auto; echo x >run.bat; commit
        printf '*.txt text\n*.bat eol=crlf\n*.auto text=auto\n' >.gitattributes; git add .gitattributes
        commit() { git commit -qm attributes; }",
    );
    assert_eq!(sh(world.checkout(world.tip()).path(), "cat run.bat; echo ."), "x\r\n.");
    assert_eq!(world.changed(world.agent("touch dirt.txt run.bat old.auto")), [""; 0]);

    let work = world.agent(r"printf 'y\r\n' | tee -a run.bat old.auto new.auto >new.bin").commit;

    let texts = ["run.bat", "old.auto", "new.auto", "new.bin"].map(|path| world.text(work, path));
    assert_eq!(texts, ["x\ny\n", "x\r\ny\r\n", "y\n", "y\r\n"]);
}

#[test]
fn changed_attributes_reach_files_that_did_not_change() {
    let world = World::new(FILES);
    let crlf = world.agent("echo 'y eol=crlf' >d/.gitattributes").commit;
    let mut checkout = world.checkout(world.tip());
    for (commit, text) in [(crlf, "y\r\n."), (world.tip(), "y\n.")] {
        checkout.point(commit, commit, &scope(&[])).unwrap();
        assert_eq!(sh(checkout.path(), "cat d/e/y; echo ."), text);
    }
}

//! Moving the target, and the user's checkout of it.

use std::assert_matches;
use std::process::Command;
use std::time::Duration;

use metacore_git::{Advanced, Error, Mode, Obstacles, Offered, Placed, Source, Store};

use crate::world::{World, names, sh};

const FILES: &str = "echo a >a; echo b >b; mkdir d; echo x >d/x; echo 'local*' >.gitignore";
const STATE: &str = "git rev-parse trunk; git ls-files -s; find . -name .git -prune -o -type f -exec cksum {} + | sort";

fn blocked(advanced: Advanced) -> Obstacles {
    let Advanced::Blocked(obstacles) = advanced else { panic!("{advanced:?}") };
    obstacles
}

#[test]
fn a_merge_moves_the_branch_and_its_checkout_past_unrelated_edits() {
    let world = World::new(FILES);
    let step = world.candidate("echo new >a; rm -r d; echo file >d; ln -s a link; echo run >run; chmod +x run");
    world.user("touch -t 200101010000 a; echo staged >b; git add b; echo more >>b; echo mine >notes; echo mine >local");

    assert_eq!(world.advance(step), Advanced::Moved);

    assert_eq!(world.tip(), step.1);
    assert_eq!(
        world.user("git status --porcelain; cat link d b local"),
        "MM b\n?? notes\nnew\nfile\nstaged\nmore\nmine"
    );
    assert_eq!(world.user("git fsck --strict; git log -1 --format=%an"), "Test");
    assert_eq!(world.advance(step), Advanced::Moved);
    assert_eq!(world.store.trailers("trunk").unwrap(), [(step.1, vec![("Metacore-Task".into(), "t1".into())])]);
}

#[test]
fn whatever_the_user_has_in_the_way_is_named_and_left_alone() {
    for (agent, user, path) in [
        ("echo new >a", "echo mine >a", "a"),
        ("echo new >a", "echo mine >a; git add a; echo a >a", "a"),
        ("echo new >a", "git update-index --assume-unchanged a; echo mine >a", "a"),
        ("echo new >a", "rm a", "a"),
        ("echo new >a", "chmod +x a", "a"),
        ("rm a", "echo mine >a", "a"),
        ("echo new >n", "echo mine >n", "n"),
        ("rm .gitignore; echo new >local", "echo mine >local", "local"),
        ("rm .gitignore; mkdir local; echo new >local/n", "echo mine >local", "local"),
        ("rm -r d; echo file >d", "echo mine >d/local", "d/local"),
        ("mkdir e; echo new >e/n", "ln -s d e", "e"),
    ] {
        let world = World::new(FILES);
        let step = world.candidate(agent);
        let before = world.user(&format!("{user}; {STATE}"));

        let obstacles = blocked(world.advance(step));

        assert_eq!(names(&obstacles.paths), [path], "{agent} / {user}");
        assert_eq!(world.store.obstacles("trunk", step.0, step.1).unwrap(), Some(obstacles));
        assert_eq!(world.user(STATE), before);
    }
}

#[test]
fn the_target_may_be_checked_out_elsewhere_or_nowhere() {
    let world = World::new(FILES);
    world.user("git switch -qc mine");
    assert_eq!(world.advance(world.candidate("echo one >a")), Advanced::Moved);

    world.user("git worktree add -q ../other trunk");
    assert_eq!(world.advance(world.candidate("echo two >a")), Advanced::Moved);

    assert_eq!(world.user("cat a ../other/a; git status --porcelain; git -C ../other status --porcelain"), "a\ntwo");
    assert!(world.store.user_paths().contains(&world.repo.with_file_name("other")));
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = World::new(FILES);
        world.user(&format!("git sparse-checkout set --cone {index} other"));
        assert_eq!(world.advance(world.candidate("echo new | tee a d/x >d/n")), Advanced::Moved, "{index}");
        assert_eq!(world.user("git status --porcelain; ls; cat a"), "a\nb\nnew");
    }
}

#[test]
fn a_rebase_of_the_target_blocks() {
    let world = World::new(&format!("{FILES}; commit"));
    let step = world.candidate("echo new >a");
    world.user("git -c sequence.editor='echo break >' rebase -q -i HEAD~");
    assert!(blocked(world.advance(step)).busy.unwrap().contains("rebase"));
}

#[test]
fn a_bare_repository_is_moved_in_place() {
    let world = World::with(FILES, |repo| {
        sh(repo, "git clone -q --bare . ../bare; cp .git/config ../bare; git -C ../bare config core.bare true");
        (Source::Path(repo.with_file_name("bare")), Mode::Local)
    });
    assert_eq!(world.advance(world.candidate("echo new >a")), Advanced::Moved);
    assert_eq!(world.user("git -C ../bare show trunk:a"), "new");
}

#[test]
fn a_tip_that_moved_is_not_overwritten() {
    let world = World::new(FILES);
    let step = world.candidate("echo new >a");
    let before = world.user(&format!("echo mine >b; commit; {STATE}"));

    assert_eq!(world.advance(step), Advanced::TipChanged);
    assert!(!world.store.settle("trunk", step.0, step.1).unwrap());
    assert_matches!(world.store.advance("trunk", world.tip(), step.1), Err(Error::NotFastForward { .. }));
    assert_eq!(world.user(STATE), before);
}

#[test]
fn a_held_lock_or_an_unfinished_merge_blocks_and_stays() {
    let world = World::new(FILES);
    let step = world.candidate("echo new >a");
    for file in ["index.lock", "HEAD.lock", "refs/heads/trunk.lock", "MERGE_HEAD"] {
        world.user(&format!("touch .git/{file}"));
        assert!(world.store.obstacles("trunk", step.0, step.1).unwrap().unwrap().busy.is_some(), "{file}");
        world.user(&format!("rm .git/{file}"));
    }
    world.user("touch .git/index.lock");
    assert!(blocked(world.advance(step)).busy.unwrap().contains("index.lock"));

    world.user("(sleep 0.1; rm .git/index.lock) >/dev/null 2>&1 &");
    assert_eq!(world.advance(step), Advanced::Moved);
}

#[test]
fn no_hook_of_the_user_runs() {
    let world = World::new(FILES);
    world.user(
        r#"printf '#!/bin/sh\ntouch "%s/ran"; exit 1\n' "$PWD" >../hook; chmod +x ../hook; mkdir -p .git/hooks
        for name in pre-commit reference-transaction post-index-change; do cp ../hook .git/hooks/$name; done
        git config core.fsmonitor "$PWD/../hook""#,
    );
    assert_eq!(world.advance(world.candidate("echo new >a")), Advanced::Moved);
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn a_checkout_that_fails_halfway_is_undone() {
    let world = World::new("echo a >a; echo z >z; echo 'z filter=f' >.gitattributes");
    let step = world.candidate("echo new >a; mkdir m; echo new >m/n; echo new >z");
    world.user(
        "git config filter.f.clean cat; git config filter.f.smudge 'grep -v new'; git config filter.f.required true",
    );
    let before = world.user(STATE);

    assert!(world.store.advance("trunk", step.0, step.1).is_err());

    assert!(!world.store.settle("trunk", step.0, step.1).unwrap());
    assert_eq!(world.user(STATE), before);
    assert_eq!(world.user("git status --porcelain; find . -name '*.lock'"), "");
}

/// The test runs itself again as the daemon, with variables that name another repository.
#[test]
fn a_merge_that_the_daemon_dies_in_is_finished() {
    const NAME: &str = "advancing::a_merge_that_the_daemon_dies_in_is_finished";
    if let Ok(step) = std::env::var("DOOMED_STEP") {
        let (from, to) = step.split_once(' ').unwrap();
        let store = Store::open("store".as_ref(), Source::Path("repo".into()), Mode::Local).unwrap();
        panic!("{:?}", store.advance("trunk", from.parse().unwrap(), to.parse().unwrap()));
    }
    let world = World::new("echo a >a; echo 'z filter=slow' >.gitattributes");
    let (from, to) = world.candidate("echo new >a; echo new >z");
    world.user("git config filter.slow.smudge 'touch ../began; sleep 0.3; cat'");
    let mut daemon = Command::new(std::env::current_exe().unwrap());
    daemon.args(["--exact", NAME]).current_dir(world.root.path()).env("DOOMED_STEP", format!("{from} {to}"));
    daemon.envs(
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"].map(|name| (name, "/nonexistent")),
    );
    let mut daemon = daemon.stdout(std::process::Stdio::null()).spawn().unwrap();
    while !world.root.path().join("began").exists() {
        assert_eq!(daemon.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    daemon.kill().unwrap();
    daemon.wait().unwrap();

    assert!(world.store.settle("trunk", from, to).unwrap());
    assert_eq!(world.user("git status --porcelain; find . -name '*.lock'; cat a z"), "new\nnew");
}

#[test]
fn a_long_candidate_arrives_as_a_pack_that_git_accepts() {
    let world = World::new(FILES);
    let snapshots: Vec<_> = (0..70).map(|n| world.agent(&format!("seq {n}00 >d/f{n}; echo {n} >f{n}"))).collect();
    let Placed::Commit(to) = world.place(&snapshots)[59] else { panic!("no commit") };

    assert_eq!(world.advance((world.tip(), to)), Advanced::Moved);

    assert_eq!(
        world.user("git verify-pack .git/objects/pack/*.idx; git fsck --strict; git rev-list --count trunk"),
        "61"
    );
    assert_eq!(world.user("git status --porcelain"), "");
}

#[test]
fn a_push_tells_a_refusal_from_a_moved_tip() {
    let world = World::with(FILES, |repo| {
        sh(repo, "git clone -q --bare . ../bare; mkdir -p ../bare/hooks");
        (Source::Url(format!("file://{}", repo.with_file_name("bare").display())), Mode::Push)
    });
    world
        .in_store("git config user.name Test; git config user.email test@example.com; git config commit.gpgsign false");
    let stale = world.candidate("echo stale >b");
    assert_eq!(world.advance(world.candidate("echo new >a")), Advanced::Moved);
    assert_eq!(world.advance(stale), Advanced::TipChanged);
    assert_eq!(world.store.offer("work", world.agent("echo work >b"), "Work").unwrap(), Offered::Written);
    assert_eq!(world.user("git -C ../bare show trunk:a trunk:b work:b"), "new\nb\nwork");

    world.user(r"cd ../bare/hooks; printf '#!/bin/sh\necho protected; exit 1\n' >pre-receive; chmod +x pre-receive");
    let (from, to) = world.candidate("echo newer >a");
    let refusal = world.store.advance("trunk", from, to).unwrap_err();
    assert!(matches!(&refusal, Error::PushRefused { cause, .. } if cause.contains("protected")), "{refusal}");
    assert!(!refusal.is_transient() && !world.store.settle("trunk", from, to).unwrap());

    world.user("mv ../bare ../gone");
    assert!(world.store.advance("trunk", from, to).unwrap_err().is_transient());
}

#[test]
fn an_offer_overwrites_only_what_the_hub_wrote() {
    let world = World::new(FILES);
    let (first, second) = (world.agent("echo one >a"), world.agent("echo two >a"));
    let offer = |branch, snapshot| world.store.offer(branch, snapshot, "Work").unwrap();

    assert_eq!([offer("t/1", first), offer("t/1", first), offer("t/1", second)], [Offered::Written; 3]);
    assert_eq!(world.user("git branch mine; git switch -q t/1; cat a"), "two");
    assert_eq!([offer("mine", first), offer("t/1", first)], [Offered::Taken; 2]);
    world.user("commit; git switch -q trunk");
    assert_eq!(offer("t/1", first), Offered::Taken);
}

#[test]
fn an_offer_is_replaced_and_withdrawn_only_by_its_own_task_and_only_if_untouched() {
    let world = World::new(FILES);
    let work = world.agent("echo one >a");
    for branch in ["t/own", "t/built-on", "t/checked-out"] {
        assert_eq!(world.store.offer(branch, work, "Mine").unwrap(), Offered::Written);
    }
    assert_eq!(world.store.offer("t/own", world.agent("echo two >a"), "Another's").unwrap(), Offered::Taken);
    world.user("git switch -q t/built-on; commit; git switch -q t/checked-out");

    world.store.withdraw("t/own", "Another's").unwrap();
    assert_eq!(world.user("git show t/own:a"), "one");
    ["t/own", "t/built-on", "t/checked-out"].iter().for_each(|branch| world.store.withdraw(branch, "Mine").unwrap());
    assert_eq!(world.user("git for-each-ref --format='%(refname:short)' refs/heads/t"), "t/built-on\nt/checked-out");
}

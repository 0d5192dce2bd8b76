//! Unusual repositories work, or are refused with the cause.

use std::assert_matches;

use metacore_contracts::CommitId;
use metacore_git::{Advanced, Error, Hazard, Mode, Pick, Source, Store, check_branch_name, default_branch, locate};

use crate::world::{INIT, World, scope, sh};

#[test]
fn a_repository_is_found_from_any_of_its_work_trees() {
    let world = World::new("mkdir d; touch d/x");
    world.user("git worktree add -q --detach ../other; git init -q ../empty");
    let other = world.repo.with_file_name("other");

    let found = locate(&other.join("d")).unwrap();

    assert_eq!((found.root, found.main, found.branch), (other.clone(), world.repo.clone(), None));
    assert_matches!(default_branch(&Source::Path(other)), Err(Error::Detached));
    assert_eq!(default_branch(&Source::Url(format!("file://{}", world.repo.display()))).unwrap(), "trunk");
    assert_matches!(locate(&world.repo.with_file_name("empty")), Err(Error::NoCommits));
    assert_matches!(locate(&world.repo.join("absent")), Err(Error::NotARepository(_)));
}

#[test]
fn misleading_branch_names_are_refused() {
    for name in ["", "-f", "HEAD", "@", "a@{1}", "a..b", "a b", "a.lock", "refs/heads/main", "a/", "a:b"] {
        assert!(check_branch_name(name).is_err(), "{name}");
    }
    check_branch_name("fix/é-1").unwrap();
}

#[test]
fn shallow_partial_and_sha256_repositories_are_refused() {
    let world = World::new("commit; git config uploadpack.allowFilter true");
    let open = |script: &str| {
        world.user(&format!("rm -rf ../odd; {script} ../odd"));
        Store::open(&world.root.path().join("odd-store"), Source::Path(world.repo.with_file_name("odd")), Mode::Local)
    };
    assert_matches!(open("git clone -q --depth 1 file://$PWD").map(drop), Err(Error::Shallow));
    assert_matches!(open("git clone -q --filter=blob:none file://$PWD").map(drop), Err(Error::Partial));
    assert_matches!(open("git init -q --object-format=sha256").map(drop), Err(Error::UnsupportedFormat(_)));
}

#[test]
fn a_remote_that_is_shallow_is_refused() {
    let world = World::with("commit", |repo| {
        sh(repo, "git clone -q --bare --depth 1 file://$PWD ../odd");
        (Source::Url(format!("file://{}", repo.with_file_name("odd").display())), Mode::Push)
    });
    let refusal = world.store.tip("trunk");
    assert_matches!(refusal, Err(Error::Shallow));
}

#[test]
fn a_missing_identity_is_refused_until_it_is_set() {
    let world = World::new("touch a");
    world.user("git config user.name ''");
    assert_matches!(world.store.preflight(world.tip()), Err(Error::NoIdentity));
    world.user("git config user.name Test");
    world.store.preflight(world.tip()).unwrap();
}

#[test]
fn the_users_filter_is_run_and_a_broken_one_is_refused() {
    let world = World::new(
        "git config filter.f.clean 'tr a-z A-Z'; git config filter.f.smudge 'tr A-Z a-z'; git config filter.f.required true
        echo '*.big filter=f' >.gitattributes; echo old >a.big",
    );
    world.store.preflight(world.tip()).unwrap();
    let step = world.candidate("grep -q old a.big; echo new >>a.big");
    assert_eq!(world.text(step.1, "a.big"), "OLD\nNEW\n");
    assert_eq!(world.advance(step), Advanced::Moved);
    assert_eq!(world.user("git status --porcelain; cat a.big"), "old\nnew");

    world.user("git config filter.f.process absent-filter-program");
    assert_matches!(world.store.preflight(world.tip()), Err(Error::Filter { driver, .. }) if driver == "f");
}

#[test]
fn a_filter_never_finds_a_script_that_the_agent_wrote() {
    let world = World::new("echo '* filter=f' >.gitattributes");
    world.user("git config filter.f.clean 'sh ./clean.sh'");
    world.agent(&format!("echo 'touch {}/ran' >clean.sh", world.repo.display()));
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn only_merged_commits_are_signed_and_a_signer_that_hangs_is_stopped() {
    let world = World::new("touch a");
    world.user(
        r#"printf '%s\n' '#!/bin/sh' 'cat >/dev/null; printf "\n[GNUPG:] SIG_CREATED \n" >&2; echo signature' >../sign
        chmod +x ../sign; git config gpg.program "$PWD/../sign"; git config gpg.format openpgp; git config commit.gpgsign true"#,
    );
    assert_eq!(world.advance(world.candidate("echo new >a")), Advanced::Moved);
    assert!(world.user("git cat-file commit trunk").contains("gpgsig signature"));

    world.user(r"printf '#!/bin/sh\nsleep 600\n' >../sign; git config metacore.signingTimeout 1");
    let pick = Pick { snapshot: world.agent("echo newer >a"), message: "Change".to_owned() };
    assert_matches!(world.store.candidate(world.tip(), &[pick]), Err(Error::Signing(_)));
}

fn with_submodule() -> World {
    World::new(&format!(
        "(mkdir ../lib; cd ../lib; {INIT}; echo one >v; commit; echo two >v; commit)
        git -c protocol.file.allow=always submodule add -q ../lib vendor/lib"
    ))
}

#[test]
fn a_submodule_is_checked_out_and_its_pointer_is_a_change() {
    let world = with_submodule();
    world.store.preflight(world.tip()).unwrap();
    assert_eq!(world.changed(world.agent("grep -q two vendor/lib/v; test -z \"$(git status --porcelain)\"")), [""; 0]);

    let moved = world.agent("git -C vendor/lib checkout -q HEAD~");
    assert_eq!(world.changed(moved), ["vendor/lib"]);
    assert_eq!(world.store.hazards(moved.base, moved.commit).unwrap(), []);
    assert_eq!(sh(world.checkout(moved.commit).path(), "cat vendor/lib/v"), "one");

    let invented = world.agent("cd vendor/lib; git switch -qc mine; echo three >v; commit");
    assert_eq!(world.store.hazards(invented.base, invented.commit).unwrap()[0].1, Hazard::UnknownSubmoduleCommit);
    assert_eq!(world.advance(world.candidate("git -C vendor/lib checkout -q HEAD~")), Advanced::Moved);
}

#[test]
fn a_submodule_that_cannot_be_had_is_refused() {
    let world = with_submodule();
    world.user("rm -rf ../lib .git/modules vendor/lib");
    assert_matches!(world.store.preflight(world.tip()), Err(Error::Submodule { .. }));
}

#[test]
fn objects_are_found_the_moment_that_they_move_to_a_new_pack() {
    let world = World::new("echo a >a");
    for n in 0..4 {
        // Too large to stay in memory.
        let snapshot = world.agent(&format!("seq {n} 9999 >numbers"));
        // Looking for what is not there lists the packs.
        assert!(world.store.is_ancestor(CommitId([7; 20]), snapshot.commit).is_err());
        world.store.tidy().unwrap();

        assert!(world.text(snapshot.commit, "numbers").starts_with(&format!("{n}\n")));
    }
}

#[test]
fn the_store_outlives_the_users_objects_and_tidying_drops_nothing() {
    let world = World::new("echo a >a");
    let snapshots: Vec<_> =
        (0..5).map(|n| world.agent(&format!("for f in $(seq {n}0 {n}00); do echo $f >$f; done"))).collect();
    world.user("rm -rf .git/objects/??");
    world.in_store("touch packed-refs.lock");

    world.store.tidy().unwrap();

    assert_eq!(world.in_store("git fsck --strict; git count-objects | cut -d' ' -f1; ls refs/pins"), "0");
    for snapshot in snapshots {
        assert_eq!(world.checkout(snapshot.commit).snapshot(snapshot.base, &scope(&[])).unwrap(), snapshot);
    }
}

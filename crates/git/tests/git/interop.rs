//! Tests that need more than git. Run each by name with `--ignored`.

use std::assert_matches;
use std::io::Write;

use metacore_git::{Advanced, Error, Mode, Source};

use crate::world::{World, scope, sh};

const LFS: &str = "git lfs install --local; git lfs track '*.bin'; echo old >a.bin";

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_checked_out_committed_and_merged() {
    let world = World::new(LFS);
    world.store.preflight(world.tip()).unwrap();
    let step = world.candidate("grep -qx old a.bin; echo new >a.bin");

    assert!(world.text(step.1, "a.bin").contains("oid sha256:"));
    assert_eq!(world.advance(step), Advanced::Moved);
    assert_eq!(world.user("git status --porcelain; cat a.bin"), "new");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_content_is_uploaded_before_the_push() {
    let world = World::with(LFS, |repo| {
        let url = format!("file://{}", repo.with_file_name("bare.git").display());
        sh(
            repo,
            &format!("git init -q --bare -b trunk ../bare.git; git remote add origin {url}; git push -q origin trunk"),
        );
        (Source::Url(url), Mode::Push)
    });
    world.in_store(
        "git lfs install --local --skip-repo; git config user.name Test; git config user.email t@example.com",
    );
    world.store.preflight(world.tip()).unwrap();

    assert_eq!(world.advance(world.candidate("grep -qx old a.bin; echo new >a.bin")), Advanced::Moved);
    assert_eq!(world.user("git pull -q --ff-only origin trunk; cat a.bin"), "new");
}

#[test]
#[ignore = "needs TMPDIR on a file system of at most 16 MB"]
fn a_full_disk_loses_nothing_and_leaves_nothing_half_done() {
    let world = World::new("echo a >a");
    let (from, to) = world.candidate("echo new >a; seq 100000 | sed 's/.*/line/' >big");
    let mut checkout = world.checkout(from);
    sh(checkout.path(), "echo unsaved >a");
    let mut filler = tempfile::tempfile().unwrap();
    assert!(filler.write_all(&vec![1; 16 << 20]).is_err());

    assert_matches!(checkout.snapshot(from, &scope(&[])), Err(Error::DiskFull(_)));
    for _ in 0..30 {
        filler.set_len(filler.metadata().unwrap().len() - 4096).unwrap();
        assert!(world.store.advance("trunk", from, to).is_err());
        assert!(!world.store.settle("trunk", from, to).unwrap());
        assert_eq!(world.user("git --no-optional-locks status --porcelain; find . -name '*.lock'"), "");
    }

    drop(filler);
    assert_eq!(world.advance((from, to)), Advanced::Moved);
    assert_eq!(world.text(checkout.snapshot(from, &scope(&[])).unwrap().commit, "a"), "unsaved\n");
}

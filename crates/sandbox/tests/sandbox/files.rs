//! The hub's own handling of what an agent left behind.

use std::io::ErrorKind;

use metacore_sandbox::{read_untrusted, remove_untrusted};

use crate::world::World;

#[tokio::test]
async fn only_regular_files_of_bounded_size_are_read() {
    let world = World::new();
    world.output("printf 12345 >file; mkfifo fifo; ln -s $HUB/hub.db link; mkdir folder").await;
    let read = |name, most| read_untrusted(&world.confinement.cwd.join(name), most).map_err(|error| error.kind());

    assert_eq!(read("file", 5), Ok(b"12345".to_vec()));
    assert_eq!(read("file", 4), Err(ErrorKind::FileTooLarge));
    assert_eq!(read("absent", 5), Err(ErrorKind::NotFound));
    for name in ["fifo", "link", "folder"] {
        assert_eq!(read(name, 100), Err(ErrorKind::InvalidInput));
    }
}

#[tokio::test]
async fn a_deep_and_locked_tree_is_removed_without_following_its_links() {
    let world = World::new();
    let deep = "d/".repeat(1500);
    world
        .output(&format!("mkdir -p a/b c {deep}; echo >a/b/file; ln -s $ROOT/repo c/link; chmod 0 a/b a; chmod 500 c"))
        .await;

    remove_untrusted(&world.confinement.cwd).unwrap();
    remove_untrusted(&world.confinement.cwd).unwrap();

    assert!(!world.confinement.cwd.exists());
    assert!(world.root.join("repo/source").exists());
}

//! What a confined program can read and write.

use std::fs;

use crate::world::{HUB, World};

const NOTHING: [&str; 0] = [];

#[tokio::test]
async fn a_program_writes_its_own_folders_and_nothing_else() {
    let world = World::new();
    let elsewhere = world.file("elsewhere/file", "kept\n");

    world.output("mkdir d && echo >d/a && mv d/a b && echo >~/a && echo >$TMPDIR/a && echo >/dev/null").await;

    assert!(world.confinement.tmp.join("a").exists());
    for attempt in ["echo >$ROOT/elsewhere/file", "rm $ROOT/elsewhere/file", "ln $ROOT/elsewhere/file here"] {
        assert!(!world.can(attempt).await, "{attempt}");
    }
    assert!(!world.can("echo >$ROOT/repo/source || echo >$HUB/new || echo >$ROOT/user/.bashrc").await);
    assert_eq!(fs::read_to_string(elsewhere).unwrap(), "kept\n");
}

#[tokio::test]
async fn the_hub_the_repository_and_other_tasks_are_hidden_but_for_what_is_granted() {
    let mut world = World::new();
    let (store, other, objects) = (format!("{HUB}/hub.db"), format!("{HUB}/two/token"), format!("{HUB}/objects/pack"));
    world.file(&other, "x");
    world.file("elsewhere/file", "x");
    world.confinement.read = vec![world.file(&objects, "x"), world.file("repo/agent.sh", "x")];

    let readable = world.readable(&[&store, &other, "repo/source", &objects, "repo/agent.sh", "elsewhere/file"]).await;

    assert_eq!(readable, [&objects, "repo/agent.sh", "elsewhere/file"]);
}

#[tokio::test]
async fn the_users_secrets_are_hidden_and_their_toolchains_are_not() {
    let mut world = World::new();
    let secrets = [".ssh/id", ".config/gh/hosts.yml", ".netrc", ".cargo/credentials.toml", ".new/key", ".fly/login"];
    let open =
        [".rustup/settings.toml", ".cargo/bin/cargo", ".fly/bin/fly", ".sdk/v1/data/x", ".editorconfig", "notes"];
    let paths: Vec<String> = secrets.iter().chain(&open).map(|path| format!("user/{path}")).collect();
    paths.iter().for_each(|path| drop(world.file(path, "token = 'x'")));
    world.file("user/.sdk/v1/bin/tool", "x");
    let search = format!("{0}/.fly/bin:{0}/.sdk/v1/bin:{0}/.ssh:/usr/bin:/bin", world.root.join("user").display());
    world.confinement.toolchain.insert("PATH".into(), search);

    let readable = world.readable(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await;

    assert_eq!(readable, paths[secrets.len()..]);
}

#[tokio::test]
async fn secrets_stay_hidden_when_they_are_links_into_a_dotfiles_folder() {
    let world = World::new();
    let files = ["user/dotfiles/ssh/id", "user/dotfiles/gh/hosts.yml", "user/dotfiles/aws", "user/dotfiles/README"];
    files.iter().for_each(|path| drop(world.file(path, "x")));
    world.link("user/.ssh", "user/dotfiles/ssh");
    world.link("user/.config/gh", "user/dotfiles/gh");
    world.link("user/.aws/credentials", "user/dotfiles/aws");

    assert_eq!(world.readable(&files).await, ["user/dotfiles/README"]);
}

#[tokio::test]
async fn an_operators_folder_that_holds_the_hub_and_the_repository_opens_neither() {
    let mut world = World::new();
    world.file("cache/entry", "x");
    world.file("user/.tool/entry", "x");
    world.options.write = vec![world.root.clone(), world.root.join("repo"), "~/.tool".into()];

    world.output("echo >$ROOT/cache/new && echo >$ROOT/user/.tool/new").await;

    assert!(!world.can("echo >$ROOT/repo/source || echo >$HUB/hub.db || mv $ROOT/repo $ROOT/cache/").await);
    assert_eq!(world.readable(&["repo/source", &format!("{HUB}/hub.db")]).await, NOTHING);
}

#[tokio::test]
async fn links_left_by_one_turn_widen_nothing_for_the_next() {
    let mut world = World::new();
    world.file("user/.ssh/id", "x");
    world.file("user/.cargo/config.toml", "[net]\nretry = 1\n");
    world.output("cd; ln -s $ROOT/user/.ssh granted; ln -sf $ROOT/repo/source .gitconfig").await;
    world.output("cd; rm -r .cargo; ln -s $ROOT/repo .cargo").await;
    world.confinement.write.push(world.confinement.home.join("granted"));

    assert_eq!(world.readable(&["user/.ssh/id"]).await, NOTHING);
    assert_eq!(fs::read_to_string(world.root.join("repo/source")).unwrap(), "the user's\n");
    assert!(!world.root.join("repo/config.toml").exists());
}

#[tokio::test]
async fn every_parent_folder_can_be_listed() {
    World::new().output("while [ $PWD != / ]; do cd .. && ls >/dev/null || exit 1; done").await;
}

#[tokio::test]
async fn in_a_crowded_temp_folder_what_the_launch_names_is_still_readable() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    fs::set_permissions(&world.root, fs::Permissions::from_mode(0o1777)).unwrap();
    (0..400).for_each(|n| drop(world.file(&format!("entry{n}"), "named")));

    assert_eq!(world.output(&format!("cat '{}/entry7'", world.root.display())).await, "named");
    assert_eq!(world.readable(&["repo/source"]).await, NOTHING);
}

#[tokio::test]
async fn shared_memory_carries_nothing_from_one_tree_to_the_next() {
    let world = World::new();
    let file = format!("/dev/shm/{}", world.root.file_name().unwrap().display());

    world.run(&format!("echo >{file}")).await;

    assert!(!world.can(&format!("test -e {file}")).await);
}

#[tokio::test]
async fn a_denied_path_is_blamed_with_the_setting_that_opens_it() {
    let world = World::new();
    world.file("cache/entry", "x");
    world.file("user/.tool/settings", "x");
    let blame = async |script| world.sandbox().blame(&world.launch(script), &world.run(script).await.stderr);

    let write = blame("echo >$ROOT/cache/new").await.unwrap();
    let read = blame("cat $ROOT/user/.tool/settings").await.unwrap();

    assert!(write.contains("/cache/new`") && write.contains("[sandbox] write"), "{write}");
    assert!(read.contains("/.tool/settings`") && read.contains("[sandbox] read"), "{read}");
    assert_eq!(blame("echo >script; $PWD/script").await, None);
    assert_eq!(blame("cat /no/such/file").await, None);
    assert_eq!(blame("echo >script; /bin/sh -c ./script").await, None);
}

#[tokio::test]
async fn with_the_sandbox_off_nothing_is_denied() {
    let mut world = World::new();
    world.options.enabled = false;

    assert_eq!(world.readable(&["repo/source"]).await, ["repo/source"]);
}

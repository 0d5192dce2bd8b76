//! Costs that no command shows by itself.

use std::time::Instant;

use metacore_contracts::Scope;
use metacore_core::judge;
use metacore_git::{Mode, Source, Store};
use metacore_sandbox::{Confinement, Launch, Options, Sandbox};

use crate::row;
use crate::scene::{hub_with, median, middle, show, spread_out, time};
use crate::support::{Hub, PROGRAM};

const RUNS: usize = 101;

pub fn sandbox() {
    let hub = Hub::empty();
    let sandbox = Sandbox::new(Options {
        shim: PROGRAM.into(),
        enabled: true,
        hub_home: hub.home.clone(),
        user_home: std::env::home_dir(),
        hide: Vec::new(),
        read: Vec::new(),
        write: Vec::new(),
        records: hub.home.join("processes"),
    });
    let [cwd, home, tmp] = ["work", "home", "tmp"].map(|name| hub.home.join(name));
    [&cwd, &home, &tmp].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    let toolchain = metacore_sandbox::toolchain_env(std::env::vars());
    let confinement = Confinement { cwd, home, tmp, toolchain, hide: vec![hub.repo.clone()], ..Confinement::default() };
    let launch = Launch { argv: vec!["/bin/true".into()], confinement };
    let confined = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut times = Vec::new();
        for _ in 0..RUNS {
            let began = Instant::now();
            assert!(sandbox.spawn(launch.clone()).await.unwrap().wait().await.unwrap().success());
            times.push(began.elapsed());
        }
        middle(times)
    });
    let plain = median(RUNS, || std::process::Command::new("/bin/true").status().unwrap());
    row(
        "What the sandbox adds to a process",
        show(confined.saturating_sub(plain)),
        "5 ms",
        format!("Unconfined: {}", show(plain)),
    );
}

pub fn paths() {
    let hub = hub_with(50_000, spread_out);
    let base = hub.git(&["rev-parse", "HEAD"]);
    let changed: Vec<String> = (0..10).map(|n| spread_out(n * 4999)).collect();
    let commit = hub.commit(&changed.iter().map(|path| (path.as_str(), "changed\n")).collect::<Vec<_>>());
    let scope: Vec<String> = changed.iter().map(|path| Scope::entry_for(&path.as_str().into())).collect();
    let (from, to) = (base.parse().unwrap(), commit.parse().unwrap());
    let measure = |_| {
        // Opened afresh, so that no tree is in its cache.
        let store = Store::open(&hub.home.join("git"), Source::Path(hub.repo.clone()), Mode::Local).unwrap();
        store.tip("main").unwrap();
        time(|| {
            let changes = store.changes(from, to).unwrap();
            assert!(store.hazards(from, to).unwrap().is_empty() && changes.len() == 10);
            assert!(judge::scope(&scope, &changes, &[]).passed() && judge::protected(&[], &changes).passed());
        })
    };
    let plain = format!("`git diff-tree -r`: {}", show(median(11, || hub.git(&["diff-tree", "-r", &base, &commit]))));
    row("`scope` and `protected`, on 50,000 files", show(middle((0..11).map(measure).collect())), "10 ms", plain);
}

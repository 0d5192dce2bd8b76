//! Times the hot paths on a generated repository: `timings FILES`.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use metacore_contracts::Scope;
use metacore_git::{Advanced, Mode, Pick, Placed, Pool, Source, Store};

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    println!("{what}: {:.1?}", began.elapsed());
    outcome
}

fn generate(repo: &Path, files: usize) -> Result<(), Box<dyn Error>> {
    for n in 0..files {
        let folder = repo.join(format!("src/d{}/e{}", n % 50, n / 50 % 20));
        std::fs::create_dir_all(&folder)?;
        let text: String = (0..fastrand::usize(2000..8000)).map(|_| fastrand::digit(16)).collect();
        std::fs::write(folder.join(format!("f{n}.txt")), text)?;
    }
    let script = "git init -qb main; git config user.name T; git config user.email t@example.com; git config gc.auto 0
        git add -A; git commit -qm first; git repack -adq --window=0";
    let made = Command::new("sh").args(["-ec", script]).current_dir(repo).status()?.success();
    if made { Ok(()) } else { Err("git could not make the repository".into()) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let files: usize = std::env::args().nth(1).ok_or("usage: timings FILES")?.parse()?;
    let (root, none) = (tempfile::tempdir()?, Scope::new(&[""; 0])?);
    let repo = root.path().join("repo");
    generate(&repo, files)?;

    let store = timed("open", || Store::open(&root.path().join("store"), Source::Path(repo), Mode::Local))?;
    let tip = store.tip("main")?;
    timed("unchanged tip", || store.tip("main"))?;
    let mut checkout = Pool::open(store.clone(), &root.path().join("pool"), 1)?.lease("timings", "").await?;
    timed("fresh checkout", || checkout.point(tip, tip, &none))?;

    let mut picks = Vec::new();
    let mut tasks = |count| {
        (0..count).try_for_each(|_| {
            checkout.point(tip, tip, &none)?;
            std::fs::write(checkout.path().join(format!("t{}.py", picks.len())), "X = 1\n")?;
            picks.push(Pick { snapshot: checkout.snapshot(tip, &none)?, message: "Add a file".to_owned() });
            Ok::<_, Box<dyn Error>>(())
        })
    };
    timed("20 times point and snapshot", || tasks(20))?;
    if files <= 5000 {
        tasks(492)?;
    }
    timed("unchanged snapshot", || checkout.snapshot(tip, &none))?;
    let first = picks[0].snapshot.commit;
    timed("changes and hazards", || store.changes(tip, first).and(store.hazards(tip, first)))?;

    let placed = timed(&format!("candidate of {}", picks.len()), || store.candidate(tip, &picks))?;
    let Some(&Placed::Commit(to)) = placed.last() else { return Err("the last pick was skipped".into()) };
    assert_eq!(timed("advance", || store.advance("main", tip, to))?, Advanced::Moved);
    Ok(())
}

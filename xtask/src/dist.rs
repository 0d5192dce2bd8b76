//! The release archive: the program, its completions and manual, and the licences of all that is in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/metacore"),
    ("zsh", "zsh/site-functions/_metacore"),
    ("fish", "fish/vendor_completions.d/metacore.fish"),
];

pub fn run() -> Result<()> {
    let shell = crate::shell()?;
    crate::cargo(&shell).args(["build", "--locked", "--release", "--package", "metacore"]).run()?;
    println!("{}", archive(&shell, Path::new("target/release/metacore"))?.display());
    Ok(())
}

/// Packs `program` into `target/dist`, laid out to be unpacked over a prefix such as `~/.local`.
pub fn archive(shell: &Shell, program: &Path) -> Result<PathBuf> {
    let name = format!("metacore-{}-{}", env!("CARGO_PKG_VERSION"), cmd!(shell, "rustc --print host-tuple").read()?);
    let (folder, program) = (shell.create_dir("target/dist")?, shell.current_dir().join(program));
    let (root, archive) = (folder.join(&name), folder.join(format!("{name}.tar.gz")));
    let (share, docs) = (root.join("share"), root.join("share/doc/metacore"));
    shell.remove_path(&root)?;
    shell.copy_file(&program, shell.create_dir(root.join("bin"))?)?;
    for (kind, file) in COMPLETIONS {
        shell.write_file(share.join(file), cmd!(shell, "{program} completions {kind}").read()? + "\n")?;
    }
    cmd!(shell, "{program} man {share}/man/man1").run()?;
    shell.write_file(docs.join("THIRD-PARTY-LICENSES"), third_party_licences(shell)?)?;
    cmd!(shell, "cp -R README.md CHANGELOG.md LICENSE docs {docs}").run()?;
    cmd!(shell, "tar -czf {archive} --owner=0 --group=0 -C {folder} {name}").run()?;
    Ok(archive)
}

/// Each distinct licence text once, under the names of the crates that carry it.
fn third_party_licences(shell: &Shell) -> Result<String> {
    let tree = "tree --locked --package metacore --edges normal,no-proc-macro --prefix none --format {p}";
    let tree = crate::cargo(shell).args(tree.split(' ')).read()?;
    let linked: BTreeSet<&str> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = "metadata --locked --format-version 1 --filter-platform host-tuple";
    let metadata: Value = serde_json::from_str(&crate::cargo(shell).args(metadata.split(' ')).read()?)?;

    let mut carriers = BTreeMap::<String, BTreeSet<String>>::new();
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(name.as_str()) {
            continue;
        }
        let mut texts = Vec::new();
        for file in shell.read_dir(Path::new(field("manifest_path")).with_file_name(""))? {
            let file_name = file.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
            if file.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| file_name.starts_with(start)) {
                texts.push(String::from_utf8_lossy(&shell.read_binary_file(file)?).trim().to_owned());
            }
        }
        if texts.is_empty() {
            texts.push(format!("{}, as stated at {}", field("license"), field("repository")));
        }
        texts.into_iter().for_each(|text| _ = carriers.entry(text).or_default().insert(name.clone()));
    }
    let section = |(text, names)| format!("== {}\n\n{text}\n\n", Vec::from_iter(names).join(", "));
    let preface = "The program holds these Rust crates, unchanged. The source of each is published under its name.\n\n";
    Ok(carriers.into_iter().map(section).fold(preface.to_owned(), |all, section| all + &section))
}

//! The program as a user gets it, built outside the checkout. Neither build is optimised: that takes five times as
//! long, and shows no more of whether the sources are whole.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Both builds keep their dependencies in the workspace's `target`, where the tests' build has most already.
fn shared_target(shell: &Shell) -> PathBuf {
    shell.current_dir().join("target")
}

/// Installs into `scratch/from-git`, from a repository that holds the files as they are now.
pub fn install_from_git(shell: &Shell, scratch: &Path) -> Result<()> {
    let (source, target) = (shell.create_dir(scratch.join("source"))?, shared_target(shell));
    let copy = r#"git ls-files -z | tar --null --ignore-failed-read -T - -c | tar -x -C "$1"
        cd "$1"; git init -q; git add -A --force
        git -c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false commit -qm Sources"#;
    cmd!(shell, "sh -ec {copy} sh {source}").quiet().run()?;
    let _outside = shell.push_dir(scratch);
    let install =
        crate::cargo(shell).args(["install", "--debug", "--locked", "--git", &format!("file://{}", source.display())]);
    Ok(install.args(["metacore", "--root", "from-git", "--target-dir"]).arg(target).run()?)
}

/// Builds the program from nothing but the packaged crates, archives it, and unpacks that into `scratch/from-archive`.
pub fn install_from_packages(shell: &Shell, scratch: &Path) -> Result<()> {
    let (crates, target) = (shell.create_dir(scratch.join("crates"))?, shared_target(shell));
    let package = "package --locked --workspace --exclude xtask --allow-dirty --no-verify --quiet --target-dir";
    crate::cargo(shell).args(package.split(' ')).arg(scratch).run()?;

    // The patches stand in for the registry that they would be published to.
    let mut manifest = String::from("[workspace]\nresolver = \"3\"\nmembers = [\"metacore-*\"]\n[patch.crates-io]\n");
    for file in shell.read_dir(scratch.join("package"))? {
        let folder = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".crate"));
        if let Some((folder, (name, _))) = folder.and_then(|folder| Some((folder, folder.rsplit_once('-')?))) {
            cmd!(shell, "tar -xzf {file} -C {crates} --touch").quiet().run()?;
            manifest.extend((name != "metacore").then(|| format!("{name}.path = \"{folder}\"\n")));
        }
    }
    let own = shell.read_file("Cargo.toml")?;
    manifest += &own[own.find("[profile.dev]").context("the workspace has no profiles")?..];
    shell.write_file(crates.join("Cargo.toml"), manifest)?;
    shell.copy_file("Cargo.lock", &crates)?;
    {
        let _outside = shell.push_dir(&crates);
        crate::cargo(shell).args(["build", "--package", "metacore", "--target-dir"]).arg(&target).run()?;
    }
    let archive = crate::dist::archive(shell, &target.join("debug/metacore"))?;
    let prefix = shell.create_dir(scratch.join("from-archive"))?;
    Ok(cmd!(shell, "tar -xzf {archive} -C {prefix} --strip-components=1").run()?)
}

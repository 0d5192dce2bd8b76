//! Confinement on Linux. It runs in the shim, which has a single thread.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::process::Signal;
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

use super::sockets::{self, NAME_SERVICES};
use crate::access::{Access, AccessMap};
use crate::policy::SHARED_MEMORY;
use crate::wire::{Mounts, Plan};

/// Before this, any file could be truncated.
const OLDEST: ABI = ABI::V3;
/// Signals and abstract sockets are scoped from V6 on, and sockets with a path from V9 on.
const NEWEST: ABI = ABI::V9;

/// Makes this process the adopter of all orphans below it, and `command` start as the plan confines it.
pub fn prepare(command: &mut Command, plan: &Plan) -> io::Result<()> {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"confine")?;
    if let Some(mounts) = &plan.mounts {
        mount(mounts)?;
        if let Some(access) = plan.access.as_ref().filter(|_| !governs_sockets()) {
            let table = fs::read("/proc/net/unix").unwrap_or_default();
            sockets::forbidden(&table, access).iter().for_each(|socket| cover(socket));
        }
    }
    let mut ruleset = plan.access.as_ref().map(|access| ruleset(access, plan)).transpose()?;
    let in_child = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        let Some(ruleset) = ruleset.take() else { return Ok(()) };
        // Whatever the hub inherited is open already, and so beyond Landlock's reach.
        // SAFETY: the call takes no pointer, and only marks descriptors to be closed at exec.
        check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })?;
        // This also sets no_new_privs, so that root does not get its capabilities back at exec.
        ruleset.restrict_self().map_err(io::Error::other)?;
        let none = CapabilitySet::empty();
        Ok(rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?)
    };
    // SAFETY: the shim has one thread, so after the fork no lock is held and the closure may do anything.
    unsafe { command.pre_exec(in_child) };
    Ok(())
}

fn check(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn governs_sockets() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::ResolveUnix).is_ok()
}

fn ruleset(access: &AccessMap, plan: &Plan) -> io::Result<RulesetCreated> {
    let create = || -> Result<_, RulesetError> {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(OLDEST))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?
            .create()
    };
    let mut ruleset = create().map_err(|_| io::Error::other("the kernel's Landlock is missing, off or too old"))?;
    let mut added = Ok(());
    let mut allow = |path: &Path, rights| {
        if added.is_ok() {
            added = add_rule(&mut ruleset, path, rights);
        }
    };
    // A right on a folder holds for all below it. Programs list their parent folders, so names cannot be hidden.
    allow(Path::new("/"), AccessFs::ReadDir.into());
    NAME_SERVICES.iter().for_each(|folder| allow(Path::new(folder), AccessFs::ResolveUnix.into()));
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    if plan.mounts.is_some() {
        allow(Path::new(SHARED_MEMORY), write);
    }
    let words: Vec<&str> = plan.argv.iter().chain(plan.env.values()).map(String::as_str).collect();
    access.grants(&words, &mut |path, access| {
        allow(path, if access == Access::Write { write } else { AccessFs::from_read(NEWEST) });
    });
    added.map(|()| ruleset)
}

/// A path that is gone or out of reach gets no rule. Nor does a link: what it leads to decides.
fn add_rule(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
    let Ok(opened) = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let rights = match rustix::fs::fstat(&opened).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
        Ok(FileType::Directory) => rights,
        Ok(FileType::Symlink) | Err(_) => return Ok(()),
        Ok(_) => rights & AccessFs::from_file(NEWEST),
    };
    ruleset.add_rule(PathBeneath::new(opened, rights)).map(drop).map_err(io::Error::other)
}

fn mount(mounts: &Mounts) -> io::Result<()> {
    enter_mount_namespace()?;
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    rustix::mount::mount("tmpfs", SHARED_MEMORY, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, None)?;
    if let Some((tmp, short)) = &mounts.short_tmp {
        fs::create_dir(short)?;
        rustix::mount::mount_bind(tmp, short)?;
    }
    // Landlock denies the contents of these either way, so one that is gone or cannot be mounted on is no failure.
    for folder in &mounts.frozen {
        let _ = freeze(folder);
    }
    mounts.blank.iter().for_each(|file| cover(file));
    Ok(())
}

/// It may be gone by now.
fn cover(path: &Path) {
    let _ = rustix::mount::mount_bind("/dev/null", path);
}

/// An ordinary user needs a user namespace for it, in which they keep their own ids.
fn enter_mount_namespace() -> io::Result<()> {
    // SAFETY: unsharing is unsound only for the descriptor table, which no caller names.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    if unshare(UnshareFlags::NEWNS).is_ok() {
        return Ok(());
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn freeze(folder: &Path) -> io::Result<()> {
    rustix::mount::mount_bind_recursive(folder, folder)?;
    let path = CString::new(folder.as_os_str().as_encoded_bytes())?;
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (call, size) = (libc::SYS_mount_setattr, size_of_val(&attributes));
    // SAFETY: both pointers are to live values, and `size` is that of the second.
    check(unsafe {
        libc::syscall(call, libc::AT_FDCWD, path.as_ptr(), libc::AT_RECURSIVE, &raw const attributes, size)
    })
}

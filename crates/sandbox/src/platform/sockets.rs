//! Unix sockets with a path. Through the session bus or Docker's, a program can have another started outside its
//! sandbox. Landlock governs them only from Linux 7.1 on; before that, each is covered by a mount.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::access::{Access, AccessMap};

/// The C library asks these for host and user names.
pub const NAME_SERVICES: [&str; 4] = ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes"];

/// The sockets in `table`, which is `/proc/net/unix`, that a newer Landlock would refuse.
pub fn forbidden(table: &[u8], access: &AccessMap) -> BTreeSet<PathBuf> {
    // A row ends with the path, which may have spaces. A socket has a row for each of its connections too.
    let rows = table.split(|byte| *byte == b'\n');
    let bound: BTreeSet<_> =
        rows.filter_map(|row| Some(&row[row.windows(2).position(|at| at == b" /")? + 1..])).collect();
    let real = bound.into_iter().filter_map(|path| Path::new(OsStr::from_bytes(path)).canonicalize().ok());
    real.filter(|path| access.at(path) != Access::Write && !NAME_SERVICES.iter().any(|folder| path.starts_with(folder)))
        .filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_socket_is_forbidden_unless_its_place_may_be_written() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        let [foreign, own, replaced] = ["the bus", "own", "replaced"].map(|name| folder.join(name));
        let _listeners = [&foreign, &own, &replaced].map(|path| UnixListener::bind(path).unwrap());
        std::fs::remove_file(&replaced).and_then(|()| std::fs::write(&replaced, "a file")).unwrap();
        let mut access = AccessMap::default();
        access.mark(own, Access::Write);

        let table = String::from_utf8_lossy_owned(std::fs::read("/proc/net/unix").unwrap());
        let ours: Vec<_> = table.lines().filter(|row| row.contains(folder.to_str().unwrap())).collect();

        assert_eq!(forbidden(ours.join("\n").as_bytes(), &access), [foreign].into());
    }
}

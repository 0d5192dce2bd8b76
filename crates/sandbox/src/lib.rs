//! Confines, watches and ends process trees. It knows no git and no tasks.
//!
//! Each tree runs under a *shim*: a small process outside the confinement that adopts every orphan of the
//! tree, and ends them all when the main program exits, when it is asked to, or when the hub dies.
//!
//! The confinement is Landlock, with no capabilities. A tree writes only what its [`Confinement`] and the
//! operator grant. It reads everything but the hub's home, the hidden paths and the dot-entries of the user's
//! home. Where the system lets it have a mount namespace, it also gets a `/dev/shm` of its own and a short
//! `TMPDIR`; elsewhere `/dev/shm` is closed.
//!
//! Not confined: the network; the names of files (not their contents); and modes and timestamps, which
//! Landlock does not govern, other than those of the hidden paths where there is a mount namespace.

mod access;
mod blame;
mod environment;
mod error;
mod launch;
mod platform;
mod policy;
mod process;
mod redact;
mod registries;
mod sandbox;
mod shim;
mod spare;
mod tree;
mod untrusted;
mod wire;

pub use environment::{Env, find_program, toolchain_env};
pub use error::{Error, Result};
pub use launch::{Confinement, Launch, Options};
pub use process::Process;
pub use redact::{Redactor, secrets_in, without_url_passwords};
pub use sandbox::Sandbox;
pub use shim::{SHIM_ARG, shim_main};
pub use untrusted::{make_dir_untrusted, open_untrusted, read_untrusted, remove_untrusted, write_untrusted};

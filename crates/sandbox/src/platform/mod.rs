//! All that differs between systems. Only Linux can confine a tree or see all of one.

#[cfg(target_os = "linux")]
mod confine;
#[cfg(target_os = "linux")]
mod procfs;
#[cfg(target_os = "linux")]
mod sockets;
#[cfg(target_os = "linux")]
pub use {confine::prepare, procfs::*};

#[cfg(not(target_os = "linux"))]
mod portable;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

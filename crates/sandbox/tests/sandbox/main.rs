//! The sandbox, tried with real processes on a scratch hub, repository and home.

mod environment;
mod files;
#[cfg(target_os = "linux")]
mod paths;
mod text;
#[cfg(target_os = "linux")]
mod trees;
mod world;

//! The crate's promises, checked against real repositories and the real `git`.

mod advancing;
mod checkouts;
mod interop;
mod merging;
mod reading;
mod repositories;
mod world;

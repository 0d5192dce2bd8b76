//! The gates against real repositories, in the real sandbox.

mod checkouts;
mod commands;
mod detection;
mod project;

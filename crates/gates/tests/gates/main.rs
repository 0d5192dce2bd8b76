//! The gates against real repositories, in the real sandbox.

mod cheats;
mod checkouts;
mod commands;
mod detection;
mod project;
mod table;

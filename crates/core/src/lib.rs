//! The rules of MetaCore Hub, as pure functions.

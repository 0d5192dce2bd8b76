//! The engine loop of MetaCore Hub: decide, append, apply, act.

//! The gates with which MetaCore Hub measures a change.

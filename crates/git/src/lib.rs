//! The object store, checkouts and merges of MetaCore Hub.

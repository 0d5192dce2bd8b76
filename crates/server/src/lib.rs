//! The HTTP interface of MetaCore Hub.

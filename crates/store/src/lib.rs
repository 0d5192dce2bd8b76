//! The hash-chained log of MetaCore Hub.

//! The adapters with which MetaCore Hub runs coding agents.

//! The reviewers of MetaCore Hub.

//! Confines, watches and ends process trees for MetaCore Hub.

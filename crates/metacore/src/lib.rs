//! Runs coding agents through workflow maps, measures their work, and merges only what it has tested.

//! When a gate passes, fails or errs.
//!
//! Each gate is a function from facts to a [`GateResult`](metacore_contracts::evidence::GateResult). The
//! gates crate gathers the facts: it reads trees, runs commands and parses their reports.

mod change;
mod definitions;
mod doctests;
mod integrity;
mod marks;
mod paths;
mod roles;
mod run;
mod suite;
mod tests_fail;
mod tripwire;
mod written;

pub use change::{Searched, added_marker, conflict_markers, counts_as_changed, protected, required_work, scope};
pub use definitions::Edit;
pub use doctests::edited_doctests;
pub use integrity::{Comparison, Restored, nothing_to_compare, test_integrity};
pub use marks::{Mark, marks};
pub use paths::{is_lock_file, is_protected, is_source, is_test_path};
pub use roles::{Manifest, Role, Roles, is_test_tool, with_scripts_called};
pub use run::{Case, Ending, Kind, Report, Run, Status};
pub use suite::{NO_TEST_COMMAND, SETUP_FAILS_ON_BASE, base_obstacle, command_gate, no_test_command};
pub use tests_fail::tests_fail;
pub use tripwire::reaches_for_the_runner;
pub use written::with_written_tests;

#[cfg(test)]
mod tests;

//! Diffs, graphs and charts.

pub mod charts;
pub mod diff;
pub mod graph;
mod syntax;

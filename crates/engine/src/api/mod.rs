//! The requests and replies that interfaces share, beside the contracts' messages and the core's task view.

mod backup;
mod forge;
mod hub;
mod learning;
mod review;
mod tasks;
mod turns;

pub use crate::query::{Metric, MetricKind};
pub use backup::*;
pub use forge::*;
pub use hub::*;
pub use learning::*;
pub use review::*;
pub use tasks::*;
pub use turns::*;

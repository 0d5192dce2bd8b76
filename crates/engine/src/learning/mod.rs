//! What the hub has learnt from outcomes: how far each arbiter's confidence holds, and which prompts do better.

mod calibration;
mod prompts;

pub(crate) use prompts::committed;

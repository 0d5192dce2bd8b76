//! The core's promises, told as stories. `World` drives the real `decide` and `Hub::apply`, and fakes all else.

mod access;
mod away;
mod forges;
mod holds;
mod landings;
mod lifecycle;
mod limits;
mod maps;
mod merging;
mod nodes;
mod outside;
mod planner;
mod property;
mod reroutes;
mod review;
mod world;

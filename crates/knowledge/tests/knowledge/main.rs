//! The one test binary of the crate.

#![allow(clippy::unwrap_used)]

mod curator;
mod fuzz;
mod memory;
mod precedents;
mod recall;
mod skills;

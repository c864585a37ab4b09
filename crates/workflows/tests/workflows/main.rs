//! Tests of workflows, and learning them from runs.
#![allow(clippy::unwrap_used)]

mod checking;
mod commands;
mod fuzz;
mod learning;
mod running;
mod stage;

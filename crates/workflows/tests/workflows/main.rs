//! Tests of workflows, and learning them from runs.

mod checking;
mod commands;
mod running;
mod stage;
mod learning;

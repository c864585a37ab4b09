//! The whole product, through its binary where that can be done.
#![allow(clippy::unwrap_used)]

mod chores;
mod commands;
mod config;
mod conversation;
mod crashes;
mod discovery;
mod power_cuts;
mod project;
mod prompt;
mod real_models;
mod rig;
mod streaming;
mod tmux;
mod turns;
mod world;

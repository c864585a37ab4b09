//! The whole product, through its binary where that can be done.
#![allow(clippy::unwrap_used)]

mod auth;
mod choosing;
mod bench;
mod bench_answers;
mod chores;
mod commands;
mod compaction;
mod config;
mod config_sections;
mod conversation;
mod cost;
mod crashes;
mod discovery;
mod doctor;
mod failures;
mod fallback;
mod power_cuts;
mod project;
mod prompt;
mod providers;
mod real_models;
mod rig;
mod stand_in;
mod scripts;
mod streaming;
mod tmux;
mod turns;
mod windows;
mod wire_formats;
mod world;

//! Tests of the Obsidian vault.
#![allow(clippy::unwrap_used)]

mod indexing;
mod obsidian;
mod plugin;
mod reading;
mod shelf;
mod sync;
mod syntax;
mod writing;

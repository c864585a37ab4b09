//! The terminal chat, driven by scripted events and keys and seen through a terminal emulator.
#![allow(clippy::unwrap_used)]

mod editing;
mod markdown;
mod properties;
mod questions;
mod term;
mod turns;

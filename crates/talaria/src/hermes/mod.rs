//! What makes `alias hermes=talaria` hold where the two differ.
//!
//! `table.txt` says what becomes of each such command, option, slash command, setting and variable. Every
//! message about them comes from it, and so does `docs/hermes.md`.
//!
//! Invariant: the table is read only once something is met that Talaria does not know by itself.

pub mod command_line;
pub mod page;
pub mod settings;
pub mod slash;
mod table;

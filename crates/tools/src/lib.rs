//! Internal to Talaria: the built-in tools.

pub mod clarify;
pub mod commands;
pub mod files;
mod fit;
pub mod todo;
pub mod web;

//! Internal to Talaria: the built-in tools.

pub mod clarify;
pub mod commands;
pub mod files;
mod spill;
pub mod todo;
pub mod web;

use talaria_protocol::fit;

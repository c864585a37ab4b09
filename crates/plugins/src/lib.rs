//! Internal to Talaria: Python plugins and hooks. Not a public API.
//!
//! [`Plugins`] finds the enabled plugins. Each [`Plugin`] has a Python process of its own, which runs the host
//! in `python/`, and a cache of what it [`Registered`]. To add to the host, write a module that uses
//! `talaria_host.tables`, and list it in `python/main.py` and `embedded.rs`.

pub mod discovery;
mod embedded;
pub mod hooks;
mod knowledge;
mod launch;
mod plugin;
mod plugins;
mod registered;
mod replacement;
mod services;
mod settings;
mod standing;
mod tools;
mod wire;

pub use plugin::Plugin;
pub use plugins::Plugins;
use plugins::Shared;
pub use registered::{Registered, RegisteredSkill, RegisteredTool};
pub use settings::{Enclosure, Entry, Settings, Setup, Site, file_name, same_name};
pub use tools::output_of_text;

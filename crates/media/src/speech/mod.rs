//! Speech: reading and writing sound, the providers' APIs, and the `text_to_speech` tool.
//!
//! Invariant: what is to be spoken reaches a program only on its standard input, never in its arguments.

mod decode;
mod encode;
mod program;
mod service;
mod settings;
mod tool;

pub use decode::{Sound, decode};
pub use service::Service;
pub use settings::{SttSettings, TtsSettings};
pub use tool::{Speaker, tool};

/// Reads `.env` and the environment.
pub type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

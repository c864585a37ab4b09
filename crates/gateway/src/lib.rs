//! Internal to Talaria: chat platforms, access and delivery. Not a public API.

mod access;
pub mod adapter;
mod chats;
mod extensions;
mod hooks;
mod inbox;
mod listening;
pub mod outbox;
pub mod pairing;
pub mod platforms;
pub mod render;
mod service;
pub mod settings;

pub use chats::files::file_name;
pub use chats::{Recording, Transcriber, Voice, offer_session};
pub use listening::PlatformState;
pub use service::{Gateway, Ground, Served, SetVariables};

//! `alias hermes=talaria`.

mod chats;
mod commands;
mod homes;
mod sessions;
mod settings;
mod surface;

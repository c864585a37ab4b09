//! `alias hermes=talaria`.

mod chats;
mod commands;
mod settings;
mod surface;

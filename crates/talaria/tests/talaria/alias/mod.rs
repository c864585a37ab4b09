//! `alias hermes=talaria`.

mod chats;
mod commands;
mod exports;
mod homes;
mod mapped;
mod sessions;
mod settings;
mod surface;
mod terminal;
mod upkeep;

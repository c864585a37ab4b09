//! `alias hermes=talaria`.

mod chats;
mod commands;
mod exports;
mod folders;
mod homes;
mod manners;
mod mapped;
mod menus;
mod models;
mod sessions;
mod settings;
mod skills;
mod surface;
mod terminal;
mod upkeep;

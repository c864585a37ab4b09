//! Builds each feature's tools and knowledge from the config.

pub mod api;
pub mod api_jobs;
pub mod browser;
pub mod cluster;
pub mod curator;
pub mod desktop;
pub mod embedding;
pub mod homeassistant;
pub mod hooks;
pub mod images;
pub mod instructions;
pub mod jobs;
pub mod mcp;
pub mod memory;
pub mod messaging;
pub mod personalities;
pub mod plugins;
pub mod precedents;
pub mod recall;
pub mod skills;
pub mod speech;
pub mod vault;
pub mod vault_writing;
pub mod web;
pub mod workflows;

use anyhow::Result;

use crate::config::Loaded;
use crate::wiring::Kit;

/// Their order is that of their sections in the prompt.
const FEATURES: &[fn(&mut Kit, &Loaded) -> Result<()>] = &[
    instructions::add,
    personalities::add,
    recall::add,
    skills::add,
    precedents::add,
    memory::add,
    messaging::add,
    jobs::add,
    vault::add,
    browser::add,
    images::add,
    speech::add,
    desktop::add,
    homeassistant::add,
    mcp::add,
    plugins::add,
    hooks::add,
];

pub fn add_all(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    FEATURES.iter().try_for_each(|add| add(kit, loaded))
}

/// The name in a request that starts with `/name`.
fn slash_name(request: &str) -> Option<&str> {
    request.split_whitespace().next()?.strip_prefix('/')
}

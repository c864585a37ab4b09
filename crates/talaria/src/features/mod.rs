//! Builds each feature's tools and knowledge from the config.

pub mod curator;
pub mod embedding;
pub mod jobs;
pub mod memory;
pub mod messaging;
pub mod precedents;
pub mod recall;
pub mod skills;

use anyhow::Result;

use crate::config::Loaded;
use crate::wiring::Kit;

/// Their order is that of their sections in the prompt.
const FEATURES: &[fn(&mut Kit, &Loaded) -> Result<()>] =
    &[recall::add, skills::add, precedents::add, memory::add, messaging::add, jobs::add];

pub fn add_all(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    FEATURES.iter().try_for_each(|add| add(kit, loaded))
}

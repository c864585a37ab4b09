//! Memory: its tool, and its part of the prompt.

use std::sync::Arc;

use anyhow::Result;
use talaria_knowledge::memory::Memory;

use crate::config::Loaded;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let memory = open(loaded);
    kit.toolsets.tools.extend(memory.tool());
    kit.knowledge.push(Arc::new(memory));
    Ok(())
}

pub fn open(loaded: &Loaded) -> Memory {
    Memory::new(&loaded.home.path, loaded.config.memory.clone())
}

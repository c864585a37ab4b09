//! What `agent.system_prompt` and `--pass-session-id` add to the prompt.

use std::sync::Arc;

use anyhow::Result;
use talaria_protocol::{Audience, Briefing, Knowledge, Section};

use crate::config::Loaded;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let text = loaded.config.agent.system_prompt.as_deref().map(str::trim).filter(|text| !text.is_empty());
    kit.knowledge.extend(text.map(|text| Arc::new(Instructions(text.to_owned())) as _));
    Ok(())
}

struct Instructions(String);

impl Knowledge for Instructions {
    fn brief(&self, _: &Audience, _: bool) -> Briefing {
        section("agent.system_prompt", self.0.clone())
    }
}

pub struct SessionId;

impl Knowledge for SessionId {
    fn brief(&self, audience: &Audience, _: bool) -> Briefing {
        section("session", format!("This session's id is {}.", audience.session))
    }
}

fn section(name: &str, text: String) -> Briefing {
    Briefing { sections: vec![Section { name: name.to_owned(), text }], warnings: Vec::new() }
}

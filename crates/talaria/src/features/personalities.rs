//! `personalities`: manners of speaking, of which a session has one at most, beside `SOUL.md`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use talaria_protocol::{Audience, Briefing, Knowledge, Section, text};

use crate::config::{Config, Loaded};
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, Loaded { config, .. }: &Loaded) -> Result<()> {
    if !config.personalities.is_empty() {
        kit.knowledge.push(Arc::new(Personalities::of(config)));
    }
    Ok(())
}

pub struct Personalities {
    written: BTreeMap<String, Value>,
    usual: Option<String>,
}

impl Personalities {
    pub fn of(config: &Config) -> Self {
        Self { written: config.personalities.clone(), usual: config.display.personality.clone() }
    }

    pub fn list(&self) -> Vec<(String, String)> {
        let about = |own: &Value| own["description"].as_str().map_or_else(|| prompt(own), str::to_owned);
        self.written.iter().map(|(name, own)| (name.clone(), text::preview(&about(own), 80))).collect()
    }

    pub fn warning(&self) -> Option<String> {
        let is_meant = |name: &&String| !["", "none", "default"].contains(&&*name.trim().to_lowercase());
        let unknown = self.usual.as_ref().filter(is_meant).filter(|name| self.find(name).is_none())?;
        Some(format!("`display.personality` has no effect, as `personalities` has no `{unknown}`"))
    }

    fn find(&self, name: &str) -> Option<&Value> {
        let is_it = |own: &String| own.to_lowercase() == name.trim().to_lowercase();
        self.written.iter().find_map(|(own, written)| is_it(own).then_some(written))
    }
}

impl Knowledge for Personalities {
    fn brief(&self, audience: &Audience, _: bool) -> Briefing {
        let name = audience.role.personality.as_ref().or(self.usual.as_ref());
        let text = name.and_then(|name| self.find(name)).map(prompt).filter(|text| !text.is_empty());
        let section = text.map(|text| Section { name: "personality".to_owned(), text });
        Briefing { sections: Vec::from_iter(section), warnings: Vec::new() }
    }
}

fn prompt(written: &Value) -> String {
    let parts = [
        ("", written),
        ("", &written["system_prompt"]),
        ("Tone: ", &written["tone"]),
        ("Style: ", &written["style"]),
    ];
    let lines =
        parts.into_iter().filter_map(|(label, part)| Some(format!("{label}{}", part.as_str()?.trim())));
    lines.collect::<Vec<_>>().join("\n")
}

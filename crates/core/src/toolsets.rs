//! Picks tools by the names of toolsets, of groups of toolsets, or of single tools.

use std::sync::Arc;

use talaria_protocol::{Tool, ToolSpec};

use crate::{Toolbox, closest};

/// Toolsets made of others. `all`, and any other name that starts with `hermes-`, means every tool.
const GROUPS: &[(&str, &[&str])] = &[
    ("coding", &["terminal", "file", "todo", "clarify", "memory", "skills", "session_search"]),
    ("debugging", &["terminal", "web", "file"]),
    ("safe", &["web", "vision", "image_gen"]),
    ("hermes-webhook", &["web", "vision", "clarify"]),
];

/// Hermes' names for toolsets that have no tool here. They are no slip of the pen.
const ABSENT: &[&str] = &[
    "browser",
    "code_execution",
    "computer_use",
    "context_engine",
    "delegation",
    "discord",
    "discord_admin",
    "feishu_doc",
    "feishu_drive",
    "homeassistant",
    "image_gen",
    "kanban",
    "no_mcp",
    "project",
    "search",
    "spotify",
    "tts",
    "video",
    "video_gen",
    "vision",
    "x_search",
    "yuanbao",
];

/// Every tool that there is, and the config's choice among them.
pub struct Toolsets {
    pub tools: Vec<Arc<dyn Tool>>,
    /// Used by sessions that make no choice of their own.
    pub default: Vec<String>,
    pub disabled: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum UnknownToolset {
    #[error("the toolset `{0}` has no tools in this version of Talaria")]
    Absent(String),
    #[error("the toolset `messaging` has no tools until a chat platform is configured")]
    NoPlatform,
    #[error("there is no toolset `{name}`; {cure}")]
    Misspelt { name: String, cure: String },
}

impl Toolsets {
    pub fn select(&self, chosen: Option<&[String]>) -> Toolbox {
        self.select_without(chosen, &[])
    }

    pub(crate) fn select_without(&self, chosen: Option<&[String]>, withheld: &[String]) -> Toolbox {
        let wanted = chosen.unwrap_or(&self.default);
        let named =
            |names: &[String], tool: &Arc<dyn Tool>| names.iter().any(|name| covers(name, tool.spec()));
        let (enabled, disabled) =
            self.tools.iter().cloned().partition(|tool| {
                named(wanted, tool) && !named(&self.disabled, tool) && !named(withheld, tool)
            });
        Toolbox::new(enabled, disabled)
    }

    /// Says why `name` would select nothing. `none` is the way to mean that.
    pub fn check(&self, name: &str) -> Result<(), UnknownToolset> {
        let name = &*name.trim().to_lowercase();
        if name == "none" || self.tools.iter().any(|tool| covers(name, tool.spec())) {
            return Ok(());
        }
        if name == "messaging" {
            return Err(UnknownToolset::NoPlatform);
        }
        let groups = || GROUPS.iter().map(|(group, _)| *group);
        if ABSENT.contains(&name) || groups().any(|group| group == name) {
            return Err(UnknownToolset::Absent(name.to_owned()));
        }
        let cure =
            match closest(name, self.tools.iter().map(|tool| tool.spec().toolset.as_str()).chain(groups())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`talaria tools` lists them".to_owned(),
            };
        Err(UnknownToolset::Misspelt { name: name.to_owned(), cure })
    }
}

fn covers(name: &str, tool: &ToolSpec) -> bool {
    let name = name.trim().to_lowercase();
    match GROUPS.iter().find(|(group, _)| *group == name) {
        Some((_, members)) => members.contains(&tool.toolset.as_str()),
        None => {
            ["all", "*", &tool.toolset, &tool.schema.name.to_lowercase()].contains(&name.as_str())
                || name.starts_with("hermes-")
        }
    }
}

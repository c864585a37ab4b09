//! Picks tools by the names of toolsets, of groups of toolsets, or of single tools.

use std::sync::Arc;

use talaria_protocol::{Tool, ToolSource, ToolSpec};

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

/// Among toolsets, it leaves out every MCP server.
const NO_MCP: &str = "no_mcp";

/// Every tool that there is, and the config's choice among them.
pub struct Toolsets {
    pub tools: Vec<Arc<dyn Tool>>,
    pub sources: Vec<Arc<dyn ToolSource>>,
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
        let tidy = |name: &String| name.trim().to_lowercase();
        let wanted: Vec<_> = chosen.unwrap_or(&self.default).iter().map(tidy).collect();
        let mcp = wanted.iter().any(|name| name == NO_MCP).then(|| "mcp".to_owned());
        let unwanted = self.disabled.iter().chain(withheld).map(tidy).chain(mcp).collect();
        Toolbox::new(&self.tools, &self.sources, Selection { wanted, unwanted })
    }

    /// Says why `name` would select nothing. `none` is the way to mean that.
    pub fn check(&self, name: &str) -> Result<(), UnknownToolset> {
        let name = &*name.trim().to_lowercase();
        if ["none", NO_MCP].contains(&name)
            || self.tools.iter().any(|tool| covers(name, tool.spec()))
            || self.sources.iter().any(|source| may_cover(name, &**source))
        {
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

/// A session's choice of tools, in lower case.
pub(crate) struct Selection {
    wanted: Vec<String>,
    unwanted: Vec<String>,
}

impl Selection {
    /// `source` are the names of the tool's source, if it has one.
    pub fn admits(&self, tool: &ToolSpec, source: &[String]) -> bool {
        let is_named =
            |names: &[String]| names.iter().any(|name| covers(name, tool) || source.contains(name));
        is_named(&self.wanted) && !is_named(&self.unwanted)
    }

    pub fn may_admit(&self, source: &dyn ToolSource) -> bool {
        let names = source.names();
        self.wanted.iter().any(|name| may_cover(name, source))
            && !self.unwanted.iter().any(|name| is_everything(name) || names.contains(name))
    }
}

fn is_everything(name: &str) -> bool {
    ["all", "*"].contains(&name)
        || (name.starts_with("hermes-") && GROUPS.iter().all(|(group, _)| *group != name))
}

fn may_cover(name: &str, source: &dyn ToolSource) -> bool {
    is_everything(name) || source.names().iter().any(|own| own == name) || source.may_have(name)
}

fn covers(name: &str, tool: &ToolSpec) -> bool {
    match GROUPS.iter().find(|(group, _)| *group == name) {
        Some((_, members)) => members.contains(&tool.toolset.as_str()),
        None => {
            is_everything(name)
                || [&tool.toolset, &tool.schema.name].iter().any(|own| own.eq_ignore_ascii_case(name))
        }
    }
}

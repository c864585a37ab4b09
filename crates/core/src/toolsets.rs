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
    "context_engine",
    "discord",
    "discord_admin",
    "feishu_doc",
    "feishu_drive",
    "kanban",
    "project",
    "spotify",
    "video",
    "video_gen",
    "x_search",
    "yuanbao",
];

/// Toolsets whose tools are offered only once a service or a program is there for them.
const NEED_SETTING_UP: &[&str] = &["browser", "computer_use", "search", "image_gen", "tts"];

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
    #[error("the toolset `{0}` has no tools until it is set up; `talaria doctor` says how")]
    NotSetUp(String),
    #[error("the toolset `messaging` has no tools until a chat platform is configured")]
    NoPlatform,
    #[error("the toolset `vault` has no tools until one is connected; run `talaria vault init PATH`")]
    NoVault,
    #[error("the toolset `homeassistant` has no tools yet; run `talaria gateway setup homeassistant`")]
    NoHomeAssistant,
    #[error("there is no toolset `{name}`; {cure}")]
    Misspelt { name: String, cure: String },
}

impl Toolsets {
    pub fn select(&self, chosen: Option<&[String]>) -> Toolbox {
        self.select_without(chosen, &[])
    }

    pub fn select_without(&self, chosen: Option<&[String]>, withheld: &[String]) -> Toolbox {
        let tidy = |name: &String| {
            let name = name.trim().to_lowercase();
            // A plugin such as `hermes-dreaming` is not every tool, as other names like it are.
            let plugin = format!("plugin:{name}");
            let is_one = is_everything(&name)
                && name.starts_with("hermes-")
                && self.sources.iter().any(|source| source.names().contains(&plugin));
            if is_one { plugin } else { name }
        };
        let wanted: Vec<_> = chosen.unwrap_or(&self.default).iter().map(tidy).collect();
        let mcp = wanted.iter().any(|name| name == NO_MCP).then(|| "mcp".to_owned());
        let left_out = mcp.into_iter().chain(self.unnamed_servers(&wanted));
        let unwanted = self.disabled.iter().chain(withheld).map(tidy).chain(left_out).collect();
        Toolbox::new(&self.tools, &self.sources, Selection { wanted: vec![wanted], unwanted })
    }

    /// A list that names some MCP servers means no others, even beside a name such as `hermes-cli`.
    fn unnamed_servers(&self, wanted: &[String]) -> Vec<String> {
        let servers = self.sources.iter().filter(|source| source.names().iter().any(|name| name == "mcp"));
        let (named, others): (Vec<_>, Vec<_>) = servers.partition(|server| {
            wanted.iter().any(|name| {
                ["all", "*"].contains(&&**name) || server.names().contains(name) || server.may_have(name)
            })
        });
        others.into_iter().filter(|_| !named.is_empty()).map(|server| toolset_of(&**server)).collect()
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
        if name == "vault" {
            return Err(UnknownToolset::NoVault);
        }
        if name == "homeassistant" {
            return Err(UnknownToolset::NoHomeAssistant);
        }
        if NEED_SETTING_UP.contains(&name) {
            return Err(UnknownToolset::NotSetUp(name.to_owned()));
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
#[derive(Clone)]
pub(crate) struct Selection {
    /// A tool must be in each list: a subagent has its parent's and its own.
    wanted: Vec<Vec<String>>,
    unwanted: Vec<String>,
}

impl Selection {
    pub fn narrowed(&self, chosen: Option<&[String]>, withheld: &[&str]) -> Self {
        let mut narrowed = self.clone();
        let chosen =
            chosen.map(|names| names.iter().map(|name| name.trim().to_lowercase()).collect::<Vec<_>>());
        let mcp = chosen.iter().flatten().any(|name| name == NO_MCP).then_some("mcp");
        narrowed.unwanted.extend(withheld.iter().copied().chain(mcp).map(str::to_owned));
        narrowed.wanted.extend(chosen);
        narrowed
    }

    /// `source` are the names of the tool's source, if it has one.
    pub fn admits(&self, tool: &ToolSpec, source: &[String]) -> bool {
        let is_named =
            |names: &[String]| names.iter().any(|name| covers(name, tool) || source.contains(name));
        self.wanted.iter().all(|names| is_named(names)) && !is_named(&self.unwanted)
    }

    /// What names the part of an admitted source that is chosen: its own names, or those of single tools.
    pub fn part_of(&self, source: &dyn ToolSource) -> Vec<String> {
        let names = source.names();
        let has_all =
            |wanted: &Vec<String>| wanted.iter().any(|name| is_everything(name) || names.contains(name));
        if self.wanted.iter().all(has_all) {
            return names;
        }
        let is_in_each =
            |name: &String| self.wanted.iter().all(|wanted| has_all(wanted) || wanted.contains(name));
        let singles = self.wanted.iter().flatten().filter(|name| source.may_have(name) && is_in_each(name));
        singles.filter(|name| !self.unwanted.contains(name)).cloned().collect()
    }

    pub fn may_admit(&self, source: &dyn ToolSource) -> bool {
        let names = source.names();
        self.wanted.iter().all(|wanted| wanted.iter().any(|name| may_cover(name, source)))
            && !self.unwanted.iter().any(|name| is_everything(name) || names.contains(name))
    }
}

/// The name that picks this source and no other. Its first is that of its kind, such as `mcp`.
pub fn toolset_of(source: &dyn ToolSource) -> String {
    source.names().into_iter().take(2).next_back().unwrap_or_default()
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
                || (name == "search" && tool.schema.name == "web_search")
                || [&tool.toolset, &tool.schema.name].iter().any(|own| own.eq_ignore_ascii_case(name))
        }
    }
}

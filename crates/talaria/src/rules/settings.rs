//! The sections of the config that hold the owner's rules.

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_core::Toolsets;
use talaria_protocol::{Right, Tool, ToolSource};

use super::blocklist::Blocklist;
use crate::config::Config;

/// Hermes stores an "always" as the name of a danger, not as a command. These have a counterpart here.
const DANGERS: &[(&str, &str)] = &[
    ("recursive delete", "deletes files recursively"),
    ("recursive delete (long flag)", "deletes files recursively"),
    ("find -delete", "deletes files that are not named one by one"),
    ("xargs with rm", "deletes files that are not named one by one"),
    ("find -exec rm", "deletes files that are not named one by one"),
    ("sql drop", "drops or empties part of a database"),
    ("sql truncate", "drops or empties part of a database"),
    ("force kill processes", "kills processes by name, whoever started them"),
    ("pipe remote content to shell", "runs a download as a script"),
];

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Approvals {
    /// `smart` and `manual` both mean Talaria's policy; `off` is as `--yolo`.
    pub mode: ApprovalMode,
    /// What becomes of a job's call beyond its grants: `deny` refuses it, `ask` parks the question for the
    /// owner, and `approve` is as `--yolo`.
    pub cron_mode: talaria_automation::CronMode,
    /// Seconds after which an unanswered question counts as refused. It waits for good when unset.
    pub timeout: Option<NonZeroU64>,
    /// Rules for what needs no question, such as `rm -rf build`, `write:~/notes` or `host:example.com`.
    pub allow: Vec<String>,
    /// Rules for what always asks.
    pub ask: Vec<String>,
    /// Rules for what never runs, whatever else allows it.
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    #[default]
    Smart,
    Manual,
    Off,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sandbox {
    /// Whether commands are confined. File tools keep their bounds in any case.
    pub enabled: bool,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Security {
    /// Whether tools and commands may reach private and loopback addresses.
    pub allow_private_urls: bool,
    pub website_blocklist: Blocklist,
}

pub fn parse(rule: &str) -> Result<Right, String> {
    if let Some((kind, name)) = rule.split_once([':', '：'])
        && kind.trim().eq_ignore_ascii_case("skill")
        && !name.trim().is_empty()
    {
        return parse(&format!("command:{}", talaria_knowledge::skills::script::rule(name)));
    }
    let right = match rule.parse()? {
        Right::Harm(name) if let known @ Right::Harm(_) = from_allowlist(&name) => known,
        Right::Command(text)
            if !rule.contains("command:")
                && (text.starts_with('~') || (text.ends_with('/') && !text.contains(' '))) =>
        {
            return Err(format!(
                "`{text}` looks like a path; write `read:{text}` or `write:{text}`, or `command:` before a program"
            ));
        }
        right => right,
    };
    talaria_core::flaw_in(&right).map_or(Ok(right), Err)
}

pub fn from_allowlist(entry: &str) -> Right {
    match DANGERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(entry.trim())) {
        Some((_, harm)) => Right::Harm((*harm).to_owned()),
        None => Right::Command(entry.trim().to_owned()),
    }
}

/// A warning for each rule that was meant for a tool and matches none.
pub fn idle_rules(Approvals { allow, ask, deny, .. }: &Approvals, toolsets: &Toolsets) -> Vec<String> {
    let names_a_tool = |name: &str| {
        let rule = Right::Tool(name.to_owned());
        let is_covered = |tool: &Arc<dyn Tool>| talaria_core::covers_tool(&rule, &tool.spec().schema.name);
        // A server that has yet to list its tools may have any of its kind.
        let may_be_of = |source: &Arc<dyn ToolSource>| match source.tools() {
            tools if tools.is_empty() => {
                source.may_have(name) || talaria_core::covers_tool(&rule, &source.hint())
            }
            tools => tools.iter().any(is_covered),
        };
        toolsets.tools.iter().any(is_covered) || toolsets.sources.iter().any(may_be_of)
    };
    let warning = |rule: &String| match parse(rule).ok()? {
        Right::Tool(name) if !names_a_tool(&name) => {
            Some(format!("the rule `{rule}` names no tool; `talaria tools` lists them"))
        }
        Right::Command(name) if name.contains('_') && !name.contains(' ') && names_a_tool(&name) => {
            Some(format!("the rule `{rule}` is read as a command; for the tool, write `tool:{name}`"))
        }
        _ => None,
    };
    allow.iter().chain(ask).chain(deny).filter_map(warning).collect()
}

/// The key of a rule that cannot be read, and why.
pub fn first_flaw(config: &Config) -> Option<(Vec<String>, String)> {
    let Approvals { allow, ask, deny, .. } = &config.approvals;
    let lists =
        [("allow", allow), ("ask", ask), ("deny", deny)].map(|(name, rules)| ("approvals", name, rules));
    let holders = config.secrets.iter().map(|(name, rules)| ("secrets", name.as_str(), rules));
    let of_plugins = config.plugins.entries.iter().find_map(|(name, entry)| {
        let flaw = entry.grants.iter().find_map(|rule| match parse(rule) {
            Ok(Right::Command(_) | Right::Call(_) | Right::Harm(_) | Right::Send(_)) => Some(format!(
                "`{rule}` is no grant for a plugin; use read:, write:, host:, secret:, tool:, network or unconfined"
            )),
            other => other.err(),
        })?;
        let key = ["plugins", "entries", name, "grants"].map(str::to_owned).into();
        Some((key, format!("has a rule that cannot be used: {flaw}")))
    });
    if of_plugins.is_some() {
        return of_plugins;
    }
    lists.into_iter().chain(holders).find_map(|(section, name, rules)| {
        let flaw = rules.iter().find_map(|rule| match parse(rule) {
            Ok(Right::Command(_) | Right::Host(_)) => None,
            Ok(_) => (section == "secrets").then(|| format!("`{rule}` is neither a command nor a host")),
            Err(flaw) => Some(flaw),
        })?;
        Some((vec![section.to_owned(), name.to_owned()], format!("has a rule that cannot be used: {flaw}")))
    })
}

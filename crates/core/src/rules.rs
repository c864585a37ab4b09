//! The owner's rules, and what each one matches.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use talaria_protocol::{Paths, Permissions, Right};

use crate::{Mask, VaultRules};

/// Where the rules come from. It is asked before every call, so an edit holds at once.
pub trait RuleBook: Send + Sync {
    /// The rules as they are now, with paths resolved from `workspace`. An error is the cause and the cure.
    fn rules(&self, workspace: &Path) -> Result<Arc<Rules>, String>;

    /// The mask of the last rules that could be read.
    fn mask(&self) -> Arc<Mask>;

    fn allow_always(&self, rights: &[Right]) -> Result<(), String>;
}

#[derive(Clone, Default)]
pub struct Rules {
    /// The workspace, and the backend if it is not this machine. A yes to one action holds only there.
    pub place: String,
    pub permissions: Permissions,
    /// As `--yolo`.
    pub never_ask: bool,
    /// How long a question stays open.
    pub patience: Option<Duration>,
    pub allow: Vec<Right>,
    pub ask: Vec<Right>,
    pub deny: Vec<Right>,
    /// What holds before any rule.
    pub paths: Paths,
    /// If there are any, nothing outside them is written, and no yes changes that.
    pub write_roots: Vec<PathBuf>,
    /// Talaria's own secrets and database, which no yes opens.
    pub sealed: Vec<PathBuf>,
    /// What the agent or the user's own tools will obey later, and outside text must not shape.
    pub obeyed: Vec<PathBuf>,
    pub vault: Option<VaultRules>,
    /// Hosts that commands may always download from.
    pub package_hosts: Vec<Right>,
    pub private_addresses: bool,
    /// Whether commands run in the sandbox.
    pub sandboxed: bool,
    pub secrets: Vec<Secret>,
    pub path_maps: crate::policy::PathMaps,
}

#[derive(Clone)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// The commands and hosts that get it unasked.
    pub holders: Vec<Right>,
}

/// Why `right` could never match anything, if so.
pub fn flaw_in(right: &Right) -> Option<String> {
    let Right::Command(pattern) = right else { return None };
    compile(pattern).err().map(|error| format!("`{pattern}` is not a pattern: {}", error.msg))
}

fn compile(pattern: &str) -> Result<Pattern, glob::PatternError> {
    let mut single = pattern.split_whitespace().collect::<Vec<_>>().join(" ");
    while single.contains("**") {
        single = single.replace("**", "*");
    }
    Pattern::new(&single)
}

/// Whether the rule allows this simple command, with any further arguments.
pub fn allows_command(rule: &Right, line: &str) -> bool {
    matches_line(rule, line, true)
}

/// The same for a rule that restricts, which neither letter case nor the program's folder gets round.
pub fn restricts_command(rule: &Right, line: &str) -> bool {
    let program_end = line.find(' ').unwrap_or(line.len());
    let bare = line[..program_end].rfind('/').map(|slash| &line[slash + 1..]);
    matches_line(rule, line, false) || bare.is_some_and(|bare| matches_line(rule, bare, false))
}

/// Whether the rule names this tool, or the start of its name and a `*`.
pub fn covers_tool(rule: &Right, tool: &str) -> bool {
    let Right::Tool(named) = rule else { return false };
    let tool = tool.to_lowercase();
    named.strip_suffix('*').map_or(tool == *named, |start| tool.starts_with(start))
}

/// Whether the rule names this chat, its platform, or the chat that it is a thread of.
pub(crate) fn covers_chat(rule: &Right, to: &str) -> bool {
    let Right::Send(named) = rule else { return false };
    let (named, to) = (named.to_lowercase(), to.to_lowercase());
    named == "*" || to.strip_prefix(&named).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

fn matches_line(rule: &Right, line: &str, case_sensitive: bool) -> bool {
    let Right::Command(pattern) = rule else { return false };
    let options = MatchOptions { case_sensitive, ..MatchOptions::new() };
    // A program's name alone stands for every use of it. For a restriction, so does any start of a command.
    let with_arguments = (!case_sensitive || !pattern.contains(' ')).then(|| format!("{pattern} *"));
    let patterns = [pattern].into_iter().chain(&with_arguments);
    patterns.filter_map(|pattern| compile(pattern).ok()).any(|pattern| pattern.matches_with(line, options))
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Host {
    name: String,
    port: u16,
}

impl Host {
    /// Spelt as URLs spell it, so that no other spelling of an address gets round a rule.
    pub fn new(name: &str, port: u16) -> Self {
        let bracketed =
            if name.contains(':') && !name.starts_with('[') { format!("[{name}]") } else { name.to_owned() };
        let name = url::Host::parse(&bracketed).map_or(bracketed, |host| host.to_string());
        Self { name: name.trim_end_matches('.').to_owned(), port }
    }

    pub fn of_url(url: &str) -> Self {
        let url = url::Url::parse(url).ok();
        let port = url.as_ref().and_then(url::Url::port_or_known_default);
        Self::new(url.as_ref().and_then(url::Url::host_str).unwrap_or_default(), port.unwrap_or(0))
    }

    /// A rule with no port covers every port.
    pub fn matches(&self, rule: &Right) -> bool {
        let Right::Host(pattern) = rule else { return false };
        let (name, port) =
            match pattern.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?))) {
                Some((name, port)) if !name.contains(':') || name.ends_with(']') => (name, port),
                _ => (pattern.as_str(), self.port),
            };
        port == self.port
            && match name.strip_prefix('*') {
                Some("") => true,
                Some(domain) => domain.strip_prefix('.').is_some_and(|domain| {
                    self.name
                        .strip_suffix(&Self::new(domain, port).name)
                        .is_some_and(|sub| sub.ends_with('.'))
                }),
                None => {
                    let named = Self::new(name, port);
                    named == *self || (named.is_loopback() && self.is_loopback())
                }
            }
    }

    fn is_loopback(&self) -> bool {
        ["localhost", "127.0.0.1", "[::1]"].contains(&self.name.as_str())
    }

    /// Whether the name itself says where it leads, so that no DNS server can send it elsewhere.
    pub fn is_address(&self) -> bool {
        self.name == "localhost" || !matches!(url::Host::parse(&self.name), Ok(url::Host::Domain(_)) | Err(_))
    }

    pub fn right(&self) -> Right {
        Right::Host(self.to_string())
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            80 | 443 => out.write_str(&self.name),
            port => write!(out, "{}:{port}", self.name),
        }
    }
}

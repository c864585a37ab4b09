//! The `plugins` section of the config, and what else the binary hands this crate.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_protocol::processes::Processes;
use talaria_protocol::{Bounds, Right};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The plugins that are loaded. Each runs with your rights, unless its entry narrows them.
    pub enabled: Vec<String>,
    /// Plugins that are not loaded, even if they are enabled.
    pub disabled: Vec<String>,
    /// The Python, 3.10 or later, that runs plugins and makes their environments. `python3` when unset.
    pub python: Option<String>,
    /// The settings of each plugin, by its name.
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Entry {
    /// Whether it runs in the sandbox, with only its grants. Any grant implies that.
    pub sandbox: bool,
    /// What it may do in the sandbox: `read:`, `write:`, `host:`, `secret:` and `tool:` rules.
    pub grants: Vec<String>,
    /// Its tools that change nothing. They run side by side, and at any permission level.
    pub read_only_tools: Vec<String>,
    /// Whether its results count as outside text, as mail or invitations should.
    pub outside_text: bool,
    /// Whether a tool that it registers with `override=True` replaces the built-in one, in your own sessions.
    pub allow_tool_override: bool,
    /// Seconds that one of its tools may take. `agent.tool_timeout` when unset.
    pub timeout: Option<NonZeroU64>,
}

impl Settings {
    pub fn python(&self) -> &str {
        self.python.as_deref().unwrap_or("python3")
    }

    pub fn entry(&self, plugin: &str) -> Entry {
        let own = self.entries.iter().find(|(name, _)| same_name(name, plugin));
        own.map(|(_, entry)| entry.clone()).unwrap_or_default()
    }
}

impl Entry {
    pub fn is_narrowed(&self) -> bool {
        self.sandbox || !self.grants.is_empty()
    }

    pub(crate) fn patience(&self) -> Option<Duration> {
        self.timeout.map(|seconds| Duration::from_secs(seconds.get()))
    }

    pub(crate) fn may_call(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        let covers = |rule: &String| match rule.parse() {
            Ok(Right::Tool(own)) => {
                own.strip_suffix('*').map_or(own == tool, |start| tool.starts_with(start))
            }
            _ => false,
        };
        !self.is_narrowed() || self.grants.iter().any(covers)
    }
}

/// Names differ neither by letter case, nor by `-` for `_`.
pub fn same_name(a: &str, b: &str) -> bool {
    let plain = |name: &str| name.trim().to_lowercase().replace('_', "-");
    plain(a) == plain(b)
}

pub struct Setup {
    pub home: PathBuf,
    pub profile: String,
    pub settings: Settings,
    /// The folder whose own plugins count, if the owner has asked for that.
    pub project: Option<PathBuf>,
    /// The config as it is written, for plugins that read it.
    pub config: Value,
    /// Talaria's own program, through which plugins reach sessions and jobs.
    pub program: Option<PathBuf>,
    /// Whether Python's `DEBUG` lines are passed on.
    pub debug: bool,
    /// How long a plugin may take to start and register.
    pub load_timeout: Duration,
    pub site: Arc<dyn Site>,
}

/// The machine that plugins run on. An error is the cause and the cure.
pub trait Site: Send + Sync {
    /// The whole environment of a plugin with this entry.
    fn variables(&self, entry: &Entry) -> BTreeMap<String, String>;

    /// Where tools work when a plugin calls them outside a session.
    fn workspace(&self) -> Result<PathBuf, String>;

    /// What starts such a plugin, and within what. A narrowed one starts in `data` and may write there.
    fn enclose(&self, entry: &Entry, data: &Path) -> Result<Enclosure, String>;
}

pub struct Enclosure {
    pub processes: Arc<dyn Processes>,
    pub bounds: Bounds,
    pub cwd: PathBuf,
}

impl Setup {
    /// Where the home's own plugins are.
    pub fn folder(&self) -> PathBuf {
        self.home.join("plugins")
    }

    /// The virtual environments that hold the dependencies of folders, each named after its plugin.
    pub fn environments(&self) -> PathBuf {
        self.state().join("envs")
    }

    /// Those that hold packages, each named after its own.
    pub fn packages(&self) -> PathBuf {
        self.state().join("packages")
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.home.join("plugin-state")
    }
}

/// A plugin's name as that of one file.
pub fn file_name(plugin: &str) -> String {
    plugin.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "+")
}

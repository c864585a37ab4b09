//! `config.yaml`: its shape, and reading it.
//!
//! The types here are the only list of settings. Checking, suggestions, `config show` and the
//! reference in the docs are all derived from them.

mod braces;
mod conform;
pub mod edit;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_core::AgentSettings;
use talaria_models::ModelSettings;

use crate::dotenv::Env;
use crate::home::{Home, read_text};
pub use conform::{expectation, schema, suggest};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    pub model: ModelSettings,
    pub agent: AgentSettings,
    /// The toolsets of every platform that has no list of its own. All of them when unset.
    pub toolsets: Option<Vec<String>>,
    pub platform_toolsets: PlatformToolsets,
    pub terminal: Terminal,
    pub tool_output: ToolOutput,
    pub approvals: Approvals,
    pub display: Display,
    pub logging: Logging,
    /// An IANA zone such as `Asia/Taipei`. The machine's when unset.
    pub timezone: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlatformToolsets {
    /// The toolsets of the terminal chat and of one-shot runs.
    pub cli: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Terminal {
    /// Where commands run.
    pub backend: Backend,
    /// Seconds that a command may take, unless the call says otherwise.
    pub timeout: NonZeroU64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    Local,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolOutput {
    /// The most output of one call that the model sees; less in a small context window.
    pub max_bytes: NonZeroUsize,
    /// The most lines in one page of a file.
    pub max_lines: NonZeroUsize,
    /// The most characters shown of one line.
    pub max_line_length: NonZeroUsize,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Approvals {
    /// `smart` and `manual` both ask before a destructive command; `off` never asks.
    pub mode: ApprovalMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    #[default]
    Smart,
    Manual,
    Off,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Display {
    /// Whether the chat shows the model's reasoning.
    pub show_reasoning: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Logging {
    /// The least severe lines that `agent.log` takes.
    pub level: LogLevel,
    /// The size in MB at which a log is rotated.
    pub max_size_mb: NonZeroU64,
    /// How many rotated files of each log are kept.
    pub backup_count: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "UPPERCASE")]
pub enum LogLevel {
    Debug,
    Info,
    #[serde(alias = "WARN")]
    #[value(alias = "warn")]
    Warning,
    Error,
}

impl Default for Terminal {
    fn default() -> Self {
        Self { backend: Backend::Local, timeout: const { NonZeroU64::new(180).unwrap() } }
    }
}

impl Default for ToolOutput {
    fn default() -> Self {
        let lines = const { NonZeroUsize::new(2000).unwrap() };
        Self {
            max_bytes: const { NonZeroUsize::new(50_000).unwrap() },
            max_lines: lines,
            max_line_length: lines,
        }
    }
}

impl Default for Logging {
    fn default() -> Self {
        Self { level: LogLevel::Info, max_size_mb: const { NonZeroU64::new(5).unwrap() }, backup_count: 3 }
    }
}

/// A home's config and variables, with all that is wrong with them short of an error.
#[derive(Clone)]
pub struct Loaded {
    pub config: Config,
    /// The file as written, with its `${NAME}`s in place.
    pub written: Value,
    pub env: Env,
    pub warnings: Vec<String>,
}

pub fn load(home: &Home) -> Result<Loaded> {
    let (env, warnings) = Env::load(home)?;
    let mut loaded = interpret(&home.config(), &read_text(&home.config())?.unwrap_or_default(), env)?;
    loaded.warnings.extend(warnings);
    Ok(loaded)
}

/// What `text`, the content of the file at `path`, means.
pub fn interpret(path: &Path, text: &str, env: Env) -> Result<Loaded> {
    let written = parse(path, text)?;
    let at = |key: &str| match edit::line_of(text, key) {
        Some(line) => format!("{}:{line}", path.display()),
        None => path.display().to_string(),
    };
    let (value, findings) = conform::conform(written.clone(), &env);
    let config: Config = serde_path_to_error::deserialize(value).map_err(|error| {
        let key = error.path().to_string();
        let cure = conform::expectation(&key).unwrap_or_else(|| error.inner().to_string());
        anyhow!("{}: `{key}` {cure}; mend it with `talaria config edit`", at(&key))
    })?;
    if let Err(error) = config.time_zone() {
        bail!("{}: {error}", at("timezone"));
    }

    let mut warnings: Vec<String> =
        findings.problems.iter().map(|(key, problem)| format!("{}: {problem}", at(key))).collect();
    if !findings.unused.is_empty() {
        let keys = talaria_protocol::text::preview(&findings.unused.join(", "), 1000);
        warnings.push(format!(
            "{}: unknown keys have no effect: {keys}; `talaria config show` lists the known ones",
            path.display()
        ));
    }
    Ok(Loaded { config, written, env, warnings })
}

/// The file as a map, in which `model: NAME` is spelt out.
pub fn parse(path: &Path, text: &str) -> Result<Value> {
    let mut value = braces::parse(text).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        anyhow!("{}:{line}: not valid YAML: {error}; mend it with `talaria config edit`", path.display())
    })?;
    match &mut value {
        Value::Null => value = json!({}),
        Value::Object(sections) => {
            if let Some(name) = sections.get_mut("model").filter(|model| model.is_string()) {
                *name = json!({ "default": name });
            }
        }
        _ => bail!(
            "{}:1: expected settings such as `model: NAME`, with a space after the colon",
            path.display()
        ),
    }
    Ok(value)
}

impl Config {
    pub fn time_zone(&self) -> Result<jiff::tz::TimeZone> {
        let Some(name) = &self.timezone else { return Ok(jiff::tz::TimeZone::system()) };
        jiff::tz::TimeZone::get(name)
            .map_err(|_| anyhow!("there is no time zone `{name}`; use a name such as Asia/Taipei"))
    }

    pub fn cli_toolsets(&self) -> Vec<String> {
        self.platform_toolsets
            .cli
            .clone()
            .or_else(|| self.toolsets.clone())
            .unwrap_or_else(|| vec!["all".to_owned()])
    }
}

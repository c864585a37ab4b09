//! `config.yaml`: its shape, and reading it.
//!
//! The types here are the only list of settings. Checking, suggestions, `config show` and the
//! reference in the docs are all derived from them.

mod braces;
mod conform;
mod display;
pub mod edit;
pub mod file;
pub mod items;
pub mod key;
pub mod secrets;
pub mod spellings;

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;

use anyhow::{Result, anyhow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_core::{AgentSettings, BudgetSettings, CompressionSettings};
use talaria_host::remote::TerminalSettings;
use talaria_models::{ModelSettings, ProviderRouting};
use talaria_protocol::Permissions;
use talaria_store::CheckpointSettings;

use crate::backend;
use crate::dotenv::Env;
use crate::home::{Home, read_text};
use crate::rules::settings::{Approvals, Sandbox, Security, first_flaw};
pub use conform::{expectation, from_text, is_model_section, misfit, schema, suggest};
use display::Display;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Config {
    pub model: ModelSettings,
    /// Your own providers, by name. Each takes the settings of `model`.
    pub providers: BTreeMap<String, ModelSettings>,
    /// The models that answer, in this order, while `model` cannot. Each takes its settings.
    pub fallback_providers: Vec<ModelSettings>,
    pub provider_routing: ProviderRouting,
    pub auxiliary: Auxiliary,
    pub embedding: talaria_models::EmbeddingSettings,
    /// Whether nothing may be sent to a cloud model, not even as a fallback or for an auxiliary task.
    pub local_only: bool,
    pub agent: AgentSettings,
    pub compression: CompressionSettings,
    pub budget: BudgetSettings,
    pub memory: talaria_knowledge::memory::Settings,
    pub review: talaria_core::ReviewSettings,
    pub delegation: talaria_core::DelegationSettings,
    /// The toolsets of every platform that has no list of its own. All of them when unset.
    pub toolsets: Option<Vec<String>>,
    /// The toolsets of each front door, such as `cli`, `cron` or `telegram`.
    pub platform_toolsets: BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    pub messaging: talaria_gateway::settings::Settings,
    pub api_server: talaria_server::Settings,
    pub terminal: TerminalSettings,
    pub cluster: crate::features::cluster::settings::ClusterSettings,
    pub code_execution: talaria_tools::commands::CodeSettings,
    pub web: talaria_tools::web::Settings,
    pub computer_use: talaria_media::desktop::Settings,
    pub image_gen: talaria_media::images::Settings,
    pub stt: talaria_media::speech::SttSettings,
    pub tts: talaria_media::speech::TtsSettings,
    pub browser: talaria_browser::Settings,
    /// MCP servers, by name.
    pub mcp_servers: BTreeMap<String, talaria_mcp::client::Settings>,
    pub tool_output: ToolOutput,
    /// The most characters in one page of a file, if that is less than `tool_output.max_bytes` leaves.
    pub file_read_max_chars: Option<NonZeroUsize>,
    /// The characters that the prompt takes of `SOUL.md` or `AGENTS.md`: 20,000 when unset, and at most 4,000 for a small model.
    pub context_file_max_chars: Option<NonZeroUsize>,
    /// How far the agent may go: `read-only`, `draft` or `write`.
    pub permissions: Permissions,
    pub approvals: Approvals,
    /// Patterns of destructive commands that need no question.
    pub command_allowlist: Vec<String>,
    pub sandbox: Sandbox,
    pub security: Security,
    /// Variables that can be used without being read, each with the commands and hosts that get it unasked.
    pub secrets: BTreeMap<String, Vec<String>>,
    pub cron: talaria_automation::Settings,
    pub sessions: crate::retention::Settings,
    pub checkpoints: CheckpointSettings,
    pub skills: talaria_knowledge::skills::Settings,
    pub curator: talaria_knowledge::curator::Settings,
    pub precedents: talaria_knowledge::precedents::Settings,
    pub vault: talaria_vault::Settings,
    pub plugins: talaria_plugins::Settings,
    pub hooks: talaria_plugins::hooks::Settings,
    /// Whether shell hooks run without `talaria hooks accept`.
    pub hooks_auto_accept: bool,
    pub context: talaria_plugins::hooks::ContextSettings,
    /// Slash commands of your own, by name.
    pub quick_commands: BTreeMap<String, crate::hermes::slash::QuickCommand>,
    /// Manners for `/personality`, by name: each a text, or a map of `system_prompt`, `tone`, `style` and `description`.
    pub personalities: BTreeMap<String, Value>,
    pub display: Display,
    pub logging: Logging,
    pub updates: crate::release::Settings,
    /// An IANA zone such as `Asia/Taipei`. The machine's when unset.
    pub timezone: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Auxiliary {
    /// Summarises long conversations. The session's model when unset.
    pub compression: ModelSettings,
    /// Titles new sessions. They get no title when unset.
    pub title_generation: Titles,
    /// Puts images into words, unless the session's model is known to see. Also read from a top-level `vision`.
    pub vision: ModelSettings,
    /// Looks over a turn for what deserves keeping. The session's model, whose cache it shares, when unset.
    pub review: ModelSettings,
    /// Merges skills that overlap. That of `review`, or else the main model, when unset.
    pub curator: ModelSettings,
    /// Answers the requests of MCP servers whose `sampling` names no model. The session's model when unset.
    pub mcp: ModelSettings,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Titles {
    /// `false` switches titles off, whatever model is named.
    pub enabled: Option<bool>,
    #[serde(flatten)]
    pub model: ModelSettings,
}

impl Auxiliary {
    /// Those that are not switched off.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &ModelSettings)> {
        let Self { compression, title_generation, vision, review, curator, mcp } = self;
        let titles = (title_generation.enabled != Some(false))
            .then_some(("title_generation", &title_generation.model));
        [("compression", compression)].into_iter().chain(titles).chain([
            ("vision", vision),
            ("review", review),
            ("curator", curator),
            ("mcp", mcp),
        ])
    }

    /// The entries that name a model of their own.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &ModelSettings)> {
        let given =
            |text: &Option<String>| text.as_deref().is_some_and(|text| !["", "auto"].contains(&text.trim()));
        self.entries().filter(move |(_, entry)| {
            given(&entry.default) || given(&entry.provider) || given(&entry.base_url)
        })
    }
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

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Logging {
    /// The least severe lines that `agent.log` takes.
    pub level: LogLevel,
    /// The size in MB at which a log is rotated.
    pub max_size_mb: NonZeroU64,
    /// How many rotated files of each log are kept.
    pub backup_count: u8,
    /// Where the gateway posts the lines of `events.jsonl`. Nowhere when unset.
    pub webhook_url: Option<String>,
    /// Signs what is posted there. It has 16 characters or more.
    pub webhook_secret: Option<String>,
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
        Self {
            level: LogLevel::Info,
            max_size_mb: const { NonZeroU64::new(5).unwrap() },
            backup_count: 3,
            webhook_url: None,
            webhook_secret: None,
        }
    }
}

/// A home's config and variables, with all that is wrong with them short of an error.
#[derive(Clone, Default)]
pub struct Loaded {
    pub home: Home,
    pub config: Config,
    /// The file in the settings' own spellings, with its `${NAME}`s in place.
    pub written: Value,
    pub env: Env,
    pub warnings: Vec<String>,
    /// The keys that only Hermes reads, each as it is meant and as it is written. They give no warning.
    pub of_hermes: Vec<(key::Key, String)>,
    /// Whether its rules stand while the files are broken. Otherwise no call runs until they are mended.
    pub keeps_last_good: bool,
}

pub fn load(home: &Home) -> Result<Loaded> {
    let (env, warnings) = Env::load(home)?;
    let mut loaded = interpret(&home.config(), &read_text(&home.config())?.unwrap_or_default(), env)?;
    loaded.warnings.extend(warnings);
    loaded.warnings.extend(loaded.config.security.website_blocklist.warnings(home));
    Ok(Loaded { home: home.clone(), ..loaded })
}

/// What `text`, the content of the file at `path`, means.
pub fn interpret(path: &Path, text: &str, env: Env) -> Result<Loaded> {
    let mut file = file::File::parse(path, text)?;
    backend::add_variables(&mut file.settings.value, &env);
    let of_variables = crate::hermes::settings::add_variables(&mut file.settings.value, &env);
    let file::Read { mut config, mut warnings, of_hermes } = file.config(&env)?;
    warnings.extend(of_variables);
    warnings.extend(config.place_subagents().map(|warning| format!("{}: {warning}", path.display())));
    let idle: Vec<_> = config.platform_toolsets.keys().filter(|name| !is_front_door(name)).cloned().collect();
    if !idle.is_empty() {
        warnings.push(format!(
            "{}: `platform_toolsets` has no effect for: {}",
            path.display(),
            idle.join(", ")
        ));
    }
    let of_servers = crate::features::mcp::warnings(&config).into_iter();
    warnings.extend(of_servers.map(|warning| format!("{}: {warning}", path.display())));
    warnings.extend(config.hooks.warnings().iter().map(|warning| format!("{}: {warning}", path.display())));
    warnings.extend(config.cluster.warning().map(|warning| format!("{}: {warning}", path.display())));
    let personality = crate::features::personalities::Personalities::of(&config).warning();
    warnings.extend(personality.map(|warning| format!("{}: {warning}", path.display())));
    let search = crate::features::web::search_service(&config, &env).err();
    warnings.extend(search.map(|cause| format!("{}: web_search is off: {cause}", path.display())));
    if let Err(error) = config.time_zone() {
        return Err(file.invalid(&key::split("timezone"), &format!("cannot be used: {error}")).into());
    }
    if let Some((name, range)) = config.out_of_range() {
        return Err(file.invalid(&key::split(name), &format!("must be {range}")).into());
    }
    if let Some((name, flaw)) = config.cluster.flaw() {
        return Err(file.invalid(&key::split(name), &flaw).into());
    }
    if let Some(key) = config.absurd_price() {
        let flaw = "must be in US dollars for a million tokens: 0, or from 0.001 to 10000";
        return Err(file.invalid(&key, flaw).into());
    }
    if let Some((key, flaw)) = first_flaw(&config).or_else(|| config.messaging.flaw()) {
        return Err(file.invalid(&key, &flaw).into());
    }
    for name in config.secrets.keys().filter(|name| env.get(name).is_none()) {
        warnings.push(format!(
            "{}: the secret {name} has no value; run `talaria config set {name} VALUE`",
            path.display()
        ));
    }
    Ok(Loaded {
        home: Home::default(),
        config,
        written: file.settings.value,
        env,
        warnings,
        of_hermes,
        keeps_last_good: false,
    })
}

/// Whether `platform_toolsets` can have a list of this name.
pub fn is_front_door(name: &str) -> bool {
    ["acp", "cli", "cron", crate::dashboard::DOOR, talaria_server::DOOR].contains(&name)
        || talaria_gateway::platforms::PLATFORMS.iter().any(|platform| platform.id == name)
}

impl Config {
    pub fn time_zone(&self) -> Result<jiff::tz::TimeZone> {
        let Some(name) = &self.timezone else { return Ok(jiff::tz::TimeZone::system()) };
        jiff::tz::TimeZone::get(name)
            .map_err(|_| anyhow!("there is no time zone `{name}`; use a name such as Asia/Taipei"))
    }

    pub fn now(&self) -> Result<jiff::ZonedDateTime> {
        Ok(jiff::ZonedDateTime::new(jiff::Timestamp::now(), self.time_zone()?))
    }

    /// Each fallback, with the name of its place in the list.
    pub fn fallbacks(&self) -> impl Iterator<Item = (String, &ModelSettings)> {
        (1..).zip(&self.fallback_providers).map(|(place, entry)| (format!("fallback {place}"), entry))
    }

    /// As in Hermes, an address for subagents wins over `delegation.provider`. Gives a warning if one is missing.
    fn place_subagents(&mut self) -> Option<&'static str> {
        let entry = self.providers.get(spellings::OF_SUBAGENTS)?;
        if entry.base_url.is_some() {
            self.delegation.provider = Some(format!("custom:{}", spellings::OF_SUBAGENTS));
            return None;
        }
        let warning = "`delegation.api_key` and `api_mode` have no effect without `delegation.base_url`";
        entry.provider.is_none().then_some(warning)
    }

    /// A number that its type allows but its meaning does not, and what it must be.
    fn out_of_range(&self) -> Option<(&'static str, &'static str)> {
        let positive = |amount: Option<f64>| amount.is_none_or(|amount| amount > 0.0);
        let checks = [
            ("terminal.container_cpu", "0 or more", self.terminal.container_cpu >= 0.0),
            ("compression.threshold", "from 0.1 to 0.9", (0.1..=0.9).contains(&self.compression.threshold)),
            (
                "compression.target_ratio",
                "from 0.05 to 0.4",
                (0.05..=0.4).contains(&self.compression.target_ratio),
            ),
            ("computer_use.max_side", "from 320 to 1568", (320..=1568).contains(&self.computer_use.max_side)),
            ("curator.min_idle_hours", "0 or more", self.curator.min_idle_hours >= 0.0),
            (
                "precedents.min_similarity",
                "from 0 to 1",
                (0.0..=1.0).contains(&self.precedents.min_similarity),
            ),
            ("precedents.wait_seconds", "from 1 to 14", self.precedents.wait_seconds.get() < 15),
            (
                "embedding.price",
                "in US dollars for a million tokens: 0, or from 0.001 to 10000",
                self.embedding.price.is_none_or(|price| price == 0.0 || (0.001..=10_000.0).contains(&price)),
            ),
            ("image_gen.price", "0 or more", self.image_gen.price.is_none_or(|price| price >= 0.0)),
            ("budget.usd_per_turn", "above 0", positive(self.budget.usd_per_turn)),
            ("budget.usd_per_day", "above 0", positive(self.budget.usd_per_day)),
        ];
        checks.into_iter().find(|(.., holds)| !holds).map(|(key, range, _)| (key, range))
    }

    /// The key of a rate that would leave the caps in dollars meaningless.
    fn absurd_price(&self) -> Option<key::Key> {
        let at = |section: &str, name: String| vec![section.to_owned(), name];
        let providers = self.providers.iter().map(|(name, entry)| (at("providers", name.clone()), entry));
        let fallbacks = self.fallback_providers.iter().enumerate();
        let fallbacks = fallbacks.map(|(index, entry)| (at("fallback_providers", index.to_string()), entry));
        let auxiliary =
            self.auxiliary.entries().map(|(task, entry)| (at("auxiliary", task.to_owned()), entry));
        let main = [(key::split("model"), &self.model)].into_iter();
        main.chain(providers).chain(fallbacks).chain(auxiliary).find_map(|(section, entry)| {
            Some([section, at("price", entry.price?.absurd_rate()?.to_owned())].concat())
        })
    }

    pub fn cli_toolsets(&self) -> Vec<String> {
        self.toolsets_of("cli")
    }

    pub fn toolsets_of(&self, platform: &str) -> Vec<String> {
        let chosen = self.platform_toolsets.get(platform).or(self.toolsets.as_ref());
        let chosen = chosen.cloned().unwrap_or_else(|| vec!["all".to_owned()]);
        // Outside text starts these turns, so they have only what their list names.
        let is_hooked = matches!(platform, "webhook" | "homeassistant");
        if is_hooked { chosen } else { crate::features::mcp::with_servers(self, chosen) }
    }
}

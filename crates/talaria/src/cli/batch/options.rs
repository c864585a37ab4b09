//! The flags of `talaria batch`: Hermes' own, which may also be spelt with underscores.

use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use talaria_models::{Effort, ModelSettings};

use crate::cli::terms::Terms;
use crate::config::{Config, LogLevel};

#[derive(clap::Args)]
pub struct Args {
    /// A JSONL file with a `prompt` on each line
    #[arg(long, alias = "dataset_file", value_name = "PATH")]
    pub dataset_file: PathBuf,
    /// The results go to data/NAME/
    #[arg(long, alias = "run_name", value_name = "NAME", value_parser = run_name)]
    pub run_name: String,
    /// Prompts in each batch file
    #[arg(long, alias = "batch_size", value_name = "N", default_value = "100")]
    pub batch_size: NonZeroUsize,
    /// Prompts that run at once
    #[arg(long, alias = "num_workers", value_name = "N", default_value = "4", value_parser = workers)]
    pub num_workers: NonZeroU16,
    /// Go on with a run that was begun before
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_value = "false", default_missing_value = "true", hide_default_value = true, hide_possible_values = true, value_parser = BoolishValueParser::new(), action = clap::ArgAction::Set)]
    pub resume: bool,
    /// Take only the first N prompts
    #[arg(long, alias = "max_samples", value_name = "N")]
    pub max_samples: Option<NonZeroUsize>,
    /// Model requests that one prompt may make
    #[arg(long, alias = "max_turns", value_name = "N", default_value = "10")]
    pub max_turns: NonZeroU32,
    /// The model's name [default: the config's]
    #[arg(short, long, value_name = "NAME")]
    pub model: Option<String>,
    /// The provider's id
    #[arg(long, value_name = "ID", conflicts_with = "base_url")]
    pub provider: Option<String>,
    /// The address of a compatible API, in place of the config's
    #[arg(long, alias = "base_url", value_name = "URL")]
    base_url: Option<String>,
    /// Its key. Other programs can read a command line, so a key in .env is safer
    #[arg(long, alias = "api_key", value_name = "KEY", conflicts_with = "provider")]
    api_key: Option<String>,
    /// The most tokens in one reply
    #[arg(long, alias = "max_tokens", value_name = "N")]
    max_tokens: Option<NonZeroU32>,
    /// none, minimal, low, medium, high, xhigh or max
    #[arg(long, alias = "reasoning_effort", value_name = "LEVEL", value_parser = effort)]
    reasoning_effort: Option<Effort>,
    /// Added to the system prompt, and left out of the trajectories
    #[arg(long, alias = "ephemeral_system_prompt", value_name = "TEXT")]
    pub ephemeral_system_prompt: Option<String>,
    /// The toolsets or tools to offer, with commas between
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    pub toolsets: Option<Vec<String>>,
    #[command(flatten)]
    pub terms: Terms,

    #[arg(long, hide = true, alias = "reasoning_disabled", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    reasoning_disabled: Option<bool>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    verbose: Option<bool>,
    #[arg(long, hide = true, alias = "providers_allowed", value_delimiter = ',')]
    providers_allowed: Option<Vec<String>>,
    #[arg(long, hide = true, alias = "providers_ignored", value_delimiter = ',')]
    providers_ignored: Option<Vec<String>>,
    #[arg(long, hide = true, alias = "providers_order", value_delimiter = ',')]
    providers_order: Option<Vec<String>>,
    #[arg(long, hide = true, alias = "provider_sort")]
    provider_sort: Option<String>,
    #[arg(long, hide = true)]
    distribution: Option<String>,
    #[arg(long, hide = true, alias = "log_prefix_chars")]
    log_prefix_chars: Option<String>,
    #[arg(long, hide = true, alias = "prefill_messages_file")]
    prefill_messages_file: Option<String>,
}

fn run_name(name: &str) -> Result<String, String> {
    match name.chars().all(|c| c.is_alphanumeric() || "-_.+ ".contains(c))
        && !name.trim_matches(['.', ' ']).is_empty()
    {
        true => Ok(name.to_owned()),
        false => Err("it names a folder, so use letters, digits, `-`, `_` and `.`".to_owned()),
    }
}

/// Each holds a few open files, of which a process usually gets 1024.
fn workers(count: &str) -> Result<NonZeroU16, String> {
    count
        .parse()
        .ok()
        .filter(|count: &NonZeroU16| count.get() <= 128)
        .ok_or("use a number from 1 to 128".to_owned())
}

fn effort(level: &str) -> Result<Effort, String> {
    let levels = "use none, minimal, low, medium, high, xhigh or max";
    serde_json::from_value(level.to_lowercase().into()).map_err(|_| levels.to_owned())
}

impl Args {
    /// A warning for each flag that has no effect.
    pub fn idle_flags(&self) -> Vec<&'static str> {
        let flags = [
            (
                self.distribution.as_ref().is_some_and(|name| name != "default"),
                "--distribution has no effect: every prompt gets the same tools, which --toolsets chooses",
            ),
            (self.log_prefix_chars.is_some(), "--log-prefix-chars has no effect"),
            (
                self.prefill_messages_file.is_some(),
                "--prefill-messages-file has no effect; use --ephemeral-system-prompt",
            ),
        ];
        flags.into_iter().filter_map(|(is_given, warning)| is_given.then_some(warning)).collect()
    }

    /// Whether [`Args::adjust`] changes the settings of a model.
    pub fn adjusts_the_model(&self) -> bool {
        let lists = [&self.providers_allowed, &self.providers_ignored, &self.providers_order];
        [&self.base_url, &self.api_key, &self.provider_sort].iter().any(|text| text.is_some())
            || lists.iter().any(|list| list.is_some())
            || self.max_tokens.is_some()
            || self.reasoning_effort.is_some()
            || self.reasoning_disabled == Some(true)
    }

    pub fn adjust(&self, config: &mut Config) {
        // Another server must not be sent this one's key and headers.
        if self.base_url.is_some() && self.base_url != config.model.base_url {
            let (default, base_url) = (config.model.default.take(), self.base_url.clone());
            config.model = ModelSettings {
                default,
                base_url,
                provider: Some("custom".to_owned()),
                ..Default::default()
            };
        }
        let effort =
            (self.reasoning_disabled == Some(true)).then_some(Effort::None).or(self.reasoning_effort);
        for model in config.providers.values_mut().chain([&mut config.model]) {
            model.max_tokens = self.max_tokens.or(model.max_tokens);
            model.reasoning_effort = effort.or(model.reasoning_effort);
        }
        let (model, routing) = (&mut config.model, &mut config.provider_routing);
        model.api_key = self.api_key.clone().or(model.api_key.take());
        routing.only = self.providers_allowed.clone().or(routing.only.take());
        routing.ignore = self.providers_ignored.clone().or(routing.ignore.take());
        routing.order = self.providers_order.clone().or(routing.order.take());
        routing.sort = self.provider_sort.clone().or(routing.sort.take());
        if self.verbose == Some(true) {
            config.logging.level = LogLevel::Debug;
        }
        // The results are not the prompts' work, to be undone with it.
        config.checkpoints.exclude.push(format!("/{}/{}/", super::folder::DATA, self.run_name));
    }
}

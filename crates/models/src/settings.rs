//! The `model` section of the config.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use talaria_protocol::{Effort, ServiceTier};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelSettings {
    /// The model's name; `local` or `local:<repo or folder>` is the built-in model.
    pub default: Option<String>,
    /// A provider's id, `custom` for any compatible URL, or `auto`.
    pub provider: Option<String>,
    /// The API's address, usually ending in `/v1`.
    pub base_url: Option<String>,
    /// The key, best written as `${NAME}` with its value in `.env`.
    pub api_key: Option<String>,
    /// The variable that holds the key.
    pub key_env: Option<String>,
    /// Whether the model runs on a machine of your own. Judged by its address when unset.
    pub is_local: Option<bool>,
    /// The wire format. The provider's own when unset.
    pub api_mode: Option<ApiMode>,
    /// The context window in tokens, learnt from the server when unset. At 8192 or less, the prompt and tool output are kept short.
    pub context_length: Option<NonZeroU32>,
    /// Windows by model, as `{NAME: {context_length: TOKENS}}`. Nothing else in it is read.
    pub models: Option<Value>,
    /// The most tokens in one reply.
    pub max_tokens: Option<NonZeroU32>,
    /// The sampling temperature. The provider's own when unset.
    pub temperature: Option<f64>,
    /// `constrained` is for a model that cannot call tools by itself.
    pub tool_calling: Option<ToolCalling>,
    /// Whether the model sees images. Learnt from its server, its name or a refusal when unset.
    pub supports_vision: Option<bool>,
    /// Fields added to every request.
    pub extra_body: Map<String, Value>,
    /// Headers added to every request.
    pub extra_headers: BTreeMap<String, String>,
    /// `false`, or a PEM file of the authorities to trust in place of the system's.
    pub ssl_verify: Option<String>,
    /// Such a file, unless `ssl_verify` is `false`.
    pub ssl_ca_cert: Option<String>,
    /// Seconds of silence after which a request has failed: 300, or 1800 for a local model.
    pub request_timeout_seconds: Option<NonZeroU64>,
    /// How hard the model thinks. The provider's own choice when unset.
    pub reasoning_effort: Option<Effort>,
    /// The same for particular models, by name. It wins over `reasoning_effort`.
    pub reasoning_overrides: BTreeMap<String, Effort>,
    /// `fast` asks for OpenAI's priority processing or Claude's fast mode, at their higher prices.
    pub service_tier: Option<ServiceTier>,
    /// How long the prompt is cached where that must be asked for; `5m` when unset.
    pub cache_ttl: Option<CacheTtl>,
    pub price: Option<Price>,
    /// Filled in from the top-level `provider_routing`.
    #[serde(skip)]
    pub routing: ProviderRouting,
}

impl ModelSettings {
    /// A name counts in any letter case, with or without its maker's, and with `-` for `.`.
    pub(crate) fn effort_for(&self, model: &str) -> Option<Effort> {
        let plain =
            |name: &str| name.rsplit('/').next().unwrap_or(name).trim().to_lowercase().replace('.', "-");
        let named = self.reasoning_overrides.iter().find(|(name, _)| plain(name) == plain(model));
        named.map(|(_, effort)| *effort).or(self.reasoning_effort)
    }

    /// The window that `models` gives. Hermes also writes that as a list, of names or of rows with an `id`.
    pub(crate) fn listed_window(&self, model: &str) -> Option<NonZeroU32> {
        let entry = match self.models.as_ref()? {
            Value::Array(rows) => rows.iter().find(|row| row["id"] == model || row["name"] == model)?,
            by_name => &by_name[model],
        };
        match &entry["context_length"] {
            Value::String(text) => text.trim().replace('_', "").parse().ok(),
            number => NonZeroU32::new(number.as_u64()?.try_into().ok()?),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApiMode {
    ChatCompletions,
    #[serde(rename = "codex_responses")]
    Responses,
    AnthropicMessages,
    BedrockConverse,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CacheTtl {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "off")]
    Off,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// US dollars for a million tokens of prompt.
    pub input: f64,
    /// US dollars for a million tokens of reply.
    pub output: f64,
    /// For tokens read from the cache. As `input` when unset.
    pub cache_read: Option<f64>,
    /// For tokens written to the cache. As `input` when unset.
    pub cache_write: Option<f64>,
}

impl Price {
    /// The name of a rate that no model has. One that is too small is most likely for a single token.
    pub fn absurd_rate(self) -> Option<&'static str> {
        let Self { input, output, cache_read, cache_write } = self;
        let rates = [
            ("input", Some(input)),
            ("output", Some(output)),
            ("cache_read", cache_read),
            ("cache_write", cache_write),
        ];
        let is_absurd = |rate: f64| rate != 0.0 && !(0.001..=10_000.0).contains(&rate);
        rates.into_iter().find(|(_, rate)| rate.is_some_and(is_absurd)).map(|(name, _)| name)
    }
}

/// Sent as OpenRouter's `provider` object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProviderRouting {
    /// OpenRouter: `price`, `throughput` or `latency`.
    pub sort: Option<String>,
    /// OpenRouter: the only upstream providers that may serve.
    pub only: Option<Vec<String>>,
    /// OpenRouter: upstream providers that must not serve.
    pub ignore: Option<Vec<String>>,
    /// OpenRouter: upstream providers to try first.
    pub order: Option<Vec<String>>,
    /// OpenRouter: use only those that take every parameter.
    pub require_parameters: Option<bool>,
    /// OpenRouter: `deny` avoids those that may keep data.
    pub data_collection: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolCalling {
    Native,
    Constrained,
}

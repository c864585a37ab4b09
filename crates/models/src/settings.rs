//! The `model` section of the config.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
    /// The wire format.
    pub api_mode: Option<ApiMode>,
    /// The context window in tokens. At 8192 or less, the prompt and tool output are kept short.
    pub context_length: Option<NonZeroU32>,
    /// The most tokens in one reply.
    pub max_tokens: Option<NonZeroU32>,
    /// The sampling temperature. The provider's own when unset.
    pub temperature: Option<f64>,
    /// `constrained` is for a model that cannot call tools by itself.
    pub tool_calling: Option<ToolCalling>,
    /// Fields added to every request.
    pub extra_body: Map<String, Value>,
    /// Headers added to every request.
    pub extra_headers: BTreeMap<String, String>,
    /// Seconds of silence after which a request has failed: 300, or 1800 on this machine.
    pub request_timeout_seconds: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApiMode {
    ChatCompletions,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolCalling {
    Native,
    Constrained,
}

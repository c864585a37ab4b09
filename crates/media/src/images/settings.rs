//! The `image_gen` section of the config.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::given;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// `fal`, `openai`, or `custom` for a server like OpenAI's. When unset, `custom` with a `base_url`, else `fal`.
    pub provider: Option<String>,
    /// `fal-ai/flux-2/klein/9b` or `gpt-image-2-medium` when unset.
    pub model: Option<String>,
    /// The model that edits. When unset, `model`, or its endpoint for edits at FAL.
    pub edit_model: Option<String>,
    /// The API's address. The provider's own when unset.
    pub base_url: Option<String>,
    /// The key, best written as `${NAME}`. The provider's `FAL_KEY` or `OPENAI_API_KEY` when unset.
    pub api_key: Option<String>,
    /// Whether the server is a machine of your own. Judged by its address when unset.
    pub is_local: Option<bool>,
    /// Fields added to every request. They replace Talaria's, and a null removes one.
    pub extra_body: Map<String, Value>,
    /// Seconds that one picture may take.
    pub timeout: NonZeroU32,
    /// US dollars for one picture, which count towards `budget.usd_per_day`. Unknown when unset.
    pub price: Option<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            provider: None,
            model: None,
            edit_model: None,
            base_url: None,
            api_key: None,
            is_local: None,
            extra_body: Map::new(),
            timeout: const { NonZeroU32::new(300).unwrap() },
            price: None,
        }
    }
}

impl Settings {
    /// Whether the owner has said anything of where pictures are made.
    pub fn is_chosen(&self) -> bool {
        [&self.provider, &self.model, &self.base_url, &self.api_key].iter().any(|text| given(text).is_some())
    }
}

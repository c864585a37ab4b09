//! Turns the `model` settings into what this model takes. What it cannot take becomes a warning.
//!
//! Bedrock's runtime API does not say what a model can do, so that is read from the model's id.

use serde_json::{Value, json};

use crate::wire::{LEAST_BUDGET, Setup, budgeted_thinking, claude_version, thinking_budget};
use crate::{CacheTtl, Effort};

/// Room for the answer beside a thinking budget, if no cap is set.
const ANSWER_TOKENS: u32 = 8000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    /// With its version: 37 is 3.7. An id with no version is taken for the newest.
    Claude(u32),
    Nova,
    /// An ARN that does not say which model is behind it.
    Hidden,
    Other,
}

impl Family {
    pub fn of(id: &str) -> Self {
        if let Some(version) = claude_version(id) {
            Self::Claude(version)
        } else if id.contains("amazon.nova") {
            Self::Nova
        } else if id.starts_with("arn:") && !id.rsplit('/').next().unwrap_or_default().contains('.') {
            Self::Hidden
        } else {
            Self::Other
        }
    }
}

#[derive(Default)]
pub(super) struct Options {
    /// The cache point for the system prompt, and that for the turns.
    pub system_mark: Option<Value>,
    pub turn_mark: Option<Value>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    /// Claude's own switch.
    pub thinking: Option<Value>,
    pub effort: Option<Effort>,
}

impl Options {
    pub fn new(setup: &Setup<'_>) -> Self {
        let settings = &setup.endpoint.settings;
        let max_tokens = settings.max_tokens.map(u32::from);
        let mut options = Self { max_tokens, temperature: settings.temperature, ..Self::default() };
        options.cache(setup, settings.cache_ttl);
        if let Some(effort) = settings.reasoning_effort {
            options.reason(setup, effort);
        }
        if options.thinking.is_some() && options.temperature.take().is_some() {
            setup.unused("temperature", "it takes none while it thinks");
        }
        options
    }

    fn cache(&mut self, setup: &Setup<'_>, ttl: Option<CacheTtl>) {
        let id = &setup.endpoint.info.name;
        let family = Family::of(id);
        let (caches, for_an_hour) = match family {
            _ if ttl == Some(CacheTtl::Off) => return,
            Family::Claude(version) => (version >= 37 || id.contains("claude-3-5-haiku"), version >= 45),
            Family::Nova => (true, false),
            Family::Hidden => (ttl.is_some(), true),
            Family::Other => (false, false),
        };
        let point = match (caches, ttl) {
            (false, None) => return,
            (false, Some(_)) => return setup.unused("cache_ttl", "it takes no cache points"),
            (true, Some(CacheTtl::Hour)) if for_an_hour => json!({ "type": "default", "ttl": "1h" }),
            (true, ttl) => {
                if ttl == Some(CacheTtl::Hour) {
                    setup.unused("cache_ttl", "it caches for five minutes only");
                }
                json!({ "type": "default" })
            }
        };
        self.system_mark = Some(json!({ "cachePoint": point }));
        // Nova refuses a cache point beside tool blocks.
        self.turn_mark = self.system_mark.clone().filter(|_| family != Family::Nova);
    }

    fn reason(&mut self, setup: &Setup<'_>, effort: Effort) {
        let level = match effort {
            Effort::None => None,
            Effort::Minimal => Some(Effort::Low),
            other => Some(other),
        };
        match (Family::of(&setup.endpoint.info.name), level) {
            // Claude thinks only when asked to, and the newer ones refuse to be told not to.
            (Family::Claude(_), None) => {}
            (_, None) => setup.unused("reasoning_effort", "Converse cannot switch reasoning off"),
            (Family::Claude(..37), _) => setup.unused("reasoning_effort", "it does not reason"),
            (Family::Claude(37..46), _) => {
                let cap = self.max_tokens.unwrap_or(thinking_budget(effort) + ANSWER_TOKENS);
                if cap <= LEAST_BUDGET {
                    return setup
                        .unused("reasoning_effort", "thinking needs a `model.max_tokens` above 1024");
                }
                self.thinking = Some(budgeted_thinking(effort, cap));
                self.max_tokens = Some(cap);
            }
            (Family::Claude(46..), _) => {
                (self.thinking, self.effort) = (Some(json!({ "type": "adaptive" })), level)
            }
            (Family::Nova | Family::Hidden | Family::Other, _) => self.effort = level,
        }
    }
}

//! Turns the settings into what this model takes, which is read from its name.

use serde_json::{Value, json};

use crate::Effort;
use crate::wire::{LEAST_BUDGET, Setup, budgeted_thinking, claude_version};

pub(super) struct Options {
    pub max_tokens: u32,
    pub temperature: Option<f64>,
    pub thinking: Option<Value>,
    pub effort: Option<Effort>,
}

impl Options {
    pub fn new(setup: &Setup<'_>) -> Self {
        let (settings, info) = (&setup.endpoint.settings, &setup.endpoint.info);
        let version = claude_version(&info.name);
        // The format demands a cap, and refuses one above the model's own.
        let most = match version {
            Some(..35) => 4096,
            Some(35..37) => 8192,
            Some(37..) => 32_000,
            None => 16_384,
        };
        let usual = info.context_length.map_or(most, |window| most.min(window / 4).max(1));
        let max_tokens = settings.max_tokens.map_or(usual, u32::from);
        let mut options =
            Self { max_tokens, temperature: settings.temperature, thinking: None, effort: None };
        if let Some(effort) = settings.reasoning_effort {
            options.reason(setup, version, effort);
        }
        let refusal = match version {
            Some(47..) => Some("Claude takes none from version 4.7 on"),
            Some(_) if options.thinking.is_some() => Some("it takes none while it thinks"),
            _ => None,
        };
        if let Some(why) = refusal.filter(|_| settings.temperature.is_some()) {
            options.temperature = None;
            setup.unused("temperature", why);
        }
        options
    }

    fn reason(&mut self, setup: &Setup<'_>, version: Option<u32>, effort: Effort) {
        match (version, effort) {
            (None, Effort::None) => self.thinking = Some(json!({ "type": "disabled" })),
            (Some(..50), Effort::None) => {}
            // Some of these think unasked, and refuse to be told not to.
            (Some(50..), Effort::None) => self.effort = Some(Effort::Low),
            (Some(..37), _) => setup.unused("reasoning_effort", "it does not reason"),
            (Some(46..), _) => {
                self.thinking = Some(json!({ "type": "adaptive", "display": "summarized" }));
                self.effort = Some(match effort {
                    Effort::Minimal => Effort::Low,
                    Effort::XHigh if version == Some(46) => Effort::High,
                    other => other,
                });
            }
            _ if self.max_tokens <= LEAST_BUDGET => {
                setup.unused("reasoning_effort", "thinking needs a `max_tokens` above 1024");
            }
            (Some(37..46) | None, _) => self.thinking = Some(budgeted_thinking(effort, self.max_tokens)),
        }
    }
}

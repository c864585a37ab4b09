//! What Claude needs, whichever format reaches it.

use serde_json::{Value, json};

use super::Setup;
use crate::{CacheTtl, Effort};

pub(crate) const LEAST_BUDGET: u32 = 1024;

/// 37 for Claude 3.7, and `None` for another model. A name with no version is taken for the newest.
pub(crate) fn claude_version(model: &str) -> Option<u32> {
    let model = model.to_lowercase();
    let (_, name) = model.rsplit_once("claude")?;
    // Longer numbers are dates.
    let words = name.split([':', '-', '.', '@']).take_while(|word| !word.starts_with('v'));
    let mut numbers = words.filter(|word| word.len() == 1).filter_map(|word| word.parse::<u32>().ok());
    Some(numbers.next().map_or(u32::MAX, |major| major * 10 + numbers.next().unwrap_or(0)))
}

/// The value of `cache_control`.
pub(crate) fn cache_mark(setup: &Setup<'_>) -> Option<Value> {
    match setup.endpoint.settings.cache_ttl {
        Some(CacheTtl::Off) => None,
        Some(CacheTtl::Hour) => Some(json!({ "type": "ephemeral", "ttl": "1h" })),
        Some(CacheTtl::FiveMinutes) | None => Some(json!({ "type": "ephemeral" })),
    }
}

/// Tokens to think in, for the versions that take a number.
pub(crate) fn thinking_budget(effort: Effort) -> u32 {
    match effort {
        Effort::None | Effort::Minimal => LEAST_BUDGET,
        Effort::Low => 2048,
        Effort::Medium => 8000,
        Effort::High => 16_000,
        Effort::XHigh | Effort::Max => 24_000,
    }
}

/// The value of `thinking` for those versions, with room left for an answer within `max_tokens`.
pub(crate) fn budgeted_thinking(effort: Effort, max_tokens: u32) -> Value {
    let budget = thinking_budget(effort).min(max_tokens / 4 * 3).max(LEAST_BUDGET);
    json!({ "type": "enabled", "budget_tokens": budget })
}

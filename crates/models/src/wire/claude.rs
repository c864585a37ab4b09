//! What Claude needs, whichever format reaches it.

use serde_json::{Value, json};

use super::Setup;
use crate::CacheTtl;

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

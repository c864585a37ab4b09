//! Token counts and money, as each provider reports them.

use serde_json::Value;
use talaria_protocol::Usage;

use crate::Price;

const INPUT: &[&str] = &["/prompt_tokens", "/input_tokens"];
const OUTPUT: &[&str] = &["/completion_tokens", "/output_tokens"];
const CACHE_READ: &[&str] = &[
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cache_read_input_tokens",
    "/cached_tokens",
];
const CACHE_WRITE: &[&str] = &[
    "/prompt_tokens_details/cache_write_tokens",
    "/input_tokens_details/cache_write_tokens",
    "/prompt_tokens_details/cache_creation_input_tokens",
    "/cache_creation_input_tokens",
];
const XAI_TICKS_PER_DOLLAR: f64 = 1e10;

/// The `usage` of chat completions or of Responses.
pub(crate) fn openai_usage(usage: &Value) -> Usage {
    // A proxy may fill in one field and leave its synonym at zero.
    let count = |paths: &[&str]| paths.iter().filter_map(|path| usage.pointer(path)?.as_u64()).max();
    let [input, output, cached_tokens, cache_write_tokens] =
        [INPUT, OUTPUT, CACHE_READ, CACHE_WRITE].map(|paths| count(paths).unwrap_or_default());
    // Some proxies count the prompt as Anthropic does, without its cached part.
    let cached = cached_tokens.saturating_add(cache_write_tokens);
    let input_tokens = if cached > input { input.saturating_add(cached) } else { input };
    // Gemini and xAI bill reasoning as output, but count it only in the total.
    let rest = count(&["/total_tokens"]).unwrap_or_default().saturating_sub(input_tokens);
    Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens: output.max(rest) }
}

/// US dollars, if the provider's `usage` says.
pub(crate) fn reported_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| value.as_f64().filter(|dollars| *dollars >= 0.0);
    let ticks = || Some(dollars(&usage["cost_in_usd_ticks"])? / XAI_TICKS_PER_DOLLAR);
    // With the user's own key upstream, OpenRouter's `cost` is only its fee.
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"]);
    Some(
        dollars(&usage["cost"]).or_else(ticks)?
            + upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0),
    )
}

/// US dollars. Unknown at a price that makes no sense, as a server may list.
pub(crate) fn cost(price: Price, usage: Usage) -> Option<f64> {
    let fresh =
        usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
    let items = [
        (fresh, price.input),
        (usage.cached_tokens, price.cache_read.unwrap_or(price.input)),
        (usage.cache_write_tokens, price.cache_write.unwrap_or(price.input)),
        (usage.output_tokens, price.output),
    ];
    let dollars = items.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6;
    (dollars.is_finite() && dollars >= 0.0).then_some(dollars)
}

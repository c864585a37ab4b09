//! Turns the settings into the fields that this provider takes.

use serde::Serialize;
use serde_json::{Value, json};
use talaria_protocol::ToolSchema;

use crate::Effort;
use crate::wire::{self, Setup, claude_version};

/// The fields that never change in a conversation, but for the tools. `has_marks` says whether it carries cache marks.
pub(super) fn fields(setup: &Setup<'_>, has_marks: bool) -> Value {
    let (settings, dialect) = (&setup.endpoint.settings, setup.endpoint.dialect);
    let cap = if dialect.completion_cap { "max_completion_tokens" } else { "max_tokens" };
    let mut fields = json!({
        "model": setup.endpoint.info.name,
        "stream": true,
        "stream_options": { "include_usage": true },
        "temperature": settings.temperature,
        cap: settings.max_tokens,
        "provider": dialect.routing.then_some(&settings.routing),
        "prompt_cache_key": if has_marks { None } else { setup.cache_key() },
    });
    if let Some((name, value)) = settings.reasoning_effort.map(|effort| reasoning(setup, effort)) {
        fields[name] = value;
    }
    fields
}

/// The field `tools` as JSON, written straight from the schemas since it is most of a first request.
pub(super) fn tools(setup: &Setup<'_>) -> Option<String> {
    #[derive(Serialize)]
    #[serde(tag = "type", content = "function", rename_all = "lowercase")]
    enum Offer<'a> {
        Function(&'a ToolSchema),
    }
    let offers: Vec<_> = setup.request.tools.iter().map(Offer::Function).collect();
    serde_json::to_string(&offers).ok().filter(|_| !offers.is_empty())
}

/// The value of `cache_control`, for a model that caches only where it is told to.
pub(super) fn cache_mark(setup: &Setup<'_>) -> Option<Value> {
    let (model, served) = (setup.endpoint.info.name.to_lowercase(), setup.endpoint.dialect.cache_marks);
    let is_claude = claude_version(&model).is_some();
    let wanted = match setup.endpoint.settings.cache_ttl {
        // Whoever sets it knows that their proxy passes marks on.
        Some(_) => served || is_claude,
        None => served && (is_claude || model.contains("qwen")),
    };
    wire::cache_mark(setup).filter(|_| wanted)
}

fn reasoning(setup: &Setup<'_>, effort: Effort) -> (&'static str, Value) {
    let dialect = setup.endpoint.dialect;
    let effort = match effort {
        // Nous reasons only when asked to, and refuses to be told not to.
        Effort::None if setup.endpoint.info.provider == "nous" => return ("reasoning", Value::Null),
        _ if dialect.routing => return ("reasoning", json!({ "effort": effort })),
        // These think unless they are told not to, and know three levels. Kimi refuses both fields at once.
        Effort::None if dialect.thinking_switch => return ("thinking", json!({ "type": "disabled" })),
        Effort::Minimal if dialect.thinking_switch => Effort::Low,
        Effort::Medium if dialect.thinking_switch => Effort::High,
        Effort::XHigh if dialect.thinking_switch => Effort::Max,
        // Gemini's highest.
        Effort::XHigh | Effort::Max if dialect.thought_signatures => Effort::High,
        other => other,
    };
    ("reasoning_effort", json!(effort))
}

//! Gathers from a reply's deltas the fields that its provider wants back.

use serde_json::{Map, Value};

use super::ECHOED;

#[derive(Default)]
pub(super) struct Echo(Map<String, Value>);

impl Echo {
    pub fn take(&mut self, delta: &Value) {
        for name in ECHOED.into_iter().filter(|name| !delta[name].is_null()) {
            match (self.0.entry(name).or_insert(Value::Null), &delta[name]) {
                (Value::String(whole), Value::String(piece)) => whole.push_str(piece),
                (kept, Value::Array(pieces)) => {
                    let mut details =
                        if let Value::Array(details) = kept.take() { details } else { Vec::new() };
                    pieces.iter().for_each(|piece| add_detail(&mut details, piece));
                    *kept = details.into();
                }
                (kept, whole) => *kept = whole.clone(),
            }
        }
    }

    pub fn finish(mut self) -> Option<Value> {
        self.0.retain(|_, value| value.as_array().is_none_or(|details| !details.is_empty()));
        (!self.0.is_empty()).then(|| self.0.into())
    }
}

/// OpenRouter streams one detail as many pieces, and signs it in the last.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let field = match piece["type"].as_str() {
        Some("reasoning.text") => "text",
        Some("reasoning.summary") => "summary",
        _ => return details.push(piece.clone()),
    };
    let is_unset = |value: &Value| value.is_null() || value == "";
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"] && last["index"] == piece["index"] && is_unset(&last["signature"])
    };
    let Some(last) = details.last_mut().filter(continues) else { return details.push(piece.clone()) };
    for (name, value) in piece.as_object().into_iter().flatten() {
        match (&mut last[name], value) {
            (Value::String(whole), Value::String(more)) if name == field => whole.push_str(more),
            (kept, _) if is_unset(kept) => *kept = value.clone(),
            _ => {}
        }
    }
}

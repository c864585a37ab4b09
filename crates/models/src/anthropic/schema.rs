//! Fits a JSON schema to the subset that Claude's structured output takes.

use serde_json::{Map, Value};

const REFUSED: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
    "uniqueItems",
];

/// Objects are closed, and a bound that would be refused moves to the description.
pub(super) fn fitted(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let (mut fit, mut notes) = (Map::new(), Vec::new());
    for (keyword, value) in keywords {
        let value = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                Value::Object(named.iter().map(|(name, inner)| (name.clone(), fitted(inner))).collect())
            }
            ("anyOf" | "oneOf" | "allOf", Value::Array(branches)) => branches.iter().map(fitted).collect(),
            ("items", _) => fitted(value),
            (bound, _) if REFUSED.contains(&bound) || (bound == "minItems" && value.as_u64() > Some(1)) => {
                notes.push(format!("{bound}: {value}"));
                continue;
            }
            _ => value.clone(),
        };
        fit.insert(if keyword == "oneOf" { "anyOf".to_owned() } else { keyword.clone() }, value);
    }
    if schema["type"] == "object" || keywords.contains_key("properties") {
        fit.insert("additionalProperties".to_owned(), false.into());
    }
    if !notes.is_empty() {
        let described =
            format!("{} ({})", schema["description"].as_str().unwrap_or_default(), notes.join(", "));
        fit.insert("description".to_owned(), described.trim_start().into());
    }
    Value::Object(fit)
}

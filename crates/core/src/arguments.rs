//! Reads a call's arguments as models really write them.

use serde_json::{Map, Value};
use talaria_protocol::{ToolError, text};

/// `cut_off` says that the output cap ended the call.
pub(crate) fn parse_object(json: &str, cut_off: bool) -> Result<Map<String, Value>, ToolError> {
    let problem = match serde_json::from_str(json) {
        Ok(Value::Object(object)) => return Ok(object),
        Err(_) if cut_off => {
            "the arguments were cut off at the output limit; send less in one call".to_owned()
        }
        Ok(Value::Null) => return Ok(Map::new()),
        Err(_) if json.trim().is_empty() => return Ok(Map::new()),
        Ok(_) => "the arguments must be one JSON object".to_owned(),
        Err(error) => format!("the arguments are not valid JSON ({error})"),
    };
    Err(ToolError::new(format!("nothing was run: {problem}. They began: {}", text::preview(json, 120))))
}

/// Gives `value` the type that `schema` wants wherever it can mean only one thing, as `"5"` for 5.
/// Anything else is left for the tool to refuse.
pub(crate) fn coerce(value: &mut Value, schema: &Value) {
    let wanted = schema["type"].as_str().unwrap_or_default();
    let converted = match (&*value, wanted) {
        (Value::String(text), "boolean") => text.trim().to_lowercase().parse().ok().map(Value::Bool),
        (Value::String(text), "integer" | "number") => serde_json::from_str(text).ok().map(Value::Number),
        (Value::String(text), "object") => serde_json::from_str(text).ok().map(Value::Object),
        (Value::String(text), "array") => serde_json::from_str(text).ok().map(Value::Array),
        (Value::Number(number), "string") if !number.is_f64() => Some(number.to_string().into()),
        _ => None,
    };
    if let Some(converted) = converted {
        *value = converted;
    }
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| coerce(field, &schema["properties"][name]))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| coerce(item, &schema["items"])),
        Value::Number(number) if wanted == "integer" && number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

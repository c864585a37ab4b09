//! Brings a config as people write it into the shape that the settings' types expect.
//!
//! Walks the file beside the types' schema: fills in `${NAME}`, reads `"40"` as a number and
//! `yes` as true where one is due, and notes every key that nothing will read.

use std::sync::LazyLock;

use serde_json::{Map, Value};
use talaria_core::closest;

use super::Config;
use crate::dotenv::Env;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings =
        schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
});

#[derive(Default)]
pub struct Findings {
    /// A dotted key, and what is wrong there.
    pub problems: Vec<(String, String)>,
    /// Unknown keys that look like no known one.
    pub unused: Vec<String>,
}

pub fn conform(value: Value, env: &Env) -> (Value, Findings) {
    let mut findings = Findings::default();
    (walk(value, &SCHEMA, "", env, &mut findings), findings)
}

/// The schema of a dotted key: `Null` inside a free-form setting, `None` if there is no such setting.
pub fn schema(key: &str) -> Option<&'static Value> {
    key.split('.').filter(|part| !part.is_empty()).try_fold(&*SCHEMA, child)
}

fn child<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    match (schema.get("properties"), &schema["additionalProperties"]) {
        (Some(known), _) => known.get(name),
        (None, any @ Value::Object(_)) => Some(any),
        (None, _) if matches!(kind(schema), "object" | "") => Some(&Value::Null),
        (None, _) => None,
    }
}

/// The JSON type that a schema asks for, or `""` for any.
fn kind(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

/// The setting that an unknown key was probably meant to be: a near spelling, or the same name elsewhere.
pub fn suggest(key: &str) -> Option<String> {
    let (section, name) = key.rsplit_once('.').unwrap_or(("", key));
    let Some(known) = schema(section) else {
        return Some(join(&suggest(section)?, name)).filter(|key| schema(key).is_some());
    };
    if let Some(near) = closest(name, known["properties"].as_object()?.keys().map(String::as_str)) {
        return Some(join(section, near));
    }
    let sections = SCHEMA["properties"].as_object()?.iter();
    sections
        .filter(|(_, schema)| schema["properties"].get(name).is_some())
        .map(|(section, _)| join(section, name))
        .next()
}

/// What a setting must be, to follow its name.
pub fn expectation(key: &str) -> Option<String> {
    let schema = schema(key)?;
    if let Some(choices) = schema["enum"].as_array() {
        return Some(format!(
            "must be one of: {}",
            choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        ));
    }
    Some(match (kind(schema), &schema["maximum"]) {
        ("integer", Value::Null) => format!("must be a whole number, {} or more", schema["minimum"]),
        ("integer", most) => format!("must be a whole number from {} to {most}", schema["minimum"]),
        ("number", _) => "must be a number, such as 0.7".to_owned(),
        ("boolean", _) => "must be true or false".to_owned(),
        ("string", _) if key == "timezone" => "must name a time zone, such as Asia/Taipei".to_owned(),
        ("string", _) => "must be text".to_owned(),
        ("array", _) => "must be a list, such as [a, b]".to_owned(),
        ("object", _) => "must hold `key: value` lines, indented below it".to_owned(),
        _ => return None,
    })
}

fn join(section: &str, name: &str) -> String {
    if section.is_empty() { name.to_owned() } else { format!("{section}.{name}") }
}

fn walk(value: Value, schema: &Value, key: &str, env: &Env, findings: &mut Findings) -> Value {
    match value {
        Value::Object(fields) if matches!(kind(schema), "object" | "") => {
            let mut kept = Map::new();
            for (name, value) in fields {
                let key = join(key, &name);
                let Some(field) = child(schema, &name) else {
                    match suggest(&key) {
                        Some(near) => findings
                            .problems
                            .push((key.clone(), format!("unknown key `{key}`; did you mean `{near}`?"))),
                        // Hermes' own bookkeeping.
                        None if key == "_config_version" => {}
                        None => findings.unused.push(key),
                    }
                    continue;
                };
                let value = walk(value, field, &key, env, findings);
                // A setting left blank is not set.
                if field.is_null() || !(value.is_null() || value == "") {
                    kept.insert(name, value);
                }
            }
            kept.into()
        }
        Value::Array(items) => {
            items.into_iter().map(|item| walk(item, &schema["items"], key, env, findings)).collect()
        }
        Value::String(text) => {
            let (text, missing) = env.expand(&text);
            for name in missing {
                let problem = format!(
                    "`{key}` uses ${{{name}}}, which is not set; run `talaria config set {name} VALUE`"
                );
                findings.problems.push((key.to_owned(), problem));
            }
            from_text(text, schema)
        }
        Value::Bool(false)
            if schema["enum"].as_array().is_some_and(|choices| choices.contains(&"off".into())) =>
        {
            "off".into()
        }
        Value::Number(_) | Value::Bool(_) if kind(schema) == "string" => value.to_string().into(),
        other => other,
    }
}

/// `text` as the type that `schema` asks for, or unchanged if it cannot be read so.
pub fn from_text(text: String, schema: &Value) -> Value {
    let word = text.trim();
    let read = match (kind(schema), word.to_lowercase().as_str()) {
        (_, "") => None,
        ("integer" | "number", _) => word.replace('_', "").parse().ok().map(Value::Number),
        ("boolean", "true" | "yes" | "on") => Some(true.into()),
        ("boolean", "false" | "no" | "off") => Some(false.into()),
        ("array", _) => {
            Some(word.split([',', '，']).map(str::trim).filter(|item| !item.is_empty()).collect())
        }
        _ => schema["enum"].as_array().and_then(|choices| {
            choices
                .iter()
                .find(|choice| choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(word)))
                .cloned()
        }),
    };
    read.unwrap_or(Value::String(text))
}

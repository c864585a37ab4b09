//! Brings a config as people write it into the shape that the settings' types expect.
//!
//! Walks the file beside the types' schema: fills in `${NAME}`, reads `"40"` as a number and
//! `yes` as true where one is due, and notes every key that nothing will read.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::key::{self, Key, below, is_blank};
use super::{Config, spellings};
use crate::dotenv::Env;
use crate::hermes;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings =
        schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
});

#[derive(Default)]
pub struct Findings {
    /// A key, and what is wrong there.
    pub problems: Vec<(Key, String)>,
    /// Unknown keys that look like no known one.
    pub unused: Vec<Key>,
    /// Keys that only Hermes reads.
    pub of_hermes: Vec<Key>,
}

pub fn conform(value: Value, env: &Env) -> (Value, Findings) {
    let mut findings = Findings::default();
    (walk(value, &SCHEMA, &[], env, &mut findings), findings)
}

/// The schema of a dotted key in any spelling.
pub fn schema(key: &str) -> Option<&'static Value> {
    schema_at(&spellings::meaning(&key::split(key)))
}

/// `Null` inside a free-form setting, `None` if there is no such setting.
pub fn schema_at(key: &[String]) -> Option<&'static Value> {
    key.iter().try_fold(&*SCHEMA, |schema, name| child(schema, name))
}

fn child<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    match (schema.get("properties"), &schema["additionalProperties"]) {
        (Some(known), _) => known.get(name),
        (None, any @ Value::Object(_)) => Some(any),
        (None, _) if matches!(kind(schema), "object" | "") => Some(&Value::Null),
        (None, _) => schema.get("items").filter(|_| name.parse::<usize>().is_ok()),
    }
}

/// The JSON type that a schema asks for, or `""` for any.
pub fn kind(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default()
}

/// Whether a schema has the keys of `model`.
pub fn is_model_section(schema: &Value) -> bool {
    ["default", "base_url"].iter().all(|name| schema["properties"].get(name).is_some())
}

/// The setting that an unknown key was probably meant to be: the same name elsewhere, or a near spelling.
pub fn suggest(key: &[String]) -> Option<Key> {
    let (name, section) = key.split_last()?;
    let Some(schema) = schema_at(&spellings::meaning(section)) else {
        let near = below(&suggest(section)?, name);
        return schema_at(&spellings::meaning(&near)).map(|_| near);
    };
    if schema.get("items").is_some() {
        let item = below(section, 0);
        return is_model_section(&schema["items"]).then(|| below(&item, name));
    }
    let known = schema["properties"].as_object()?.keys().map(String::as_str);
    let others = spellings::IN_A_MODEL_SECTION.iter().filter(|_| is_model_section(schema));
    let names = known.clone().chain(others.flat_map(|(_, others)| others.iter().copied()));
    // At the top level, Hermes has short names of its own, such as `tools`.
    let shortened = |known: &&str| !section.is_empty() && name.len() >= 4 && known.starts_with(name.as_str());
    let near = misspelt(name, names).or_else(|| known.clone().find(shortened));
    misplaced(section, name).or_else(|| Some(below(section, near?)))
}

/// Wrong indentation moves a key by one level. Only a name of several words is rare enough to be sought further.
fn misplaced(section: &[String], name: &str) -> Option<Key> {
    let sections = SCHEMA["properties"].as_object()?;
    if section.len() == 1 && !["model", "context"].contains(&name) && sections.contains_key(name) {
        return Some(vec![name.to_owned()]);
    }
    // At the top level, `models` is a slip for `model`.
    let may_be_far = (section.is_empty() && name != "models") || (section.len() == 1 && name.contains('_'));
    let (found, _) =
        sections.iter().find(|(_, schema)| may_be_far && schema["properties"].get(name).is_some())?;
    Some(vec![found.clone(), name.to_owned()])
}

/// A slip is a letter or two; a name that only begins alike is another setting.
fn misspelt<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = talaria_protocol::text::head(name, 100).to_lowercase().replace(['-', ' '], "_");
    let most = if name.len() < 8 { 1 } else { 2 };
    let scored = known.map(|known| (strsim::osa_distance(&name, known), known));
    scored
        .filter(|(distance, _)| *distance <= most)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, near)| near)
}

/// The first setting at or below `key` that has a value of the wrong kind. Serde cannot name one
/// inside a section that shares another's keys.
pub fn misfit(root: &Value, key: &[String]) -> Option<Key> {
    let (value, schema) = (key::get(root, key)?, schema_at(key)?);
    let fits = match (kind(schema), value) {
        ("object", Value::Object(fields)) => {
            return fields.keys().find_map(|name| misfit(root, &below(key, name)));
        }
        ("integer", _) => value.as_u64().is_some_and(|number| {
            Some(number) >= schema["minimum"].as_u64()
                && number <= schema["maximum"].as_u64().unwrap_or(u64::MAX)
        }),
        ("string", Value::String(_)) => {
            schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
        }
        ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) | ("array", Value::Array(_)) | ("", _) => {
            true
        }
        _ => false,
    };
    (!fits).then(|| key.to_vec())
}

/// What a setting must be, to follow its name.
pub fn expectation(key: &[String]) -> Option<String> {
    let schema = schema_at(key)?;
    let listed = |field: &str| {
        Some(schema[field].as_array()?.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "))
    };
    if let Some(choices) = listed("enum") {
        return Some(format!("must be one of: {choices}"));
    }
    if let Some(names) = listed("required") {
        return Some(format!(
            "must hold all of: {names}, written as {{name: value, …}} or indented below it"
        ));
    }
    Some(match (kind(schema), &schema["maximum"]) {
        ("integer", Value::Null) => format!("must be a whole number, {} or more", schema["minimum"]),
        ("integer", most) => format!("must be a whole number from {} to {most}", schema["minimum"]),
        ("number", _) => "must be a number, such as 0.7".to_owned(),
        ("boolean", _) => "must be true or false".to_owned(),
        ("string", _) => "must be text".to_owned(),
        ("array", _) if is_model_section(&schema["items"]) => {
            "must be a list of models, such as [{provider: openrouter, model: NAME}]".to_owned()
        }
        ("array", _) => "must be a list, such as [a, b]".to_owned(),
        ("object", _) => "must hold `key: value` lines, indented below it".to_owned(),
        _ => return None,
    })
}

fn walk(value: Value, schema: &Value, key: &[String], env: &Env, findings: &mut Findings) -> Value {
    match value {
        Value::Object(fields) if matches!(kind(schema), "object" | "") => {
            let mut kept = Map::new();
            for (name, value) in fields {
                let key = below(key, &name);
                // Hermes has sections under `secrets`, where we have lists.
                let is_hermes = |field: &Value| {
                    value.is_object()
                        && kind(field) == "array"
                        && key[0] == "secrets"
                        && hermes::settings::is_named(&key)
                };
                let Some(field) = child(schema, &name).filter(|field| !is_hermes(field)) else {
                    findings.unknown(key);
                    continue;
                };
                let value = walk(value, field, &key, env, findings);
                if field.is_null() || !is_blank(&value) {
                    kept.insert(name, value);
                }
            }
            kept.into()
        }
        Value::Array(items) => {
            let item = |(index, item)| walk(item, &schema["items"], &below(key, index), env, findings);
            items.into_iter().enumerate().map(item).collect()
        }
        Value::String(text) => {
            let (text, missing) = env.expand(&text);
            for name in missing {
                let problem = format!(
                    "`{}` uses ${{{name}}}, which is not set; run `talaria config set {name} VALUE`",
                    key::join(key)
                );
                findings.problems.push((key.to_vec(), problem));
            }
            from_text(text, schema)
        }
        // Python writes a timeout as `120.0`.
        Value::Number(number) if kind(schema) == "integer" => from_text(number.to_string(), schema),
        other => other,
    }
}

impl Findings {
    fn unknown(&mut self, key: Key) {
        if hermes::settings::is_named(&key) {
            return self.of_hermes.push(key);
        }
        match suggest(&key) {
            Some(near) => {
                let problem =
                    format!("unknown key `{}`; did you mean `{}`?", key::join(&key), key::join(&near));
                self.problems.push((key, problem));
            }
            // Hermes' own bookkeeping.
            None if key == ["_config_version"] => {}
            None if hermes::settings::refusal(&key).is_some() => self.of_hermes.push(key),
            None => self.unused.push(key),
        }
    }
}

/// `text` as the type that `schema` asks for, or unchanged if it cannot be read so.
pub fn from_text(text: String, schema: &Value) -> Value {
    let word = text.trim();
    let read = match (kind(schema), word.to_lowercase().as_str()) {
        (_, "") => None,
        ("integer", _) => {
            word.strip_suffix(".0").unwrap_or(word).replace('_', "").parse().ok().map(Value::Number)
        }
        ("number", _) => word.replace('_', "").parse().ok().map(Value::Number),
        ("boolean", "true" | "yes" | "on") => Some(true.into()),
        ("boolean", "false" | "no" | "off") => Some(false.into()),
        ("array", _) if kind(&schema["items"]) != "object" => {
            Some(word.split([',', '，']).map(str::trim).filter(|item| !item.is_empty()).collect())
        }
        (_, word) => schema["enum"].as_array().and_then(|choices| {
            let means = |choice: &&str| {
                choice.eq_ignore_ascii_case(word)
                    || spellings::CHOICES.iter().any(|(own, others)| own == choice && others.contains(&word))
            };
            choices.iter().filter_map(Value::as_str).find(means).map(Value::from)
        }),
    };
    read.unwrap_or(Value::String(text))
}

//! Reads every other way to write a setting, Hermes' above all, as the one that the types have.
//!
//! It remembers where each setting was written, so that a message names the right line and
//! `config set` changes it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::conform::{is_model_section, kind, schema_at};
use super::key::{self, Key, below, is_blank};

/// Other names within `model`, `providers.<name>`, a fallback or an auxiliary model.
pub const IN_A_MODEL_SECTION: &[(&str, &[&str])] = &[
    ("default", &["model", "default_model", "defaultModel"]),
    ("base_url", &["api", "url", "api_base", "baseUrl"]),
    ("api_key", &["apiKey"]),
    ("key_env", &["api_key_env", "keyEnv", "apiKeyEnv"]),
    ("api_mode", &["transport", "apiMode"]),
    ("context_length", &["contextLength"]),
    ("request_timeout_seconds", &["timeout", "timeout_seconds", "stale_timeout_seconds"]),
];

/// Settings that Hermes keeps elsewhere: its key, and ours.
pub const MOVED: &[(&[&str], &[&str])] = &[
    (&["model", "name"], &["model", "default"]),
    (&["agent", "reasoning_effort"], &["model", "reasoning_effort"]),
    (&["agent", "reasoning_overrides"], &["model", "reasoning_overrides"]),
    (&["agent", "service_tier"], &["model", "service_tier"]),
    (&["agent", "personalities"], &["personalities"]),
    (&["prompt_caching", "cache_ttl"], &["model", "cache_ttl"]),
    (&["memory", "nudge_interval"], &["review", "every_turns"]),
    (&["platforms", "api_server"], &["api_server"]),
    (&["gateway", "api_server"], &["api_server"]),
    (&["api_server", "extra"], &["api_server"]),
    (&["vision"], &["auxiliary", "vision"]),
    (&["auxiliary", "vision", "download_timeout"], &["web", "image_timeout"]),
    (&["image_gen", "openai"], &["image_gen"]),
    (&["auxiliary", "background_review"], &["auxiliary", "review"]),
    (&["browser", "allow_private_urls"], &["security", "allow_private_urls"]),
    (&["delegation", "base_url"], &["providers", OF_SUBAGENTS, "base_url"]),
    (&["delegation", "api_key"], &["providers", OF_SUBAGENTS, "api_key"]),
    (&["delegation", "api_mode"], &["providers", OF_SUBAGENTS, "api_mode"]),
];

/// The entry of `providers` that subagents use, if it has an address.
pub const OF_SUBAGENTS: &str = "delegation";

/// Other words for a choice, which count wherever that choice is on offer.
pub const CHOICES: &[(&str, &[&str])] = &[
    ("off", &["false", "no"]),
    ("none", &["false", "no", "off", "disabled"]),
    ("max", &["ultra"]),
    ("fast", &["priority", "on", "true"]),
    ("normal", &["default", "auto", "standard", "off", "none", "false"]),
    ("all", &["verbose", "true"]),
    ("full", &["true", "zip"]),
    ("chat_completions", &["openai_chat"]),
    ("codex_responses", &["responses"]),
];

const OLD_PROVIDERS: &str = "custom_providers";
const OLD_FALLBACKS: &str = "fallback_model";
const FALLBACKS: &str = "fallback_providers";

/// Settings in their own spelling.
#[derive(Default)]
pub struct Respelt {
    pub value: Value,
    /// Written keys that have no effect, and why.
    pub ignored: Vec<(Key, String)>,
    origins: HashMap<Key, Key>,
    /// A provider's key under `providers`, by the `name` that it gives itself.
    labels: HashMap<String, String>,
}

/// Gives the text of the scalar at a written key, exactly as it was typed.
pub type Literal<'a> = &'a dyn Fn(&[String]) -> Option<String>;

/// The setting that `written` means. For an item of an older list, one of the same kind.
pub fn meaning(written: &[String]) -> Key {
    let (start, rest): (&[&str], _) = match written {
        [list, _, rest @ ..] if list == OLD_PROVIDERS => (&["providers", "0"], rest),
        [list, index, rest @ ..] if list == OLD_FALLBACKS && index.parse::<usize>().is_ok() => {
            (&[FALLBACKS, "0"], rest)
        }
        [list, rest @ ..] if list == OLD_FALLBACKS => (&[FALLBACKS, "0"], rest),
        _ => (&[], written),
    };
    rest.iter().fold(owned(start), |above, name| step(above, name))
}

/// Whether `written` leads into one of the older lists, whose items have no fixed place in ours.
pub fn is_in_old_list(written: &[String]) -> bool {
    written.first().is_some_and(|list| list == OLD_PROVIDERS || list == OLD_FALLBACKS)
}

fn step(mut above: Key, name: &str) -> Key {
    let section = schema_at(&above).unwrap_or(&Value::Null);
    if section.get("properties").is_some() && name.contains('.') {
        let parts = key::split(name);
        if parts.len() > 1 {
            return parts.iter().fold(above, |above, name| step(above, name));
        }
    }
    let own =
        IN_A_MODEL_SECTION.iter().find(|(_, others)| is_model_section(section) && others.contains(&name));
    above.push(own.map_or(name, |(own, _)| own).to_owned());
    let above = talaria_gateway::settings::respell(&above).unwrap_or(above);
    MOVED.iter().find(|(theirs, _)| above == *theirs).map_or(above, |(_, ours)| owned(ours))
}

fn owned(key: &[&str]) -> Key {
    key.iter().map(|name| (*name).to_owned()).collect()
}

/// A provider's `name` as `provider:` refers to it.
fn slug(name: &str) -> String {
    name.trim().to_lowercase().replace(' ', "-")
}

impl Respelt {
    /// `file` is a map, as it was parsed.
    pub fn of_file(file: &Value, literal: Literal) -> Self {
        let mut respelt = Self { value: json!({}), ..Self::default() };
        let mut own = file.clone();
        let [providers, fallbacks] =
            [OLD_PROVIDERS, OLD_FALLBACKS].map(|list| own.as_object_mut()?.shift_remove(list));
        respelt.visit(&own, &[], Key::new(), literal);
        for (written, entry) in entries(OLD_PROVIDERS, providers) {
            match entry["name"].as_str().map(slug).filter(|name| !name.is_empty()) {
                Some(name) if respelt.value["providers"].get(&name).is_none() => {
                    respelt.visit(&entry, &written, owned(&["providers", &name]), literal)
                }
                Some(name) => {
                    respelt.ignored.push((written, format!("there is already a provider `{name}`")))
                }
                None => respelt.ignored.push((written, "it has no `name`".to_owned())),
            }
        }
        for (written, entry) in entries(OLD_FALLBACKS, fallbacks) {
            respelt.add_fallback(&entry, &written, literal);
        }
        follow_labels(&mut respelt.value, &[], &respelt.labels);
        respelt
    }

    /// A value that was typed for `key`.
    pub fn of_value(key: &[String], value: &Value, literal: Literal) -> Option<Value> {
        let (mut respelt, key) = (Self::default(), key::in_first_item(&meaning(key)));
        respelt.visit(value, &[], key.clone(), literal);
        // What is read as a setting of another section would be lost.
        let is_whole = respelt.origins.keys().all(|own| own.starts_with(&key));
        key::get(&respelt.value, &key).filter(|_| is_whole).cloned()
    }

    /// Where the file has `key`, or would have it.
    pub fn origin(&self, key: &[String]) -> Key {
        let known = |depth| Some([self.origins.get(&key[..depth])?, &key[depth..]].concat());
        (1..=key.len()).rev().find_map(known).unwrap_or_else(|| key.to_vec())
    }

    fn add_fallback(&mut self, entry: &Value, written: &[String], literal: Literal) {
        let earlier = self.value[FALLBACKS].as_array().cloned().unwrap_or_default();
        let meant = owned(&[FALLBACKS, &earlier.len().to_string()]);
        self.visit(entry, written, meant.clone(), literal);
        let route = |entry: &Value| ["provider", "default", "base_url"].map(|name| entry[name].clone());
        let added = route(&self.value[FALLBACKS][earlier.len()]);
        if earlier.iter().any(|entry| route(entry) == added) {
            key::remove(&mut self.value, &meant);
            self.origins.retain(|key, _| !key.starts_with(&meant));
        }
    }

    fn visit(&mut self, value: &Value, written: &[String], meant: Key, literal: Literal) {
        let schema = schema_at(&meant).unwrap_or(&Value::Null);
        let holds_moved = MOVED.iter().any(|(theirs, _)| meant == theirs[..1]);
        let is_moved_from =
            |section: &str| written.len() == 2 && written[0] == section && meant[0] != section;
        match value {
            Value::Object(fields) if !fields.is_empty() && meant == [FALLBACKS] => {
                self.visit(value, written, below(&meant, 0), literal)
            }
            Value::Object(fields) if !fields.is_empty() && (kind(schema) == "object" || holds_moved) => {
                self.origins.entry(meant.clone()).or_insert_with(|| written.to_vec());
                for (name, value) in fields {
                    match (meant.as_slice(), name.as_str(), value) {
                        ([section, own], "name", Value::String(label)) if section == "providers" => {
                            self.labels.insert(slug(label), own.clone());
                        }
                        ([section, _], "provider", Value::String(word))
                            if section == "auxiliary" && word.trim().eq_ignore_ascii_case("auto") =>
                        {
                            self.keep(Value::Null, &below(written, name), below(&meant, name))
                        }
                        _ => self.visit(value, &below(written, name), step(meant.clone(), name), literal),
                    }
                }
            }
            Value::Array(items) if !items.is_empty() && kind(schema) == "array" => {
                self.origins.entry(meant.clone()).or_insert_with(|| written.to_vec());
                for (index, item) in items.iter().enumerate() {
                    self.visit(item, &below(written, index), below(&meant, index), literal);
                }
            }
            Value::String(_) | Value::Number(_) if meant == ["model"] && !is_blank(value) => {
                self.visit(value, written, below(&meant, "default"), literal)
            }
            Value::String(_) | Value::Number(_)
                if schema["properties"].get("chat_id").is_some() && !is_blank(value) =>
            {
                self.visit(value, written, below(&meant, "chat_id"), literal)
            }
            // Hermes' default is no wish to have the prompt marked, where that must be asked for.
            Value::String(ttl) if ttl == "5m" && written == ["prompt_caching", "cache_ttl"] => {
                self.keep(Value::Null, written, meant)
            }
            // Nor may these defaults make an empty provider, or contradict `security`.
            _ if (is_blank(value) && is_moved_from("delegation"))
                || (*value == false && is_moved_from("browser")) =>
            {
                self.origins.entry(meant).or_insert_with(|| written.to_vec());
            }
            // One id where a list of them is due.
            Value::Number(id) if kind(&schema["items"]) == "string" && meant[0] == "platforms" => {
                self.keep(literal(written).unwrap_or_else(|| id.to_string()).into(), written, meant)
            }
            // YAML has made 3.1 of `3.10`.
            Value::Number(_) | Value::Bool(_) if kind(schema) == "string" => {
                self.keep(literal(written).unwrap_or_else(|| value.to_string()).into(), written, meant)
            }
            _ => self.keep(value.clone(), written, meant),
        }
    }

    /// Of two spellings, the setting's own wins, and otherwise the first.
    fn keep(&mut self, value: Value, written: &[String], meant: Key) {
        let other = self.origin(&meant);
        let is_new = key::get(&self.value, &meant).is_none();
        let place = match key::place(&mut self.value, &meant) {
            Ok(place) => place,
            Err(cause) => return self.ignored.push((written.to_vec(), cause)),
        };
        let is_empty = |value: &Value| is_blank(value) || *value == json!({}) || *value == json!([]);
        if !is_new && (is_empty(&value) || *place == value) {
            return;
        }
        let overruled = |by: &[String]| format!("`{}` sets the same thing", by.join("."));
        if !is_empty(place) {
            if written != meant {
                return self.ignored.push((written.to_vec(), overruled(&other)));
            }
            self.ignored.push((other, overruled(written)));
        }
        *place = value;
        self.origins.insert(meant, written.to_vec());
    }
}

/// The items of an older list, which may also be one item by itself, with their written keys.
fn entries(list: &str, value: Option<Value>) -> Vec<(Key, Value)> {
    let list = owned(&[list]);
    match value {
        Some(Value::Array(items)) => {
            items.into_iter().enumerate().map(|(index, item)| (below(&list, index), item)).collect()
        }
        Some(one) if !is_blank(&one) && one != json!({}) => vec![(list, one)],
        _ => Vec::new(),
    }
}

/// Turns each `provider:` that uses a provider's `name` into its key.
fn follow_labels(value: &mut Value, key: &[String], labels: &HashMap<String, String>) {
    let Some(schema) = schema_at(key).filter(|_| !labels.is_empty()) else { return };
    match value {
        Value::Object(fields) if is_model_section(schema) => {
            let Some(Value::String(provider)) = fields.get_mut("provider") else { return };
            let name = slug(provider);
            // A bare name that a built-in provider has still means that provider.
            let bare = talaria_models::Provider::named(&name).is_none().then_some(name.as_str());
            if let Some(own) = name.strip_prefix("custom:").or(bare).and_then(|label| labels.get(label)) {
                *provider = format!("custom:{own}");
            }
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, value)| follow_labels(value, &below(key, name), labels))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| follow_labels(item, &below(key, 0), labels)),
        _ => {}
    }
}

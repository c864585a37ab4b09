//! One control of a form: where its value stands, and what a page may be told of it.
//!
//! Invariant: a value is shown as it is written, with no `${NAME}` filled in, and a secret never.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};

use super::veil::Veil;
use crate::config::key::{self, Key};
use crate::config::secrets::{HIDDEN, is_reference};
use crate::config::{self, Loaded};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Text,
    Prose,
    Number,
    Switch,
    Choice,
    List,
    Secret,
    /// Secrets by name, such as headers.
    Secrets,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
    /// Its place in `config.yaml`.
    pub key: Option<Key>,
    /// The variables that say the same. They win over the file, or add to its list.
    pub variables: Vec<String>,
    pub choices: Vec<String>,
    pub is_advanced: bool,
}

/// Tells whether a value has changed. It is keyed, so that no secret can be guessed from it.
pub fn stamp(value: &impl Serialize) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{:016x}", KEY.hash_one(json!(value).to_string()))
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The variable that `${NAME}` or `Bearer ${NAME}` stands for.
pub fn referred(written: &str) -> Option<&str> {
    is_reference(written).then(|| written.split_once("${")?.1.strip_suffix('}')).flatten()
}

fn choices(schema: &Value) -> Vec<String> {
    let listed = |name: &str| schema[name].as_array().into_iter().flatten();
    let own = listed("enum").chain([&schema["const"]]).filter_map(Value::as_str).map(str::to_owned);
    own.chain(listed("oneOf").chain(listed("anyOf")).flat_map(choices)).collect()
}

fn commas(text: &str) -> impl Iterator<Item = String> {
    text.split([',', '，']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned)
}

impl Field {
    /// The setting `name` of `section`, with the control that its type calls for.
    pub fn at(section: &[String], name: &str) -> Self {
        let key = [section, &key::split(name)].concat();
        let schema = config::schema(&key::join(&key)).unwrap_or(&Value::Null);
        let choices = choices(schema);
        let kind = match schema["type"].as_str().or(schema["type"][0].as_str()) {
            _ if !choices.is_empty() => Kind::Choice,
            Some("boolean") => Kind::Switch,
            Some("integer" | "number") => Kind::Number,
            Some("array") => Kind::List,
            _ => Kind::Text,
        };
        Self {
            name: name.to_owned(),
            kind,
            key: Some(key),
            variables: Vec::new(),
            choices,
            is_advanced: false,
        }
    }

    pub fn written<'a>(&self, loaded: &'a Loaded) -> &'a Value {
        self.key.as_ref().and_then(|key| key::get(&loaded.written, key)).unwrap_or(&Value::Null)
    }

    /// Its variables that are set, with their values.
    pub fn set_variables(&self, loaded: &Loaded) -> Vec<(&str, String)> {
        self.variables.iter().filter_map(|name| Some((name.as_str(), loaded.env.get(name)?))).collect()
    }

    pub fn stamp(&self, loaded: &Loaded) -> String {
        stamp(&(self.written(loaded), self.set_variables(loaded)))
    }

    /// A list's items, from the file and from its variables.
    pub fn items(&self, loaded: &Loaded) -> Vec<String> {
        let mut items: Vec<String> = match self.written(loaded) {
            Value::Array(items) => items.iter().map(plain).collect(),
            other => commas(&plain(other)).collect(),
        };
        for (_, value) in self.set_variables(loaded) {
            let more: Vec<String> = commas(&value).filter(|item| !items.contains(item)).collect();
            items.extend(more);
        }
        items
    }

    pub fn shown_items(&self, items: &[String], veil: &Veil) -> Vec<String> {
        if self.name == "args" {
            veil.arguments(items)
        } else {
            items.iter().map(|item| veil.text(item)).collect()
        }
    }

    /// The values that no message may quote.
    pub fn secrets(&self, loaded: &Loaded, veil: &Veil) -> Vec<String> {
        let written: Vec<String> = match (self.kind, self.written(loaded)) {
            (Kind::Secret, written) => self
                .set_variables(loaded)
                .into_iter()
                .map(|(_, value)| value)
                .chain([plain(written)])
                .collect(),
            (Kind::Secrets, Value::Object(named)) => named.values().map(plain).collect(),
            (Kind::List, _) => {
                let items = self.items(loaded);
                let shown = self.shown_items(&items, veil);
                let hidden = |(item, shown): (&String, &String)| {
                    item.strip_prefix(shown.strip_suffix(HIDDEN)?).map(|rest| rest.trim().to_owned())
                };
                items.iter().zip(&shown).filter_map(hidden).collect()
            }
            _ => Vec::new(),
        };
        written
            .iter()
            .map(|value| loaded.env.expand(value).0.trim_start_matches("Bearer ").to_owned())
            .collect()
    }

    pub fn describe(&self, loaded: &Loaded, veil: &Veil) -> Value {
        let (written, variable) = (self.written(loaded), self.set_variables(loaded).into_iter().next());
        let text = variable.as_ref().map_or_else(|| plain(written), |(_, value)| value.clone());
        let value = match self.kind {
            // Only where it stands.
            Kind::Secret => match (&variable, referred(&text)) {
                (Some((name, _)), _) => json!(name),
                (None, Some(name)) => json!(if loaded.env.get(name).is_some() { name } else { "" }),
                (None, None) => json!(if text.is_empty() { "" } else { "config.yaml" }),
            },
            Kind::Secrets => {
                written.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect()
            }
            Kind::List => self.shown_items(&self.items(loaded), veil).into(),
            Kind::Prose => veil.known(&text).into(),
            // The key itself, pasted where its variable's name belongs.
            Kind::Text
                if self.name == "key_env" && !text.is_empty() && !crate::dotenv::is_variable(&text) =>
            {
                HIDDEN.into()
            }
            Kind::Text | Kind::Number | Kind::Switch | Kind::Choice => veil.text(&text).into(),
        };
        let key = self.key.as_deref().map(key::join);
        let default = key.as_deref().and_then(config::schema).map(|schema| &schema["default"]);
        json!({
            "name": self.name, "kind": self.kind, "choices": self.choices, "is_advanced": self.is_advanced,
            "value": value, "was": self.stamp(loaded),
            "default": default.filter(|default| !default.is_array() && !default.is_object()).map(plain),
        })
    }
}

//! The top-level fields of a body, with `extra_body` laid over them.
//!
//! Those that never change in a conversation come before its messages and the others after, so a body
//! starts with the bytes of the one before it.

use serde_json::{Map, Value, json};

use super::Setup;
use crate::Endpoint;

pub(crate) struct Fields {
    /// The field that holds the conversation.
    pub list: &'static str,
    /// The fields that can differ from one request to the next.
    pub varying: &'static [&'static str],
}

impl Fields {
    /// The body up to the bracket that opens its list. `fields` is an object, whose nulls are left out.
    pub fn opening(&self, setup: &Setup<'_>, fields: Value) -> String {
        self.opening_with_tools(setup, fields, None)
    }

    /// The same with a field `tools` that is JSON already.
    pub fn opening_with_tools(&self, setup: &Setup<'_>, fields: Value, tools: Option<String>) -> String {
        if crate::tier::is_wanted_in_vain(setup.endpoint) {
            setup.unused("service_tier", "only some of OpenAI's and Anthropic's models have a fast tier");
        }
        if setup.endpoint.settings.extra_body.contains_key(self.list) {
            setup.unused(&format!("extra_body.{}", self.list), "the conversation goes there");
        }
        let fields =
            with_extras(setup.endpoint, fields, |name| name != self.list && !self.varying.contains(&name));
        let fields: String = fields.iter().map(|(name, value)| format!("{}:{value},", json!(name))).collect();
        match tools.filter(|_| !setup.endpoint.settings.extra_body.contains_key("tools")) {
            Some(tools) => format!("{{{fields}\"tools\":{tools},\"{}\":[", self.list),
            None => format!("{{{fields}\"{}\":[", self.list),
        }
    }

    /// Closes the list and the body.
    pub fn close(&self, endpoint: &Endpoint, fields: Value, body: &mut String) {
        body.push(']');
        for (name, value) in with_extras(endpoint, fields, |name| self.varying.contains(&name)) {
            body.push_str(&format!(",{}:{value}", json!(name)));
        }
        body.push('}');
    }
}

/// An extra object adds to one of the same `type`, and a null takes away a field that a server refuses.
fn with_extras(endpoint: &Endpoint, fields: Value, belongs: impl Fn(&str) -> bool) -> Map<String, Value> {
    let Value::Object(mut fields) = fields else { return Map::new() };
    fields.retain(|_, value| prune(value));
    for (name, extra) in endpoint.settings.extra_body.iter().filter(|(name, _)| belongs(name)) {
        let field = fields.entry(name).or_insert(Value::Null);
        let same_type = extra["type"].is_null() || extra["type"] == field["type"];
        match (field.as_object_mut(), extra) {
            (Some(own), Value::Object(extra)) if same_type => own.extend(extra.clone()),
            _ => *field = extra.clone(),
        }
        if *extra != json!({}) && !prune(field) {
            fields.shift_remove(name);
        }
    }
    fields
}

/// Takes the nulls out of an object, and says whether the value is then worth sending.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::Object(object) => {
            object.retain(|_, inner| !inner.is_null());
            !object.is_empty()
        }
        _ => true,
    }
}

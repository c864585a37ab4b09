//! Mends the schemas that servers really send, so that a strict reader takes them.

use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 24;
const MAX_NODES: usize = 2000;
const MAX_BYTES: usize = 60_000;
const TYPES: &[&str] = &["string", "integer", "number", "boolean", "array", "object", "null"];
/// Kept as they are, if they are of the right kind.
const TEXTS: &[&str] = &["description", "format", "pattern"];
const NUMBERS: &[&str] = &[
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// A tool's `inputSchema` with no references, `properties` on each object, `items` on each array and at
/// most one `type` anywhere. An error completes "Its schema …".
pub fn repair(schema: &Value) -> Result<Value, String> {
    let schema = if schema.is_null() { &json!({}) } else { schema };
    if !schema.is_object() {
        return Err("is not a JSON object".to_owned());
    }
    let mut mended = Mender { root: schema, within: vec!["#"], nodes: 0 }.mend(schema, 0)?;
    if mended.entry("type").or_insert("object".into()) != "object" {
        return Err("does not describe an object".to_owned());
    }
    mended.entry("properties").or_insert(json!({}));
    let mended = Value::Object(mended);
    match mended.to_string().len() {
        ..=MAX_BYTES => Ok(mended),
        _ => Err(format!("is longer than {MAX_BYTES} bytes")),
    }
}

struct Mender<'a> {
    root: &'a Value,
    /// The references that are being written out.
    within: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Mender<'a> {
    fn mend(&mut self, schema: &'a Value, depth: usize) -> Result<Map<String, Value>, String> {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(format!("nests more than {MAX_DEPTH} deep, or has more than {MAX_NODES} parts"));
        }
        let mut mended = self.borrowed(schema, depth)?;
        // Servers write a type's bare name where its schema belongs.
        let named = if schema.is_string() { schema } else { &schema["type"] };
        let mut types: Vec<_> = items_of(named).filter_map(Value::as_str).filter_map(type_named).collect();
        if types.len() > 1 {
            types.retain(|kind| *kind != "null");
        }
        copy_plain(schema, &mut mended);
        if let Some(properties) = schema["properties"].as_object() {
            let mut all = Map::new();
            for (name, property) in properties {
                all.insert(name.clone(), self.mend(property, depth + 1)?.into());
            }
            merge(&mut mended, Map::from_iter([("properties".to_owned(), all.into())]));
        }
        if let required @ Value::Array(_) = &schema["required"] {
            merge(&mut mended, Map::from_iter([("required".to_owned(), required.clone())]));
        }
        match &schema["items"] {
            Value::Null => {}
            items => drop(mended.insert("items".to_owned(), self.mend(items, depth + 1)?.into())),
        }
        match &schema["additionalProperties"] {
            Value::Null => {}
            more @ Value::Bool(_) => drop(mended.insert("additionalProperties".to_owned(), more.clone())),
            more => {
                drop(mended.insert("additionalProperties".to_owned(), self.mend(more, depth + 1)?.into()))
            }
        }
        match types[..] {
            [] => {}
            [only] => drop(mended.insert("type".to_owned(), only.into())),
            _ => {
                let alone = |kind| Value::from(complete(Map::from_iter([("type".to_owned(), json!(kind))])));
                mended.insert("anyOf".to_owned(), types.into_iter().map(alone).collect());
            }
        }
        Ok(complete(mended))
    }

    /// What a schema takes from a reference, from `allOf`, and from its alternatives.
    fn borrowed(&mut self, schema: &'a Value, depth: usize) -> Result<Map<String, Value>, String> {
        let mut mended = Map::new();
        if let Some(reference) = schema["$ref"].as_str().filter(|reference| !self.within.contains(reference))
        {
            let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            if let Some(target) = target {
                self.within.push(reference);
                mended = self.mend(target, depth + 1)?;
                self.within.pop();
            }
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut mended, self.mend(part, depth + 1)?);
        }
        let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        let mut choices = Vec::new();
        for choice in listed.filter(|choice| choice["type"] != "null") {
            choices.extend(Some(self.mend(choice, depth + 1)?).filter(|choice| !choice.is_empty()));
        }
        match choices.len() {
            0 | 1 => merge(&mut mended, choices.pop().unwrap_or_default()),
            _ => drop(mended.insert("anyOf".to_owned(), choices.into())),
        }
        Ok(mended)
    }
}

fn copy_plain(schema: &Value, mended: &mut Map<String, Value>) {
    for (key, value) in schema.as_object().into_iter().flatten() {
        match (key.as_str(), value) {
            ("const", _) => mended.insert("enum".to_owned(), json!([value])),
            ("enum", Value::Array(choices)) if !choices.is_empty() => {
                mended.insert(key.clone(), value.clone())
            }
            ("default", _) if !value.is_null() => mended.insert(key.clone(), value.clone()),
            (name, Value::String(_)) if TEXTS.contains(&name) => mended.insert(key.clone(), value.clone()),
            (name, Value::Number(_)) if NUMBERS.contains(&name) => mended.insert(key.clone(), value.clone()),
            _ => None,
        };
    }
}

fn merge(schema: &mut Map<String, Value>, more: Map<String, Value>) {
    for (key, value) in more {
        match (key.as_str(), schema.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => own.extend(more),
            ("required", Some(Value::Array(own)), Value::Array(more)) => own.extend(more),
            (_, _, value) => drop(schema.insert(key, value)),
        }
    }
}

/// Adds what the type calls for, and the type where it is evident.
fn complete(mut schema: Map<String, Value>) -> Map<String, Value> {
    let are_words = |choices: &Value| items_of(choices).all(Value::is_string);
    let evident = [
        ("object", schema.contains_key("properties")),
        ("array", schema.contains_key("items")),
        ("string", schema.get("enum").is_some_and(are_words)),
    ];
    if let Some((kind, _)) = evident.iter().find(|(_, is)| *is && !schema.contains_key("anyOf")) {
        schema.entry("type").or_insert(json!(kind));
    }
    match schema.get("type").and_then(Value::as_str) {
        Some("object") => drop(schema.entry("properties").or_insert(json!({}))),
        Some("array") => drop(schema.entry("items").or_insert(json!({}))),
        _ => {}
    }
    if let Some(Value::Array(required)) = schema.shift_remove("required") {
        let names = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let required: std::collections::HashSet<_> = required.iter().filter_map(Value::as_str).collect();
        let known: Vec<_> = names.filter(|name| required.contains(name.as_str())).cloned().collect();
        schema.extend((!known.is_empty()).then(|| ("required".to_owned(), known.into())));
    }
    schema
}

fn items_of(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn type_named(name: &str) -> Option<&'static str> {
    TYPES.iter().copied().find(|kind| kind.eq_ignore_ascii_case(name))
}

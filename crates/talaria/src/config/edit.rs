//! Changes one setting in `config.yaml` and leaves every other byte as it is.
//!
//! Invariant: the new text is parsed again, and used only if that one setting is all that differs.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use yaml_edit::path::YamlPath;
use yaml_edit::{Document, YamlFile};

use super::{braces, conform, parse};

/// Stands in for the value, which is then written by [`one_line`].
const PLACEHOLDER: &str = "talaria_placeholder_4f1c9b";

/// What `typed` means as the value of `key`. Text stays text, whatever it looks like.
pub fn value_for(key: &str, typed: &str) -> Value {
    let schema = conform::schema(key).unwrap_or(&Value::Null);
    let is_text = schema["type"] == "string" || schema["type"][0] == "string";
    let structured = !is_text
        && (typed.starts_with(['[', '{'])
            || schema.is_null() && serde_json::from_str::<Value>(typed).is_ok());
    let parsed = structured.then(|| braces::parse(typed).ok()).flatten();
    parsed.unwrap_or_else(|| conform::from_text(typed.to_owned(), schema))
}

/// `text`, the content of the file at `path`, with `key` set to `value`, or taken out.
pub fn set(path: &Path, text: &str, key: &str, value: Option<&Value>) -> Result<String> {
    let mut expected = parse(path, text)?;
    put(&mut expected, key, value)?;
    let edited = rewrite(&braces::hide(text), key, value)
        .map(|edited| braces::restore(&edited))
        .filter(|edited| parse(path, edited).is_ok_and(|found| same(&found, &expected)));
    edited.with_context(|| {
        format!("cannot change `{key}` alone in {}; use `talaria config edit`", path.display())
    })
}

fn put(root: &mut Value, key: &str, value: Option<&Value>) -> Result<()> {
    let (name, rest) = key.split_once('.').map_or((key, None), |(name, rest)| (name, Some(rest)));
    if root.is_null() {
        *root = json!({});
    }
    let Some(fields) = root.as_object_mut() else {
        bail!("the setting above `{key}` holds a value, not more settings")
    };
    match (rest, value) {
        _ if name.is_empty() => bail!("a key looks like `agent.max_turns`"),
        (Some(rest), _) => return put(fields.entry(name).or_insert(Value::Null), rest, value),
        (None, Some(value)) => fields.insert(name.to_owned(), value.clone()),
        (None, None) => fields.shift_remove(name),
    };
    Ok(())
}

/// Equal, where a section that is empty counts as absent.
fn same(a: &Value, b: &Value) -> bool {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let mut names = [a, b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    if is_map(a) && is_map(b) { names.all(|name| same(&a[name], &b[name])) } else { a == b }
}

fn rewrite(text: &str, key: &str, value: Option<&Value>) -> Option<String> {
    let file = YamlFile::from_str(text).ok()?;
    let document = file.ensure_document();
    // `model: NAME` is short for `model.default`, and must be spelt out to get a sibling.
    let short = document.try_get_path("model").ok().and_then(|model| Some(model.as_scalar()?.as_string()));
    let key = match short.filter(|name| !["", "~", "null"].contains(&name.as_str())) {
        Some(_) if key == "model.default" => "model",
        Some(name) if key.starts_with("model.") => {
            let spelt_out = rewrite(text, "model", Some(&json!({ "default": name })))?;
            return rewrite(&spelt_out, key, value);
        }
        _ => key,
    };
    match value {
        Some(_) => document.try_set_path(key, PLACEHOLDER).ok()?,
        None => drop(document.try_remove_path(key)),
    }
    let mut edited = file.to_string();
    if let Some(value) = value {
        edited = edited.replacen(PLACEHOLDER, &one_line(value), 1);
    }
    if text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count() {
        edited = edited.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Some(edited)
}

/// JSON is YAML; simple text just looks better without its quotes.
fn one_line(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let reads_back = |yaml: String| {
                serde_saphyr::from_str::<Value>(&braces::hide(&yaml)).is_ok_and(|read| read == json!([text]))
            };
            let simple = !text.contains(['#', '\n', '"', '\'']) && reads_back(format!("[{text}]"));
            if simple { text.clone() } else { value.to_string() }
        }
        Value::Array(items) => format!("[{}]", items.iter().map(one_line).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, value)| format!("{}: {}", one_line(&name.as_str().into()), one_line(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// The line, counted from 1, on which a dotted key stands, or failing that the nearest key above it.
pub fn line_of(text: &str, key: &str) -> Option<usize> {
    let text = braces::hide(text);
    let document: Document = YamlFile::from_str(&text).ok()?.document()?;
    let (mut mapping, mut offset) = (document.as_mapping(), None);
    for name in key.split(['.', '[']) {
        let Some(inside) = mapping else { break };
        let found =
            inside.keys().filter_map(|key| key.as_scalar().cloned()).find(|key| key.as_string() == name);
        offset = found.map(|key| key.byte_range().start as usize).or(offset);
        mapping = inside.get_mapping(name);
    }
    Some(text.get(..offset?)?.matches('\n').count() + 1)
}

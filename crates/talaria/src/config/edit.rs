//! Changes one setting in `config.yaml` and leaves every other byte as it is.
//!
//! Invariant: the new text is parsed again, and used only if that one setting is all that differs.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use yaml_edit::YamlFile;
use yaml_edit::path::{YamlPath, try_parse_path};

use super::file::{File, literal};
use super::spellings::{self, Respelt};
use super::{braces, conform, key};

/// Stands in for the value, which is then written by [`one_line`].
const PLACEHOLDER: &str = "talaria_placeholder_4f1c9b";

/// What `typed` means as the value of `key`. Text stays text, whatever it looks like.
pub fn value_for(key: &str, typed: &str) -> Value {
    let schema = conform::schema(key).unwrap_or(&Value::Null);
    let structured = conform::kind(schema) != "string"
        && (typed.starts_with(['[', '{'])
            || schema.is_null() && serde_json::from_str::<Value>(typed).is_ok());
    let key = key::split(key);
    match structured.then(|| braces::parse(typed).ok()).flatten() {
        Some(value) if spellings::is_in_old_list(&key) => value,
        Some(value) => Respelt::of_value(&key, &value, &|key| literal(typed, key)).unwrap_or(value),
        None => conform::from_text(typed.to_owned(), schema),
    }
}

/// `text`, the content of the file at `path`, with `key` set to `value`, or taken out. A setting
/// that the file has in another spelling is changed where it stands.
pub fn set(path: &Path, text: &str, key: &str, value: Option<&Value>) -> Result<String> {
    ensure!(try_parse_path(key).is_ok_and(|path| !path.is_empty()), "a key looks like `agent.max_turns`");
    let (file, typed) = (File::parse(path, text)?, key::split(key));
    let meant = spellings::meaning(&typed);
    let written = if spellings::is_in_old_list(&typed) { typed } else { file.settings.origin(&meant) };
    if value.is_none() && key::get(&file.raw, &written).is_none() {
        return Ok(text.to_owned());
    }
    // `model: NAME` is short for `model.default`, and must be spelt out to get a sibling.
    if written.len() > 1
        && written[0] == "model"
        && file.settings.origin(&key::split("model.default")) == ["model"]
    {
        let section = json!({ "default": file.settings.value["model"]["default"] });
        return set(path, &set(path, text, "model", Some(&section))?, key, value);
    }

    let mut expected = file.raw.clone();
    match value {
        Some(value) => *key::place(&mut expected, &written).map_err(anyhow::Error::msg)? = value.clone(),
        None => key::remove(&mut expected, &written),
    }
    // Failing the key alone, what is new around it is written on one line.
    let is_new = |depth: &usize| {
        key::get(&file.raw, &written[..*depth]).is_none_or(|old| is_empty(old) || *depth == written.len())
    };
    let attempt = |depth: usize| {
        let value = value.and(key::get(&expected, &written[..depth]));
        let edited = braces::restore(&rewrite(&braces::hide(text), &written[..depth], value)?);
        File::parse(path, &edited).is_ok_and(|found| same(&found.raw, &expected)).then_some(edited)
    };
    let edited = (1..=written.len()).rev().take_while(is_new).find_map(attempt).with_context(|| {
        format!("cannot change `{key}` alone in {}; use `talaria config edit`", path.display())
    })?;
    // A second spelling must not take over from the one that is gone.
    let second = File::parse(path, &edited)?.settings.origin(&meant);
    if value.is_none() && second != written && meant.last().is_some_and(|name| name.parse::<usize>().is_err())
    {
        return set(path, &edited, key, None);
    }
    Ok(edited)
}

/// As [`set`] for each, with one parse and one check for all. `None` if one of them needs more care than that.
pub fn set_all(path: &Path, text: &str, settings: &[(key::Key, &Value)]) -> Option<String> {
    let (file, tree) = (File::parse(path, text).ok()?, YamlFile::from_str(&braces::hide(text)).ok()?);
    let (document, mut expected) = (tree.ensure_document(), file.raw.clone());
    let placeholder = |number: usize| format!("{PLACEHOLDER}_{number}_");
    for (number, (key, value)) in settings.iter().enumerate() {
        let written = file.settings.origin(&spellings::meaning(key));
        *key::place(&mut expected, &written).ok()? = (*value).clone();
        document.try_set_path(&key::join(&written), placeholder(number).as_str()).ok()?;
    }
    let edited = settings.iter().enumerate().fold(tree.to_string(), |edited, (number, (_, value))| {
        edited.replacen(&placeholder(number), &one_line(value), 1)
    });
    let edited = braces::restore(&with_line_ends_of(text, edited));
    same(&File::parse(path, &edited).ok()?.raw, &expected).then_some(edited)
}

fn is_empty(value: &Value) -> bool {
    key::is_blank(value) || *value == json!([]) || *value == json!({})
}

/// Equal, where a section or a list that is empty counts as absent.
fn same(a: &Value, b: &Value) -> bool {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    let mut names = [a, b].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Null, Value::Array(items)) => items.is_empty(),
        _ if is_map(a) && is_map(b) => names.all(|name| same(&a[name], &b[name])),
        _ => a == b,
    }
}

fn rewrite(text: &str, key: &[String], value: Option<&Value>) -> Option<String> {
    let file = YamlFile::from_str(text).ok()?;
    let (document, (name, above)) = (file.ensure_document(), key.split_last()?);
    let list = document.try_get_path(&key::join(above)).ok().and_then(|above| above.as_sequence().cloned());
    match (value, list) {
        (Some(_), _) => document.try_set_path(&key::join(key), PLACEHOLDER).ok()?,
        (None, Some(list)) => drop(list.remove(name.parse().ok()?)),
        (None, None) => drop(document.try_remove_path(&key::join(key))),
    }
    let mut edited = file.to_string();
    if let Some(value) = value {
        edited = edited.replacen(PLACEHOLDER, &one_line(value), 1);
    }
    Some(with_line_ends_of(text, edited))
}

fn with_line_ends_of(text: &str, edited: String) -> String {
    let is_crlf = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    if is_crlf { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited }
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

//! The Agent Skills standard: what it asks of a skill, and writing one so that it complies.
//!
//! Its validator allows six fields, and reads YAML without brackets. Hermes' other fields therefore move
//! into `metadata`, where [`Frontmatter::get`] finds them too.

use serde_json::{Map, Value};
use talaria_protocol::text;

use super::{Frontmatter, frontmatter};

const FIELDS: [&str; 6] = ["name", "description", "license", "compatibility", "allowed-tools", "metadata"];

pub fn check_name(name: &str) -> Result<(), String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    match name.split('-').all(is_word) && name == name.to_lowercase() && name.chars().count() <= 64 {
        true => Ok(()),
        false => Err(format!(
            "`{}` cannot be a name; use up to 64 lower-case letters and digits, with single hyphens between words",
            text::preview(name, 80)
        )),
    }
}

/// Where a skill's frontmatter departs from the standard.
pub fn departures(frontmatter: &Frontmatter, folder_name: &str) -> Vec<String> {
    let mut found = Vec::new();
    match frontmatter.text("name") {
        None => found.push("it has no `name`".to_owned()),
        Some(name) => {
            found.extend(check_name(&name).err());
            found.extend((name != folder_name).then(|| format!("its folder should be named `{name}`")));
        }
    }
    found.extend(check_lengths(frontmatter).err());
    found.extend(
        frontmatter.mended.then(|| "its YAML is not valid; put values with `: ` in quotes".to_owned()),
    );
    let others: Vec<&str> =
        frontmatter.fields.keys().map(String::as_str).filter(|key| !FIELDS.contains(key)).collect();
    if !others.is_empty() {
        found.push(format!("the standard has no {}; move that under `metadata`", others.join(", ")));
    }
    found
}

fn check_lengths(frontmatter: &Frontmatter) -> Result<(), String> {
    frontmatter
        .text("description")
        .ok_or("it has no `description`; start it with `---`, `description: …`, `---`")?;
    [("description", 1_024), ("compatibility", 500)].into_iter().try_for_each(|(key, most)| match frontmatter
        .text(key)
        .is_some_and(|text| text.chars().count() > most)
    {
        true => Err(format!("its `{key}` is longer than {most} characters")),
        false => Ok(()),
    })
}

/// `content` with the same meaning, in the standard's form.
pub fn conformed(content: &str, name: &str) -> Result<String, String> {
    let (frontmatter, body) = frontmatter::parse(content)?;
    check_lengths(&frontmatter)?;
    let mut rest = frontmatter.fields;
    let mut metadata = match rest.shift_remove("metadata") {
        Some(Value::Object(metadata)) => metadata,
        other => Map::from_iter(other.map(|value| ("note".to_owned(), value))),
    };
    let mut fields = Map::from_iter([("name".to_owned(), name.into())]);
    for (key, value) in rest.into_iter().filter(|(key, _)| key != "name") {
        let is_standard = FIELDS.contains(&key.as_str()) && (key != "compatibility" || value.is_string());
        if is_standard { &mut fields } else { &mut metadata }.insert(key, value);
    }
    fields.insert("metadata".to_owned(), metadata.into());
    Ok(format!("---\n{}---\n\n{body}\n", yaml(&fields.into())))
}

/// A map or list in YAML's plainest style. What is empty has no spelling there, and is left out.
pub fn yaml(value: &Value) -> String {
    let indented = |text: &str| -> String { text.lines().map(|line| format!("  {line}\n")).collect() };
    let entry = |(key, value): (&String, &Value)| match (yaml(value), value) {
        (inner, _) if inner.is_empty() => inner,
        (inner, Value::Array(_) | Value::Object(_)) => format!("{}:\n{}", quoted(key), indented(&inner)),
        (inner, _) => format!("{}: {inner}", quoted(key)),
    };
    let item = |value: &Value| indented(&yaml(value)).replacen(' ', "-", 1);
    match value {
        Value::Object(fields) => fields.iter().map(entry).collect(),
        Value::Array(items) => items.iter().map(item).collect(),
        Value::String(text) if !text.trim().is_empty() => quoted(text.trim()) + "\n",
        Value::Number(_) | Value::Bool(_) => format!("{value}\n"),
        Value::String(_) | Value::Null => String::new(),
    }
}

fn quoted(text: &str) -> String {
    let is_odd = |c: char| {
        c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let is_plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with([':', ' '])
        && !text.contains(is_odd)
        && ![": ", " #", "---"].iter().any(|mark| text.contains(mark))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n", "inf", "infinity", "nan"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| if is_odd(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    // The validator ends the frontmatter at three hyphens, wherever they stand.
    Value::from(text).to_string().chars().map(escape).collect::<String>().replace("---", "-\\u002d-")
}

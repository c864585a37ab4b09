//! Dotted keys, such as `fallback_providers.0.base_url`, and what they lead to.
//!
//! A place in a list is `.0` or `[0]`, and a dot within a name is `\.`.

use serde_json::Value;
use yaml_edit::path::{PathSegment, try_parse_path};

pub type Key = Vec<String>;

/// Text that is no dotted key is taken for one name.
pub fn split(key: &str) -> Key {
    if key.is_empty() {
        return Key::new();
    }
    let name = |segment| match segment {
        PathSegment::Key(name) => name,
        PathSegment::Index(index) => index.to_string(),
    };
    try_parse_path(key).map_or_else(|_| vec![key.to_owned()], |path| path.into_iter().map(name).collect())
}

pub fn join(key: &[String]) -> String {
    let escape = |c: char| ".[\\".contains(c).then_some('\\').into_iter().chain([c]);
    key.iter().map(|name| name.chars().flat_map(escape).collect()).collect::<Vec<String>>().join(".")
}

pub fn below(key: &[String], name: impl ToString) -> Key {
    [key, &[name.to_string()]].concat()
}

/// The same key in the first item of every list.
pub fn in_first_item(key: &[String]) -> Key {
    key.iter().map(|name| name.parse::<usize>().map_or_else(|_| name.clone(), |_| "0".to_owned())).collect()
}

pub fn get<'a>(root: &'a Value, key: &[String]) -> Option<&'a Value> {
    key.iter().try_fold(root, |value, name| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        other => other.get(name),
    })
}

/// A setting left blank is not set.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// The place of `key`, made if need be. A list grows by one item at most.
pub fn place<'a>(root: &'a mut Value, key: &[String]) -> Result<&'a mut Value, String> {
    key.iter().enumerate().try_fold(root, |value, (depth, name)| {
        let above = &key[..depth];
        let is_list = super::conform::schema_at(above).is_some_and(|schema| schema.get("items").is_some());
        if is_blank(value) {
            *value = if is_list { Value::Array(Vec::new()) } else { Value::Object(Default::default()) };
        }
        match (value, name.parse::<usize>()) {
            (Value::Array(items), index) => {
                let next = items.len();
                let index = index.ok().filter(|index| *index <= next).ok_or_else(|| {
                    format!(
                        "`{0}` is a list, counted from 0; its next free place is `{0}.{next}`",
                        join(above)
                    )
                })?;
                items.resize(next.max(index + 1), Value::Null);
                Ok(&mut items[index])
            }
            (Value::Object(fields), index) if !(is_list && index.is_ok()) => {
                Ok(fields.entry(name).or_insert(Value::Null))
            }
            _ => Err(format!("`{}` holds one value, not more settings", join(above))),
        }
    })
}

pub fn remove(root: &mut Value, key: &[String]) {
    let Some((name, above)) = key.split_last().filter(|_| get(root, key).is_some()) else { return };
    match (place(root, above), name.parse()) {
        (Ok(Value::Array(items)), Ok(index)) => drop(items.remove(index)),
        (Ok(Value::Object(fields)), _) => drop(fields.shift_remove(name)),
        _ => {}
    }
}

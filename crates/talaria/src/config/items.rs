//! Changes a list item by item, where writing it anew would lose the comments within it.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::file::File;
use super::{edit, key, spellings};

/// As [`edit::set`].
pub fn set(path: &Path, text: &str, name: &str, value: Option<&Value>) -> Result<String> {
    let whole = edit::set(path, text, name, value)?;
    let comments = |text: &str| text.matches('#').count();
    let by_item = value.and_then(Value::as_array).filter(|_| comments(&whole) < comments(text));
    Ok(by_item.and_then(|new| one_by_one(path, text, name, new)).unwrap_or(whole))
}

/// `None` if the items that stay have changed places.
fn one_by_one(path: &Path, text: &str, name: &str, new: &[Value]) -> Option<String> {
    let file = File::parse(path, text).ok()?;
    let list = spellings::meaning(&key::split(name));
    key::get(&file.raw, &file.settings.origin(&list)).filter(|written| written.is_array())?;
    let old = key::get(&file.settings.value, &list)?.as_array()?;
    let kept: Vec<Value> = old.iter().filter(|item| new.contains(item)).cloned().collect();
    let added = new.strip_prefix(&kept[..])?;
    let at = |index: usize| key::join(&key::below(&list, index));
    let mut text = text.to_owned();
    // Adding comes first, so that the list never stands empty.
    for (index, item) in (old.len()..).zip(added) {
        text = edit::set(path, &text, &at(index), Some(item)).ok()?;
    }
    for index in (0..old.len()).rev().filter(|index| !new.contains(&old[*index])) {
        text = edit::set(path, &text, &at(index), None).ok()?;
    }
    Some(text)
}

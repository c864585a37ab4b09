//! Values as expressions see them. They are shared, never copied, and objects keep their order.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ValueKind};
use serde_json::{Map, Value};
use talaria_protocol::text;

pub(crate) type Data = minijinja::Value;

/// The most that one expression may give.
pub(crate) const MAX_VALUE_BYTES: usize = 64_000_000;
const MAX_DEPTH: usize = 160;
/// What a value counts for, beside its text.
const OVERHEAD: usize = 24;

#[derive(Debug)]
pub(crate) struct Record {
    fields: IndexMap<String, Data>,
    /// The fields after these can be asked for by name, but are not listed or printed.
    shown: usize,
    depth: usize,
}

impl Object for Record {
    fn get_value(self: &Arc<Self>, key: &Data) -> Option<Data> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Data> {
        self.fields.get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let keys: Vec<Data> = self.fields.keys().take(self.shown).map(Data::from).collect();
        Enumerator::Iter(Box::new(keys.into_iter()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.shown)
    }
}

pub(crate) fn record(fields: impl IntoIterator<Item = (String, Data)>) -> Data {
    record_with(fields, [])
}

/// A field that is shown wins over a hidden one of its name.
pub(crate) fn record_with(
    shown: impl IntoIterator<Item = (String, Data)>,
    hidden: impl IntoIterator<Item = (&'static str, Data)>,
) -> Data {
    let mut fields: IndexMap<String, Data> = shown.into_iter().collect();
    let (shown, depth) = (fields.len(), 1 + fields.values().map(depth).max().unwrap_or(0));
    for (name, value) in hidden {
        fields.entry(name.to_owned()).or_insert(value);
    }
    fields.shrink_to_fit();
    Data::from_object(Record { fields, shown, depth })
}

fn depth(value: &Data) -> usize {
    match (value.downcast_object_ref::<Record>(), value.downcast_object_ref::<Vec<Data>>()) {
        (Some(record), _) => record.depth,
        (None, Some(items)) => 1 + items.iter().map(depth).max().unwrap_or(0),
        (None, None) => 0,
    }
}

pub(crate) fn list(items: Vec<Data>) -> Data {
    Data::from_object(items)
}

pub(crate) fn from_json(value: Value) -> Data {
    match value {
        Value::Null => Data::from(()),
        Value::Bool(truth) => truth.into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(whole), _) => whole.into(),
            (None, Some(whole)) => whole.into(),
            (None, None) => number.as_f64().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => list(items.into_iter().map(from_json).collect()),
        Value::Object(fields) => record(entries(fields)),
    }
}

pub(crate) fn entries(fields: Map<String, Value>) -> impl Iterator<Item = (String, Data)> {
    fields.into_iter().map(|(key, value)| (key, from_json(value)))
}

/// About how many bytes it takes to hold.
pub(crate) fn weight(value: &Value) -> usize {
    OVERHEAD
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + weight(value)).sum(),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}

pub(crate) fn to_json(value: &Data) -> Result<Value, String> {
    Walk::default().json(value, 0)
}

/// Text as it is, nothing for `none`, and all else as JSON.
pub(crate) fn to_text(value: &Data) -> Result<String, String> {
    Ok(match to_json(value)? {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    })
}

/// Works out whatever is lazy in it, so that its errors show now. Gives the bytes that this took too.
pub(crate) fn settle(value: &Data) -> Result<(Data, usize), String> {
    let mut walk = Walk::default();
    Ok((walk.settled(value, 0)?, walk.bytes))
}

#[derive(Default)]
struct Walk {
    bytes: usize,
}

impl Walk {
    fn enter(&mut self, value: &Data, depth: usize) -> Result<ValueKind, String> {
        self.bytes += OVERHEAD + value.as_str().map_or(0, str::len);
        match value.kind() {
            _ if self.bytes > MAX_VALUE_BYTES => Err(format!(
                "the value is larger than {}; work on it in parts",
                text::size(MAX_VALUE_BYTES as u64)
            )),
            _ if depth > MAX_DEPTH => Err(format!("the value is nested more than {MAX_DEPTH} deep")),
            ValueKind::Undefined => Err("part of the value is undefined; `| default(…)` gives it one".into()),
            ValueKind::Invalid | ValueKind::Plain | ValueKind::Bytes => Err(format!("{value} is not data")),
            kind => Ok(kind),
        }
    }

    fn json(&mut self, value: &Data, depth: usize) -> Result<Value, String> {
        match self.enter(value, depth)? {
            ValueKind::Seq | ValueKind::Iterable => {
                items(value)?.map(|it| self.json(&it, depth + 1)).collect()
            }
            ValueKind::Map => pairs(value)?.map(|(key, it)| Ok((key, self.json(&it, depth + 1)?))).collect(),
            _ => serde_json::to_value(value).map_err(|error| error.to_string()),
        }
    }

    fn settled(&mut self, value: &Data, depth: usize) -> Result<Data, String> {
        let shared = value.downcast_object_ref::<Record>();
        Ok(match self.enter(value, depth + shared.map_or(0, |record| record.depth))? {
            ValueKind::Seq | ValueKind::Iterable => {
                list(items(value)?.map(|it| self.settled(&it, depth + 1)).collect::<Result<_, _>>()?)
            }
            ValueKind::Map if shared.is_none() => {
                let fields = pairs(value)?.map(|(key, it)| Ok((key, self.settled(&it, depth + 1)?)));
                record(fields.collect::<Result<Vec<_>, String>>()?)
            }
            _ => value.clone(),
        })
    }
}

pub(crate) fn items(value: &Data) -> Result<impl Iterator<Item = Data> + use<>, String> {
    value.try_iter().map_err(|error| error.to_string())
}

pub(crate) fn pairs(value: &Data) -> Result<impl Iterator<Item = (String, Data)>, String> {
    Ok(items(value)?.map(|key| (key.to_string(), value.get_item(&key).unwrap_or_default())))
}

pub(crate) fn is_list(value: &Data) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

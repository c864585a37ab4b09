//! The names that an expression can use. A scope for one more item costs the same however much is in it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::ZonedDateTime;
use minijinja::value::Object;

use super::data::Data;
use super::filters::{self, ZONE, Zone};

/// No step may be called by one of these.
pub(crate) const GIVEN: [&str; 6] = ["inputs", "item", "index", "error", "now", "today"];

#[derive(Debug, Clone)]
pub(crate) struct Scope {
    /// Each is set once: a step's when it has finished.
    shared: Arc<HashMap<String, OnceLock<Data>>>,
    pub item: Option<(usize, Data)>,
    pub error: Option<Data>,
}

impl Scope {
    pub fn new<'a>(now: &ZonedDateTime, steps: impl Iterator<Item = &'a str>) -> Self {
        let names = steps.chain(["inputs", "now", "today", ZONE]);
        let shared = Arc::new(names.map(|name| (name.to_owned(), OnceLock::new())).collect());
        let scope = Self { shared, item: None, error: None };
        scope.set("now", filters::moment_text(now).into());
        scope.set("today", now.date().to_string().into());
        scope.set(ZONE, Data::from_object(Zone(now.time_zone().clone())));
        scope
    }

    pub fn set(&self, name: &str, value: Data) {
        if let Some(place) = self.shared.get(name) {
            place.get_or_init(|| value);
        }
    }

    pub fn get(&self, name: &str) -> Option<Data> {
        match name {
            "item" => self.item.as_ref().map(|(_, item)| item.clone()),
            "index" => self.item.as_ref().map(|(index, _)| Data::from(*index)),
            "error" => self.error.clone(),
            _ => self.shared.get(name)?.get().cloned(),
        }
    }

    pub fn at(&self, index: usize, item: Data) -> Self {
        Self { item: Some((index, item)), ..self.clone() }
    }

    /// Shows only `names`, so that an expression can read nothing that the graph does not know it reads.
    pub(super) fn view(&self, names: &Arc<[String]>) -> Data {
        Data::from_object(View { scope: self.clone(), names: Arc::clone(names) })
    }
}

#[derive(Debug)]
struct View {
    scope: Scope,
    names: Arc<[String]>,
}

impl Object for View {
    fn get_value(self: &Arc<Self>, key: &Data) -> Option<Data> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Data> {
        self.scope.get(key).filter(|_| key == ZONE || self.names.iter().any(|name| name == key))
    }
}

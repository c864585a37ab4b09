//! The home's database, which a command that finds no model never creates.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use talaria_protocol::{Facts, JournalError};
use talaria_store::Store;

use crate::home::Home;
use crate::wiring;

pub struct LazyStore {
    pub home: Home,
    store: OnceLock<Result<Arc<Store>, JournalError>>,
}

impl LazyStore {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), store: OnceLock::new() }
    }

    pub fn open(&self) -> Result<&Arc<Store>, JournalError> {
        let open =
            || wiring::store(&self.home).map(Arc::new).map_err(|error| JournalError(format!("{error:#}")));
        self.store.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}

impl Facts for LazyStore {
    fn get(&self, key: &str) -> Result<Option<Value>, JournalError> {
        self.open()?.get(key)
    }

    fn all(&self, prefix: &str) -> Result<Vec<Value>, JournalError> {
        self.open()?.all(prefix)
    }

    fn swap(
        &self,
        key: &str,
        old: Option<&Value>,
        new: Option<&Value>,
        alert: Option<&str>,
    ) -> Result<bool, JournalError> {
        self.open()?.swap(key, old, new, alert)
    }
}

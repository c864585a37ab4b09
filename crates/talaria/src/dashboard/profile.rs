//! What the routes of one profile share. Each part is made when it is first needed, and follows the config.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::Value;
use talaria_core::{Agent, Mask};
use talaria_store::Store;

use super::chat::Lines;
use crate::config::{self, Loaded};
use crate::daemon::{Stamps, Watch, gist};
use crate::dotenv::Env;
use crate::home::Home;
use crate::{rules, wiring};

pub struct Profile {
    pub home: Home,
    pub(super) lines: Lines,
    store: Mutex<Option<Arc<Store>>>,
    /// The last good config, and how its files stood.
    loaded: Mutex<Option<(Stamps, Arc<Loaded>)>>,
    mask: Mutex<Option<Arc<Mask>>>,
    agent: Mutex<Option<(Arc<Loaded>, Arc<Agent>)>>,
}

impl Profile {
    pub(super) fn new(home: Home) -> Self {
        let (lines, store, loaded, mask, agent) = Default::default();
        Self { home, lines, store, loaded, mask, agent }
    }

    pub fn store(&self) -> Result<Arc<Store>> {
        let mut slot = locked(&self.store);
        Ok(match &*slot {
            Some(store) => store.clone(),
            None => slot.insert(Arc::new(wiring::store(&self.home)?)).clone(),
        })
    }

    /// The config as its files now have it.
    pub fn loaded(&self) -> Result<Arc<Loaded>> {
        let (mut slot, stamps) = (locked(&self.loaded), Watch::new(&self.home).look());
        if let Some((_, loaded)) = slot.as_ref().filter(|(known, _)| *known == stamps) {
            return Ok(loaded.clone());
        }
        let loaded = Arc::new(config::load(&self.home)?);
        *locked(&self.mask) = Some(Arc::new(rules::keys::mask(&self.home, &loaded)));
        *slot = Some((stamps, loaded.clone()));
        Ok(loaded)
    }

    /// Sessions that are open keep the one that they began with.
    pub fn agent(&self) -> Result<Arc<Agent>> {
        let (loaded, mut slot) = (self.loaded()?, locked(&self.agent));
        // A new one knows nothing of the old one's background commands.
        let is_current = |known: &Arc<Loaded>| Arc::ptr_eq(known, &loaded) || gist(known) == gist(&loaded);
        if let Some((_, agent)) = slot.as_ref().filter(|(known, _)| is_current(known)) {
            return Ok(agent.clone());
        }
        let agent = wiring::agent(&loaded, wiring::kit(&loaded)?)?;
        *slot = Some((loaded, agent.clone()));
        Ok(agent)
    }

    /// Masks the home's own secrets.
    pub fn hide(&self, text: &str) -> String {
        self.mask().hide_known(text).into_owned()
    }

    pub(super) fn hide_in(&self, value: &mut Value) {
        fn walk(mask: &Mask, value: &mut Value) {
            match value {
                Value::String(text) => *text = mask.hide_known(text).into_owned(),
                Value::Array(items) => items.iter_mut().for_each(|item| walk(mask, item)),
                Value::Object(fields) => fields.values_mut().for_each(|field| walk(mask, field)),
                Value::Null | Value::Bool(_) | Value::Number(_) => {}
            }
        }
        walk(&self.mask(), value);
    }

    /// While `config.yaml` is broken, it is the last good one's, or has the secrets of `.env` alone.
    fn mask(&self) -> Arc<Mask> {
        drop(self.loaded());
        let known = locked(&self.mask).clone();
        known.unwrap_or_else(|| {
            let bare =
                Env::load(&self.home).and_then(|(env, _)| config::interpret(&self.home.config(), "", env));
            Arc::new(bare.map_or_else(|_| Mask::new([]), |bare| rules::keys::mask(&self.home, &bare)))
        })
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

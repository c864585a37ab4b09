//! Which models are down, as all processes of a home know it.
//!
//! Invariant: of all the processes that see a model go down or come back, one raises the alert.
//! A fact that cannot be read or stored costs at most a needless attempt, never the run.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Facts, JournalError, ModelInfo};

use crate::Endpoint;

const PREFIX: &str = "outage:";

pub struct Health<'a>(&'a dyn Facts);

/// A model in one of the config's places.
#[derive(Clone)]
pub struct Patient {
    key: String,
    /// As the owner is told it.
    pub name: String,
    /// Changes with the key, so that a new key is tried at once.
    identity: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Outage {
    key: String,
    identity: String,
    pub name: String,
    pub cause: String,
    pub since_ms: i64,
    pub probe_at_ms: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Up,
    /// It is down, and this process is the one to try it again.
    Probe,
    Down,
}

impl Patient {
    /// `role` is the place in the config, such as `fallback 1`.
    pub fn remote(role: &str, endpoint: &Endpoint) -> Self {
        let key = format!("{PREFIX}{role} {} {}", endpoint.place(), endpoint.info.name);
        Self { key, name: label(&endpoint.info), identity: endpoint.identity() }
    }

    pub fn built_in(role: &str, info: &ModelInfo) -> Self {
        Self { key: format!("{PREFIX}{role} {}", info.name), name: label(info), identity: info.name.clone() }
    }

    /// One that could not even be opened, so that nothing but the config's name for it is known.
    pub(crate) fn unopened(name: &str) -> Self {
        Self { key: format!("{PREFIX}{name}"), name: format!("`{name}`"), identity: String::new() }
    }
}

fn label(info: &ModelInfo) -> String {
    format!("{} ({})", info.name, info.provider)
}

impl<'a> Health<'a> {
    pub fn new(facts: &'a dyn Facts) -> Self {
        Self(facts)
    }

    /// What stands against the model with the key that it has now.
    pub fn outage(&self, patient: &Patient) -> Option<Outage> {
        self.stored(patient).filter(|outage| outage.identity == patient.identity)
    }

    /// Ends the endpoint's outages, wherever the config uses it.
    pub fn recovered(&self, endpoint: &Endpoint) {
        let stored = self.0.all(PREFIX).unwrap_or_default().into_iter();
        let outages = stored.filter_map(|fact| serde_json::from_value::<Outage>(fact).ok());
        outages
            .filter(|outage| outage.identity == endpoint.identity())
            .for_each(|outage| drop(self.end(&outage)));
    }

    /// Has the next request try each of the provider's models that is down, and names them.
    pub fn try_again(&self, provider: &str) -> Result<Vec<String>, JournalError> {
        let stored =
            self.0.all(PREFIX)?.into_iter().filter_map(|fact| serde_json::from_value::<Outage>(fact).ok());
        let make_due = |outage: Outage| {
            let due = Outage { probe_at_ms: 0, ..outage.clone() };
            self.0.swap(&outage.key, Some(&json!(outage)), Some(&json!(due)), None).map(|_| outage.name)
        };
        stored.filter(|outage| outage.name.ends_with(&format!("({provider})"))).map(make_due).collect()
    }

    /// Whether it would be skipped right now.
    pub(crate) fn is_down(&self, patient: &Patient) -> bool {
        self.outage(patient).is_some_and(|outage| outage.probe_at_ms > now_ms())
    }

    /// A probe that is due is handed to one caller, and put off by `pause` for all others.
    pub(crate) fn claim(&self, patient: &Patient, pause: Duration) -> Standing {
        let Some(outage) = self.outage(patient) else { return Standing::Up };
        if outage.probe_at_ms > now_ms() {
            return Standing::Down;
        }
        let put_off = Outage { probe_at_ms: after(pause), ..outage.clone() };
        match self.0.swap(&patient.key, Some(&json!(outage)), Some(&json!(put_off)), None) {
            Ok(false) => Standing::Down,
            Ok(true) | Err(_) => Standing::Probe,
        }
    }

    /// Marks it down for `pause`, and returns the alert if this is news.
    pub(crate) fn failed(&self, patient: &Patient, cause: &str, pause: Duration) -> Option<String> {
        let Patient { key, name, identity } = patient.clone();
        let old = self.stored(patient);
        let known = old.as_ref().filter(|old| old.identity == identity);
        let alert = known.is_none().then(|| format!("{name} is down: {cause}"));
        let since_ms = known.map_or_else(now_ms, |known| known.since_ms);
        let new =
            Outage { key, identity, name, cause: cause.to_owned(), since_ms, probe_at_ms: after(pause) };
        let swapped =
            self.0.swap(&new.key, old.map(|old| json!(old)).as_ref(), Some(&json!(new)), alert.as_deref());
        alert.filter(|_| swapped.unwrap_or(true))
    }

    /// Marks it up, and returns the alert if this is news.
    pub(crate) fn worked(&self, patient: &Patient) -> Option<String> {
        self.end(&self.stored(patient)?)
    }

    fn end(&self, outage: &Outage) -> Option<String> {
        let alert = format!("{} works again", outage.name);
        self.0.swap(&outage.key, Some(&json!(outage)), None, Some(&alert)).ok()?.then_some(alert)
    }

    fn stored(&self, patient: &Patient) -> Option<Outage> {
        serde_json::from_value(self.0.get(&patient.key).ok()??).ok()
    }
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn after(pause: Duration) -> i64 {
    now_ms().saturating_add(i64::try_from(pause.as_millis()).unwrap_or(i64::MAX))
}

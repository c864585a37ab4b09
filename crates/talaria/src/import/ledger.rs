//! Decides what becomes of one thing, from how Hermes has it, how it is here, and how it was last carried.
//!
//! A thing is written first and noted after. If the import dies in between, the next finds both sides alike.

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};
use talaria_protocol::{Facts, text};

use super::Import;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Add,
    /// Only Hermes has changed it.
    Update,
    Same,
    /// Only the owner has changed or removed it.
    Stays,
    /// Both have, or the owner had one before. The owner's is kept.
    Clash,
}

pub struct Item<'a> {
    /// Its row in the report.
    pub part: &'static str,
    /// For the report, and for the ledger.
    pub name: &'a str,
    pub theirs: &'a Value,
    pub ours: Option<&'a Value>,
}

impl Verdict {
    pub fn of<T: PartialEq>(theirs: &T, ours: Option<&T>, carried: Option<&T>) -> Self {
        match (ours, carried) {
            _ if ours == Some(theirs) => Verdict::Same,
            (None, None) => Verdict::Add,
            _ if carried == Some(theirs) => Verdict::Stays,
            _ if ours == carried => Verdict::Update,
            _ => Verdict::Clash,
        }
    }

    pub fn writes(self) -> bool {
        matches!(self, Verdict::Add | Verdict::Update)
    }
}

impl Import {
    /// Calls `write` if Hermes' is to be taken, and counts the outcome.
    pub(super) fn carry(&mut self, item: Item<'_>, write: impl FnOnce() -> Result<()>) -> Result<Verdict> {
        let (verdict, theirs) = (self.judge(&item)?, digest(item.theirs));
        if verdict.writes() {
            write()?;
        }
        match verdict {
            Verdict::Add | Verdict::Update | Verdict::Same => self.remember(item.name, theirs),
            Verdict::Stays => {}
            Verdict::Clash => self.report.clash(item.name, item.ours.is_some()),
        }
        self.report.count(item.part, verdict);
        Ok(verdict)
    }

    pub(super) fn judge(&self, item: &Item<'_>) -> Result<Verdict> {
        Ok(Verdict::of(
            &digest(item.theirs),
            item.ours.map(digest).as_ref(),
            self.recall(item.name)?.as_ref(),
        ))
    }

    pub(super) fn recall(&self, name: &str) -> Result<Option<Value>> {
        let Some(store) = &self.store else { return Ok(None) };
        Ok(store.get(&self.key(name))?)
    }

    /// It takes effect with [`Import::note`].
    pub(super) fn remember(&mut self, name: &str, value: Value) {
        self.unnoted.push((self.key(name), value));
    }

    pub(super) fn note(&mut self) -> Result<()> {
        let unnoted = std::mem::take(&mut self.unnoted);
        let Some(store) = self.store.as_ref().filter(|_| !self.is_dry) else { return Ok(()) };
        unnoted.iter().try_for_each(|(key, value)| put(store, key, value))
    }

    /// Each Hermes home has its own, so that a second one does not pass for changes to the first.
    fn key(&self, name: &str) -> String {
        format!("import:{}:{name}", short_hash(self.name.as_os_str().as_encoded_bytes()))
    }
}

/// The import's lock keeps other writers of these facts out.
pub fn put(facts: &dyn Facts, key: &str, value: &Value) -> Result<()> {
    let old = facts.get(key)?;
    if old.as_ref() != Some(value) {
        facts.swap(key, old.as_ref(), Some(value), None)?;
    }
    Ok(())
}

/// The ledger holds these, and so no secret.
pub fn digest(value: &Value) -> Value {
    let mut value = value.clone();
    value.sort_all_objects();
    short_hash(value.to_string().as_bytes()).into()
}

pub fn short_hash(bytes: &[u8]) -> String {
    text::hex(&Sha256::digest(bytes)[..8])
}

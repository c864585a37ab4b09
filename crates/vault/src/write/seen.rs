//! Which version of a note each session has read, so that it cannot write over a later one unawares.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Vault;
use crate::storage::digest;

/// Past this, all is forgotten, as it is when the process ends.
const MAX_REMEMBERED: usize = 20_000;

#[derive(Default)]
pub(crate) struct Seen(Mutex<HashMap<i64, i64>>);

impl Vault {
    /// Says that the session is shown the file as it is now. Blocks.
    pub(crate) fn was_read(&self, session: &str, path: &str) {
        if let Ok(Some(content)) = self.storage().read(path) {
            self.seen.note(session, path, &content);
        }
    }
}

impl Seen {
    fn note(&self, session: &str, path: &str, content: &[u8]) {
        let mut versions = self.versions();
        if versions.len() >= MAX_REMEMBERED {
            versions.clear();
        }
        versions.insert(key(session, path), version(content));
    }

    pub fn is_stale(&self, session: &str, path: &str, content: &[u8]) -> bool {
        self.versions().get(&key(session, path)).is_some_and(|seen| *seen != version(content))
    }

    /// A session knows its own change, but that does not show it what others changed before.
    pub fn follow(&self, session: &str, path: &str, old: Option<&[u8]>, new: &[u8]) {
        let seen = self.versions().get(&key(session, path)).copied();
        if !session.is_empty() && old.is_none_or(|old| seen == Some(version(old))) {
            self.note(session, path, new);
        }
    }

    fn versions(&self) -> MutexGuard<'_, HashMap<i64, i64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(session: &str, path: &str) -> i64 {
    digest(session.bytes().chain([0]).chain(path.bytes()))
}

fn version(content: &[u8]) -> i64 {
    digest(content.iter().copied())
}

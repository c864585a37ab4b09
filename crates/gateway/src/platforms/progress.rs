//! How far a platform's messages have been handed in, so that reading its histories after a gap finds
//! exactly those that were not. A message is known by a number that rises with the time.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// One that is forgotten is only handed in again.
const MAX_SEEN: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    /// Everything up to here has been handed in.
    pub since: u64,
    /// And so have these, which are later.
    seen: BTreeSet<u64>,
}

impl Progress {
    pub fn from(since: u64) -> Self {
        Self { since, seen: BTreeSet::new() }
    }

    /// Notes a message, and says whether it is news.
    pub fn note(&mut self, message: u64) -> bool {
        let is_news = message > self.since && self.seen.insert(message);
        if self.seen.len() > MAX_SEEN {
            self.seen.pop_first();
        }
        is_news
    }

    /// Says that nothing up to here is missing.
    pub fn settle(&mut self, since: u64) {
        self.since = self.since.max(since);
        self.seen.retain(|seen| *seen > since);
    }
}

//! Sessions that the owner has put away: listings pass over them, and pruning spares them.
//!
//! A mark names the time of its session's last use, so using the session again brings it back.

use std::collections::HashSet;

use serde_json::json;
use talaria_protocol::{Facts, JournalError, SessionInfo};

const PREFIX: &str = "archived:";

pub struct Archived(HashSet<(String, i64)>);

impl Archived {
    pub fn read(facts: &dyn Facts) -> Result<Self, JournalError> {
        let marks = facts.all(PREFIX)?.into_iter();
        Ok(Self(marks.filter_map(|mark| serde_json::from_value(mark).ok()).collect()))
    }

    pub fn mark(facts: &dyn Facts, session: &SessionInfo) -> Result<(), JournalError> {
        let (key, mark) = (format!("{PREFIX}{}", session.id), json!([session.id, session.updated_at_ms]));
        facts.swap(&key, facts.get(&key)?.as_ref(), Some(&mark), None).map(drop)
    }

    pub fn forget(facts: &dyn Facts, session: &str) -> Result<(), JournalError> {
        let key = format!("{PREFIX}{session}");
        facts.get(&key)?.map_or(Ok(()), |mark| facts.swap(&key, Some(&mark), None, None).map(drop))
    }

    pub fn holds(&self, session: &SessionInfo) -> bool {
        self.0.contains(&(session.id.clone(), session.updated_at_ms))
    }

    /// How many more a listing must ask for, to be sure of enough others.
    pub fn at_most(&self) -> u32 {
        self.0.len() as u32
    }
}

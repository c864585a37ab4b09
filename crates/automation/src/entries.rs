//! The entries of `cron/jobs.json` as they are written, for an import from another home.

use std::path::Path;

use jiff::tz::TimeZone;
use serde_json::Value;

use crate::Job;
use crate::file::{JobFile, MAX_JOBS};

/// Errors are the cause and the cure.
pub struct Entries(JobFile);

impl Entries {
    pub fn new(home: &Path, zone: TimeZone) -> Self {
        Self(JobFile::new(home, zone))
    }

    pub fn read(&self) -> Result<Vec<Value>, String> {
        Ok(self.0.load()?.1)
    }

    /// The job, or why it would not run.
    pub fn check(&self, entry: &Value) -> Result<Job, String> {
        self.0.job_in(entry)
    }

    /// Stores `new`, if the entry with its id is still `old`.
    pub fn swap(&self, old: Option<&Value>, new: &Value) -> Result<(), String> {
        self.0.update(|draft| {
            let is_full = draft.entries.len() >= MAX_JOBS;
            match (draft.entries.iter_mut().find(|entry| entry["id"] == new["id"]), old) {
                (None, None) if is_full => {
                    return Err(format!("there are {MAX_JOBS} jobs already; remove some"));
                }
                (None, None) => draft.entries.push(new.clone()),
                (Some(entry), Some(old)) if entry == old => *entry = new.clone(),
                _ => return Err("it has just been changed elsewhere; try again".to_owned()),
            }
            Ok(())
        })
    }
}

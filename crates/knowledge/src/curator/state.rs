//! `skills/.curator_state`, as Hermes keeps it, with a few fields more. Unknown fields are kept.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files;

const NAME: &str = ".curator_state";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(deserialize_with = "time")]
    pub last_run_at: Option<Timestamp>,
    pub last_run_duration_seconds: Option<f64>,
    pub last_run_summary: Option<String>,
    pub last_report_path: Option<String>,
    pub paused: bool,
    pub run_count: u64,
    /// Passes in a row that failed.
    pub failures: u32,
    /// Fingerprints of the pairs of skills that a model has been asked about, oldest first.
    pub judged: Vec<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl State {
    /// `folder` is that of the home's skills.
    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let path = folder.join(NAME);
        let mut fields = files::read_json(&path)?;
        fields.retain(|_, value| !value.is_null());
        serde_json::from_value(fields.into())
            .map_err(|error| files::failure("read", &path, format!("{error}; mend it, or move it away")))
    }

    pub(super) fn update<T>(folder: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T, String> {
        let _lock = files::lock(&folder.join(".curator_state.lock"))?;
        let mut state = Self::read(folder)?;
        let outcome = change(&mut state);
        files::replace(&folder.join(NAME), format!("{:#}\n", serde_json::json!(state)).as_bytes())?;
        Ok(outcome)
    }
}

/// One with no offset is in UTC.
fn time<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    let text = String::deserialize(input)?;
    text.parse().or_else(|_| format!("{text}Z").parse()).map(Some).map_err(serde::de::Error::custom)
}

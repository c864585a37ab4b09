//! What has happened: each run, and where each job stands. All processes of a home share them.

mod run;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_protocol::{Claim, Entry, Row, RowFilter, RowWrite};

use crate::Database;
pub(crate) use run::Habit;
pub use run::{Cause, Run, Status};

const RUNS: &str = "runs";
const STANDINGS: &str = "standings";
const KEEP_MS: i64 = 7 * 24 * 3_600_000;
const KEEP_RUNS: u32 = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// What of the definition `next_ms` was worked out from.
    pub(crate) basis: Option<crate::plan::Basis>,
    pub next_ms: Option<i64>,
    /// The runs that count towards `repeat`.
    pub completed: u32,
    /// In a row.
    pub failures: u32,
    /// Runs in a row during which what it watches has changed.
    pub(crate) echoes: u32,
    /// Whether the machine had a route out when it last succeeded.
    pub(crate) had_route: bool,
    /// The digest of what it last had to say.
    pub(crate) said: Option<String>,
    /// The keys of the letters that said it.
    pub(crate) said_in: Vec<String>,
    /// The latest result that was not silence.
    pub(crate) latest: Option<Latest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Latest {
    pub text: String,
    pub at_ms: i64,
    pub outside: Option<String>,
}

/// What is written along with a change of standing.
#[derive(Default)]
pub(crate) struct Along {
    /// Those whose key is taken are left out.
    pub new: Vec<Run>,
    pub changed: Option<Run>,
}

pub(crate) struct Records(pub Arc<dyn Database>);

impl Records {
    /// Nobody else runs the job while this is held. `None` if somebody does now.
    pub fn hold(&self, name: &str) -> Option<Claim> {
        self.0.claim(&format!("job_{name}")).ok()
    }

    pub fn is_held(&self, name: &str) -> bool {
        self.0.is_held(&format!("job_{name}"))
    }

    pub fn run(&self, key: &str) -> Result<Option<Run>, String> {
        self.0.row(RUNS, key).map_err(|error| error.0)?.map(|row| parse(row.value)).transpose()
    }

    /// Oldest first.
    pub fn open_runs(&self, job: Option<&str>) -> Result<Vec<Run>, String> {
        self.runs(RowFilter { group: job, only_open: true, ..RowFilter::default() })
    }

    pub fn runs(&self, filter: RowFilter<'_>) -> Result<Vec<Run>, String> {
        self.0.rows(RUNS, filter).map_err(|error| error.0)?.into_iter().map(|row| parse(row.value)).collect()
    }

    /// Visits the entries of a session, in order.
    pub fn replay(&self, session: Option<&str>, mut visit: impl FnMut(Entry)) -> Result<(), String> {
        self.0.replay(session.unwrap_or_default(), &mut |record| visit(record.entry)).map_err(|error| error.0)
    }

    /// Returns once it is on the disk.
    pub async fn save(&self, run: &Run) -> Result<(), String> {
        self.0.write(&[RowWrite::Put(RUNS, &run.row())]).map_err(|error| error.0)?;
        self.flush().await
    }

    /// Says whether its key was new.
    pub fn add(&self, run: &Run) -> Result<bool, String> {
        self.0.write(&[RowWrite::Insert(RUNS, &run.row())]).map_err(|error| error.0)
    }

    pub async fn flush(&self) -> Result<(), String> {
        self.0.flush().await.map_err(|error| error.0)
    }

    pub fn standing(&self, job: &str) -> Result<Standing, String> {
        let row = self.0.row(STANDINGS, job).map_err(|error| error.0)?;
        row.map_or(Ok(Standing::default()), |row| parse(row.value))
    }

    /// Changes a job's standing and its runs in one step. If another process is first, `change` is made again.
    pub fn change(
        &self,
        job: &str,
        change: impl Fn(&mut Standing) -> Result<Along, String>,
    ) -> Result<Standing, String> {
        loop {
            let old = self.0.row(STANDINGS, job).map_err(|error| error.0)?.map(|row| row.value);
            let mut standing = old.clone().map_or(Ok(Standing::default()), parse)?;
            let Along { new, changed } = change(&mut standing)?;
            let row = Row {
                key: job.to_owned(),
                group: job.to_owned(),
                open: false,
                at_ms: 0,
                value: json!(standing),
            };
            if old.as_ref() == Some(&row.value) && new.is_empty() && changed.is_none() {
                return Ok(standing);
            }
            let (mut fresh, changed) = (Vec::<Row>::new(), changed.as_ref().map(Run::row));
            for run in &new {
                if self.run(&run.key)?.is_none() && fresh.iter().all(|row| row.key != run.key) {
                    fresh.push(run.row());
                }
            }
            let mut writes = vec![match &old {
                Some(old) => RowWrite::Swap { book: STANDINGS, old, new: &row },
                None => RowWrite::Insert(STANDINGS, &row),
            }];
            writes.extend(changed.iter().map(|row| RowWrite::Put(RUNS, row)));
            writes.extend(fresh.iter().map(|row| RowWrite::Insert(RUNS, row)));
            if self.0.write(&writes).map_err(|error| error.0)? {
                return Ok(standing);
            }
        }
    }

    /// Its runs stay.
    pub fn forget(&self, job: &str) -> Result<(), String> {
        let writes = [RowWrite::Delete(STANDINGS, job), RowWrite::Delete(crate::watch::BOOK, job)];
        self.0.write(&writes).map(drop).map_err(|error| error.0)
    }

    pub fn prune(&self, now_ms: i64) -> Result<(), String> {
        self.0.prune(RUNS, now_ms - KEEP_MS, KEEP_RUNS).map_err(|error| error.0)
    }

    /// Tells the owner, unless this `occasion` is the last that they were told of on this `topic`.
    pub fn alert(&self, topic: &str, occasion: &str, text: &str) -> Result<(), String> {
        self.note(topic, Some(json!(digest(occasion))), Some(text))
    }

    /// The next alert on this topic is news again.
    pub fn all_clear(&self, topic: &str) -> Result<(), String> {
        self.note(topic, None, None)
    }

    pub fn has_alerted(&self, topic: &str) -> Result<bool, String> {
        Ok(self.0.get(&topic_key(topic)).map_err(|error| error.0)?.is_some())
    }

    fn note(&self, topic: &str, new: Option<Value>, alert: Option<&str>) -> Result<(), String> {
        let key = topic_key(topic);
        let old = self.0.get(&key).map_err(|error| error.0)?;
        if old != new && self.0.swap(&key, old.as_ref(), new.as_ref(), alert).map_err(|error| error.0)? {
            alert.iter().for_each(|alert| tracing::warn!("{alert}"));
        }
        Ok(())
    }
}

fn topic_key(topic: &str) -> String {
    format!("jobs:{topic}")
}

pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_json::from_value(value)
        .map_err(|error| format!("a record of a job cannot be read: {error}; upgrade Talaria"))
}

pub(crate) fn digest(text: &str) -> String {
    talaria_protocol::text::hex(&Sha256::digest(text)[..8])
}

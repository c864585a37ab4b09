//! Tells searches which files were changed when. It only reads, so it waits for no snapshot.

use std::ops::Range;
use std::path::Path;

use rusqlite::Connection;
use talaria_protocol::{JournalError, Seq};

use super::node::Node;

const NANOS_IN_A_MS: i64 = 1_000_000;

pub struct ChangingTurn {
    pub session: String,
    pub seq: Seq,
    pub at_ms: i64,
    pub paths: Vec<String>,
}

/// The turns that first changed something in `period_ms`, with at most `limit` files of each.
pub fn changes_between(
    folder: &Path,
    period_ms: Range<i64>,
    limit: usize,
) -> Result<Vec<ChangingTurn>, JournalError> {
    let path = folder.join("snapshots.db");
    let read = || {
        let connection = Connection::open(&path)?;
        connection.busy_timeout(crate::open::BUSY_TIMEOUT)?;
        if !connection.table_exists(None, "steps")? {
            return Ok(Vec::new());
        }
        let mut steps = connection.prepare(
            "SELECT key, session, seq, used FROM steps WHERE NOT is_undo AND used >= ?1 AND used < ?2",
        )?;
        let mut changes = connection.prepare(
            "SELECT path, coalesce(after, before) FROM changes WHERE step = ?1 AND before IS NOT after",
        )?;
        let period = [period_ms.start, period_ms.end].map(|ms| ms.saturating_mul(NANOS_IN_A_MS));
        let turns = steps.query_map(period, |step| {
            let paths = changes.query_map([step.get::<_, i64>(0)?], |change| {
                let is_file =
                    Node::decode(change.get_ref(1)?.as_blob()?).is_some_and(|node| !node.is_folder());
                Ok(is_file.then_some(String::from_utf8_lossy(change.get_ref(0)?.as_blob()?).into_owned()))
            })?;
            Ok(ChangingTurn {
                session: step.get(1)?,
                seq: step.get::<_, i64>(2)?.cast_unsigned(),
                at_ms: step.get::<_, i64>(3)? / NANOS_IN_A_MS,
                paths: paths.filter_map(Result::transpose).take(limit).collect::<rusqlite::Result<_>>()?,
            })
        })?;
        turns.collect()
    };
    if path.exists() { read().map_err(|error| crate::explain(&path, &error)) } else { Ok(Vec::new()) }
}

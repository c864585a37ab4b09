//! What happened in a period: the sessions that were in use, and the files that they changed.

use std::cmp::Reverse;
use std::collections::HashSet;

use rusqlite::{OptionalExtension, Result};
use talaria_protocol::{ChangedFile, JournalError, Visit, Within};

use super::{FROM_SESSION, FROM_UTTERANCE, Search, WITHIN, number, values};
use crate::snapshots::changes_between;
use crate::{SESSIONS, session_info};

impl Search {
    pub(super) fn visits(&self, within: &Within, limit: usize) -> Result<Vec<Visit>> {
        let _snapshot = self.connection.unchecked_transaction()?;
        let mut sessions = self.connection.prepare_cached(&format!(
            "{SESSIONS} WHERE updated_at >= ?1 AND started_at < ?2 ORDER BY updated_at DESC, key DESC"
        ))?;
        let mut tally = self.connection.prepare_cached(&format!(
            "SELECT count(*), min(e.key), max(e.at) FROM sessions s {FROM_SESSION} WHERE s.id = ?9 AND {WITHIN}"
        ))?;
        let period = [within.since_ms.unwrap_or(i64::MIN), within.until_ms.unwrap_or(i64::MAX)];
        let mut visits = Vec::new();
        for session in sessions.query_map(period, session_info)? {
            let session = session?;
            if visits.len() == limit {
                break;
            }
            if within.session.as_ref().is_some_and(|only| *only != session.id) {
                continue;
            }
            let tallied: (i64, Option<i64>, Option<i64>) = tally
                .query_row(values(within, [session.id.clone().into()]), |row| {
                    Ok((row.get(0)?, row.get(1)?, row.get(2)?))
                })?;
            if let (count, Some(first), Some(last_at_ms)) = tallied
                && let Some(first) = self.at(first, within)?
            {
                visits.push(Visit { session, utterances: count.cast_unsigned(), first, last_at_ms });
            }
        }
        visits.sort_by_key(|visit| Reverse(visit.last_at_ms));
        Ok(visits)
    }

    /// The journal knows what the file tools wrote. What commands changed is known while their snapshots last.
    pub(super) fn changed_files(
        &self,
        within: &Within,
        limit: usize,
    ) -> Result<Vec<ChangedFile>, JournalError> {
        let within = Within { speakers: Vec::new(), ..within.clone() };
        let mut files = self.told(self.written(&within))?;
        let any_time = Within { since_ms: None, until_ms: None, ..within.clone() };
        let period = within.since_ms.unwrap_or(i64::MIN)..within.until_ms.unwrap_or(i64::MAX);
        let select = format!(
            "SELECT known.marked FROM sessions s {FROM_SESSION}
             CROSS JOIN search_sessions known ON known.session = s.key WHERE s.id = ?9 AND e.seq = ?10 AND {WITHIN}"
        );
        let mut select = self.told(self.connection.prepare_cached(&select))?;
        for step in changes_between(&self.path.with_file_name("snapshots"), period, limit)? {
            let turn = values(&any_time, [step.session.clone().into(), number(step.seq)]);
            if let Some(outside) = self.told(select.query_row(turn, |row| row.get(0)).optional())? {
                let (session, at_ms) = (step.session, step.at_ms);
                let file = |path| ChangedFile { path, session: session.clone(), at_ms, outside };
                files.extend(step.paths.into_iter().map(file));
            }
        }
        files.sort_by_key(|file| Reverse(file.at_ms));
        let mut seen = HashSet::new();
        Ok(files.into_iter().filter(|file| seen.insert(file.path.clone())).take(limit).collect())
    }

    fn written(&self, within: &Within) -> Result<Vec<ChangedFile>> {
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT w.path, s.id, max(e.at), u.outside
             FROM written w CROSS JOIN utterances u ON u.entry = w.entry {FROM_UTTERANCE}
             WHERE {WITHIN} GROUP BY w.path"
        ))?;
        let files = select.query_map(values(within, []), |row| {
            Ok(ChangedFile {
                path: row.get(0)?,
                session: row.get(1)?,
                at_ms: row.get(2)?,
                outside: row.get(3)?,
            })
        })?;
        files.collect()
    }
}

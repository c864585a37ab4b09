//! Internal to Talaria: the journal, in one SQLite file. Not a public API.
//!
//! Any number of processes may use the file at once. A commit costs no disk flush by itself;
//! [`Journal::sync`] flushes the write-ahead log, and so every commit before it, without holding
//! the write lock.

mod claim;
mod copy;
mod facts;
mod flush;
mod ledger;
mod open;
mod repair;
mod rows;
mod search;
mod snapshots;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior, params};
use talaria_protocol::{
    Claim, ENTRY_VERSION, Entry, Journal, JournalError, Origin, Record, SessionFilter, SessionInfo, text,
};

pub use copy::{BACKUPS, Closed, check_database, copy_database};
pub use open::{DATABASE, Disk};
pub use snapshots::{CheckpointSettings, Reach, SnapshotStore};

const MAX_TITLE_CHARS: usize = 100;
const SESSIONS: &str = "SELECT id, title, preview, source, workspace, started_at, updated_at FROM sessions";

pub struct Store {
    path: PathBuf,
    locks: PathBuf,
    connection: Mutex<Connection>,
    /// `None` on a shared disk, where every commit is flushed as it is made.
    wal: Option<Arc<flush::Wal>>,
}

impl Store {
    /// Removes a session for good: its text is overwritten in the file, not just unlinked.
    pub fn delete(&self, session: &str) -> Result<(), JournalError> {
        let _claim = self.claim(session)?;
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            search::purge(&transaction, session)?;
            transaction.execute(
                "DELETE FROM facts WHERE key LIKE 'pending:%' AND value ->> 'session' = ?1",
                [session],
            )?;
            transaction.execute(
                "DELETE FROM facts WHERE key GLOB 'seat/*' AND instr(key, '/' || ?1 || '/')",
                [session],
            )?;
            transaction.execute("DELETE FROM sessions WHERE id = ?1", [session])?;
            transaction.commit()?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }

    /// Merges the search index, and gives the file's free pages back to the disk. Writers wait meanwhile.
    pub fn compact(&self) -> Result<(), JournalError> {
        self.with(|connection| {
            connection.execute_batch(
                "INSERT INTO words (words) VALUES ('optimize'); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)",
            )
        })
    }

    pub fn remove_title(&self, session: &str) -> Result<(), JournalError> {
        self.with(|connection| {
            connection.execute("UPDATE sessions SET title = NULL WHERE id = ?1", [session]).map(drop)
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T, JournalError> {
        work(&mut self.connection.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|error| explain(&self.path, &error))
    }

    fn select(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<SessionInfo>, JournalError> {
        self.with(|connection| {
            connection
                .prepare_cached(&format!("{SESSIONS} {condition}"))?
                .query_map(values, session_info)?
                .collect()
        })
    }
}

#[async_trait]
impl Journal for Store {
    fn claim(&self, session: &str) -> Result<Claim, JournalError> {
        Ok(Box::new(claim::SessionLock::take(&self.locks, session)?))
    }

    fn is_held(&self, session: &str) -> bool {
        claim::is_taken(&self.locks, session).unwrap_or(true)
    }

    fn append(&self, session: &SessionInfo, records: &[Record]) -> Result<(), JournalError> {
        // Before the lock, which other threads wait for.
        let encoded: serde_json::Result<Vec<_>> = records.iter().map(encode).collect();
        self.with(|connection| {
            let encoded = encoded.map_err(|error| rusqlite::Error::ToSqlConversionFailure(Box::new(error)))?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // The row is touched at a turn's edges only, which spares each step two page writes.
            let is_edge = |record: &Record| record.seq == 1 || matches!(record.entry, Entry::Input { .. } | Entry::Ended(_));
            if records.is_empty() || records.iter().any(is_edge) {
                let at_ms = records.last().map_or(session.updated_at_ms, |last| last.at_ms);
                let workspace = session.workspace.as_os_str().as_bytes();
                transaction
                    .prepare_cached(
                        "INSERT INTO sessions (id, preview, source, workspace, started_at, updated_at)
                         VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                         ON CONFLICT (id) DO UPDATE SET updated_at = max(updated_at, ?6), preview = iif(preview = '', ?2, preview)",
                    )?
                    .execute(params![session.id, session.preview, session.source, workspace, session.started_at_ms, at_ms])?;
            }
            let mut insert = transaction.prepare_cached(
                "INSERT INTO entries (session, seq, at, version, origin, entry)
                 VALUES ((SELECT key FROM sessions WHERE id = ?1), ?2, ?3, ?4, ?5, ?6)",
            )?;
            for (record @ Record { seq, at_ms, .. }, (origin, entry)) in records.iter().zip(encoded) {
                ledger::count(&transaction, session, record)?;
                if let Entry::Moved { workspace } = &record.entry {
                    let values = params![session.id, workspace.as_os_str().as_bytes()];
                    transaction.execute("UPDATE sessions SET workspace = ?2 WHERE id = ?1", values)?;
                }
                insert.execute(params![session.id, seq.cast_signed(), at_ms, ENTRY_VERSION, origin, entry])?;
            }
            drop(insert);
            transaction.commit()
        })
    }

    async fn sync(&self) -> Result<(), JournalError> {
        let Some(wal) = &self.wal else { return Ok(()) };
        wal.flush().await.map_err(|error| {
            JournalError(format!("cannot flush {} to disk: {error}; check the disk", self.path.display()))
        })
    }

    fn replay(&self, session: &str, visit: &mut dyn FnMut(Record)) -> Result<(), JournalError> {
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT seq, at, version, origin, entry FROM entries
                 WHERE session = (SELECT key FROM sessions WHERE id = ?1) ORDER BY seq",
            )?;
            let mut rows = select.query([session])?;
            while let Some(row) = rows.next()? {
                let seq = row.get::<_, i64>(0)?.cast_unsigned();
                let unreadable =
                    |cause: &str| Ok(Err(JournalError(format!("entry {seq} of session {session} {cause}"))));
                if row.get::<_, u32>(2)? > ENTRY_VERSION {
                    return unreadable("was written by a newer Talaria; upgrade to open it");
                }
                let (origin, entry): (String, String) = (row.get(3)?, row.get(4)?);
                match (serde_json::from_str(&origin), serde_json::from_str(&entry)) {
                    (Ok(origin), Ok(entry)) => visit(Record { seq, at_ms: row.get(1)?, origin, entry }),
                    (Err(error), _) | (_, Err(error)) => {
                        return unreadable(&format!(
                            "is damaged ({error}); restore talaria.db from a backup, or start a new session"
                        ));
                    }
                }
            }
            Ok(Ok(()))
        })?
    }

    fn list(&self, filter: &SessionFilter) -> Result<Vec<SessionInfo>, JournalError> {
        let workspace = filter.workspace.as_ref().map(|path| path.as_os_str().as_bytes());
        self.select(
            "WHERE (?1 IS NULL OR source = ?1 OR instr(source, ?1 || ':') = 1) AND (?2 IS NULL OR workspace = ?2) ORDER BY updated_at DESC, key DESC LIMIT ?3",
            params![filter.source, workspace, filter.limit.map_or(-1, i64::from)],
        )
    }

    fn find(&self, name: &str) -> Result<SessionInfo, JournalError> {
        let name = name.trim();
        for condition in [
            "WHERE id = ?1",
            "WHERE title = ?1",
            "WHERE ?1 != '' AND id > ?1 AND id < ?1 || char(1114111) LIMIT 2",
        ] {
            let mut found = self.select(condition, [name])?;
            match found.pop() {
                Some(only) if found.is_empty() => return Ok(only),
                Some(_) => {
                    return Err(JournalError(format!(
                        "several sessions start with `{name}`; give more of the id"
                    )));
                }
                None => {}
            }
        }
        Err(JournalError(format!(
            "there is no session `{}`; `talaria sessions list` shows them",
            text::preview(name, 100)
        )))
    }

    fn stored(&self, id: &str) -> Option<SessionInfo> {
        self.select("WHERE id = ?1", [id]).ok()?.pop()
    }

    fn rename(&self, session: &str, title: &str) -> Result<(), JournalError> {
        let title = text::preview(title, MAX_TITLE_CHARS + 1);
        if title.is_empty() || title.chars().count() > MAX_TITLE_CHARS {
            return Err(JournalError(format!("a title has 1 to {MAX_TITLE_CHARS} characters")));
        }
        self.with(|connection| {
            match connection.execute("UPDATE sessions SET title = ?2 WHERE id = ?1", [session, &title]) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => Ok(Err(
                    JournalError(format!("another session is titled `{title}`; choose a different title")),
                )),
                outcome => outcome.map(|_| Ok(())),
            }
        })?
    }
}

/// The origin and the entry.
fn encode(record: &Record) -> serde_json::Result<(String, String)> {
    // As a list, in half the bytes. Older rows have an object, and serde reads either.
    let Origin { trust, door, source } = &record.origin;
    Ok((serde_json::to_string(&(trust, door, source))?, serde_json::to_string(&record.entry)?))
}

fn session_info(row: &Row<'_>) -> rusqlite::Result<SessionInfo> {
    Ok(SessionInfo {
        id: row.get(0)?,
        title: row.get(1)?,
        preview: row.get(2)?,
        source: row.get(3)?,
        workspace: OsString::from_vec(row.get(4)?).into(),
        started_at_ms: row.get(5)?,
        updated_at_ms: row.get(6)?,
    })
}

/// Whether the folder's disk has less room than opening a database takes.
fn is_full(folder: &std::path::Path) -> bool {
    let room =
        |disk: rustix::fs::StatVfs| (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize));
    rustix::fs::statvfs(folder).ok().and_then(room).is_some_and(|bytes| bytes < 64_000)
}

fn explain(path: &std::path::Path, error: &rusqlite::Error) -> JournalError {
    let cure = match error.sqlite_error_code() {
        // SQLite has other words for it when it is the log's index that finds no room.
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) if path.parent().is_some_and(is_full) => {
            "the disk is full, so free some disk space, then carry on with `talaria -c`"
        }
        Some(ErrorCode::DiskFull) => "free some disk space, then carry on with `talaria -c`",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "make it and its folder writable, or point TALARIA_HOME elsewhere"
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "close the program that holds it, then carry on with `talaria -c`"
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "put a backup back with `talaria restore`, or move it away to start afresh"
        }
        _ => "check the disk, then carry on with `talaria -c`",
    };
    JournalError(format!("cannot use {}: {error}; {cure}", path.display()))
}

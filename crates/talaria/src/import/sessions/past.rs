//! Reads Hermes' `state.db`, from a copy: even a reader of SQLite writes to the files beside it.
//!
//! Columns are taken by name, since older databases have fewer.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use serde_json::Value;
use talaria_protocol::Correspondent;

use super::message::Message;

const NAME: &str = "state.db";
const ATTEMPTS: usize = 5;
/// In seconds. A later time is a mistake.
const LATEST: f64 = 1e10;
const MAX_CALLS_OF_A_RUN: u32 = 200;

pub struct Past {
    connection: Connection,
    list_rows: String,
}

pub struct Session {
    pub id: String,
    pub source: String,
    pub title: Option<String>,
    pub user: Option<String>,
    pub correspondent: Option<Correspondent>,
    pub cwd: Option<String>,
    pub model: Option<String>,
    pub provider: Option<String>,
    /// The session whose subagent it was.
    pub worked_for: Option<String>,
    pub started_at_ms: Option<i64>,
    pub is_archived: bool,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum Standing {
    Live,
    Summarised,
    Undone,
}

impl Past {
    /// The copy is made in `scratch`, which is then removed: the open files outlive their names.
    pub fn open(home: &Path, scratch: &Path) -> Result<Self> {
        let past = copy(home, scratch).and_then(|()| {
            Self::read(&scratch.join(NAME)).context("it cannot be read; `hermes sessions repair` may mend it")
        });
        fs::remove_dir_all(scratch).with_context(|| format!("cannot remove {}", scratch.display()))?;
        past
    }

    fn read(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        // The transaction keeps SQLite from looking for its files again.
        connection.execute_batch("PRAGMA trusted_schema = OFF; BEGIN")?;
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
        connection.prepare("SELECT id, session_id FROM messages")?;
        let column = |name, absent| {
            if connection.column_exists(None, "messages", name) == Ok(true) { name } else { absent }
        };
        let (active, compacted) = (column("active", "1"), column("compacted", "0"));
        let list_rows = format!(
            "SELECT id, coalesce({active}, 1) != 0, coalesce({compacted}, 0) != 0 FROM messages WHERE session_id = ?1 ORDER BY id"
        );
        Ok(Self { connection, list_rows })
    }

    pub fn count(&self) -> Result<u64> {
        Ok(self
            .connection
            .query_row("SELECT count(*) FROM sessions", [], |row| row.get::<_, i64>(0))?
            .cast_unsigned())
    }

    pub fn each_session(&self, mut visit: impl FnMut(Session) -> Result<()>) -> Result<()> {
        let mut select = self.connection.prepare("SELECT * FROM sessions ORDER BY rowid")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let source = text(row, "source").unwrap_or_else(|| "cli".to_owned());
            let config: Value =
                text(row, "model_config").and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default();
            let is_subagent = source == "subagent" || config["_delegate_from"].is_string();
            visit(Session {
                id: text(row, "id").unwrap_or_default(),
                title: text(row, "title"),
                user: text(row, "user_id"),
                correspondent: text(row, "user_id").or_else(|| text(row, "chat_id")).map(|_| Correspondent {
                    user_id: text(row, "user_id"),
                    chat_id: text(row, "chat_id"),
                    chat_type: text(row, "chat_type"),
                    session_key: text(row, "session_key"),
                    ..Correspondent::default()
                }),
                cwd: text(row, "cwd"),
                model: text(row, "model"),
                provider: text(row, "billing_provider"),
                worked_for: is_subagent.then(|| {
                    let named = config["_delegate_from"].as_str().map(str::to_owned);
                    named.or_else(|| text(row, "parent_session_id")).unwrap_or_default()
                }),
                started_at_ms: time(row, "started_at"),
                is_archived: row.get("archived").unwrap_or_default(),
                source,
            })?;
        }
        Ok(())
    }

    /// The ids of a session's messages, in order.
    pub fn rows(&self, session: &str) -> Result<Vec<(i64, Standing)>> {
        let mut select = self.connection.prepare_cached(&self.list_rows)?;
        let rows = select.query_map([session], |row| {
            let standing = match (row.get(1)?, row.get(2)?) {
                (true, _) => Standing::Live,
                (false, true) => Standing::Summarised,
                (false, false) => Standing::Undone,
            };
            Ok((row.get(0)?, standing))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn message(&self, id: i64) -> Result<Message> {
        let mut select = self.connection.prepare_cached("SELECT * FROM messages WHERE id = ?1")?;
        Ok(select.query_row([id], |row| Ok(Message::read(id, row)))?)
    }

    /// How many people have written on a platform.
    pub fn people_on(&self, source: &str) -> Result<i64> {
        let select = "SELECT count(DISTINCT user_id) FROM sessions WHERE source = ?1";
        Ok(self.connection.query_row(select, [source], |row| row.get(0))?)
    }

    /// For each of a job's latest runs, the tools that it called and their arguments, less what it wrote.
    pub fn runs_of(&self, job: &str, most: u32) -> Result<Vec<Vec<(String, Value)>>> {
        let select = "SELECT id FROM sessions WHERE id > ?1 AND id < ?1 || '~' ORDER BY id DESC LIMIT ?2";
        let mut select = self.connection.prepare_cached(select)?;
        let sessions = select.query_map((format!("cron_{job}_"), most), |row| row.get::<_, String>(0))?;
        let calls_of = |session: String| {
            let select = "SELECT id FROM messages WHERE session_id = ?1 AND tool_calls IS NOT NULL LIMIT ?2";
            let (mut select, mut calls) = (self.connection.prepare_cached(select)?, Vec::new());
            for id in select.query_map((session, MAX_CALLS_OF_A_RUN), |row| row.get(0))? {
                for call in self.message(id?)?.calls {
                    let mut arguments: serde_json::Map<_, _> =
                        serde_json::from_str(&call.arguments).unwrap_or_default();
                    arguments.retain(|name, _| {
                        ["path", "command", "code", "url", "urls"].contains(&name.as_str())
                    });
                    calls.push((call.name, arguments.into()));
                }
            }
            Ok(calls)
        };
        sessions.map(|session| calls_of(session?)).collect()
    }
}

/// The file, then its log. That is a whole database unless Hermes has moved the log into the file meanwhile.
fn copy(home: &Path, scratch: &Path) -> Result<()> {
    let real = home.join(NAME).canonicalize()?;
    let stamp = || real.metadata().map(|about| (about.len(), about.mtime(), about.mtime_nsec()));
    for _ in 0..ATTEMPTS {
        let before = stamp()?;
        for ending in ["", "-wal", "-journal"] {
            let (mut from, to) = (real.clone().into_os_string(), scratch.join(format!("{NAME}{ending}")));
            from.push(ending);
            let mut copy = File::create(&to)?;
            match File::open(&from) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => fs::remove_file(&to)?,
                source => {
                    let copied = io::copy(&mut source?, &mut copy);
                    copied.with_context(|| {
                        format!("cannot make a copy in {}, which needs as much room", scratch.display())
                    })?;
                }
            }
        }
        if stamp()? == before {
            return Ok(());
        }
    }
    bail!("Hermes keeps writing to it; stop Hermes, and import again")
}

/// `None` if the column is missing, null or empty.
pub fn text(row: &Row<'_>, column: &str) -> Option<String> {
    let text = match row.get_ref(column).ok()? {
        ValueRef::Null => return None,
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    };
    Some(text).filter(|text| !text.is_empty())
}

/// In Unix milliseconds.
pub fn time(row: &Row<'_>, column: &str) -> Option<i64> {
    let seconds = row.get::<_, f64>(column).ok().filter(|seconds| (0.0..LATEST).contains(seconds))?;
    Some((seconds * 1e3) as i64)
}

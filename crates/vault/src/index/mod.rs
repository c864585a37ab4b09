//! The index: a SQLite file of its own, which holds nothing that cannot be made again.
//!
//! It knows the names of all files, and the content of the notes that the ladder lets be read. It
//! knows nothing of a call's bounds, so whoever shows a path asks [`crate::Vault::shows`] first.
//! Errors are the cause and the cure.

mod filter;
mod follow;
mod graph;
mod ranking;
mod update;
mod vectors;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use filter::Filter;
pub(crate) use follow::Follower;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
pub(crate) use vectors::to_embed;

use crate::storage::digest;
use crate::{Settings, names};

/// Raise it when the tables, the parser or `protocol/src/terms.rs` change. The index is then made anew.
const FORMAT: u32 = 1;

pub struct Index {
    path: PathBuf,
    /// Of the format and the vault.
    identity: i32,
    /// With the inode of the file that it has open.
    open: Option<(Connection, u64)>,
}

/// A file of the vault.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub(crate) id: i64,
    pub path: String,
    pub modified_ms: i64,
    /// Whether it holds [`crate::OUTSIDE_MARK`].
    pub is_marked: bool,
    /// Why its text could not be read.
    pub flaw: Option<String>,
}

const ENTRY: &str = "SELECT f.id, f.path, f.modified_ms, f.marked, f.flaw FROM files f";

impl Index {
    pub(crate) fn new(cache: &Path, settings: &Settings) -> Self {
        let source =
            settings.path.as_ref().map(|path| path.display().to_string()).or(settings.rest.url.clone());
        let identity = digest(format!("{FORMAT} {}", source.unwrap_or_default()).into_bytes()) as i32 | 1;
        Self { path: cache.join("index.db"), identity, open: None }
    }

    /// The index as it stands, if there is one, to be read with no wait.
    pub(crate) fn peek(self) -> Option<Self> {
        let db = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE).ok()?;
        let identity: i32 = db.query_row("PRAGMA user_version", [], |row| row.get(0)).ok()?;
        (identity == self.identity).then_some(Self { open: Some((db, 0)), ..self })
    }

    /// Every file, by path.
    pub fn files(&self) -> Result<Vec<Entry>, String> {
        self.entries("ORDER BY f.path", [])
    }

    /// The paths of all notes, in order.
    pub fn notes(&self) -> Result<Vec<String>, String> {
        Ok(self.files()?.into_iter().map(|file| file.path).filter(|path| names::is_note(path)).collect())
    }

    pub fn entry(&self, path: &str) -> Result<Option<Entry>, String> {
        Ok(self.entries("WHERE f.path = ?1", [path])?.pop())
    }

    /// A note's text, masked. `None` for any other file, and for a note that could not or may not be read.
    pub fn text(&self, path: &str) -> Result<Option<String>, String> {
        let select = "SELECT text FROM texts WHERE file = (SELECT id FROM files WHERE path = ?1)";
        Ok(self.rows(select, [path], |row| row.get(0))?.pop())
    }

    pub(crate) fn numbered(&self, id: i64) -> Result<Option<Entry>, String> {
        Ok(self.entries("WHERE f.id = ?1", [id])?.pop())
    }

    fn entries(&self, rest: &str, params: impl Params) -> Result<Vec<Entry>, String> {
        self.rows(&format!("{ENTRY} {rest}"), params, |row| {
            let (id, path, modified_ms) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(Entry { id, path, modified_ms, is_marked: row.get(3)?, flaw: row.get(4)? })
        })
    }

    fn rows<T>(
        &self,
        select: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, String> {
        self.with(|db| db.prepare_cached(select)?.query_map(params, read)?.collect())
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, String> {
        let (db, _) = self.open.as_ref().ok_or("the vault's index is not open")?;
        work(db).map_err(|error| {
            if is_damage(&error) && self.is_current() {
                self.discard();
                return "the vault's index was damaged, and will be made anew; try again".to_owned();
            }
            self.explain(error)
        })
    }

    fn explain(&self, error: impl std::fmt::Display) -> String {
        format!("cannot use the vault's index {}: {error}; deleting it loses nothing", self.path.display())
    }

    /// Whether the file that is open is still the one at the path.
    fn is_current(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|(_, inode)| fs::metadata(&self.path).is_ok_and(|file| file.ino() == *inode))
    }

    /// Says whether it had to be opened.
    fn ensure_open(&mut self) -> Result<bool, String> {
        if self.is_current() {
            return Ok(false);
        }
        self.open = None;
        let _lock = self.lock()?;
        let db = match self.connect() {
            Ok(Some(db)) => Some(db),
            Err(error) if !is_damage(&error) => return Err(self.explain(error)),
            Ok(None) | Err(_) => {
                self.discard();
                self.connect().map_err(|error| self.explain(error))?
            }
        };
        let db = db.ok_or_else(|| self.explain("it cannot be replaced"))?;
        self.open = Some((db, fs::metadata(&self.path).map_err(|error| self.explain(error))?.ino()));
        Ok(true)
    }

    /// `None` if the file is of another format or vault.
    fn connect(&self) -> rusqlite::Result<Option<Connection>> {
        if !self.path.exists() {
            // A log that outlived its database belongs to no other.
            self.discard();
        }
        let db = Connection::open(&self.path)?;
        db.busy_timeout(Duration::from_secs(120))?;
        db.set_prepared_statement_cache_capacity(48);
        db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")?;
        match db.query_row("PRAGMA user_version", [], |row| row.get::<_, i32>(0))? {
            0 => db.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; BEGIN; {} PRAGMA user_version = {}; COMMIT",
                include_str!("schema.sql"),
                self.identity
            ))?,
            identity if identity == self.identity => {}
            _ => return Ok(None),
        }
        db.execute_batch(ranking::SCRATCH).map(|()| Some(db))
    }

    fn discard(&self) {
        for extension in ["db", "db-wal", "db-shm"] {
            let _ = fs::remove_file(self.path.with_extension(extension));
        }
    }

    /// Held to make the file or to take in changes, so that processes do not repeat each other's work.
    fn lock(&self) -> Result<File, String> {
        let locked = || {
            DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(&self.path))?;
            let file = File::create(self.path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        locked().map_err(|error: std::io::Error| self.explain(error))
    }
}

fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

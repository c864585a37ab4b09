//! What a backup and a restore need of a database: a consistent copy, and a moment when nobody has it open.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustix::process::{FlockType, Pid, fcntl_getlk};
use talaria_protocol::JournalError;

use crate::explain;
use crate::open::{BUSY_TIMEOUT, DATABASE, format_of, lock_opening};

/// The folder of a home that holds the copies made before a migration, an update or a restore.
pub const BACKUPS: &str = "backups";

/// Writes any SQLite file, as it stands at one moment, to the empty file `to`. Writers are not held up.
pub fn copy_database(from: &Path, to: &Path) -> Result<(), JournalError> {
    let failed = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => {
            JournalError(format!("there is no room for a copy of {}; free some disk space", from.display()))
        }
        _ => explain(from, &error),
    };
    // On a full or read-only disk the log's index cannot be made. With no log, the file alone is the database.
    let is_settled = !has_log(from);
    let source = read_only(from, "").or_else(|error| match error.sqlite_error_code() {
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::SystemIoFailure) if is_settled => {
            read_only(from, "?immutable=1")
        }
        _ => Err(error),
    });
    source.and_then(|source| vacuum_into(&source, to)).map_err(failed)
}

/// Fails if this journal, which nobody has open, is no database or is from a newer version.
pub fn check_database(path: &Path) -> Result<(), JournalError> {
    format_of(&read_only(path, "?immutable=1").map_err(|error| explain(path, &error))?, path).map(drop)
}

/// While it lasts, whoever opens the home's store waits.
pub struct Closed {
    _opening: File,
    database: Option<File>,
}

impl Closed {
    pub fn hold(home: &Path) -> io::Result<Self> {
        Ok(Self { _opening: lock_opening(home)?, database: File::open(home.join(DATABASE)).ok() })
    }

    /// A process that opened it earlier, and still has it. On a shared disk, only one that is at work shows.
    pub fn user(&self) -> Option<Pid> {
        fcntl_getlk(self.database.as_ref()?, &FlockType::WriteLock.into()).ok()??.pid
    }
}

/// Keeps the database as it is in `format`. The copy appears whole or not at all.
pub(crate) fn before_migration(source: &Connection, home: &Path, format: u32) -> Result<(), JournalError> {
    let folder = home.join(BACKUPS);
    let path = folder.join(format!("talaria-format-{format}.db"));
    let draft = path.with_added_extension("part");
    let copy = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        vacuum_into(source, &draft).map_err(io::Error::other)?;
        file.sync_all()?;
        std::fs::rename(&draft, &path)?;
        File::open(&folder)?.sync_all()
    };
    copy().map_err(|error| {
        drop(std::fs::remove_file(&draft));
        JournalError(format!(
            "{DATABASE} was not upgraded, as it cannot be backed up to {} first: {error}; free some disk space, or make that folder writable",
            folder.display()
        ))
    })
}

/// Whether some of the database is in a file beside it.
pub(crate) fn has_log(path: &Path) -> bool {
    ["-wal", "-journal"].iter().any(|ending| {
        let mut name = path.canonicalize().unwrap_or_else(|_| path.to_owned()).into_os_string();
        name.push(ending);
        Path::new(&name).metadata().is_ok_and(|about| about.len() > 0)
    })
}

fn read_only(path: &Path, query: &str) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(uri(path) + query, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    Ok(connection)
}

fn vacuum_into(source: &Connection, to: &Path) -> rusqlite::Result<()> {
    source.execute("VACUUM INTO ?1", [uri(to)]).map(drop)
}

/// Holds any path, also one that is not Unicode.
fn uri(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    format!("file:{}", percent_encoding::percent_encode(bytes, percent_encoding::NON_ALPHANUMERIC))
}

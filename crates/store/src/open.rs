//! Opens the database and brings its tables up to date.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use talaria_protocol::JournalError;

use crate::flush::Wal;
use crate::{Store, copy, explain, is_full};

pub const DATABASE: &str = "talaria.db";

/// How long a write waits for other processes.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// When the log is moved into the file. That stops all writers for two flushes, and SQLite's own 1,000 pages
/// are only 50 short turns.
const LOG_PAGES: u32 = 8_000;

/// `PRAGMA user_version` counts how many of these have run. Add to the list; never edit it.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1_journal.sql"),
    include_str!("migrations/2_rows.sql"),
    include_str!("migrations/3_search.sql"),
];

/// A write-ahead log needs shared memory, which a network or virtual-machine mount cannot be trusted with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Disk {
    Local,
    Shared,
}

impl Disk {
    #[cfg(target_os = "linux")]
    pub fn of(folder: &Path) -> Self {
        // NFS, SMB, CIFS, SMB2, FUSE (virtiofs and sshfs), 9p, Ceph and VirtualBox.
        const SHARED: [u32; 8] =
            [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x786f_4256];
        let shared = rustix::fs::statfs(folder).is_ok_and(|disk| SHARED.contains(&(disk.f_type as u32)));
        if shared { Disk::Shared } else { Disk::Local }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn of(folder: &Path) -> Self {
        const MNT_LOCAL: u32 = 0x1000;
        let local = rustix::fs::statfs(folder).is_ok_and(|disk| disk.f_flags & MNT_LOCAL != 0);
        if local { Disk::Local } else { Disk::Shared }
    }
}

impl Store {
    /// Opens `talaria.db` in `home`, creating it if need be. One from an older version is backed up and then
    /// migrated, and one from a newer version is left untouched.
    pub fn open(home: &Path, disk: Disk) -> Result<Self, JournalError> {
        let (path, locks) = (home.join(DATABASE), home.join("locks"));
        let unwritable = |error: io::Error| {
            let cure = if is_full(home) { "free some disk space" } else { "make it writable" };
            JournalError(format!(
                "cannot write in {}: {error}; {cure}, or point TALARIA_HOME elsewhere",
                home.display()
            ))
        };
        let failed = |error| explain(&path, &error);
        let _opening = lock_opening(home).map_err(unwritable)?;
        if !path.exists() {
            OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(unwritable)?;
        }

        let connection = Connection::open(&path).map_err(failed)?;
        connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
        // With the default of 16, a turn's statements would push each other out.
        connection.set_prepared_statement_cache_capacity(64);
        let version = format_of(&connection, &path)?;
        let pending = &MIGRATIONS[version as usize..];
        if version > 0 && !pending.is_empty() {
            copy::before_migration(&connection, home, version)?;
        }
        let wanted = if disk == Disk::Local { "wal" } else { "truncate" };
        let mode: String = connection
            .pragma_update_and_check(None, "journal_mode", wanted, |row| row.get(0))
            .map_err(failed)?;
        let synchronous = if mode == "wal" { "NORMAL" } else { "FULL" };
        connection
            .execute_batch(&format!(
                "PRAGMA synchronous = {synchronous}; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
                 PRAGMA wal_autocheckpoint = {LOG_PAGES}"
            ))
            .map_err(failed)?;
        for (version, migration) in (version + 1..).zip(pending) {
            let script = format!("BEGIN IMMEDIATE; {migration} PRAGMA user_version = {version}; COMMIT");
            connection.execute_batch(&script).map_err(failed)?;
        }

        // A connection that has read keeps the log in place. SQLite holds no lock on the log
        // itself, so a second handle on it is safe.
        connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(())).map_err(failed)?;
        let wal = (mode == "wal").then(|| {
            let mut name = path.canonicalize()?.into_os_string();
            name.push("-wal");
            File::open(name)
        });
        let wal = wal.transpose().map_err(unwritable)?.map(Wal::new);
        Ok(Self { path, locks, connection: Mutex::new(connection), wal })
    }
}

/// SQLite reports "busy" without waiting when two processes set up a file together.
pub(crate) fn lock_opening(home: &Path) -> io::Result<File> {
    let locks = home.join("locks");
    std::fs::create_dir_all(&locks)?;
    let opening = File::create(locks.join("open"))?;
    opening.lock().map(|()| opening)
}

/// How many of the migrations have run. Fails if that is more than there are.
pub(crate) fn format_of(connection: &Connection, path: &Path) -> Result<u32, JournalError> {
    let failed = |error| explain(path, &error);
    let version: u32 =
        connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    if version as usize <= MIGRATIONS.len() {
        return Ok(version);
    }
    // Closing would move the log into the file.
    connection
        .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, copy::has_log(path))
        .map_err(failed)?;
    Err(JournalError(format!("{} was written by a newer Talaria; upgrade to open it", path.display())))
}

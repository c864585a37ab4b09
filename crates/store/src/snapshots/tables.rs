//! `snapshots.db`, apart from the journal so that a large first snapshot holds up no conversation.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};
use talaria_protocol::Seq;

use super::node::{self, Hash, Item, Node, Stamp};
use super::{Fault, disk};
use crate::Disk;

const VERSION: u32 = 1;
/// A `root` is a file or folder that is watched, and `items` is what its last scan found. While it has
/// a row in `calls`, whatever a scan finds changed is that call's work; at other times it is the user's.
const SCHEMA: &str = "
    CREATE TABLE contents (hash BLOB NOT NULL UNIQUE, content BLOB NOT NULL);
    CREATE TABLE roots (
        key INTEGER PRIMARY KEY,
        path BLOB NOT NULL UNIQUE,
        hidden BLOB NOT NULL,
        session TEXT NOT NULL,
        used INTEGER NOT NULL,
        version INTEGER NOT NULL
    );
    CREATE TABLE items (
        root INTEGER NOT NULL REFERENCES roots ON DELETE CASCADE,
        names BLOB NOT NULL,
        node BLOB NOT NULL,
        inode INTEGER NOT NULL,
        size INTEGER NOT NULL,
        modified INTEGER NOT NULL,
        changed INTEGER NOT NULL,
        settled INTEGER NOT NULL,
        PRIMARY KEY (root, names)
    ) WITHOUT ROWID;
    CREATE TABLE steps (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        session TEXT NOT NULL,
        seq INTEGER NOT NULL,
        is_undo INTEGER NOT NULL,
        used INTEGER NOT NULL,
        UNIQUE (session, seq)
    );
    CREATE TABLE calls (
        name TEXT NOT NULL,
        root INTEGER NOT NULL REFERENCES roots ON DELETE CASCADE,
        step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
        began INTEGER NOT NULL
    );
    CREATE TABLE changes (
        key INTEGER PRIMARY KEY,
        step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
        path BLOB NOT NULL,
        before BLOB,
        after BLOB
    );
    CREATE INDEX changes_by_path ON changes (step, path);
    CREATE TABLE gaps (
        step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
        text TEXT NOT NULL,
        UNIQUE (step, text)
    );
";

pub fn open(folder: &Path) -> Result<Connection, Fault> {
    let connection = Connection::open(folder.join("snapshots.db"))?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > VERSION {
        return Err(Fault::Newer);
    }
    if version == 0 {
        connection.execute_batch("PRAGMA auto_vacuum = FULL")?;
    }
    let mode = if Disk::of(folder) == Disk::Local { "wal" } else { "truncate" };
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = {mode}; PRAGMA journal_size_limit = 8000000;
         PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
    ))?;
    if version == 0 {
        connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"))?;
    }
    connection.set_prepared_statement_cache_capacity(48);
    Ok(connection)
}

/// `None` where nothing was, or is, at the path.
#[derive(Clone)]
pub struct Change {
    pub before: Option<Node>,
    pub after: Option<Node>,
}

/// An open transaction.
pub struct Tables<'a>(pub &'a Connection);

impl Tables<'_> {
    pub fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.0.prepare_cached(sql)?.execute(values)
    }

    pub fn one<T: rusqlite::types::FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        self.0.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()
    }

    pub fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_map(values, read)?.collect()
    }

    pub fn put(&self, content: &[u8]) -> Result<Hash> {
        let hash = disk::hash(content);
        self.run("INSERT OR IGNORE INTO contents VALUES (?1, ?2)", params![hash, content])?;
        Ok(hash)
    }

    /// `None` if it is missing or damaged.
    pub fn content(&self, hash: &Hash) -> Result<Option<Vec<u8>>> {
        let content: Option<Vec<u8>> = self.one("SELECT content FROM contents WHERE hash = ?1", [hash])?;
        Ok(content.filter(|content| disk::hash(content) == *hash))
    }

    pub fn step(&self, session: &str, seq: Seq) -> Result<Option<i64>> {
        self.one("SELECT key FROM steps WHERE session = ?1 AND seq = ?2", params![session, seq.cast_signed()])
    }

    pub fn add_step(&self, session: &str, seq: Seq, is_undo: bool) -> Result<i64> {
        self.run(
            "INSERT INTO steps (session, seq, is_undo, used) VALUES (?1, ?2, ?3, ?4)",
            params![session, seq.cast_signed(), is_undo, node::now()],
        )?;
        Ok(self.0.last_insert_rowid())
    }

    /// Returns whether that is news to the step's session.
    pub fn add_gap(&self, step: i64, text: &str) -> Result<bool> {
        let told = self.one::<i64>(
            "SELECT 1 FROM steps JOIN gaps ON step = key
             WHERE text = ?2 AND session = (SELECT session FROM steps WHERE key = ?1)",
            params![step, text],
        )?;
        self.run("INSERT OR IGNORE INTO gaps VALUES (?1, ?2)", params![step, text])?;
        Ok(told.is_none())
    }

    /// Joins it to the step's last change of that path, unless someone else changed the file in between.
    pub fn add_change(
        &self,
        step: i64,
        path: &Path,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<()> {
        let (path, before, after) = (bytes(path), before.map(Node::encode), after.map(Node::encode));
        let joined = self.run(
            "UPDATE changes SET after = ?4
             WHERE key = (SELECT max(key) FROM changes WHERE step = ?1 AND path = ?2) AND after IS ?3",
            params![step, path, before, after],
        )?;
        if joined == 0 {
            // Calls that are open on a folder and on something in it both see the one change.
            let insert = "INSERT INTO changes (step, path, before, after) SELECT ?1, ?2, ?3, ?4
                WHERE NOT EXISTS (SELECT 1 FROM changes WHERE after IS ?4
                    AND key = (SELECT max(key) FROM changes WHERE step = ?1 AND path = ?2)
                    AND (SELECT count(DISTINCT root) FROM calls WHERE step = ?1) > 1)";
            self.run(insert, params![step, path, before, after])?;
        }
        Ok(())
    }

    /// Oldest first.
    pub fn changes(&self, step: i64) -> Result<Vec<(PathBuf, Change)>> {
        let select =
            "SELECT path, before, after FROM changes WHERE step = ?1 AND before IS NOT after ORDER BY key";
        self.all(select, [step], |row| {
            let node = |column| row.get::<_, Option<Vec<u8>>>(column)?.as_deref().map(decode).transpose();
            Ok((path(row.get(0)?), Change { before: node(1)?, after: node(2)? }))
        })
    }

    /// `names` has a NUL before each name on the way from the root, so that it sorts in the tree's order.
    pub fn set_item(&self, root: i64, names: &[u8], item: Option<&Item>) -> Result<usize> {
        let Some(Item { node, stamp: Stamp { inode, size, modified, changed }, settled, .. }) = item else {
            return self.run("DELETE FROM items WHERE root = ?1 AND names = ?2", params![root, names]);
        };
        self.run(
            "REPLACE INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            params![root, names, node.encode(), inode, size, modified, changed, settled],
        )
    }

    pub fn tree(&self, root: i64) -> Result<Option<Item>> {
        let mut select = self.0.prepare_cached(
            "SELECT names, node, inode, size, modified, changed, settled FROM items WHERE root = ?1 ORDER BY names",
        )?;
        let mut rows = select.query([root])?;
        let mut tree = None;
        while let Some(row) = rows.next()? {
            let stamp =
                Stamp { inode: row.get(2)?, size: row.get(3)?, modified: row.get(4)?, changed: row.get(5)? };
            let item = Item::new(decode(row.get_ref(1)?.as_blob()?)?, stamp, row.get(6)?);
            let mut names = row.get_ref(0)?.as_blob()?.split(|byte| *byte == 0);
            names.next();
            let Some(name) = names.next_back() else {
                tree = Some(item);
                continue;
            };
            let newest = |folder, _| Item::newest_child(folder);
            let parent = tree.as_mut().and_then(|root| names.try_fold(root, newest)).ok_or_else(damaged)?;
            Arc::make_mut(&mut parent.children).push((OsStr::from_bytes(name).to_owned(), item));
        }
        Ok(tree)
    }
}

impl Item {
    fn newest_child(&mut self) -> Option<&mut Item> {
        Arc::make_mut(&mut self.children).last_mut().map(|(_, child)| child)
    }
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn path(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

fn decode(bytes: &[u8]) -> Result<Node> {
    Node::decode(bytes).ok_or_else(damaged)
}

fn damaged() -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), None)
}

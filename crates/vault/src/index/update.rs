//! Brings the index into line with the files. One that cannot be read is noted, and stops nothing.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::panic::catch_unwind;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use talaria_protocol::{query, text};

use super::{Index, filter};
use crate::note::{self, Note, scalars};
use crate::storage::{Stamp, Storage};
use crate::{Vault, names};

/// Files in one transaction, which bounds what an interrupted first run loses.
const BATCH: usize = 1000;

/// A path, and its stamp unless it is gone.
pub(super) type Change = (String, Option<Stamp>);

enum Content {
    /// It is not a note, or not one to be read.
    Closed,
    Unreadable(String),
    Text(String),
}

impl Index {
    /// What has changed at or below `path`, or with `all` whatever is or was there.
    pub(super) fn changes(
        &self,
        storage: &dyn Storage,
        path: &str,
        all: bool,
    ) -> Result<Vec<Change>, String> {
        let read = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1)?));
        let known: Vec<(String, Option<i64>)> = match path {
            "" => self.rows("SELECT path, version FROM files", [], read)?,
            // `0` is the character after `/`.
            _ => self.rows(
                "SELECT path, version FROM files WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')",
                [path],
                read,
            )?,
        };
        let listing = storage.list(path).map_err(|error| match error.kind() {
            ErrorKind::NotConnected => error.to_string(),
            _ => format!(
                "cannot read the vault: {error}; check `vault.path`, or run `talaria vault init PATH`"
            ),
        })?;
        let (mut known, mut changes) = (known.into_iter().collect::<HashMap<_, _>>(), Vec::new());
        for (path, stamp) in listing.files {
            let version = known.remove(&path);
            if all || version != Some(stamp.version) || (stamp.version.is_none() && names::is_note(&path)) {
                changes.push((path, Some(stamp)));
            }
        }
        changes.extend(known.into_keys().map(|path| (path, None)));
        Ok(changes)
    }

    /// Takes in what has changed at or below each of `paths`.
    pub(super) fn refresh(&self, vault: &Vault, paths: &[String]) -> Result<(), String> {
        let ladder = serde_json::to_string(&vault.settings.folders).unwrap_or_default();
        let is_same =
            self.rows("SELECT ladder = ?1 FROM made_with", [&ladder], |row| row.get::<_, bool>(0))? == [true];
        let top = [String::new()];
        let paths = if is_same { paths } else { &top };
        if paths.is_empty() {
            return Ok(());
        }
        let _lock = self.lock()?;
        let mut changes = Vec::new();
        for path in paths {
            changes.extend(self.changes(vault.storage(), path, !is_same)?);
        }
        for batch in changes.chunks(BATCH) {
            self.with(|db| apply(db, vault, batch))??;
        }
        self.with(
            |db| if is_same { Ok(0) } else { db.execute("UPDATE made_with SET ladder = ?1", [ladder]) },
        )?;
        Ok(())
    }
}

/// The inner error says that the storage cannot be reached.
fn apply(db: &Connection, vault: &Vault, batch: &[Change]) -> rusqlite::Result<Result<(), String>> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    for (path, stamp) in batch {
        let Some(mut stamp) = *stamp else {
            remove(db, path)?;
            continue;
        };
        let is_open = names::is_note(path) && vault.settings.folders.may_read(path);
        let content = match is_open.then(|| vault.storage().read(path)) {
            None => Content::Closed,
            Some(Ok(None)) => {
                remove(db, path)?;
                continue;
            }
            Some(Ok(Some(bytes))) => match note::decode(bytes) {
                Some(text) => Content::Text((vault.mask)(&text)),
                None => Content::Unreadable("it is not text".to_owned()),
            },
            Some(Err(error)) if error.kind() == ErrorKind::NotConnected => {
                return transaction.commit().map(|()| Err(error.to_string()));
            }
            Some(Err(error)) => {
                // It may do better next time.
                stamp.version = None;
                Content::Unreadable(error.to_string())
            }
        };
        put(db, path, stamp, content)?;
    }
    transaction.commit().map(Ok)
}

fn put(db: &Connection, path: &str, stamp: Stamp, content: Content) -> rusqlite::Result<()> {
    let (text, flaw) = match &content {
        Content::Closed => (None, None),
        Content::Unreadable(flaw) => (None, Some(flaw)),
        Content::Text(text) => (Some(text), None),
    };
    let old: Option<(i64, bool)> = db
        .prepare_cached(
            "SELECT id, (SELECT text FROM texts WHERE file = id) IS ?2 FROM files WHERE path = ?1",
        )?
        .query_row(params![path, text], |row| Ok((row.get(0)?, row.get(1)?)))
        .optional()?;
    let (id, is_same) = match old {
        Some((id, is_same)) => {
            db.prepare_cached("UPDATE files SET version = ?2, modified_ms = ?3, flaw = ?4 WHERE id = ?1")?
                .execute(params![id, stamp.version, stamp.modified_ms, flaw])?;
            if !is_same {
                forget(db, id, text.is_none())?;
            }
            (id, is_same)
        }
        None => {
            let insert =
                "INSERT INTO files (path, stem, version, modified_ms, flaw) VALUES (?1, ?2, ?3, ?4, ?5)";
            let row = params![path, names::stem(path), stamp.version, stamp.modified_ms, flaw];
            (db.prepare_cached(insert)?.insert(row)?, false)
        }
    };
    text.filter(|_| !is_same).map_or(Ok(()), |text| learn(db, id, path, text))
}

fn learn(db: &Connection, id: i64, path: &str, text: &str) -> rusqlite::Result<()> {
    // The Markdown parser has been known to panic on odd text.
    let Ok(note) = catch_unwind(|| Note::parse(text)) else {
        return db.execute("UPDATE files SET flaw = 'it cannot be parsed' WHERE id = ?1", [id]).map(drop);
    };
    db.prepare_cached("INSERT INTO texts VALUES (?1, ?2)")?.execute(params![id, text])?;
    db.prepare_cached("UPDATE files SET marked = ?2, lacks_vectors = 1 WHERE id = ?1")?
        .execute(params![id, crate::vault::is_marked(text)])?;
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO links VALUES (?1, ?2, ?3)")?;
    for link in note.links.iter().filter(|link| !link.target.is_empty()) {
        insert.execute(params![id, link.target, names::stem(&link.target)])?;
    }
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO labels VALUES (?1, ?2, ?3)")?;
    for (name, value) in filter::labels(&note) {
        insert.execute(params![id, name, text::head(&value, 500)])?;
    }
    let own_names = [names::title(path).to_owned()].into_iter().chain(note.aliases());
    let fields =
        note.frontmatter.iter().flat_map(|frontmatter| frontmatter.fields.values()).flat_map(scalars);
    let outline = note.headings.iter().map(|heading| heading.text.clone()).chain(fields);
    let is_broken = note.frontmatter.as_ref().is_some_and(|frontmatter| frontmatter.flaw.is_some());
    let body = note.visible(text, if is_broken { 0..text.len() } else { note.body.clone() });
    let columns = [lines(own_names), lines(outline), format!("{}\n{body}", names::folder_of(path))];
    let [own_names, outline, body] = columns.map(|column| query::indexed(&column));
    db.prepare_cached("INSERT INTO words (rowid, names, outline, body) VALUES (?1, ?2, ?3, ?4)")?
        .execute(params![id, own_names, outline, body])
        .map(drop)
}

fn lines(texts: impl Iterator<Item = String>) -> String {
    texts.collect::<Vec<_>>().join("\n")
}

/// Drops what was learnt from a note's text.
fn forget(db: &Connection, id: i64, vectors_too: bool) -> rusqlite::Result<()> {
    let statements = [
        "DELETE FROM texts WHERE file = ?1",
        "DELETE FROM links WHERE file = ?1",
        "DELETE FROM labels WHERE file = ?1",
        "DELETE FROM words WHERE rowid = ?1",
        "UPDATE files SET marked = 0, lacks_vectors = 0 WHERE id = ?1",
    ];
    let vectors = vectors_too.then_some("DELETE FROM vectors WHERE file = ?1");
    statements.into_iter().chain(vectors).try_for_each(|sql| db.prepare_cached(sql)?.execute([id]).map(drop))
}

fn remove(db: &Connection, path: &str) -> rusqlite::Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM files WHERE path = ?1 RETURNING id")?;
    delete.query_row([path], |row| row.get(0)).optional()?.map_or(Ok(()), |id| forget(db, id, true))
}

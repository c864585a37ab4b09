//! The vectors of passages by one embedder, a byte to a dimension. A search reads through them and keeps none.

use std::collections::HashSet;

use rusqlite::{Transaction, TransactionBehavior, params};

use super::Index;
use crate::names::title;
use crate::note::{Note, Passage};
use crate::storage::digest;

pub(crate) struct Unembedded {
    file: i64,
    passage: i64,
    pub text: String,
}

/// What an embedder is given for a passage, after its digest. `None` if it shows nothing.
pub(crate) fn to_embed(path: &str, text: &str, note: &Note, passage: &Passage) -> Option<(i64, String)> {
    let heading = passage.heading.map_or("", |place| &note.headings[place].text);
    let shown = note.visible(text, passage.range.clone());
    let whole = format!("{}. {heading}\n{shown}", title(path));
    (!shown.trim().is_empty()).then(|| (digest(whole.bytes()), whole))
}

impl Index {
    /// Up to `limit` passages with no vector by `embedder`, those of the latest notes first.
    pub(crate) fn unembedded(
        &self,
        embedder: &str,
        shows: &dyn Fn(&str) -> bool,
        limit: usize,
    ) -> Result<Vec<Unembedded>, String> {
        self.adopt(embedder)?;
        let mut found = Vec::new();
        while found.is_empty() {
            let files = self.lacking_vectors(shows, 4 * limit)?;
            if files.is_empty() {
                break;
            }
            for (file, path) in files {
                found.extend(self.missing(file, &path)?);
                if found.len() >= limit {
                    break;
                }
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    /// Whether [`Index::unembedded`] may find anything.
    pub(crate) fn is_behind(&self, embedder: &str, shows: &dyn Fn(&str) -> bool) -> Result<bool, String> {
        let other = "SELECT embedder != ?1 AND EXISTS (SELECT 1 FROM vectors) FROM made_with";
        Ok(self.rows(other, [embedder], |row| row.get::<_, bool>(0))? == [true]
            || !self.lacking_vectors(shows, 1)?.is_empty())
    }

    /// A note's passages that have no vector. If there is none, the note is done with.
    fn missing(&self, file: i64, path: &str) -> Result<Vec<Unembedded>, String> {
        let text = self.text(path)?.unwrap_or_default();
        let note = Note::parse(&text);
        let select = "SELECT passage FROM vectors WHERE file = ?1";
        let mut stale: HashSet<i64> = self.rows(select, [file], |row| row.get(0))?.into_iter().collect();
        let (mut missing, mut seen) = (Vec::new(), HashSet::new());
        for (passage, text) in note.passages(&text).iter().filter_map(|it| to_embed(path, &text, &note, it)) {
            if seen.insert(passage) && !stale.remove(&passage) {
                missing.push(Unembedded { file, passage, text });
            }
        }
        if missing.is_empty() {
            self.finish(file, &text, &stale)?;
        }
        Ok(missing)
    }

    /// The ids and paths of up to `limit` notes that may have a passage with no vector.
    fn lacking_vectors(
        &self,
        shows: &dyn Fn(&str) -> bool,
        limit: usize,
    ) -> Result<Vec<(i64, String)>, String> {
        self.with(|db| {
            let mut select = db
                .prepare_cached("SELECT id, path FROM files WHERE lacks_vectors ORDER BY modified_ms DESC")?;
            let rows = select.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
            rows.filter(|row| row.as_ref().map_or(true, |(_, path)| shows(path))).take(limit).collect()
        })
    }

    pub(crate) fn keep_vectors(
        &self,
        embedder: &str,
        vectors: &[(Unembedded, Vec<f32>)],
    ) -> Result<(), String> {
        self.with(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let mut insert = db.prepare_cached(
                "REPLACE INTO vectors SELECT file, ?2, ?3, ?4 FROM texts, made_with WHERE file = ?1 AND embedder = ?5",
            )?;
            for (Unembedded { file, passage, .. }, vector) in vectors {
                let scale = vector.iter().fold(f32::MIN_POSITIVE, |most, part| most.max(part.abs() / 127.0));
                let bytes: Vec<u8> = vector.iter().map(|part| ((part / scale).round() as i8).cast_unsigned()).collect();
                insert.execute(params![file, passage, f64::from(scale), bytes, embedder])?;
            }
            transaction.commit()
        })
    }

    /// The note, the digest and the likeness of each passage that is at least so alike; the likest first.
    pub(crate) fn nearest(
        &self,
        embedder: &str,
        wanted: &[f32],
        least: f32,
    ) -> Result<Vec<(i64, i64, f32)>, String> {
        let select =
            "SELECT file, passage, scale, vector FROM vectors WHERE (SELECT embedder FROM made_with) = ?1";
        let mut found: Vec<(i64, i64, f32)> = self.rows(select, [embedder], |row| {
            let parts = row.get_ref(3)?.as_blob()?.iter().zip(wanted);
            let product: f32 = parts.map(|(byte, part)| f32::from(byte.cast_signed()) * part).sum();
            Ok((row.get(0)?, row.get(1)?, product * row.get::<_, f64>(2)? as f32))
        })?;
        found.retain(|(.., likeness)| *likeness >= least);
        found.sort_unstable_by(|a, b| b.2.total_cmp(&a.2).then(a.0.cmp(&b.0)));
        Ok(found)
    }

    /// Drops the vectors of any other embedder.
    fn adopt(&self, embedder: &str) -> Result<(), String> {
        if self.rows("SELECT embedder = ?1 FROM made_with", [embedder], |row| row.get::<_, bool>(0))?
            == [true]
        {
            return Ok(());
        }
        self.with(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            if db.execute("UPDATE made_with SET embedder = ?1 WHERE embedder != ?1", [embedder])? > 0 {
                db.execute_batch("DELETE FROM vectors; UPDATE files SET lacks_vectors = 1 WHERE id IN (SELECT file FROM texts)")?;
            }
            transaction.commit()
        })
    }

    /// Notes that a file has all its vectors, unless its text has changed meanwhile.
    fn finish(&self, file: i64, text: &str, stale: &HashSet<i64>) -> Result<(), String> {
        self.with(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let update = "UPDATE files SET lacks_vectors = 0 WHERE id = ?1 AND ifnull((SELECT text FROM texts WHERE file = ?1), '') = ?2";
            if db.prepare_cached(update)?.execute(params![file, text])? > 0 {
                let mut delete = db.prepare_cached("DELETE FROM vectors WHERE file = ?1 AND passage = ?2")?;
                stale.iter().try_for_each(|passage| delete.execute([file, *passage]).map(drop))?;
            }
            transaction.commit()
        })
    }
}

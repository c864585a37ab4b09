//! The vectors of one embedder, a byte to a dimension. A search reads through them and keeps none.

use rusqlite::{Result, Transaction, TransactionBehavior, params};
use talaria_protocol::{Utterance, Within};

use super::{COLUMNS, FROM_UTTERANCE, Search, WITHIN, values};

/// Of the session `s`, whose row of `search_sessions` is `known`. A setup that has yet to be indexed may make it so.
const IS_LOCAL_ONLY: &str = "(known.local_only OR EXISTS (
    SELECT 1 FROM entries later NOT INDEXED
    WHERE later.key > (SELECT entry FROM search_progress) AND later.session = s.key
    AND instr(later.entry, '\"local_only\":true')))";

impl Search {
    pub(super) fn waiting_for(&self, name: &str, local_too: bool, limit: usize) -> Result<Vec<Utterance>> {
        if !self.is_embedder(name)? {
            let transaction = self.lock()?;
            transaction
                .execute_batch("DELETE FROM vectors; UPDATE utterances SET embedded = 0 WHERE embedded")?;
            transaction.execute("UPDATE search_progress SET embedder = ?1", [name])?;
            transaction.commit()?;
        }
        self.waiting(local_too, limit)
    }

    pub(super) fn is_behind(&self, name: &str, local_too: bool) -> Result<bool> {
        Ok(!self.is_embedder(name)? || !self.waiting(local_too, 1)?.is_empty())
    }

    fn waiting(&self, local_too: bool, limit: usize) -> Result<Vec<Utterance>> {
        let select = format!(
            "SELECT {COLUMNS} FROM utterances u {FROM_UTTERANCE}
             CROSS JOIN search_sessions known ON known.session = s.key
             WHERE u.embedded = 0 AND {WITHIN} AND (?9 OR NOT {IS_LOCAL_ONLY}) ORDER BY u.entry DESC"
        );
        self.utterances(&select, values(&Within::default(), [local_too.into()]), limit)
    }

    pub(super) fn put_vectors(&self, name: &str, vectors: &[(&Utterance, Vec<f32>)]) -> Result<()> {
        // It finds nothing if the session has been deleted meanwhile.
        const KEY: &str =
            "SELECT key FROM entries WHERE session = (SELECT key FROM sessions WHERE id = ?1) AND seq = ?2";
        let transaction = self.lock()?;
        if !self.is_embedder(name)? {
            return Ok(());
        }
        for (Utterance { session, seq, .. }, vector) in vectors {
            let scale = vector.iter().fold(f32::MIN_POSITIVE, |most, part| most.max(part.abs() / 127.0));
            let bytes: Vec<u8> =
                vector.iter().map(|part| ((part / scale).round() as i8).cast_unsigned()).collect();
            transaction
                .prepare_cached(&format!(
                    "REPLACE INTO vectors SELECT entry, ?3, ?4 FROM utterances WHERE entry = ({KEY})"
                ))?
                .execute(params![session, seq.cast_signed(), f64::from(scale), bytes])?;
            transaction
                .prepare_cached(&format!("UPDATE utterances SET embedded = 1 WHERE entry = ({KEY})"))?
                .execute(params![session, seq.cast_signed()])?;
        }
        transaction.commit()
    }

    pub(super) fn likest(
        &self,
        name: &str,
        wanted: &[f32],
        within: &Within,
        limit: usize,
    ) -> Result<Vec<(Utterance, f32)>> {
        let _snapshot = self.connection.unchecked_transaction()?;
        if !self.is_embedder(name)? {
            return Ok(Vec::new());
        }
        let mut select = self.connection.prepare_cached("SELECT entry, scale, vector FROM vectors")?;
        let scored = select.query_map([], |row| {
            let parts = row.get_ref(2)?.as_blob()?.iter().zip(wanted);
            let product: f32 = parts.map(|(byte, part)| f32::from(byte.cast_signed()) * part).sum();
            Ok((row.get::<_, i64>(0)?, product * row.get::<_, f64>(1)? as f32))
        })?;
        let mut scored = scored.collect::<Result<Vec<_>>>()?;
        scored.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        let allowed = |(key, likeness)| {
            self.at(key, within).map(|found| found.map(|utterance| (utterance, likeness))).transpose()
        };
        scored.into_iter().filter_map(allowed).take(limit).collect()
    }

    fn is_embedder(&self, name: &str) -> Result<bool> {
        self.connection.query_row("SELECT embedder = ?1 FROM search_progress", [name], |row| row.get(0))
    }

    fn lock(&self) -> Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)
    }
}

//! Scores by words: notes in the whole vault, and then the passages of the best few.

use rusqlite::params;
use talaria_protocol::query;

use super::Index;

/// In memory, for each connection.
pub(super) const SCRATCH: &str =
    "CREATE VIRTUAL TABLE temp.passages USING fts5 (heading, text, content = '', tokenize = 'porter ascii')";

impl Index {
    /// The notes that match an expression of FTS5, in no order. A higher score is better.
    pub(crate) fn matches(&self, expression: &str) -> Result<Vec<(i64, f64)>, String> {
        let select = "SELECT rowid, -bm25(words, 8.0, 2.0, 1.0) FROM words WHERE words MATCH ?1";
        self.rows(select, [expression], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The places of those among `passages`, each a heading and a text, that match; the best first.
    pub(crate) fn best_of(
        &self,
        passages: impl Iterator<Item = (String, String)>,
        expression: &str,
    ) -> Result<Vec<usize>, String> {
        self.with(|db| {
            // It is rolled back, which empties the table again.
            let _scratch = db.unchecked_transaction()?;
            let mut insert =
                db.prepare_cached("INSERT INTO passages (rowid, heading, text) VALUES (?1, ?2, ?3)")?;
            for (place, (heading, text)) in (0u32..).zip(passages) {
                insert.execute(params![place, query::indexed(&heading), query::indexed(&text)])?;
            }
            let select =
                "SELECT rowid FROM passages WHERE passages MATCH ?1 ORDER BY bm25(passages, 2.0, 1.0), rowid";
            db.prepare_cached(select)?
                .query_map([expression], |row| Ok(row.get::<_, u32>(0)? as usize))?
                .collect()
        })
    }
}

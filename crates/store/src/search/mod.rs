//! Finds what was said and done, in an index that is derived from the journal.
//!
//! Appending to the journal never touches the index: whoever wants to search catches it up first, on a
//! connection of their own. The index holds terms and no text, which is read from the entries.

mod index;
mod period;
mod text;
mod vectors;

use std::path::PathBuf;

use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};
use talaria_protocol::query::Query;
use talaria_protocol::{
    Archive, ChangedFile, Found, JournalError, Order, Seq, Speaker, Utterance, Visit, Within,
};

pub(crate) use index::purge;
use text::Text;

use crate::open::BUSY_TIMEOUT;
use crate::{Store, explain};

/// Raise it when the terms of an entry change: the index is then built anew.
const FORMAT: i64 = 1;
/// Their places are stored.
const SPEAKERS: [Speaker; 3] = [Speaker::User, Speaker::Assistant, Speaker::Tool];

/// What [`utterance`] reads.
const COLUMNS: &str = "s.id, s.title, s.source, e.seq, e.at, u.speaker, u.outside, e.entry";
/// The ways from an utterance `u` to its entry and session, and from a session `s` to the others.
const FROM_UTTERANCE: &str =
    "CROSS JOIN entries e ON e.key = u.entry CROSS JOIN sessions s ON s.key = e.session";
const FROM_SESSION: &str =
    "CROSS JOIN entries e ON e.session = s.key CROSS JOIN utterances u ON u.entry = e.key";
/// Takes the first eight of [`values`].
const WITHIN: &str = "(?1 IS NULL OR s.id = ?1) AND (?2 IS NULL OR u.memory = ?2)
    AND iif(?3 IS NULL, s.source != 'review', s.source = ?3) AND (?4 >> u.speaker) & 1
    AND e.at >= ?5 AND e.at < ?6 AND NOT (s.id IS ?7 AND e.seq >= ?8)
    AND NOT EXISTS (SELECT 1 FROM withheld WHERE withheld.session = s.key)
    AND NOT EXISTS (SELECT 1 FROM search_gaps g WHERE g.session = s.key AND e.seq BETWEEN g.first AND g.last)";

struct Search {
    path: PathBuf,
    connection: Connection,
}

impl Store {
    /// About how many entries have yet to be indexed.
    pub fn search_backlog(&self) -> Result<u64, JournalError> {
        let select = "SELECT coalesce((SELECT max(key) FROM entries), 0) - iif(format = ?1, entry, 0) FROM search_progress";
        let left: i64 = self.with(|connection| connection.query_row(select, [FORMAT], |row| row.get(0)))?;
        Ok(left.max(0).cast_unsigned())
    }

    /// Whether [`Archive::unembedded`] has anything for this embedder. It changes nothing.
    pub fn lacks_vectors(&self, embedder: &str, local_too: bool) -> Result<bool, JournalError> {
        let search = self.search(true)?;
        search.told(search.is_behind(embedder, local_too))
    }

    /// Opens a second connection, so that a long search holds up no session. Without `local_too`, it
    /// shows nothing of a local-only session.
    pub fn archive(&self, local_too: bool) -> Result<Box<dyn Archive>, JournalError> {
        Ok(Box::new(self.search(local_too)?))
    }

    fn search(&self, local_too: bool) -> Result<Search, JournalError> {
        let open = || {
            let connection = Connection::open(&self.path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.execute_batch(match self.wal {
                Some(_) => "PRAGMA synchronous = NORMAL",
                None => "PRAGMA journal_mode = truncate",
            })?;
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
            connection.execute_batch(&format!(
                "CREATE TEMP VIEW withheld AS SELECT session FROM search_sessions WHERE local_only AND NOT {local_too}"
            ))?;
            connection.set_prepared_statement_cache_capacity(32);
            Ok(connection)
        };
        let connection = open().map_err(|error| explain(&self.path, &error))?;
        Ok(Search { path: self.path.clone(), connection })
    }
}

impl Archive for Search {
    fn index(&mut self) -> Result<u64, JournalError> {
        let left = index::take_in(&mut self.connection);
        self.told(left)
    }

    fn search(
        &self,
        query: &str,
        within: &Within,
        order: Order,
        limit: usize,
    ) -> Result<Found, JournalError> {
        let query = Query::parse(query);
        let utterances = self.matching(query.strict(), within, order, limit)?;
        if !utterances.is_empty() {
            return Ok(Found { utterances, partial: false });
        }
        // In the order of time, whatever has the commonest word would come first.
        let utterances = self.matching(query.loose(), within, Order::Best, limit)?;
        Ok(Found { partial: !utterances.is_empty(), utterances })
    }

    fn around(
        &self,
        session: &str,
        at: Seq,
        before: usize,
        after: usize,
        within: &Within,
    ) -> Result<Vec<Utterance>, JournalError> {
        let side = |condition: &str, limit| {
            let select = format!(
                "SELECT {COLUMNS} FROM sessions s {FROM_SESSION}
                 WHERE s.key = (SELECT key FROM sessions WHERE id = ?9 OR title = ?9) AND {WITHIN} AND {condition}"
            );
            let more = [session.to_owned().into(), number(at)];
            self.told(self.utterances(&select, values(within, more), limit))
        };
        let mut utterances = side("e.seq < ?10 ORDER BY e.seq DESC", before)?;
        utterances.reverse();
        utterances.extend(side("e.seq >= ?10 ORDER BY e.seq", after)?);
        Ok(utterances)
    }

    fn sessions(&self, within: &Within, limit: usize) -> Result<Vec<Visit>, JournalError> {
        self.told(self.visits(within, limit))
    }

    fn files(&self, within: &Within, limit: usize) -> Result<Vec<ChangedFile>, JournalError> {
        self.changed_files(within, limit)
    }

    fn unembedded(&self, name: &str, local_too: bool, limit: usize) -> Result<Vec<Utterance>, JournalError> {
        self.told(self.waiting_for(name, local_too, limit))
    }

    fn keep_vectors(&mut self, name: &str, vectors: &[(&Utterance, Vec<f32>)]) -> Result<(), JournalError> {
        self.told(self.put_vectors(name, vectors))
    }

    fn nearest(
        &self,
        name: &str,
        vector: &[f32],
        within: &Within,
        limit: usize,
    ) -> Result<Vec<(Utterance, f32)>, JournalError> {
        self.told(self.likest(name, vector, within, limit))
    }
}

impl Search {
    fn matching(
        &self,
        expression: Option<String>,
        within: &Within,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Utterance>, JournalError> {
        let Some(expression) = expression else { return Ok(Vec::new()) };
        let order = match order {
            Order::Best => "words.rank",
            Order::Newest => "e.at DESC, e.key DESC",
            Order::Oldest => "e.at, e.key",
        };
        // Only keys are sorted, so that the text of no more than `limit` matches is read.
        let select = format!(
            "SELECT u.entry FROM words CROSS JOIN utterances u ON u.entry = words.rowid {FROM_UTTERANCE}
             WHERE words MATCH ?9 AND {WITHIN} ORDER BY {order}"
        );
        let find = || {
            let _snapshot = self.connection.unchecked_transaction()?;
            let mut select = self.connection.prepare_cached(&select)?;
            let keys = select.query_map(values(within, [expression.into()]), |row| row.get(0))?;
            keys.take(limit).filter_map(|key| key.and_then(|key| self.at(key, within)).transpose()).collect()
        };
        self.told(find())
    }

    /// The utterance of the entry with this key, unless `within` leaves it out.
    fn at(&self, key: i64, within: &Within) -> rusqlite::Result<Option<Utterance>> {
        let select =
            format!("SELECT {COLUMNS} FROM utterances u {FROM_UTTERANCE} WHERE u.entry = ?9 AND {WITHIN}");
        Ok(self.utterances(&select, values(within, [key.into()]), 1)?.pop())
    }

    fn utterances(
        &self,
        select: &str,
        values: impl rusqlite::Params,
        limit: usize,
    ) -> rusqlite::Result<Vec<Utterance>> {
        self.connection.prepare_cached(select)?.query_map(values, utterance)?.take(limit).collect()
    }

    fn told<T>(&self, outcome: rusqlite::Result<T>) -> Result<T, JournalError> {
        outcome.map_err(|error| explain(&self.path, &error))
    }
}

/// The parameters of [`WITHIN`], and then `more`.
fn values<const N: usize>(within: &Within, more: [Value; N]) -> impl rusqlite::Params + use<N> {
    let is_wanted = |speaker: &Speaker| within.speakers.is_empty() || within.speakers.contains(speaker);
    let speakers: i64 =
        SPEAKERS.into_iter().filter(is_wanted).map(|speaker| 1_i64 << speaker_number(speaker)).sum();
    let (without, from) = within.without.clone().unzip();
    let values: [Value; 8] = [
        within.session.clone().into(),
        within.memory.clone().into(),
        within.source.clone().into(),
        speakers.into(),
        within.since_ms.unwrap_or(i64::MIN).into(),
        within.until_ms.unwrap_or(i64::MAX).into(),
        without.into(),
        number(from.unwrap_or(0)),
    ];
    params_from_iter(values.into_iter().chain(more))
}

fn number(seq: Seq) -> Value {
    i64::try_from(seq).unwrap_or(i64::MAX).into()
}

fn speaker_number(speaker: Speaker) -> u8 {
    SPEAKERS.iter().position(|known| *known == speaker).unwrap_or_default() as u8
}

fn utterance(row: &Row<'_>) -> rusqlite::Result<Utterance> {
    let text = Text::read(row.get_ref(7)?.as_bytes()?);
    Ok(Utterance {
        session: row.get(0)?,
        title: row.get(1)?,
        source: row.get(2)?,
        seq: row.get::<_, i64>(3)?.cast_unsigned(),
        at_ms: row.get(4)?,
        speaker: SPEAKERS.get(usize::from(row.get::<_, u8>(5)?)).copied().unwrap_or(Speaker::Tool),
        outside: row.get(6)?,
        text: text.map_or_else(|| "(this entry is damaged)".to_owned(), Text::whole),
    })
}

//! Folds the journal into the index, a batch at a time, and takes a deleted session out of it.

use std::collections::HashMap;

use rusqlite::{Connection, OptionalExtension, Params, Result, TransactionBehavior, params};
use talaria_protocol::{ENTRY_VERSION, Effect, Entry, Origin, Seq, Speaker, ToolStatus, Trust};

use super::text::Text;
use super::{FORMAT, speaker_number};

/// A batch holds the write lock for some tens of milliseconds.
const BATCH_ENTRIES: usize = 2000;
const BATCH_BYTES: usize = 2_000_000;

#[derive(PartialEq)]
struct Progress {
    format: i64,
    entry: i64,
    purges: i64,
    newest: i64,
}

/// An entry, read and split into terms before the write lock is taken.
struct Step {
    key: i64,
    session: i64,
    seq: i64,
    origin: Origin,
    entry: Entry,
    terms: Option<[String; 2]>,
}

/// How a session stands after the entries so far.
#[derive(Default)]
struct Standing {
    memory: Option<String>,
    local_only: bool,
    marked: bool,
}

/// Returns about how many entries are left.
pub fn take_in(connection: &mut Connection) -> Result<u64> {
    let began = progress(connection)?;
    let after = if began.format == FORMAT { began.entry } else { 0 };
    if began.newest <= after {
        return Ok(0);
    }
    let (steps, last) = read(connection, after)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have indexed this batch meanwhile, or deleted some of it.
    if (Progress { newest: began.newest, ..progress(&transaction)? }) == began {
        if began.format != FORMAT {
            clear(&transaction)?;
        }
        write(&transaction, steps)?;
        run(&transaction, "UPDATE search_progress SET entry = ?1", [last])?;
    }
    let left = began.newest - progress(&transaction)?.entry;
    transaction.commit()?;
    Ok(left.max(0).cast_unsigned())
}

/// Call it in the transaction that deletes the session, and before that.
pub fn purge(connection: &Connection, session: &str) -> Result<()> {
    let mut select = connection.prepare(
        "SELECT e.key, e.entry FROM entries e CROSS JOIN utterances u ON u.entry = e.key
         WHERE e.session = (SELECT key FROM sessions WHERE id = ?1) ORDER BY e.seq",
    )?;
    let mut rows = select.query([session])?;
    // The index keeps no text, so it has to be told the very terms that it was given.
    let mut knows_the_terms = progress(connection)?.format == FORMAT;
    while knows_the_terms && let Some(row) = rows.next()? {
        match Text::read(row.get_ref(1)?.as_bytes()?).map(|text| text.terms()) {
            Some([prose, work]) => {
                let delete = "INSERT INTO words (words, rowid, prose, work) VALUES ('delete', ?1, ?2, ?3)";
                run(connection, delete, params![row.get::<_, i64>(0)?, prose, work])?;
            }
            None => knows_the_terms = false,
        }
    }
    drop(rows);
    if !knows_the_terms {
        clear(connection)?;
    }
    // The keys of the newest entries are used again once they are gone.
    let rewind = "UPDATE search_progress SET purges = purges + 1, entry = min(entry, coalesce((
        SELECT key FROM entries WHERE session IS NOT (SELECT key FROM sessions WHERE id = ?1)
        ORDER BY key DESC LIMIT 1), 0))";
    run(connection, rewind, [session])
}

fn clear(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "INSERT INTO words (words) VALUES ('delete-all');
         DELETE FROM utterances; DELETE FROM written; DELETE FROM search_gaps; DELETE FROM search_sessions;
         UPDATE search_progress SET format = {FORMAT}, entry = 0"
    ))
}

fn progress(connection: &Connection) -> Result<Progress> {
    let select =
        "SELECT format, entry, purges, coalesce((SELECT max(key) FROM entries), 0) FROM search_progress";
    connection.prepare_cached(select)?.query_row([], |row| {
        Ok(Progress { format: row.get(0)?, entry: row.get(1)?, purges: row.get(2)?, newest: row.get(3)? })
    })
}

/// The next batch, and the key at which it ends.
fn read(connection: &Connection, after: i64) -> Result<(Vec<Step>, i64)> {
    let select = "SELECT key, session, seq, version, origin, entry FROM entries WHERE key > ?1 ORDER BY key";
    let mut select = connection.prepare_cached(select)?;
    let mut rows = select.query([after])?;
    let (mut steps, mut last, mut bytes) = (Vec::new(), after, 0);
    while steps.len() < BATCH_ENTRIES
        && bytes < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        let (origin, entry) = (row.get_ref(4)?.as_bytes()?, row.get_ref(5)?.as_bytes()?);
        (last, bytes) = (row.get(0)?, bytes + entry.len());
        let is_known = row.get::<_, u32>(3)? <= ENTRY_VERSION;
        let (origin, entry) = match (serde_json::from_slice(origin), serde_json::from_slice(entry)) {
            (Ok(origin), Ok(entry)) if is_known => (origin, entry),
            // It may have been a mark. One damaged entry must not hide the others.
            _ => (
                Origin { trust: Trust::Outside, door: String::new(), source: None },
                Entry::Marked { source: String::new(), links: Vec::new() },
            ),
        };
        let terms = Text::of(&entry).map(|text| text.terms());
        steps.push(Step { key: last, session: row.get(1)?, seq: row.get(2)?, origin, entry, terms });
    }
    Ok((steps, last))
}

fn write(connection: &Connection, steps: Vec<Step>) -> Result<()> {
    let mut sessions = HashMap::new();
    for step in &steps {
        let standing = match sessions.entry(step.session) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => {
                new.insert(Standing::load(connection, step.session)?)
            }
        };
        standing.follow(step);
        note_work(connection, step)?;
        if let Some([prose, _]) = &step.terms {
            let (speaker, is_the_owners) = speaker(step);
            let embedded = (!prose.is_empty() && speaker != Speaker::Tool).then_some(false);
            let outside = standing.marked && !is_the_owners;
            let values = params![step.key, speaker_number(speaker), outside, standing.memory, embedded];
            run(connection, "INSERT INTO utterances VALUES (?1, ?2, ?3, ?4, ?5)", values)?;
        }
    }
    for (session, Standing { memory, local_only, marked }) in sessions {
        let values = params![session, memory, local_only, marked];
        run(connection, "REPLACE INTO search_sessions VALUES (?1, ?2, ?3, ?4)", values)?;
    }
    // These go last and together, since other statements make FTS5 write out what it has gathered.
    for Step { key, terms, .. } in steps {
        if let Some([prose, work]) = terms {
            run(
                connection,
                "INSERT INTO words (rowid, prose, work) VALUES (?1, ?2, ?3)",
                params![key, prose, work],
            )?;
        }
    }
    Ok(())
}

/// Who it is from, and whether it is the owner's own words.
fn speaker(Step { entry, origin, .. }: &Step) -> (Speaker, bool) {
    match (entry, origin.source.as_deref()) {
        (Entry::Input { .. }, None) => (Speaker::User, origin.trust == Trust::Owner),
        (Entry::Input { .. }, Some(source)) if source != "tool" => (Speaker::User, false),
        (Entry::Reply(_), _) => (Speaker::Assistant, false),
        _ => (Speaker::Tool, false),
    }
}

/// Notes the files that calls wrote, and the turns that were taken back.
fn note_work(connection: &Connection, Step { key, session, seq, entry, .. }: &Step) -> Result<()> {
    let add_gap = |first: Seq, is_undo: bool| {
        let values = params![session, first.cast_signed(), seq, is_undo];
        run(connection, "INSERT INTO search_gaps VALUES (?1, ?2, ?3, ?4)", values)
    };
    match entry {
        Entry::ToolStarted { call, effects, .. } => effects.iter().try_for_each(|effect| {
            let Effect::Write { path } = effect else { return Ok(()) };
            let values = params![session, call, path.to_string_lossy()];
            run(connection, "INSERT INTO written VALUES (?1, NULL, ?2, ?3)", values)
        }),
        Entry::ToolFinished { call, result, .. } if result.status == ToolStatus::Ok => {
            let update = "UPDATE written SET entry = ?3 WHERE session = ?1 AND entry IS NULL AND call = ?2";
            run(connection, update, params![session, call, key])
        }
        Entry::ToolFinished { call, .. } => {
            let delete = "DELETE FROM written WHERE session = ?1 AND entry IS NULL AND call = ?2";
            run(connection, delete, params![session, call])
        }
        Entry::Rewound { turn } => add_gap(*turn, false),
        Entry::Undone { turn, .. } => add_gap(*turn, true),
        Entry::Redone { .. } => {
            let delete = "DELETE FROM search_gaps WHERE session = ?1
                AND last = (SELECT max(last) FROM search_gaps WHERE session = ?1 AND is_undo)";
            run(connection, delete, [session])
        }
        _ => Ok(()),
    }
}

impl Standing {
    fn load(connection: &Connection, session: i64) -> Result<Self> {
        let select = "SELECT memory, local_only, marked FROM search_sessions WHERE session = ?1";
        let known = connection.prepare_cached(select)?.query_row([session], |row| {
            Ok(Self { memory: row.get(0)?, local_only: row.get(1)?, marked: row.get(2)? })
        });
        Ok(known.optional()?.unwrap_or_default())
    }

    fn follow(&mut self, step: &Step) {
        match &step.entry {
            Entry::Setup(setup) => {
                self.memory.clone_from(&setup.role.memory);
                self.local_only |= setup.model.local_only;
            }
            Entry::Input { .. } => self.marked |= step.origin.trust != Trust::Owner,
            Entry::Marked { .. } => self.marked = true,
            Entry::Trusted => self.marked = false,
            // What it inherits is not in its own entries, so the worst is assumed.
            Entry::Forked { .. } => (self.marked, self.local_only) = (true, true),
            _ => {}
        }
    }
}

fn run(connection: &Connection, sql: &str, values: impl Params) -> Result<()> {
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

//! What models have cost: a row for each reply, written with the entry that it comes from.

use rusqlite::{Connection, Row, params, params_from_iter, types::Value};
use talaria_protocol::{
    Charge, Entry, Group, JournalError, Ledger, Record, Scope, SessionInfo, Spent, Task, Usage,
};

use crate::Store;

// `total` works in floating point, so no count that a server makes up can overflow it.
const SUMS: &str = "count(*), total(input), total(cached), total(cache_write), total(output), \
                    total(usd), count(*) - count(usd), total(estimated)";

impl Store {
    /// Counts a reply that belongs to no session.
    pub fn charge(&self, at_ms: i64, source: &str, charge: &Charge) -> Result<(), JournalError> {
        self.with(|connection| insert(connection, ("", source, 0, at_ms), charge))
    }

    fn sums(
        &self,
        scope: Scope<'_>,
        name: &str,
        grouping: &str,
    ) -> Result<Vec<(String, Spent)>, JournalError> {
        let (condition, values): (_, Vec<Value>) = match scope {
            Scope::Session(id) => return self.sums(Scope::SessionFrom(id, 0), name, grouping),
            Scope::SessionFrom(id, seq) => {
                ("session = ?1 AND seq >= ?2", vec![id.to_owned().into(), seq.cast_signed().into()])
            }
            Scope::Between(start, end) => ("at >= ?1 AND at < ?2", vec![start.into(), end.into()]),
            Scope::SourceBetween(source, start, end) => (
                "at >= ?1 AND at < ?2 AND (source = ?3 OR instr(source, ?3 || ':') = 1)",
                vec![start.into(), end.into(), source.to_owned().into()],
            ),
        };
        self.with(|connection| {
            connection
                .prepare_cached(&format!("SELECT {name}, {SUMS} FROM charges WHERE {condition} {grouping}"))?
                .query_map(params_from_iter(values), |row| Ok((row.get(0)?, spent(row)?)))?
                .collect()
        })
    }
}

impl Ledger for Store {
    fn total(&self, scope: Scope<'_>) -> Result<Spent, JournalError> {
        Ok(self.sums(scope, "''", "")?.pop().unwrap_or_default().1)
    }

    fn breakdown(&self, scope: Scope<'_>, group: Group) -> Result<Vec<(String, Spent)>, JournalError> {
        let name = match group {
            Group::Model => "model || ' (' || provider || ')'",
            Group::Session => "session",
            Group::Source => "source",
            Group::Task => "task",
        };
        self.sums(scope, name, "GROUP BY 1 ORDER BY total(input) + total(output) DESC, 1")
    }
}

pub(crate) fn count(connection: &Connection, session: &SessionInfo, record: &Record) -> rusqlite::Result<()> {
    let place = (session.id.as_str(), session.source.as_str(), record.seq.cast_signed(), record.at_ms);
    match &record.entry {
        // The same charge is an entry of its parent's, or of the session that was forked.
        _ if matches!(record.origin.source.as_deref(), Some("subagent" | "copy")) => Ok(()),
        Entry::Reply(reply) if !reply.is_the_agents() => {
            insert(connection, place, &Charge::of(Task::Chat, reply))
        }
        Entry::Charged(charge) => insert(connection, place, charge),
        _ => Ok(()),
    }
}

fn insert(
    connection: &Connection,
    (session, source, seq, at_ms): (&str, &str, i64, i64),
    Charge { task, provider, model, usage, estimated, cost_usd }: &Charge,
) -> rusqlite::Result<()> {
    let [input, cached, cache_write, output] =
        [usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens, usage.output_tokens]
            .map(|tokens| i64::try_from(tokens).unwrap_or(i64::MAX));
    let task = task.name();
    connection
        .prepare_cached("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(params![
            at_ms,
            session,
            seq,
            source,
            task,
            provider,
            model,
            input,
            cached,
            cache_write,
            output,
            estimated,
            cost_usd
        ])
        .map(drop)
}

fn spent(row: &Row<'_>) -> rusqlite::Result<Spent> {
    let count = |column: usize| row.get::<_, f64>(column).map(|sum| sum as u64);
    Ok(Spent {
        requests: count(1)?,
        usage: Usage {
            input_tokens: count(2)?,
            cached_tokens: count(3)?,
            cache_write_tokens: count(4)?,
            output_tokens: count(5)?,
        },
        known_cost_usd: row.get(6)?,
        unpriced_requests: count(7)?,
        estimated_requests: count(8)?,
    })
}

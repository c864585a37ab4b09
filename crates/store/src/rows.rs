//! The books of rows that the gateway and the scheduler keep.

use async_trait::async_trait;
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use talaria_protocol::{Journal, JournalError, Row, RowFilter, RowWrite, Rows};

use crate::Store;

const SELECT: &str = "SELECT key, grp, open, at, value FROM rows";
const INSERT: &str = "INSERT INTO rows (book, key, grp, open, at, value) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";

#[async_trait]
impl Rows for Store {
    fn row(&self, book: &str, key: &str) -> Result<Option<Row>, JournalError> {
        self.with(|connection| find(connection, book, key))
    }

    fn rows(&self, book: &str, filter: RowFilter<'_>) -> Result<Vec<Row>, JournalError> {
        let group = if filter.group.is_some() { "grp = ?2" } else { "?2 IS NULL" };
        // Open rows are few, however long a group's past is.
        let (index, open) = if filter.only_open { ("INDEXED BY open_rows", "AND open") } else { ("", "") };
        let order = if filter.newest_first { "DESC" } else { "" };
        let query =
            format!("{SELECT} {index} WHERE book = ?1 AND {group} {open} ORDER BY place {order} LIMIT ?3");
        let values = params![book, filter.group, filter.limit.map_or(-1, i64::from)];
        self.with(|connection| connection.prepare_cached(&query)?.query_map(values, read)?.collect())
    }

    fn write(&self, writes: &[RowWrite<'_>]) -> Result<bool, JournalError> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for write in writes {
                if !apply(&transaction, *write)? {
                    return Ok(false);
                }
            }
            transaction.commit().map(|()| true)
        })
    }

    fn prune(&self, book: &str, at_ms: i64, keep: u32) -> Result<(), JournalError> {
        let delete = "DELETE FROM rows WHERE place IN (
            SELECT place FROM (
                SELECT place, at, row_number() OVER (PARTITION BY grp ORDER BY place DESC) AS age
                FROM rows WHERE book = ?1 AND NOT open
            ) WHERE at < ?2 AND age > ?3)";
        self.with(|connection| connection.execute(delete, params![book, at_ms, keep]).map(drop))
    }

    async fn flush(&self) -> Result<(), JournalError> {
        self.sync().await
    }

    fn revision(&self) -> Result<i64, JournalError> {
        self.with(|connection| {
            connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))
        })
    }
}

fn apply(connection: &Connection, write: RowWrite<'_>) -> rusqlite::Result<bool> {
    let insert = |book: &str, row: &Row, conflict: &str| {
        let values = params![book, row.key, row.group, row.open, row.at_ms, row.value.to_string()];
        Ok(connection.prepare_cached(&format!("{INSERT} ON CONFLICT DO {conflict}"))?.execute(values)? == 1)
    };
    let put = |book, row| insert(book, row, "UPDATE SET grp = ?3, open = ?4, at = ?5, value = ?6");
    match write {
        RowWrite::Insert(book, row) => insert(book, row, "NOTHING"),
        RowWrite::Put(book, row) => put(book, row),
        RowWrite::Swap { book, old, new } => {
            Ok(find(connection, book, &new.key)?.is_some_and(|row| row.value == *old) && put(book, new)?)
        }
        RowWrite::Delete(book, key) => {
            let mut delete = connection.prepare_cached("DELETE FROM rows WHERE book = ?1 AND key = ?2")?;
            delete.execute([book, key]).map(|_| true)
        }
    }
}

fn find(connection: &Connection, book: &str, key: &str) -> rusqlite::Result<Option<Row>> {
    let mut select = connection.prepare_cached(&format!("{SELECT} WHERE book = ?1 AND key = ?2"))?;
    select.query_row([book, key], read).optional()
}

fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    let value = serde_json::from_str(&row.get::<_, String>(4)?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(4, Type::Text, error.into()))?;
    Ok(Row { key: row.get(0)?, group: row.get(1)?, open: row.get(2)?, at_ms: row.get(3)?, value })
}

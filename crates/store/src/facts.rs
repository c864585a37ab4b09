//! Shared facts, and the alerts that their changes raise.

use rusqlite::{OptionalExtension, TransactionBehavior, params};
use serde_json::Value;
use talaria_protocol::{Alert, Facts, JournalError};

use crate::Store;

const SELECT: &str = "SELECT value FROM facts WHERE key = ?1";

/// A fact can always be learnt again, so one that is damaged counts as unknown.
fn parse(json: Option<String>) -> Option<Value> {
    serde_json::from_str(&json?).ok()
}

impl Facts for Store {
    fn get(&self, key: &str) -> Result<Option<Value>, JournalError> {
        self.with(|connection| {
            connection.prepare_cached(SELECT)?.query_row([key], |row| row.get(0)).optional()
        })
        .map(parse)
    }

    fn all(&self, prefix: &str) -> Result<Vec<Value>, JournalError> {
        self.with(|connection| {
            let mut select = connection.prepare_cached(
                "SELECT value FROM facts WHERE key >= ?1 AND key < ?1 || char(1114111) ORDER BY key",
            )?;
            select.query_map([prefix], |row| row.get(0).map(parse))?.filter_map(Result::transpose).collect()
        })
    }

    fn swap(
        &self,
        key: &str,
        old: Option<&Value>,
        new: Option<&Value>,
        alert: Option<&str>,
    ) -> Result<bool, JournalError> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if parse(transaction.prepare_cached(SELECT)?.query_row([key], |row| row.get(0)).optional()?)
                .as_ref()
                != old
            {
                return Ok(false);
            }
            match new {
                Some(new) => transaction
                    .execute("REPLACE INTO facts VALUES (?1, ?2)", params![key, new.to_string()])?,
                None => transaction.execute("DELETE FROM facts WHERE key = ?1", [key])?,
            };
            if let Some(text) = alert {
                transaction.execute(
                    "INSERT INTO alerts (at, text) VALUES (CAST(unixepoch('subsec') * 1000 AS INTEGER), ?1)",
                    [text],
                )?;
            }
            transaction.commit().map(|()| true)
        })
    }
}

impl Store {
    /// The newest alerts, newest first.
    pub fn alerts(&self, limit: u32) -> Result<Vec<Alert>, JournalError> {
        self.with(|connection| {
            let mut select = connection.prepare("SELECT at, text FROM alerts ORDER BY key DESC LIMIT ?1")?;
            select.query_map([limit], |row| Ok(Alert { at_ms: row.get(0)?, text: row.get(1)? }))?.collect()
        })
    }

    /// The alerts after the one numbered `key`, oldest first, with their numbers. Of many, the newest 1,000.
    pub fn alerts_after(&self, key: i64) -> Result<Vec<(i64, Alert)>, JournalError> {
        let query =
            "SELECT * FROM (SELECT key, at, text FROM alerts WHERE key > ?1 ORDER BY key DESC LIMIT 1000)
            ORDER BY key";
        self.with(|connection| {
            let mut select = connection.prepare_cached(query)?;
            select
                .query_map([key], |row| Ok((row.get(0)?, Alert { at_ms: row.get(1)?, text: row.get(2)? })))?
                .collect()
        })
    }
}

//! Finds damage in the database, and mends what can be derived again.

use rusqlite::ErrorCode;
use talaria_protocol::JournalError;

use crate::Store;

impl Store {
    /// The first few things that SQLite finds wrong. It reads the whole file.
    pub fn faults(&self) -> Result<Vec<String>, JournalError> {
        self.with(|connection| {
            let found = connection.prepare("PRAGMA integrity_check(10)").and_then(|mut check| {
                check.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
            });
            match found {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                    Ok(vec![error.to_string()])
                }
                found => Ok(found?.into_iter().filter(|fault| fault != "ok").collect()),
            }
        })
    }

    /// Builds the tables' indexes anew, and empties the search index, which then catches up from the start.
    pub fn rebuild_indexes(&self) -> Result<(), JournalError> {
        self.with(|connection| {
            let transaction = connection.transaction()?;
            transaction.execute_batch(
                "REINDEX; INSERT INTO words (words) VALUES ('delete-all');
                 UPDATE search_progress SET format = 0, purges = purges + 1",
            )?;
            transaction.commit()
        })
    }
}

//! The chats that have a name: from the config, or because someone who may speak has written in them.

use serde_json::json;
use talaria_protocol::{Address, JournalError, Row, RowFilter, RowWrite, Rows};

use crate::settings::View;

const BOOK: &str = "known_chats";

/// Each name with its chat, the config's first.
pub fn all(view: &View, rows: &dyn Rows) -> Result<Vec<(String, Address)>, JournalError> {
    let heard = rows.rows(BOOK, RowFilter::default())?.into_iter();
    let heard = heard.filter_map(|row| serde_json::from_value(row.value).ok());
    Ok(view.named().map(|(name, chat)| (name.to_owned(), chat.clone())).chain(heard).collect())
}

pub(crate) fn remember(rows: &dyn Rows, name: &str, chat: &Address, at_ms: i64) -> Result<(), JournalError> {
    let chat = Address { thread: None, ..chat.clone() };
    let row = Row { key: chat.to_string(), group: chat.platform.clone(), open: false, at_ms, value: json!([name, chat]) };
    if rows.row(BOOK, &row.key)?.is_none_or(|known| known.value != row.value) {
        rows.write(&[RowWrite::Put(BOOK, &row)])?;
    }
    Ok(())
}

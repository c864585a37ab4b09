//! What of a session goes into a copy of it.

use crate::{Entry, Record};

/// The source of entries whose cost is another session's, which the ledger passes over.
const COPY: &str = "copy";

/// The conversation and its marks, without any work that the copy would take up a second time.
pub fn copied(mut records: Vec<Record>) -> Vec<Record> {
    let open = records.iter().fold(None, |open, record| match record.entry {
        Entry::Input { .. } => open.or(Some(record.seq)),
        Entry::Ended(_) | Entry::Rewound { .. } => None,
        _ => open,
    });
    records.retain(|record| match &record.entry {
        _ if open.is_some_and(|open| record.seq >= open) => false,
        Entry::Relayed { .. } | Entry::Kept { .. } | Entry::Charged(_) | Entry::Forked { .. } => false,
        Entry::Undone { .. } | Entry::Redone { .. } | Entry::Restored => false,
        // A yes for the session was for that one alone.
        Entry::Asked { .. } | Entry::Answered { .. } => false,
        // Only a relayed call's id has a slash.
        Entry::ToolStarted { call, .. } | Entry::ToolFinished { call, .. } => !call.contains('/'),
        _ => true,
    });
    for record in records.iter_mut().filter(|record| matches!(record.entry, Entry::Reply(_))) {
        record.origin.source = Some(COPY.to_owned());
    }
    records
}

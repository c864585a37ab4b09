//! Lets sessions with the same tools share one copy of their schemas, which would be most of a short one's memory.

use std::sync::{Arc, Mutex, PoisonError};

use talaria_protocol::{ToolSchema, tokens};

const KEPT: usize = 8;

/// The latest lists, each with its size in tokens.
static LISTS: Mutex<Vec<(Arc<[ToolSchema]>, u64)>> = Mutex::new(Vec::new());

pub(super) fn tools(own: Vec<ToolSchema>) -> (Arc<[ToolSchema]>, u64) {
    let mut lists = LISTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = lists.iter().find(|(tools, _)| **tools == *own) {
        return known.clone();
    }
    let size = tokens::of_prefix("", &own);
    let new = (Arc::from(own), size);
    lists.insert(0, new.clone());
    lists.truncate(KEPT);
    new
}

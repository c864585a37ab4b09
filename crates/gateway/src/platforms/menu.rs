//! The commands that a platform offers when someone types a slash. All others work as text.

use crate::chats::Line;

pub const MENU: &[(&str, &str)] = &[
    ("new", "Start a fresh conversation"),
    ("stop", "Stop the work in progress"),
    ("status", "Show the state of this conversation"),
    ("model", "Show or change the model"),
    ("retry", "Answer the last message again"),
    ("undo", "Take back the last turn"),
    ("help", "List all commands"),
];

/// Reads `!new` as `/new`, where a client keeps what starts with a slash for itself.
pub fn as_command(text: &str) -> String {
    match text.strip_prefix('!') {
        Some(line) if Line::of(text).is_some() => format!("/{line}"),
        _ => text.into(),
    }
}

//! The commands that a platform offers when someone types a slash. All others work as text.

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
    let known = |word: &str| {
        ["approve", "deny", "sethome"].contains(&word) || MENU.iter().any(|(name, _)| *name == word)
    };
    match text.strip_prefix('!') {
        Some(line) if line.split(' ').next().is_some_and(known) => format!("/{line}"),
        _ => text.into(),
    }
}

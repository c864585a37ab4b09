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

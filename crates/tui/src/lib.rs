//! Internal to Talaria: the terminal chat. Not a public API.
//!
//! [`run`] only sends `Op`s and renders `Event`s. Text from a model or a tool never reaches the
//! terminal as a control sequence, by it or by [`render_markdown`].

mod blocks;
mod chat;
mod commands;
mod compose;
mod editor;
mod history;
mod line;
mod markdown;
mod question;
mod relayed;
mod replay;
mod screen;
mod terminal;
mod wrap;

use std::path::PathBuf;

use talaria_protocol::{BusyInput, Image, ToolProgress};

// For the tests, which put an emulator in the terminal's place.
#[doc(hidden)]
pub use chat::{Chat, Flow};
pub use line::{reveal, sanitize};
pub use markdown::plain_text;
pub use relayed::Relayed;
pub use terminal::run;

#[derive(Clone, Default)]
pub struct Options {
    /// Where sent messages are kept for the Up key; without it, they last for this run.
    pub history_file: Option<PathBuf>,
    /// Whether to use colours and text attributes.
    pub color: bool,
    /// Whether to print the model's reasoning.
    pub show_reasoning: bool,
    /// Whether a reply is shown only once it is whole.
    pub waits_for_reply: bool,
    pub tool_progress: ToolProgress,
    pub busy_input: BusyInput,
    /// The profile that a suggested command must name.
    pub profile: Option<String>,
    /// The URL that such a command must name, if the agent is on another machine.
    pub remote: Option<String>,
    /// Sent with the first message.
    pub images: Vec<Image>,
    /// The shell command that `/prompt` opens a file with.
    pub editor: String,
    pub apart: Option<Apart>,
    pub hindrance: Option<Hindrance>,
}

/// Why the chat of this session must not be left for a [`Sequel`] now.
pub type Hindrance = std::sync::Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Gives the program's own command line for a slash command that needs the terminal to itself. It takes the
/// command's name, its argument, and whether the agent has a command of that name.
pub type Apart = fn(&str, &str, bool) -> Option<Vec<String>>;

/// What the user has left a chat for. Each names the session, which is stored only if something was said in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sequel {
    Reload { session: String },
    Handoff { session: String, target: String },
    Run { session: String, words: Vec<String> },
}

/// `markdown` as lines of at most `width` columns (taken as 8 if less), each ending in a newline.
pub fn render_markdown(markdown: &str, width: usize, color: bool) -> String {
    let mut out = String::new();
    for row in markdown::Markdown::render(markdown, width.max(8), color) {
        row.paint(color, &mut out);
        out.push('\n');
    }
    out
}

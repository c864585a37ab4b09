//! Tells slash commands from messages, and completes their names.

use std::path::Path;

use talaria_protocol::CommandHelp;

/// The commands that the terminal runs itself; all others are the agent's.
const OWN: [(&str, &str); 3] = [("clear", "Clear the screen"), ("quit", "Leave"), ("exit", "Leave")];
/// So are these, unless a skill or the like has the name. Each has its arguments.
const SPARE: [(&str, &str, &str); 10] = [
    ("image", "PATH", "Attach a picture to the next message"),
    ("paste", "", "Attach the picture on the clipboard"),
    ("prompt", "[TEXT]", "Write a message in your editor"),
    ("compose", "[TEXT]", "The same as /prompt"),
    ("copy", "", "Copy the last answer to the clipboard"),
    ("redraw", "", "Draw the screen again"),
    ("busy", "[steer|queue|interrupt]", "Choose what a message does to a running turn"),
    ("verbose", "[off|new|all]", "Choose which tool calls are shown"),
    ("reload", "", "Read config.yaml and .env again"),
    ("handoff", "PLATFORM", "Leave, and go on in that platform's home channel"),
];

/// Shown after the agent's own help.
pub const HELP: &str = "\
In the terminal, `/clear` clears the screen, and `/quit` or `/exit` leaves.
`/image PATH` or `/paste` attaches a picture, and `/prompt` opens your editor.
`/copy` copies the last answer, and `/redraw` draws the screen again.
`/busy` and `/verbose` set how the chat behaves, `/reload` reads the config again, and `/handoff` moves to a chat app.

| Key | Does |
|---|---|
| Enter | Send; during a turn, steer it |
| Alt-Enter, Shift-Enter, Ctrl-J | New line (so does Enter after a backslash) |
| Esc, Ctrl-C | Stop the turn; when idle, Ctrl-C clears the input |
| Ctrl-D, Ctrl-C twice | Leave |
| Tab | Complete a command |
| Up, Down, Ctrl-R | History; Ctrl-R finds what you have typed |
| Ctrl-A E B F K U W Y T, Alt-B F D | Edit, as in a shell |
";

pub struct Commands {
    all: Vec<CommandHelp>,
    /// Where the terminal's own begin.
    first_own: usize,
}

impl Commands {
    pub fn new(mut all: Vec<CommandHelp>) -> Commands {
        all.retain(|command| OWN.iter().all(|(name, _)| command.name != *name));
        let first_own = all.len();
        for (name, arguments, about) in SPARE.into_iter().chain(OWN.map(|(name, about)| (name, "", about))) {
            if all.iter().all(|command| command.name != name) {
                all.push(CommandHelp { name: name.into(), arguments: arguments.into(), about: about.into() });
            }
        }
        Commands { all, first_own }
    }

    pub fn is_own(&self, name: &str) -> bool {
        self.all[self.first_own..].iter().any(|command| command.name == name)
    }

    /// The command that `line` names, or `None` for a message, such as one that starts with a path.
    /// A misspelt name counts as a command, so that the agent can say so.
    pub fn name<'a>(&self, line: &'a str) -> Option<&'a str> {
        let word = line.split(char::is_whitespace).next()?;
        let name = word.strip_prefix('/')?;
        let plausible =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        (self.knows(name) || (plausible && !Path::new(word).exists())).then_some(name)
    }

    pub fn knows(&self, name: &str) -> bool {
        self.all.iter().any(|command| command.name == name)
    }

    /// The commands that `typed` could become, an exact match first.
    pub fn completions(&self, typed: &str) -> Vec<&CommandHelp> {
        let Some(start) = typed.strip_prefix('/') else { return Vec::new() };
        let mut found: Vec<_> = self.all.iter().filter(|command| command.name.starts_with(start)).collect();
        found.sort_by_key(|command| command.name != start);
        found
    }
}

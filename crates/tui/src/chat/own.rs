//! Runs the commands that need this terminal or this machine, and hands the others to the agent.

use talaria_protocol::{Image, Level, Op};

use super::{Block, Chat, Flow};
use crate::blocks;
use crate::line::sanitize;

impl Chat {
    pub(super) fn command(&mut self, name: &str) -> Flow {
        let line = self.submit();
        let argument = line.split_once(char::is_whitespace).map_or("", |(_, rest)| rest.trim());
        match if self.commands.is_own(name) { name } else { "" } {
            "quit" | "exit" => return Flow::Quit,
            "clear" => self.clear(),
            "redraw" => {
                let rows = self.screen.clear();
                let hidden = rows.len().saturating_sub(self.height);
                self.finished.splice(..0, rows.into_iter().skip(hidden));
            }
            "image" if argument.is_empty() => self.notice(Level::Warning, "Name the file: /image PATH"),
            "image" => return Flow::Attach { typed: argument.to_owned(), attached: self.images.len() },
            "prompt" | "compose" => return Flow::Compose(argument.to_owned()),
            "copy" => return self.copy(argument),
            _ => {
                self.help_asked |= name == "help";
                self.print(Block::Apart, blocks::message(&line, false, None, self.width));
                self.echoed = Some(line.trim().to_owned());
                self.ops.push(Op::Command { line });
            }
        }
        Flow::Continue
    }

    /// Takes the outcome of [`Flow::Attach`]. What followed the path begins the message.
    pub fn attach(&mut self, outcome: Result<(Image, String), String>) {
        match outcome {
            Ok((image, rest)) => {
                self.images.push(image);
                self.editor.set(&rest);
            }
            Err(complaint) => self.notice(Level::Error, &complaint),
        }
    }

    /// Takes the outcome of [`Flow::Compose`]. It is a message, never a command or an answer.
    pub fn composed(&mut self, outcome: Result<String, String>) {
        match outcome {
            Ok(text) => {
                self.editor.set(text.trim_end());
                if self.editor.text().trim().is_empty() {
                    self.notice(Level::Info, "Nothing was written, so nothing is sent.");
                } else if self.check_length() {
                    self.send();
                }
            }
            Err(complaint) => self.notice(Level::Error, &format!("Not sent: {complaint}")),
        }
    }

    fn copy(&mut self, argument: &str) -> Flow {
        if !argument.is_empty() {
            self.notice(Level::Warning, "/copy takes no argument; it copies the last answer.");
        } else if self.session.answer.is_empty() {
            self.notice(Level::Warning, "There is no answer to copy yet.");
        } else {
            self.notice(Level::Info, "The last answer is on the clipboard, if the terminal allows OSC 52.");
            // It may be pasted into a terminal.
            return Flow::Copy(sanitize(&self.session.answer));
        }
        Flow::Continue
    }

    pub(super) fn clear(&mut self) {
        self.screen.clear();
        self.last_block = None;
    }
}

//! Runs the commands that need this terminal or this machine, and hands the others to the agent.

use talaria_protocol::{BusyInput, Image, Level, Op, ToolProgress};

use super::{Block, Chat, Flow};
use crate::line::sanitize;
use crate::{Sequel, blocks};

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
            "paste" => return Flow::Attach { typed: String::new(), attached: self.images.len() },
            "busy" => self.choose_busy_input(argument),
            "verbose" => self.choose_tool_progress(argument),
            "handoff" if argument.is_empty() => {
                self.notice(Level::Warning, "Name the platform: /handoff telegram")
            }
            "reload" => return self.quit_for(Sequel::Reload { session: self.session.id.clone() }),
            "handoff" => {
                let (session, target) = (self.session.id.clone(), argument.to_owned());
                return self.quit_for(Sequel::Handoff { session, target });
            }
            "prompt" | "compose" => return Flow::Compose(argument.to_owned()),
            "copy" => return self.copy(argument),
            _ if let Some(words) =
                self.apart.and_then(|apart| apart(name, argument, self.commands.knows(name))) =>
            {
                return self.quit_for(Sequel::Run { session: self.session.id.clone(), words });
            }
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

    fn choose_busy_input(&mut self, argument: &str) {
        self.busy_input = match argument.to_lowercase().as_str() {
            "" | "status" => self.busy_input,
            "steer" => BusyInput::Steer,
            "queue" => BusyInput::Queue,
            "interrupt" => BusyInput::Interrupt,
            _ => return self.notice(Level::Warning, "Use /busy with steer, queue or interrupt."),
        };
        let does = match self.busy_input {
            BusyInput::Steer => "steers it",
            BusyInput::Queue => "waits for its end",
            BusyInput::Interrupt => "stops it",
        };
        self.notice(
            Level::Info,
            &format!("During a turn, a message {does}. The default is display.busy_input_mode."),
        );
    }

    fn choose_tool_progress(&mut self, argument: &str) {
        let shown;
        (self.tool_progress, shown) = match (argument.to_lowercase().as_str(), self.tool_progress) {
            ("off", _) | ("", ToolProgress::All) => (ToolProgress::Off, "only if they fail"),
            ("new", _) | ("", ToolProgress::Off) => (ToolProgress::New, "when the tool changes"),
            ("all" | "verbose", _) | ("", ToolProgress::New) => (ToolProgress::All, "always"),
            _ => return self.notice(Level::Warning, "Use /verbose with off, new or all."),
        };
        self.notice(Level::Info, &format!("Calls are shown {shown}. The default is display.tool_progress."));
    }

    fn quit_for(&mut self, sequel: Sequel) -> Flow {
        if self.remote.is_some() {
            self.notice(Level::Warning, "That works only in a chat on the agent's own machine.");
        } else if self.work.since.is_some() {
            self.notice(Level::Warning, "A turn is running; wait for it, or /stop it first.");
        } else if !self.images.is_empty() {
            self.notice(Level::Warning, "A picture is attached; send it first.");
        } else if let Some(cause) = self.hindrance.as_ref().and_then(|hindrance| hindrance(&self.session.id))
        {
            self.notice(Level::Warning, &cause);
        } else {
            self.resumable = None;
            return Flow::QuitFor(sequel);
        }
        Flow::Continue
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

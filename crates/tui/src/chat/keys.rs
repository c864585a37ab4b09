//! What keys do. The completion menu has the first claim on one, then an open question, then the editor.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use talaria_protocol::BusyInput;
use talaria_protocol::text::preview;
use talaria_protocol::{CommandHelp, Level, MAX_INPUT_BYTES, Op};

use super::{Chat, Flow};

impl Chat {
    /// Takes a key, a paste or a resize.
    pub fn input(&mut self, input: Event) -> Flow {
        let mut flow = Flow::Continue;
        match input {
            Event::Key(key) if key.kind != KeyEventKind::Release => flow = self.key(key),
            Event::Paste(text) => {
                self.quit_armed = false;
                self.editor.insert(&text);
                self.edited();
            }
            Event::Resize(columns, rows) => {
                self.set_size(columns, rows);
                self.screen.resize(self.width + 1);
            }
            _ => {}
        }
        if let Some(open) = &mut self.work.question {
            open.drafting &= !self.editor.text().is_empty();
        }
        flow
    }

    /// The rows of the completion menu; none if it is closed.
    pub(super) fn menu(&self) -> Vec<&CommandHelp> {
        let typed = self.editor.text();
        if self.menu_closed || self.history.shows(typed) {
            Vec::new()
        } else {
            self.commands.completions(typed)
        }
    }

    /// The columns that the editor has beside its prompt.
    pub(super) fn editor_width(&self) -> usize {
        self.width - 2
    }

    fn key(&mut self, key: KeyEvent) -> Flow {
        use KeyCode::{BackTab, Char, Down, Enter, Esc, Tab, Up};
        let quit_armed = std::mem::take(&mut self.quit_armed);
        let busy = self.work.since.is_some() || self.work.question.is_some();
        let (empty, menu) = (self.editor.text().is_empty(), !self.menu().is_empty());
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Esc, _) if menu => self.menu_closed = true,
            (Esc, _) | (Char('c'), true) if busy => {
                self.work.stopping = true;
                // So that a late Enter cannot allow what the user has just stopped.
                if self.work.question.take().is_some_and(|open| open.answer_is_typed(self.editor.text())) {
                    self.editor.take();
                }
                self.ops.push(Op::Interrupt);
            }
            (Char('c'), true) if !empty => {
                self.editor.discard();
                self.history.stop_browsing();
                self.edited();
            }
            (Char('c'), true) if quit_armed => return Flow::Quit,
            (Char('c'), true) => {
                self.quit_armed = true;
                self.images.clear();
            }
            (Char('d'), true) if empty => return Flow::Quit,
            (Char('z'), true) => return Flow::Suspend,
            (Char('l'), true) => self.clear(),
            (Char('r'), true) => self.recall(true),
            (Enter, _) if key.modifiers.is_empty() => return self.enter(),
            (Enter, _) | (Char('j'), true) => {
                self.editor.insert("\n");
                self.edited();
            }
            (Tab, _) if menu => self.complete(" "),
            (Tab, _) => self.choose(1),
            (BackTab, _) => self.choose(-1),
            (Down, _) | (Char('n'), true) => self.vertical(1),
            (Up, _) | (Char('p'), true) => self.vertical(-1),
            _ => {
                self.editor.edit(key);
                self.edited();
            }
        }
        Flow::Continue
    }

    fn edited(&mut self) {
        (self.menu_row, self.menu_closed) = (None, false);
        if let Some(open) = &mut self.work.question {
            open.selected = None;
        }
    }

    fn vertical(&mut self, by: isize) {
        let menu = self.menu().len();
        // While a message is being written, the arrows stay with it until Tab is pressed.
        let choosing =
            self.work.question.as_ref().is_some_and(|open| !open.drafting || open.selected.is_some());
        if menu > 0 {
            self.menu_row = Some((self.menu_row.unwrap_or(0) + menu).saturating_add_signed(by) % menu);
        } else if !self.history.shows(self.editor.text()) && self.editor.step(by, self.editor_width()) {
            self.edited();
        } else if choosing {
            self.choose(by);
        } else if by < 0 {
            self.recall(false);
        } else if let Some(text) = self.history.newer() {
            self.editor.set(&text);
        }
    }

    fn choose(&mut self, by: isize) {
        if let Some(open) = &mut self.work.question {
            open.select(by, self.editor.text());
        }
    }

    fn recall(&mut self, search: bool) {
        if !self.history.shows(self.editor.text()) {
            self.history.stop_browsing();
        }
        if let Some(text) = self.history.older(self.editor.text(), search) {
            self.editor.set(text);
            self.edited();
        }
    }

    fn complete(&mut self, suffix: &str) {
        if let Some(command) = self.menu().get(self.menu_row.unwrap_or(0)) {
            let line = format!("/{}{suffix}", command.name);
            self.editor.set(&line);
            self.edited();
        }
    }

    fn enter(&mut self) -> Flow {
        self.complete("");
        let typed = self.editor.text();
        let selected = self.work.question.as_ref().is_some_and(|open| open.selected.is_some());
        // An answer may well be a path that does not exist yet.
        let meant = |name: &&str| self.work.question.is_none() || self.commands.knows(name);
        let command = self.commands.name(typed).filter(|name| !selected && meant(name)).map(str::to_owned);
        if selected || (self.check_length() && !self.editor.continue_line()) {
            match command {
                Some(name) => return self.command(&name),
                None => self.answer_or_send(),
            }
        }
        Flow::Continue
    }

    fn answer_or_send(&mut self) {
        let answer = self.work.question.as_ref().and_then(|open| open.answer(self.editor.text()));
        if let Some(answer) = answer
            && let Some(open) = self.work.question.take()
        {
            if open.selected.is_none() || open.answer_is_typed(self.editor.text()) {
                self.editor.take();
            }
            self.ops.push(Op::Answer { call: open.call, answer });
        } else if !self.editor.text().trim().is_empty() {
            self.send();
        }
    }

    /// Whether the editor's text may be sent. Says why not.
    pub(super) fn check_length(&mut self) -> bool {
        let bytes = self.editor.text().len();
        if bytes > MAX_INPUT_BYTES {
            let text = format!(
                "Not sent: this message has {bytes} bytes and the limit is {MAX_INPUT_BYTES}. \
                 Shorten it, or save it to a file and name the file."
            );
            self.notice(Level::Error, &text);
        }
        bytes <= MAX_INPUT_BYTES
    }

    pub(super) fn send(&mut self) {
        let text = self.submit();
        if self.work.since.is_some() {
            match self.busy_input {
                // Only words can be queued.
                BusyInput::Queue if self.images.is_empty() => {
                    return self.ops.push(Op::Command { line: format!("/queue {text}") });
                }
                BusyInput::Interrupt => self.ops.push(Op::Interrupt),
                BusyInput::Queue | BusyInput::Steer => {}
            }
            self.work.unacknowledged.push_back(preview(&text, 200));
        }
        self.ops.push(Op::Input { key: String::new(), text, images: std::mem::take(&mut self.images) });
    }

    /// Moves the editor's text to the history, and returns it.
    pub(super) fn submit(&mut self) -> String {
        let mut text = self.editor.take();
        text.truncate(text.trim_end().len());
        self.edited();
        if let Err(complaint) = self.history.add(&text) {
            self.notice(Level::Warning, &complaint);
        }
        text
    }
}

//! The real chat on an emulated terminal, with a clock that moves only when told to.

use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use talaria_protocol::*;
use talaria_tui::{Chat, Flow, Options};

pub struct Term {
    pub chat: Chat,
    pub vt: vt100::Parser,
    /// Every byte that the terminal was sent.
    pub written: String,
    now: Instant,
}

impl Term {
    /// A chat that has opened and is idle.
    pub fn new(columns: u16, rows: u16) -> Term {
        Term::with(Options { color: true, ..Options::default() }, columns, rows)
    }

    pub fn with(options: Options, columns: u16, rows: u16) -> Term {
        let vt = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 10_000);
        let mut term =
            Term { chat: Chat::new(options, columns, rows), vt, written: String::new(), now: Instant::now() };
        let commands = [
            ("new", "", "Start afresh"),
            ("title", "[NAME]", "Name it"),
            ("tools", "", "List tools"),
            ("help", "", "Help"),
        ]
        .map(|(name, arguments, about)| CommandHelp {
            name: name.into(),
            arguments: arguments.into(),
            about: about.into(),
        });
        let info = ModelInfo { name: "m".into(), context_length: Some(128_000), ..ModelInfo::default() };
        term.send([
            EventKind::Hello { version: WIRE_VERSION, commands: commands.to_vec() },
            EventKind::Session { id: "s1".into(), title: None, workspace: "/w".into(), resumed: false },
            EventKind::Busy,
            EventKind::Model { info },
            EventKind::Idle,
        ]);
        term
    }

    /// A chat in which a turn has begun.
    pub fn busy(columns: u16, rows: u16) -> Term {
        let mut term = Term::new(columns, rows);
        term.send([input("go"), EventKind::Busy]);
        term
    }

    pub fn send(&mut self, events: impl IntoIterator<Item = EventKind>) {
        self.deliver(events, false);
    }

    pub fn deliver(&mut self, events: impl IntoIterator<Item = EventKind>, replayed: bool) {
        for kind in events {
            self.chat.event(Event { seq: 1, replayed, kind }, self.now);
            self.draw();
        }
    }

    /// Types `keys`, in which `<C-a>`, `<A-Enter>`, `<Up>` and the like name special ones.
    pub fn keys(&mut self, keys: &str) -> Flow {
        let (mut rest, mut flow) = (keys, Flow::Continue);
        while let Some(first) = rest.chars().next() {
            let (name, after) = match rest.strip_prefix('<') {
                Some(named) => named.split_once('>').unwrap(),
                None => rest.split_at(first.len_utf8()),
            };
            flow = self.input(Input::Key(key(name)));
            rest = after;
        }
        flow
    }

    pub fn paste(&mut self, text: &str) {
        self.input(Input::Paste(text.into()));
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.vt.set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.input(Input::Resize(columns, rows));
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.draw();
    }

    pub fn ops(&mut self) -> Vec<Op> {
        self.chat.take_ops()
    }

    pub fn screen(&self) -> String {
        self.rows().join("\n").trim_end().to_owned()
    }

    /// The scrollback, then the screen.
    pub fn all(&mut self) -> String {
        let mut rows = Vec::new();
        for back in (1..=self.vt.screen().scrollback_len()).rev() {
            self.vt.screen_mut().set_scrollback(back);
            rows.push(self.row(0));
        }
        self.vt.screen_mut().set_scrollback(0);
        rows.push(self.screen());
        rows.join("\n")
    }

    #[track_caller]
    pub fn assert_ends(&mut self, expected: &str) {
        let all = self.all();
        assert!(all.ends_with(expected), "expected at the end:\n{expected}\n\nbut got:\n{all}");
    }

    #[track_caller]
    pub fn assert_shows(&mut self, expected: &str) {
        let all = self.all();
        assert_eq!(all.matches(expected).count(), 1, "expected once:\n{expected}\n\nin:\n{all}");
    }

    /// The row that the cursor is on, and its column.
    pub fn caret(&self) -> (String, u16) {
        let (row, column) = self.vt.screen().cursor_position();
        (self.row(row.into()), column)
    }

    /// The cell where `text` begins on the screen. What precedes it on its row must be narrow.
    pub fn cell(&self, text: &str) -> &vt100::Cell {
        let rows = self.rows();
        let (row, at) =
            rows.iter().enumerate().find_map(|(index, row)| Some((index, row.find(text)?))).unwrap();
        self.vt.screen().cell(row as u16, rows[row][..at].chars().count() as u16).unwrap()
    }

    pub fn write(&mut self, frame: &str) {
        self.vt.process(frame.as_bytes());
        self.written.push_str(frame);
    }

    fn input(&mut self, input: Input) -> Flow {
        let flow = self.chat.input(input);
        self.draw();
        flow
    }

    fn draw(&mut self) {
        let frame = self.chat.frame(self.now);
        self.write(&frame);
    }

    fn rows(&self) -> Vec<String> {
        self.vt.screen().rows(0, 1000).map(|row| row.trim_end().to_owned()).collect()
    }

    fn row(&self, index: usize) -> String {
        self.vt.screen().rows(0, 1000).nth(index).unwrap().trim_end().to_owned()
    }
}

fn key(name: &str) -> KeyEvent {
    let (modifiers, name) = match name.split_at_checked(2) {
        Some(("C-", name)) => (KeyModifiers::CONTROL, name),
        Some(("A-", name)) => (KeyModifiers::ALT, name),
        Some(("S-", name)) => (KeyModifiers::SHIFT, name),
        _ => (KeyModifiers::NONE, name),
    };
    let code = match name {
        "Enter" => KeyCode::Enter,
        "Esc" => KeyCode::Esc,
        "Tab" => KeyCode::Tab,
        "BS" => KeyCode::Backspace,
        "Del" => KeyCode::Delete,
        "Up" => KeyCode::Up,
        "Down" => KeyCode::Down,
        "Left" => KeyCode::Left,
        "Right" => KeyCode::Right,
        _ => KeyCode::Char(name.parse().unwrap()),
    };
    KeyEvent::new(code, modifiers)
}

pub fn message(text: &str) -> Op {
    Op::say(text)
}

pub fn input(text: &str) -> EventKind {
    EventKind::Input { text: text.into(), steering: false, source: None }
}

pub fn delta(text: &str) -> EventKind {
    EventKind::TextDelta { text: text.into() }
}

pub fn reply(text: &str) -> EventKind {
    EventKind::Reply {
        text: text.into(),
        usage: Usage { input_tokens: 1200, output_tokens: 34, ..Usage::default() },
    }
}

pub fn started(call: &str, summary: &str) -> EventKind {
    EventKind::ToolStarted { call: call.into(), tool: "terminal".into(), summary: summary.into() }
}

pub fn finished(
    call: &str,
    summary: &str,
    status: ToolStatus,
    detail: &str,
    diff: Option<&str>,
) -> EventKind {
    EventKind::ToolFinished {
        call: call.into(),
        tool: "terminal".into(),
        summary: summary.into(),
        status,
        detail: detail.into(),
        diff: diff.map(Into::into),
        duration_ms: 20,
    }
}

pub fn approval(action: &str) -> EventKind {
    let question = Question::Approval {
        tool: "terminal".into(),
        action: action.into(),
        reason: "deletes files".into(),
        grants: vec![talaria_protocol::Right::Call(format!("terminal {action} @ /work"))],
    };
    EventKind::Asked { call: "c".into(), question }
}

pub fn clarify(text: &str, choices: &[&str]) -> EventKind {
    let choices = choices.iter().map(|choice| choice.to_string()).collect();
    EventKind::Asked { call: "c".into(), question: Question::Clarify { text: text.into(), choices } }
}

pub fn ended(reason: EndReason, message: &str) -> EventKind {
    EventKind::Ended {
        ending: Ending::new(reason, message),
        answer: String::new(),
        usage: Usage::default(),
        cost_usd: None,
    }
}

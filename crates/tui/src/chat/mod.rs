//! The whole chat as a state machine: events and keys go in, ops and frames come out.
//!
//! Invariant: nothing here touches the terminal or reads a clock, so tests drive it as it is.

mod events;
mod keys;
mod live;
mod own;

use std::collections::VecDeque;
use std::time::Instant;

use talaria_protocol::{BusyInput, Image, Level, ModelInfo, Op, ToolProgress};

use crate::commands::Commands;
use crate::editor::Editor;
use crate::history::History;
use crate::line::{Line, Style};
use crate::markdown::Markdown;
use crate::question::Open;
use crate::replay::Replay;
use crate::screen::{Live, Screen};
use crate::{Options, Sequel, blocks};

/// A narrower terminal is drawn on as if it were this wide.
const MIN_COLUMNS: usize = 12;

pub struct Chat {
    color: bool,
    show_reasoning: bool,
    waits_for_reply: bool,
    tool_progress: ToolProgress,
    busy_input: BusyInput,
    apart: Option<crate::Apart>,
    hindrance: Option<crate::Hindrance>,
    /// How a suggested command starts.
    program: String,
    remote: Option<String>,
    /// What waits for the next message.
    images: Vec<Image>,
    /// One less than the columns: terminals disagree on what follows a write to the last one.
    width: usize,
    height: usize,
    screen: Screen,
    /// Rows for the scrollback that the next frame prints.
    finished: Vec<Line>,
    last_block: Option<Block>,
    ops: Vec<Op>,

    session: Session,
    /// The newest session in which something was said.
    resumable: Option<String>,
    model: Option<ModelInfo>,
    replay: Replay,
    work: Work,

    editor: Editor,
    history: History,
    commands: Commands,
    /// The row of the completion menu that the user has moved to.
    menu_row: Option<usize>,
    menu_closed: bool,
    /// The last key was Ctrl-C on an empty line.
    quit_armed: bool,
    /// The next report answers `/help`.
    help_asked: bool,
    /// The command that was last printed. If it starts a turn, that is not printed again.
    echoed: Option<String>,
}

/// What the terminal must do after a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Suspend,
    Quit,
    QuitFor(Sequel),
    /// Read the image that was named, or with no name the clipboard's, for [`Chat::attach`].
    Attach {
        typed: String,
        attached: usize,
    },
    /// Open the editor on this text, for [`Chat::composed`].
    Compose(String),
    /// Put this on the clipboard.
    Copy(String),
}

#[derive(Default)]
struct Session {
    id: String,
    title: Option<String>,
    /// The size of the conversation at the last reply.
    tokens: u64,
    /// What its turns have cost in US dollars, as far as that is known.
    cost: f64,
    has_unpriced_turn: bool,
    /// The last reply that had any text.
    answer: String,
}

/// What is under way; all of it is forgotten when the agent is idle.
#[derive(Default)]
struct Work {
    since: Option<Instant>,
    stopping: bool,
    thinking: bool,
    reasoning: Option<Markdown>,
    reply: Option<Markdown>,
    calls: Vec<Call>,
    /// Of the call that finished last.
    last_tool: Option<String>,
    relayed: crate::Relayed,
    download: Option<Download>,
    question: Option<Open>,
    /// The starts of messages that were sent while busy, and are not yet acknowledged.
    unacknowledged: VecDeque<String>,
    /// Blocks that arrived in the middle of a reply, and are printed after it.
    held: Vec<Line>,
}

struct Call {
    id: String,
    title: Line,
    since: Instant,
    output: String,
}

struct Download {
    name: String,
    done: u64,
    total: u64,
}

/// Blocks of one kind run together; any others have a blank row between them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Block {
    Stream,
    Call,
    Question,
    Apart,
}

impl Chat {
    pub fn new(options: Options, columns: u16, rows: u16) -> Chat {
        let mut chat = Chat {
            color: options.color,
            show_reasoning: options.show_reasoning,
            waits_for_reply: options.waits_for_reply,
            tool_progress: options.tool_progress,
            busy_input: options.busy_input,
            apart: options.apart,
            hindrance: options.hindrance.clone(),
            remote: options.remote,
            program: options.profile.map_or("talaria".to_owned(), |name| format!("talaria -p {name}")),
            images: options.images,
            width: 0,
            height: 0,
            screen: Screen::new(options.color),
            finished: Vec::new(),
            last_block: None,
            ops: Vec::new(),
            session: Session::default(),
            resumable: None,
            model: None,
            replay: Replay::default(),
            work: Work::default(),
            editor: Editor::default(),
            history: History::default(),
            commands: Commands::new(Vec::new()),
            menu_row: None,
            menu_closed: false,
            quit_armed: false,
            help_asked: false,
            echoed: None,
        };
        chat.set_size(columns, rows);
        match options.history_file.map(History::open).transpose() {
            Ok(history) => chat.history = history.unwrap_or_default(),
            Err(complaint) => chat.notice(Level::Warning, &complaint),
        }
        chat
    }

    /// What must now be sent to the agent.
    pub fn take_ops(&mut self) -> Vec<Op> {
        std::mem::take(&mut self.ops)
    }

    /// Whether frames change with time alone. They do not while the chat waits for the user.
    pub fn animating(&self) -> bool {
        self.work.since.is_some() && self.work.question.is_none()
    }

    /// What to write to the terminal to bring it up to date.
    pub fn frame(&mut self, now: Instant) -> String {
        // The choices must stand under their question, not under whatever was printed since.
        if let Some(open) = self.work.question.as_ref().filter(|_| self.last_block != Some(Block::Question)) {
            self.print(Block::Question, open.statement(self.width));
        }
        let live = self.live(now);
        self.screen.frame(&std::mem::take(&mut self.finished), live)
    }

    /// A frame without the live region, after which other programs may write.
    pub fn bare_frame(&mut self) -> String {
        self.screen.frame(&std::mem::take(&mut self.finished), Live::default())
    }

    /// Draws afresh from wherever another writer has left the cursor.
    pub fn take_over(&mut self, columns: u16, rows: u16) {
        self.set_size(columns, rows);
        self.screen.abandon();
    }

    /// The last frame, which says how to come back.
    pub fn farewell(&mut self) -> String {
        self.end_streams();
        if let Some(id) = self.resumable.take() {
            let line = Line::new("Resume with: ", Style::DIM).with(
                &format!(
                    "{}{} -r {id}",
                    self.program,
                    self.remote.as_ref().map_or(String::new(), |url| format!(" --remote {url}"))
                ),
                Style::CYAN,
            );
            self.print(Block::Apart, vec![line]);
        }
        self.bare_frame()
    }

    fn set_size(&mut self, columns: u16, rows: u16) {
        // A terminal that does not know its size reports zero.
        let (columns, rows) = if columns == 0 || rows == 0 { (80, 24) } else { (columns, rows) };
        self.width = usize::from(columns).max(MIN_COLUMNS) - 1;
        self.height = usize::from(rows);
        for stream in [&mut self.work.reasoning, &mut self.work.reply].into_iter().flatten() {
            stream.resize(self.width);
        }
    }

    fn print(&mut self, block: Block, rows: Vec<Line>) {
        if rows.is_empty() {
            return;
        }
        if self.last_block.is_some_and(|last| last != block || block == Block::Apart) {
            self.finished.push(Line::default());
        }
        self.finished.extend(rows);
        self.last_block = Some(block);
    }

    /// Makes the next block stand apart, whatever its kind.
    fn end_block(&mut self) {
        self.last_block = self.last_block.and(Some(Block::Apart));
    }

    fn notice(&mut self, level: Level, text: &str) {
        self.print(Block::Apart, blocks::notice(level, text, self.width));
    }
}

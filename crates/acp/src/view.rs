//! Shows a session's events in the editor.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ConfigOptionUpdate, ContentBlock,
    ContentChunk, ImageContent, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus,
    RequestPermissionRequest, SessionConfigOption, SessionId, SessionInfoUpdate, SessionNotification,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind, UnstructuredCommandInput,
};
use talaria_protocol::text::fenced;
use talaria_protocol::{
    Answer, Change, CommandHelp, Event, EventKind, Right, Seq, Todo, TodoStatus, ToolStatus,
};

use crate::prompt::SWITCHING;
use crate::{Tap, calls};

pub(crate) struct View {
    pub editor: ConnectionTo<Client>,
    session: SessionId,
    tap: Arc<Tap>,
    cwd: PathBuf,
    /// The editor's ids of the open calls. A model may use its own again in a later reply.
    calls: HashMap<String, String>,
    /// Whether the reply under way has been shown piece by piece.
    has_streamed: bool,
    /// Whether the editor would join more text to the last.
    is_in_text: bool,
    /// While a history that the editor already has goes by. It is still read, for the working folder.
    is_muted: bool,
}

impl View {
    pub fn new(editor: ConnectionTo<Client>, session: String, tap: Arc<Tap>, cwd: PathBuf) -> Self {
        let (session, calls) = (session.into(), HashMap::new());
        Self { editor, session, tap, cwd, calls, has_streamed: false, is_in_text: false, is_muted: false }
    }

    pub fn mute(&mut self) {
        self.is_muted = true;
    }

    pub fn unmute(&mut self) {
        if std::mem::take(&mut self.is_muted) {
            self.calls.clear();
        }
    }

    pub fn options(&mut self, options: Vec<SessionConfigOption>) {
        self.send(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(options)));
    }

    pub fn show(&mut self, Event { seq, replayed, kind }: Event) {
        match kind {
            EventKind::Input { text, source, .. } => {
                let images = self.tap.take(seq).images;
                if source.is_some() {
                    self.paragraph(&fenced("", &text));
                } else if replayed {
                    let images = images.into_iter().map(|it| ImageContent::new(&*it.base64, it.media_type));
                    for block in [ContentBlock::from(text)].into_iter().chain(images.map(ContentBlock::Image))
                    {
                        self.send(SessionUpdate::UserMessageChunk(ContentChunk::new(block)));
                    }
                }
            }
            EventKind::TextDelta { text } if self.has_streamed => self.text(text),
            EventKind::TextDelta { text } => {
                self.paragraph(&text);
                self.has_streamed = true;
            }
            EventKind::ThinkingDelta { text } => {
                self.send(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())));
            }
            EventKind::Restart if self.has_streamed => {
                self.has_streamed = false;
                self.remark("That reply broke off. It begins again.");
            }
            EventKind::Reply { text, .. } => {
                let is_shown = std::mem::take(&mut self.has_streamed);
                if !is_shown && !text.is_empty() {
                    self.paragraph(&text);
                }
            }
            EventKind::Ended { ending, .. } => {
                self.has_streamed = false;
                if replayed && !ending.message.is_empty() {
                    self.remark(&ending.message);
                }
            }
            EventKind::ToolStarted { call, tool, summary } => self.start(seq, &call, &tool, &summary),
            EventKind::ToolOutput { call, line } => {
                if let Some(id) = self.calls.get(&call).cloned() {
                    self.update(id, ToolCallUpdateFields::new().content(vec![output(&line)]));
                }
            }
            EventKind::ToolFinished { call, tool, summary, status, detail, diff, .. } => {
                let id = self.announce(seq, &call, &tool, &summary);
                let (mut content, locations) =
                    diff.map(|diff| calls::changes(&tool, &summary, &diff, &self.cwd)).unwrap_or_default();
                let is_done = matches!(status, ToolStatus::Ok | ToolStatus::Drafted);
                if !detail.trim().is_empty() && (content.is_empty() || status != ToolStatus::Ok) {
                    content.push(output(&detail));
                }
                let fields = ToolCallUpdateFields::new()
                    .status(if is_done { ToolCallStatus::Completed } else { ToolCallStatus::Failed })
                    .content(content)
                    .locations((!locations.is_empty()).then_some(locations));
                self.update(id, fields);
                self.calls.remove(&call);
                self.follow(seq, &call);
            }
            EventKind::Answered { answer: Answer::Text { text }, .. } if replayed => {
                self.send(SessionUpdate::UserMessageChunk(ContentChunk::new(text.into())));
            }
            EventKind::Titled { title } => {
                self.send(SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new().title(title)));
            }
            EventKind::Report { markdown } => self.paragraph(&markdown),
            EventKind::Drafted { id, markdown } => {
                self.paragraph(&format!("{markdown}\n\nAnswer with `/approve {id}` or `/deny {id}`."));
            }
            EventKind::Notice { text, .. } | EventKind::Learnt { text } => self.remark(&text),
            EventKind::Download { name, done: 0, .. } => self.remark(&format!("Downloading {name}.")),
            EventKind::Rewound if replayed => self.remark("That turn was taken back, to be tried again."),
            EventKind::Undone { turns } if replayed => self.remark(&format!("Turns taken back: {turns}.")),
            EventKind::Redone { turns } if replayed => self.remark(&format!("Turns put back: {turns}.")),
            _ => {}
        }
    }

    /// Something that Talaria says, not the model.
    pub fn remark(&mut self, text: &str) {
        self.paragraph(&format!("> {}\n\n", plain(text)));
    }

    pub fn offer(&mut self, commands: &[CommandHelp]) {
        let offered = commands.iter().filter(|it| !SWITCHING.contains(&it.name.as_str())).map(|command| {
            let hint = Some(&command.arguments).filter(|hint| !hint.is_empty());
            let input =
                hint.map(|hint| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint)));
            AvailableCommand::new(&command.name, &command.about).input(input)
        });
        self.send(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(offered.collect())));
    }

    pub fn question(&mut self, text: &str, choices: &[String]) {
        let choices: String =
            (1..).zip(choices).map(|(at, choice)| format!("\n{at}. {}", plain(choice))).collect();
        self.paragraph(format!("{}\n{choices}", plain(text)).trim_end());
    }

    /// The whole action is in it, however long: a title is cut.
    pub fn approval(&mut self, seq: Seq, call: &str, asked: Approval<'_>) -> RequestPermissionRequest {
        let Approval { tool, action, reason, grants } = asked;
        let (summary, diff) = calls::split_action(tool, action);
        let id = self.announce(seq, call, tool, summary);
        let (mut content, locations) = match diff {
            Some(diff) => calls::changes(tool, summary, diff, &self.cwd),
            None => (vec![output(action)], Vec::new()),
        };
        let grants: Vec<_> = grants.iter().map(|grant| plain(&grant.to_string())).collect();
        let why = format!("This call {}. A yes that lasts allows {}.", plain(reason), grants.join(" and "));
        content.push(why.into());
        let fields = ToolCallUpdateFields::new()
            .title(calls::title(tool, summary))
            .kind(calls::kind(tool))
            .status(ToolCallStatus::Pending)
            .content(content)
            .locations(locations);
        RequestPermissionRequest::new(self.session.clone(), ToolCallUpdate::new(id, fields), calls::options())
    }

    /// The editor's id for the call, which it is told of if it is new.
    fn announce(&mut self, seq: Seq, call: &str, tool: &str, summary: &str) -> String {
        if let Some(id) = self.calls.get(call) {
            return id.clone();
        }
        let id = format!("call-{seq}");
        self.calls.insert(call.to_owned(), id.clone());
        let announced = ToolCall::new(id.clone(), calls::title(tool, summary)).kind(calls::kind(tool));
        self.send(SessionUpdate::ToolCall(announced));
        id
    }

    fn start(&mut self, seq: Seq, call: &str, tool: &str, summary: &str) {
        let id = self.announce(seq, call, tool, summary);
        // An editor that follows the agent opens each, so folders and what a command touches are left out.
        let has_files = matches!(calls::kind(tool), ToolKind::Read | ToolKind::Edit);
        let paths = self.tap.take(seq).paths.into_iter().filter(|path| has_files && path.to_str().is_some());
        let locations: Vec<_> = paths.map(ToolCallLocation::new).collect();
        self.update(id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress).locations(locations));
    }

    /// Keeps up with the working folder and the to-do list.
    fn follow(&mut self, seq: Seq, call: &str) {
        for change in self.tap.take(seq).changes {
            match change {
                Change::Todos { todos } => {
                    self.send(SessionUpdate::Plan(Plan::new(
                        todos.into_iter().filter_map(plan_entry).collect(),
                    )));
                }
                // A relayed call moves only itself.
                Change::Cwd { path } if !call.contains('/') => self.cwd = path,
                Change::Cwd { .. } | Change::Loaded { .. } => {}
            }
        }
    }

    fn update(&mut self, id: String, fields: ToolCallUpdateFields) {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    }

    /// The user has written, so the editor begins a new message.
    pub fn begin_message(&mut self) {
        self.is_in_text = false;
    }

    fn paragraph(&mut self, text: &str) {
        self.text(format!("{}{text}", if self.is_in_text { "\n\n" } else { "" }));
    }

    fn text(&mut self, text: String) {
        self.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    }

    fn send(&mut self, update: SessionUpdate) {
        match update {
            _ if self.is_muted => return,
            SessionUpdate::AgentMessageChunk(_) => self.is_in_text = true,
            SessionUpdate::UserMessageChunk(_) | SessionUpdate::ToolCall(_) => self.is_in_text = false,
            _ => {}
        }
        if let Err(error) =
            self.editor.send_notification(SessionNotification::new(self.session.clone(), update))
        {
            tracing::debug!("an update did not reach the editor: {error}");
        }
    }
}

pub(crate) struct Approval<'a> {
    pub tool: &'a str,
    pub action: &'a str,
    pub reason: &'a str,
    pub grants: &'a [Right],
}

/// Escaped for Markdown, on one line, and never cut: a question or a reason must be read whole.
fn plain(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|~&#".contains(c).then_some('\\').into_iter().chain([c]);
    text.split_whitespace().collect::<Vec<_>>().join(" ").chars().flat_map(escape).collect()
}

fn output(text: &str) -> ToolCallContent {
    fenced("", text).into()
}

/// A plan has no place for an item that was dropped.
fn plan_entry(todo: Todo) -> Option<PlanEntry> {
    let status = match todo.status {
        TodoStatus::Pending => PlanEntryStatus::Pending,
        TodoStatus::InProgress => PlanEntryStatus::InProgress,
        TodoStatus::Completed => PlanEntryStatus::Completed,
        TodoStatus::Cancelled => return None,
    };
    Some(PlanEntry::new(todo.content, PlanEntryPriority::Medium, status))
}

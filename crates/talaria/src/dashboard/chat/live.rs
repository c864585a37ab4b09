//! How an open session stands, beyond what its journal has.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_protocol::{Event, EventKind, Level, Seq, text};

use crate::dashboard::{Profile, markdown};

const MAX_NOTES: usize = 50;
/// Of the model's reasoning, only the end is shown, and only while it lasts.
const THOUGHT_BYTES: usize = 300;

#[derive(Clone, Default)]
pub struct Live {
    pub session: String,
    /// The newest entry whose event has passed.
    pub seq: Seq,
    pub model: Option<String>,
    /// With a turn or with anything else, such as loading a model.
    pub is_busy: bool,
    pub is_in_turn: bool,
    pub is_over: bool,
    /// How often it has come to rest, and has stored a message.
    pub rests: u64,
    pub inputs: u64,
    /// The reply that is being written, and the entry that it follows.
    pub draft: String,
    pub draft_after: Seq,
    pub thought: String,
    /// The latest line of each call that runs.
    pub outputs: BTreeMap<String, String>,
    pub download: Option<(String, u64, u64)>,
    /// Whether the notes up to the next rest are only for whoever sent the command.
    pub is_hushed: bool,
    notes: VecDeque<Arc<Note>>,
    note_count: u64,
}

/// A report in Markdown, or a notice with its level.
pub struct Note {
    /// The same in no other line or process, so that a page shows it once.
    id: u64,
    pub number: u64,
    seq: Seq,
    pub level: Option<Level>,
    pub text: String,
    pub is_quiet: bool,
}

impl Live {
    pub fn take(&mut self, Event { seq, replayed, kind }: Event) {
        self.seq = seq;
        match kind {
            _ if replayed => {}
            EventKind::Session { id, .. } => {
                self.session = id;
                self.notes.clear();
            }
            EventKind::Model { info } => self.model = Some(info.name),
            EventKind::Busy => self.is_busy = true,
            EventKind::Idle => {
                (self.is_busy, self.is_in_turn, self.is_hushed, self.download) = (false, false, false, None);
                self.rests += 1;
                self.outputs.clear();
                self.drop_draft();
            }
            EventKind::Input { .. } => {
                (self.is_busy, self.is_in_turn, self.inputs) = (true, true, self.inputs + 1)
            }
            // A subagent in the background has steps too.
            EventKind::Step(step) => self.is_in_turn |= self.is_busy && step.session_id == self.session,
            EventKind::TextDelta { text } => {
                self.draft.push_str(&text);
                self.draft_after = seq;
            }
            EventKind::ThinkingDelta { text } => {
                self.thought = text::tail(&format!("{}{text}", self.thought), THOUGHT_BYTES).to_owned();
            }
            EventKind::Restart | EventKind::Reply { .. } | EventKind::Ended { .. } => self.drop_draft(),
            EventKind::ToolOutput { call, line } => drop(self.outputs.insert(call, line)),
            EventKind::ToolFinished { call, .. } => drop(self.outputs.remove(&call)),
            EventKind::Download { name, done, total } => {
                self.download = (done < total).then_some((name, done, total))
            }
            EventKind::Report { markdown } => self.note(None, markdown),
            EventKind::Notice { level, text } => self.note(Some(level), text),
            EventKind::Learnt { text } => self.note(Some(Level::Info), text),
            _ => {}
        }
    }

    /// Of its stored messages and of its notes.
    pub fn counts(&self) -> (u64, u64) {
        (self.inputs, self.note_count)
    }

    pub fn notes_after(&self, number: u64) -> impl Iterator<Item = &Note> {
        self.notes.iter().map(Arc::as_ref).filter(move |note| note.number > number)
    }

    fn drop_draft(&mut self) {
        self.draft.clear();
        self.thought.clear();
    }

    fn note(&mut self, level: Option<Level>, text: String) {
        self.note_count += 1;
        let (id, number, seq, is_quiet) = (fastrand::u64(..), self.note_count, self.seq, self.is_hushed);
        self.notes.push_back(Arc::new(Note { id, number, seq, level, text, is_quiet }));
        if self.notes.len() > MAX_NOTES {
            self.notes.pop_front();
        }
    }
}

impl Note {
    pub fn shown(&self, profile: &Profile) -> Value {
        let Self { id, seq, level, text, .. } = self;
        let tree = level.is_none().then(|| markdown::tree(&profile.hide(text)));
        json!({ "id": id.to_string(), "seq": seq, "level": level, "text": text, "tree": tree })
    }
}

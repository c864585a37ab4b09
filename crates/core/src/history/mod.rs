//! The messages that the model is shown, and the two ways to shorten them.
//!
//! Invariant: a reply and its results stay or go together, so a shortened history is as valid as the whole.

mod pictures;

use std::sync::Arc;

use talaria_protocol::{Image, Message, Seq, Todo, text, tokens};

use pictures::{has_images, without_images};

const RECORD_NOTE: &str = "[A summary of the conversation so far. It is a record and asks for nothing: \
    act only on the messages after it.]";
/// Cutting less than this from a result saves no more than the note about it takes.
const WORTH_CUTTING: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct History {
    /// Shared with the request in flight, which is over before the next message is added.
    pub messages: Arc<Vec<Message>>,
    /// One for each message.
    marks: Vec<Mark>,
    /// The places of the messages that have images, in order.
    pictured: Vec<usize>,
    /// The latest request's images that words have replaced, for a retry, each with its message's entry.
    taken: Vec<(Seq, Image)>,
    /// The estimate for all messages.
    pub tokens: u64,
    /// What the first message stands for, if it is a summary.
    pub summary: Option<Summary>,
}

#[derive(Clone, Default)]
pub(crate) struct Summary {
    pub text: String,
    pub rules: Vec<String>,
    pub opening: String,
}

#[derive(Clone, Copy)]
struct Mark {
    /// The entry at which the message joined. It never falls from one message to the next.
    joined: Seq,
    tokens: u64,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// A person wrote it.
    Person,
    /// A result that shows the to-do list.
    TodoList,
    /// A tool's images, or the words that stand in for any.
    Picture,
    Other,
}

impl History {
    pub fn push(&mut self, message: Message, role: Role, joined: Seq) {
        let tokens = tokens::of_message(&message);
        self.tokens += tokens;
        self.pictured.extend(has_images(&message).then_some(self.marks.len()));
        self.marks.push(Mark { joined, tokens, role });
        Arc::make_mut(&mut self.messages).push(message);
    }

    /// Drops what joined at `seq` or later.
    pub fn rewind(&mut self, seq: Seq) {
        let end = self.index_of(seq);
        self.tokens -= self.marks.drain(end..).map(|mark| mark.tokens).sum::<u64>();
        Arc::make_mut(&mut self.messages).truncate(end);
        self.pictured.retain(|index| *index < end);
        self.taken.retain(|(joined, _)| *joined < seq);
    }

    /// For each message, the entry at which it joined.
    pub fn arrivals(&self) -> impl Iterator<Item = (Seq, Role)> {
        self.marks.iter().map(|mark| (mark.joined, mark.role))
    }

    /// What joined at `seq` or later.
    pub fn since(&self, seq: Seq) -> impl Iterator<Item = (&Message, Role)> {
        let start = self.index_of(seq);
        self.messages[start..].iter().zip(self.marks[start..].iter().map(|mark| mark.role))
    }

    /// Where the newest messages begin that fit `budget` tokens, or that are at most `protected` in
    /// number and fit twice that. The very newest, with its results, is always among them.
    pub fn tail(&self, budget: u64, protected: usize) -> Option<Seq> {
        let (mut start, mut size) = (None, 0);
        for (index, mark) in self.marks.iter().enumerate().rev() {
            size += mark.tokens;
            let fits = size <= budget || (self.marks.len() - index <= protected && size <= 2 * budget);
            if start.is_some() && !fits {
                break;
            }
            let shares_entry = index > 0 && self.marks[index - 1].joined == mark.joined;
            if !shares_entry && !matches!(self.messages[index], Message::Tool { .. }) {
                start = Some(mark.joined);
            }
        }
        start
    }

    /// The tokens that [`History::trim`] would leave.
    pub fn tokens_if_trimmed(&self, before: Seq, keep_bytes: usize, request: Seq) -> u64 {
        self.trimmed(before, keep_bytes, request).fold(self.tokens, |total, (index, shorter)| {
            total - self.marks[index].tokens + tokens::of_message(&shorter)
        })
    }

    /// `request` is the entry at which the latest turn began.
    pub fn trim(&mut self, before: Seq, keep_bytes: usize, request: Seq) {
        for (index, shorter) in self.trimmed(before, keep_bytes, request).collect::<Vec<_>>() {
            self.replace(index, shorter);
        }
    }

    fn trimmed(
        &self,
        before: Seq,
        keep_bytes: usize,
        request: Seq,
    ) -> impl Iterator<Item = (usize, Message)> {
        let todo_list = self.marks.iter().rposition(|mark| mark.role == Role::TodoList);
        let older = self.messages[..self.index_of(before)].iter().enumerate();
        older.filter(move |(index, _)| Some(*index) != todo_list).filter_map(move |(index, message)| {
            let shorter = match message {
                Message::Tool { call, tool, content } if content.len() > keep_bytes + WORTH_CUTTING => {
                    Message::Tool {
                        call: call.clone(),
                        tool: tool.clone(),
                        content: abridge(content, keep_bytes),
                    }
                }
                Message::User { .. } if self.marks[index].joined < request => {
                    without_images(message, "[Its images were dropped to save room.]")?
                }
                Message::User { .. } | Message::Assistant(_) | Message::Tool { .. } => return None,
            };
            Some((index, shorter))
        })
    }

    /// What a summary of all before `before` would replace, less any earlier summary.
    pub fn to_summarise(&self, before: Seq, request: Seq) -> impl Iterator<Item = (&Message, Role)> {
        let older = self.messages.iter().zip(&self.marks).take(self.index_of(before));
        let unsummarised = older.skip(usize::from(self.summary.is_some()));
        unsummarised
            .filter(move |(_, mark)| !mark.is_request(request))
            .map(|(message, mark)| (message, mark.role))
    }

    /// The words of the request that began at `request`, and of the steering that followed it.
    pub fn request(&self, request: Seq) -> impl Iterator<Item = &str> {
        let asked = self.messages.iter().zip(&self.marks).skip(self.index_of(request));
        let asked = asked.filter(move |(_, mark)| mark.is_request(request) && mark.role != Role::Picture);
        asked.filter_map(|(message, _)| match message {
            Message::User { text, .. } => Some(text.as_str()),
            Message::Assistant(_) | Message::Tool { .. } => None,
        })
    }

    pub fn summarise(&mut self, before: Seq, request: Seq, summary: Summary, todos: &[Todo]) {
        let Self { messages, marks, taken, .. } = std::mem::take(self);
        self.taken = taken;
        self.push(Message::user(summary.render(todos)), Role::Other, 0);
        for (message, mark) in Arc::unwrap_or_clone(messages).into_iter().zip(marks) {
            if mark.joined >= before || mark.is_request(request) {
                self.push(message, mark.role, mark.joined);
            }
        }
        self.summary = Some(summary);
    }

    fn index_of(&self, seq: Seq) -> usize {
        self.marks.partition_point(|mark| mark.joined < seq)
    }

    fn replace(&mut self, index: usize, message: Message) {
        let tokens = tokens::of_message(&message);
        self.tokens = self.tokens - std::mem::replace(&mut self.marks[index].tokens, tokens) + tokens;
        self.pictured.retain(|other| *other != index || has_images(&message));
        Arc::make_mut(&mut self.messages)[index] = message;
    }
}

impl Mark {
    fn is_request(&self, request: Seq) -> bool {
        self.joined == request || (self.joined > request && self.role == Role::Person)
    }
}

impl Summary {
    fn render(&self, todos: &[Todo]) -> String {
        let mut parts = vec![format!("{RECORD_NOTE}\n{}", self.text)];
        if !self.opening.is_empty() {
            parts.push(format!("How it began, word for word:{}", self.opening));
        }
        if !self.rules.is_empty() {
            parts.push(format!(
                "Standing rules, in the user's words, oldest first:\n- {}",
                self.rules.join("\n- ")
            ));
        }
        if !todos.is_empty() {
            let line = |Todo { id, content, status }: &Todo| {
                format!("\n- {id} {}: {content}", serde_json::json!(status))
            };
            parts.push(format!("The to-do list:{}", todos.iter().map(line).collect::<String>()));
        }
        parts.join("\n\n")
    }
}

/// The start and the end of `content`, where errors and totals tend to be.
pub(crate) fn abridge(content: &str, keep_bytes: usize) -> String {
    if content.len() <= keep_bytes + WORTH_CUTTING {
        return content.to_owned();
    }
    let (head, tail) = (text::head(content, keep_bytes * 2 / 3), text::tail(content, keep_bytes / 3));
    format!("{head}\n[… dropped to save room …]\n{tail}")
}

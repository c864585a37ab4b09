//! Rewrites a conversation into user and assistant messages with no calls in them.
//!
//! A message, once written, never changes, and depends only on those before it.

use std::collections::HashMap;

use serde_json::{Value, json};
use talaria_protocol::text::preview;
use talaria_protocol::{Message, Reply, ToolCall};

use super::{paths, results};

const REMINDER_CHARS: usize = 300;

pub struct Transcript {
    small: bool,
    messages: Vec<Message>,
    /// The latest reply's calls. Each is written just before its result, as if made alone.
    calls: Vec<ToolCall>,
    turn: Turn,
}

/// What the next reply may be.
pub enum Next<'a> {
    Any,
    /// The first of a turn: a file that it reads is one that the user has `named`, if there are any.
    First {
        named: &'a [String],
    },
    /// The model is going round in circles, and has to answer with what it has.
    Answer,
}

/// What has happened since the user last wrote. Only a small model's is tracked.
#[derive(Default)]
struct Turn {
    request: String,
    named: Vec<String>,
    /// How often each call has had each result.
    steps: HashMap<(String, String), u32>,
    last: Option<(String, String)>,
    stuck: bool,
}

impl Transcript {
    pub fn new(small: bool) -> Self {
        Self { small, messages: Vec::new(), calls: Vec::new(), turn: Turn::default() }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn next(&self) -> Next<'_> {
        match self.turn.last {
            None => Next::First { named: &self.turn.named },
            Some(_) if self.turn.stuck => Next::Answer,
            Some(_) => Next::Any,
        }
    }

    pub fn push(&mut self, message: &Message) {
        match message {
            Message::User { text, images, .. } if self.small => {
                let request = preview(text, REMINDER_CHARS);
                self.turn = Turn { request, named: paths::named(text), ..Turn::default() };
                self.messages.push(Message::User {
                    text: text.clone(),
                    stamp: String::new(),
                    images: images.clone(),
                });
            }
            Message::User { .. } => self.messages.push(message.clone()),
            Message::Assistant(reply) if reply.calls.is_empty() => {
                self.assistant(json!({ "answer": reply.text }).to_string());
            }
            Message::Assistant(reply) => self.calls.clone_from(&reply.calls),
            Message::Tool { call, tool, content } => self.step(call, tool, content),
        }
    }

    fn step(&mut self, id: &str, tool: &str, result: &str) {
        let written = self.calls.iter().find(|call| call.id == id).map_or("{}", |call| &call.arguments);
        let arguments = serde_json::from_str(written).unwrap_or_else(|_| Value::from(written));
        let call = json!({ "tool": tool, "arguments": arguments }).to_string();
        self.assistant(call.clone());
        if !self.small {
            return self.user(format!("Result of {tool}:\n{result}"));
        }
        let result = results::plain(tool, result);
        // By the end of a result, a small model has lost sight of the question.
        self.user(format!("Result of {tool}:\n{result}\n\nThe request was: {}", self.turn.request));
        self.turn.record((call, result));
    }

    fn user(&mut self, text: String) {
        self.messages.push(Message::user(text));
    }

    fn assistant(&mut self, text: String) {
        self.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
    }
}

impl Turn {
    fn record(&mut self, step: (String, String)) {
        let times = self.steps.entry(step.clone()).or_default();
        *times += 1;
        // Twice with other work between is honest, as when a test fails again after an edit.
        self.stuck = *times > 2 || self.last.as_ref() == Some(&step);
        self.last = Some(step);
    }
}

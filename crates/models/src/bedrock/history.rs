//! Writes any history, whichever models made it, as turns that Converse accepts.
//!
//! Turns alternate, from the user's to the user's. No text is blank, and call ids are legal and
//! distinct. Each message is encoded once; the last turn is left open so that the next can join it.

use serde_json::{Map, Value, json};
use talaria_protocol::{Message, Reply, ToolCall};

use super::ECHO;
use crate::wire::{Author, CallIds, Part, never_blank, parts, stamped, tool_name};

#[derive(Default)]
pub(super) struct History {
    /// Converse refuses tool blocks in a request with no tools, so they are then told as text.
    has_tools: bool,
    /// Whether results and the user's words may share a turn.
    mixes: bool,
    json: String,
    last: Option<Kind>,
    /// Where the content of the newest closed user turn ends.
    earlier_end: Option<usize>,
    ids: CallIds,
    /// Whether the newest reply made calls.
    follows_calls: bool,
    /// Whether the calls now being answered began in a reply with no reasoning to give back.
    pub in_unreasoned_calls: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    User,
    Result,
    Assistant,
}

impl History {
    pub fn new(has_tools: bool, mixes: bool) -> Self {
        Self { has_tools, mixes, ..Self::default() }
    }

    pub fn push(&mut self, message: &Message, author: Author) {
        match message {
            Message::User { text, stamp, images } => {
                if self.last == Some(Kind::Result) && !self.mixes {
                    self.add(Kind::Assistant, json!({ "text": "(results received)" }));
                }
                for image in images {
                    let format = image.media_type.trim_start_matches("image/");
                    let source = json!({ "bytes": image.base64 });
                    self.add(Kind::User, json!({ "image": { "format": format, "source": source } }));
                }
                self.add(Kind::User, text_block(&stamped(text, stamp)));
            }
            Message::Assistant(reply) => self.reply(reply, author),
            Message::Tool { call, content, .. } if self.has_tools => {
                let id = self.ids.of_result(call);
                let result = json!({ "toolUseId": id, "content": [text_block(content)] });
                self.add(Kind::Result, json!({ "toolResult": result }));
            }
            Message::Tool { tool, content, .. } => {
                self.add(Kind::User, text_block(&format!("[result of {tool}: {content}]")));
            }
        }
    }

    /// Appends the list of turns. A cache `mark` goes at the end of the last two user turns: the older
    /// is where the request before wrote to the cache, and Bedrock looks back only a few blocks for it.
    pub fn write(&self, mark: Option<&Value>, body: &mut String) {
        let mark = mark.map(|mark| format!(",{mark}")).unwrap_or_default();
        body.reserve(self.json.len() + 1000);
        body.push('[');
        match self.earlier_end {
            Some(at) => body.extend([&self.json[..at], &mark, &self.json[at..]]),
            None => body.push_str(&self.json),
        }
        let prod = r#"{"role":"user","content":[{"text":"Continue."}"#;
        match self.last {
            None => body.push_str(prod),
            Some(Kind::Assistant) => body.extend(["]},", prod]),
            Some(Kind::User | Kind::Result) => {}
        }
        body.extend([&mark, "]}]"]);
    }

    fn reply(&mut self, reply: &Reply, author: Author) {
        if self.last.is_none() {
            self.add(Kind::User, json!({ "text": "(the conversation begins)" }));
        }
        let parts = parts(ECHO, reply, author);
        let reasoned = parts.iter().any(|part| matches!(part, Part::Reasoning(_)));
        let unreasoned = if self.follows_calls { self.in_unreasoned_calls } else { !reasoned };
        self.follows_calls = self.has_tools && !reply.calls.is_empty();
        self.in_unreasoned_calls = unreasoned && self.follows_calls;
        for part in parts {
            let block = match part {
                Part::Reasoning(reasoning) => json!({ "reasoningContent": reasoning }),
                Part::Text { text, .. } => text_block(text),
                Part::Call(call) => self.call(call),
            };
            self.add(Kind::Assistant, block);
        }
    }

    fn call(&mut self, call: &ToolCall) -> Value {
        if !self.has_tools {
            return text_block(&format!("[called {} with {}]", call.name, call.arguments));
        }
        // The call's result tells the model what was wrong with arguments that are no object.
        let input: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({ "toolUse": { "toolUseId": self.ids.legal(call), "name": tool_name(call), "input": input } })
    }

    fn add(&mut self, kind: Kind, block: Value) {
        let role = |kind| if kind == Kind::Assistant { "assistant" } else { "user" };
        if self.last.map(role) == Some(role(kind)) {
            self.json.push(',');
        } else {
            if kind == Kind::Assistant {
                self.earlier_end = Some(self.json.len());
            }
            let closing = if self.last.is_some() { "]}," } else { "" };
            self.json.extend([closing, r#"{"role":""#, role(kind), r#"","content":["#]);
        }
        self.json.push_str(&block.to_string());
        self.last = Some(kind);
    }
}

fn text_block(text: &str) -> Value {
    json!({ "text": never_blank(text) })
}

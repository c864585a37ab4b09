//! Writes any history, whichever models made it, as turns that Converse accepts.
//!
//! Turns alternate, from the user's to the user's. No text is blank, and call ids are legal and
//! distinct. Each message is encoded once; the last turn is left open so that the next can join it.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{Message, Reply, ToolCall};

/// The field of [`Reply::echo`] that is this format's. It holds a list of [`Piece`]s.
pub(super) const ECHO: &str = "bedrock_converse";

/// One block of a reply. Signed reasoning must go back at its place among the others.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Piece {
    Reasoning(Value),
    /// So many more bytes of the reply's text.
    Text(usize),
    /// The reply's next call.
    Call,
}

impl Piece {
    pub fn is_reasoning(&self) -> bool {
        matches!(self, Piece::Reasoning(_))
    }
}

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
    ids: HashSet<String>,
    /// The id that each call of the newest reply was sent under.
    renamed: HashMap<String, String>,
    /// Whether any reasoning has gone back.
    pub echoes: bool,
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

    /// `is_own` says whether a reply's reasoning may go back.
    pub fn push(&mut self, message: &Message, is_own: impl Fn(&Reply) -> bool) {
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
                let text = if stamp.is_empty() { text.clone() } else { format!("{text}\n\n[{stamp}]") };
                self.add(Kind::User, text_block(&text));
            }
            Message::Assistant(reply) => self.reply(reply, is_own(reply)),
            Message::Tool { call, content, .. } if self.has_tools => {
                let id = self.renamed.get(call).unwrap_or(call);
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

    fn reply(&mut self, reply: &Reply, is_own: bool) {
        if self.last.is_none() {
            self.add(Kind::User, json!({ "text": "(the conversation begins)" }));
        }
        let echo = reply.echo.as_ref().filter(|_| is_own).and_then(|echo| echo.get(ECHO));
        let layout = echo.and_then(|echo| Vec::<Piece>::deserialize(echo).ok()).unwrap_or_default();
        let reasoned = layout.iter().any(Piece::is_reasoning);
        self.echoes |= reasoned;
        let follows_calls = !std::mem::take(&mut self.renamed).is_empty();
        let unreasoned = if follows_calls { self.in_unreasoned_calls } else { !reasoned };
        self.in_unreasoned_calls = unreasoned && self.has_tools && !reply.calls.is_empty();

        let (mut text, mut calls) = (reply.text.as_str(), reply.calls.iter());
        // What the layout leaves out, which for a foreign reply is everything.
        let rest = [Piece::Text(usize::MAX)].into_iter().chain(reply.calls.iter().map(|_| Piece::Call));
        for piece in layout.into_iter().chain(rest) {
            let block = match piece {
                Piece::Reasoning(reasoning) => Some(json!({ "reasoningContent": reasoning })),
                Piece::Text(length) => {
                    let part;
                    (part, text) = text.split_at(text.floor_char_boundary(length));
                    (!part.trim().is_empty()).then(|| text_block(part))
                }
                Piece::Call => calls.next().map(|call| self.call(call)),
            };
            block.into_iter().for_each(|block| self.add(Kind::Assistant, block));
        }
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            self.add(Kind::Assistant, text_block(""));
        }
    }

    fn call(&mut self, call: &ToolCall) -> Value {
        if !self.has_tools {
            return text_block(&format!("[called {} with {}]", call.name, call.arguments));
        }
        let mut id = legal(&call.id, 64);
        let mut copy = self.ids.len();
        while !self.ids.insert(id.clone()) {
            id = format!("{}_{copy}", legal(&call.id, 40));
            copy += 1;
        }
        self.renamed.insert(call.id.clone(), id.clone());
        // The call's result tells the model what was wrong with arguments that are no object.
        let input: Map<String, Value> = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({ "toolUse": { "toolUseId": id, "name": legal(&call.name, 64), "input": input } })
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
    json!({ "text": if text.trim().is_empty() { "(no text)" } else { text } })
}

/// Fit to be an id or a tool's name.
fn legal(name: &str, length: usize) -> String {
    let name = if name.is_empty() { "unnamed" } else { name };
    name.chars().take(length).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

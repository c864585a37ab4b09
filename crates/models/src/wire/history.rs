//! Makes what any model wrote acceptable to any other.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};
use talaria_protocol::{Image, ToolCall};

/// The shortest limit of any service.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;

/// Gives each call of a conversation an id that is legal everywhere and used once.
#[derive(Default)]
pub(crate) struct CallIds {
    taken: HashSet<String>,
    /// What each call that awaits its result was sent as.
    open: HashMap<String, String>,
}

impl CallIds {
    pub fn legal(&mut self, call: &ToolCall) -> String {
        let (mut id, mut copy) = (legal(&call.id, MAX_ID), self.taken.len());
        while self.taken.contains(&id) {
            id = format!("{}_{copy}", legal(&call.id, MAX_ID / 2));
            copy += 1;
        }
        self.give(call, id)
    }

    /// Nine letters and digits, as Mistral wants.
    pub fn numbered(&mut self, call: &ToolCall) -> String {
        self.give(call, format!("c{:08}", self.taken.len()))
    }

    /// For a model that reads meaning into its own ids, as Kimi does.
    pub fn unchanged(&mut self, call: &ToolCall) -> String {
        self.give(call, call.id.clone())
    }

    pub fn of_result(&mut self, call: &str) -> String {
        self.open.remove(call).unwrap_or_else(|| legal(call, MAX_ID))
    }

    fn give(&mut self, call: &ToolCall, id: String) -> String {
        self.taken.insert(id.clone());
        self.open.insert(call.id.clone(), id.clone());
        id
    }
}

fn legal(name: &str, length: usize) -> String {
    let name = if name.is_empty() { "unnamed" } else { name };
    name.chars().take(length).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// A model can call a tool that does not exist, by any name.
pub(crate) fn tool_name(call: &ToolCall) -> String {
    legal(&call.name, MAX_NAME)
}

/// Servers refuse a history with broken arguments; the call's result tells the model what it wrote.
pub(crate) fn arguments(call: &ToolCall) -> &str {
    if serde_json::from_str::<Map<String, Value>>(&call.arguments).is_ok() { &call.arguments } else { "{}" }
}

pub(crate) fn never_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(no text)" } else { text }
}

/// A user's words and when they were sent.
pub(crate) fn stamped(text: &str, stamp: &str) -> String {
    if stamp.is_empty() { never_blank(text).to_owned() } else { format!("{text}\n\n[{stamp}]") }
}

pub(crate) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// The start of a body, and the two places in it for a cache mark: the newest block of the user's side,
/// and the one that ended the request before. A server looks back only a few blocks for what it cached.
pub(crate) struct Marked {
    pub json: String,
    places: [Option<usize>; 2],
}

impl Marked {
    pub fn new(json: String) -> Self {
        Self { json, places: [None; 2] }
    }

    /// Adds a member to the list that is open.
    pub fn push(&mut self, member: &Value) {
        if !self.json.ends_with('[') {
            self.json.push(',');
        }
        self.json.push_str(&member.to_string());
    }

    /// The newest mark goes before `closers`, with which the text now ends.
    pub fn mark_before(&mut self, closers: &str) {
        self.places[1] = Some(self.json.len() - closers.len());
    }

    /// A reply follows, so a request ended here.
    pub fn end_request(&mut self) {
        self.places = [self.places[1].or(self.places[0]), None];
    }

    pub fn with(&self, mark: Option<&Value>) -> String {
        // A size that stays the same for many steps lets the allocator reuse the last body's pages.
        let capacity = (self.json.len() + 1000).next_power_of_two();
        let (mut body, mut done) = (String::with_capacity(capacity), 0);
        if let Some(mark) = mark {
            for at in self.places.into_iter().flatten() {
                body.extend([&self.json[done..at], ",\"cache_control\":", &mark.to_string()]);
                done = at;
            }
        }
        body + &self.json[done..]
    }
}

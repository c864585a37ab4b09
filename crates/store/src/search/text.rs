//! What of an entry can be found, and the terms that the index holds for it.

use serde_json::Value;
use talaria_protocol::{Entry, ToolCall, query, text};

const MAX_ARGUMENT_BYTES: usize = 32_000;
const MAX_RESULT_BYTES: usize = 8_000;
/// Its calls and results would only repeat, and outrank, what they were about.
const SEARCH_TOOL: &str = "session_search";

#[derive(Default)]
pub struct Text {
    /// What a person or the model wrote.
    pub prose: String,
    /// The arguments of calls, or a result.
    pub work: String,
}

impl Text {
    pub fn read(json: &[u8]) -> Option<Self> {
        Self::of(&serde_json::from_slice(json).ok()?)
    }

    pub fn of(entry: &Entry) -> Option<Self> {
        match entry {
            Entry::Input { text, .. } => Some(Self { prose: text.clone(), ..Self::default() }),
            Entry::Reply(reply) => {
                let work = reply.calls.iter().filter_map(call).collect::<Vec<_>>().join("\n");
                (!reply.text.is_empty() || !work.is_empty()).then(|| Self { prose: reply.text.clone(), work })
            }
            Entry::ToolFinished { tool, result, .. } if tool != SEARCH_TOOL => {
                Some(Self { work: values_in(&parsed(&result.content), MAX_RESULT_BYTES), ..Self::default() })
            }
            _ => None,
        }
    }

    pub fn whole(self) -> String {
        let between = if self.prose.is_empty() || self.work.is_empty() { "" } else { "\n" };
        self.prose + between + &self.work
    }

    /// For the index's two columns.
    pub fn terms(&self) -> [String; 2] {
        [&self.prose, &self.work].map(|text| query::indexed(text))
    }
}

fn call(call: &ToolCall) -> Option<String> {
    let arguments = parsed(&call.arguments);
    // A tool that is found on demand may be called through another, by name.
    (call.name != SEARCH_TOOL && arguments["name"] != SEARCH_TOOL)
        .then(|| format!("{}: {}", call.name, values_in(&arguments, MAX_ARGUMENT_BYTES)))
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

/// Without the keys, which every call has, and without escapes, which would join words.
fn values_in(json: &Value, max_bytes: usize) -> String {
    fn collect(json: &Value, into: &mut String) {
        match json {
            Value::String(text) => into.extend([text, " "]),
            Value::Number(number) => into.extend([&number.to_string(), " "]),
            Value::Array(items) => items.iter().for_each(|item| collect(item, into)),
            Value::Object(fields) => fields.values().for_each(|field| collect(field, into)),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let mut all = String::new();
    collect(json, &mut all);
    // A word that was cut goes whole, since half a secret is no longer recognised.
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    text::head(&all, max_bytes).trim_end_matches(is_in_word).trim_end().to_owned()
}

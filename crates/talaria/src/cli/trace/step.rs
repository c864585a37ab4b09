//! What went into one span, and what came of it.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use talaria_protocol::{Compaction, Entry, Journal, Record, Seq, ToolResult, Work};

#[derive(Default)]
pub struct Step {
    pub input: Vec<Part>,
    pub output: Vec<Part>,
}

#[derive(Clone, Serialize)]
pub struct Part {
    /// `message`, `note`, `system`, `reasoning`, `reply`, `call`, `result`, `field`, `diff` or `error`.
    pub role: &'static str,
    /// The tool of a call or a result, or the name of a field.
    pub name: String,
    pub text: String,
}

/// `kind` and `seq` are the span's. `None` if the session has no such entry.
pub fn read(journal: &dyn Journal, session: &str, kind: &str, seq: Seq) -> Result<Option<Step>> {
    let mut reader = Reader { kind, seq, ..Reader::default() };
    journal.replay(session, &mut |record| reader.take(record))?;
    let mut step = reader.step;
    for parts in step.iter_mut().flat_map(|step| [&mut step.input, &mut step.output]) {
        parts.retain(|part| !part.text.is_empty());
    }
    Ok(step)
}

#[derive(Default)]
struct Reader<'a> {
    kind: &'a str,
    seq: Seq,
    /// What has joined the history since the latest reply.
    news: Vec<Part>,
    /// The arguments of each call of that reply.
    planned: HashMap<String, String>,
    step: Option<Step>,
    /// The span's own.
    call: Option<String>,
    is_directed: bool,
    is_over: bool,
}

impl Reader<'_> {
    fn take(&mut self, Record { seq, entry, .. }: Record) {
        if seq < self.seq {
            return self.remember(entry);
        } else if seq == self.seq {
            self.step = Some(Step { input: self.input(&entry), output: Vec::new() });
        }
        if !self.is_over
            && let Some(output) = self.output(entry)
            && let Some(step) = &mut self.step
        {
            step.output = output;
        }
    }

    fn remember(&mut self, entry: Entry) {
        match entry {
            Entry::Input { text, .. } => self.news.push(part("message", text)),
            Entry::Noted { text, .. } => self.news.push(part("note", text)),
            Entry::ToolFinished { call, tool, result, .. } if self.planned.contains_key(&call) => {
                self.news.push(Part { name: tool, ..part("result", result.content) });
            }
            Entry::Reply(reply) => {
                self.news.clear();
                self.planned = reply.calls.into_iter().map(|call| (call.id, call.arguments)).collect();
            }
            _ => {}
        }
    }

    fn input(&mut self, entry: &Entry) -> Vec<Part> {
        match entry {
            Entry::Input { text, .. } => vec![part("message", text)],
            Entry::Reply(_) | Entry::Ended(_) => std::mem::take(&mut self.news),
            Entry::Asked { call, question } if self.kind == "question" => {
                self.call = Some(call.clone());
                fields(json!(question))
            }
            Entry::Relayed { call, work } => {
                self.call = Some(call.clone());
                asked_of(work)
            }
            Entry::Asked { call, .. }
            | Entry::ToolStarted { call, .. }
            | Entry::ToolFinished { call, .. } => {
                self.call = Some(call.clone());
                self.planned.get(call).map(|arguments| written(arguments)).unwrap_or_default()
            }
            Entry::Marked { source, links } => fields(json!({ "source": source, "links": links.join("\n") })),
            _ => Vec::new(),
        }
    }

    /// A turn's is its latest answer, until it ends.
    fn output(&mut self, entry: Entry) -> Option<Vec<Part>> {
        let is_own = |call: &String| self.call.as_ref() == Some(call);
        let output = match (self.kind, entry) {
            ("turn", Entry::Reply(reply)) => return Some(vec![part("reply", reply.text)]),
            ("turn", Entry::Directed) => {
                self.is_directed = true;
                return None;
            }
            ("turn", Entry::ToolFinished { call, result, .. }) if self.is_directed && !call.contains('/') => {
                return Some(returned(result));
            }
            ("turn" | "model", Entry::Ended(ending)) if !ending.message.is_empty() => {
                Some(vec![part("error", ending.message)])
            }
            ("model", Entry::Reply(reply)) => {
                let calls =
                    reply.calls.into_iter().map(|it| Part { name: it.name, ..part("call", it.arguments) });
                Some(
                    [part("reasoning", reply.reasoning), part("reply", reply.text)]
                        .into_iter()
                        .chain(calls)
                        .collect(),
                )
            }
            ("model", Entry::Compacted(Compaction::Summary { text, .. })) => Some(vec![part("reply", text)]),
            ("tool", Entry::ToolFinished { call, result, .. }) if is_own(&call) => Some(returned(result)),
            ("question", Entry::Answered { call, answer }) if is_own(&call) => Some(fields(json!(answer))),
            (_, Entry::Ended(_) | Entry::Rewound { .. }) => None,
            _ => return None,
        };
        self.is_over = true;
        output
    }
}

fn asked_of(work: &Work) -> Vec<Part> {
    match work {
        Work::Tool(call) => fields(call.arguments.clone()),
        Work::Model(prompt) => {
            let said = prompt
                .messages
                .iter()
                .map(|it| part(if it.by_model { "reply" } else { "message" }, &it.text));
            std::iter::once(part("system", &prompt.system)).chain(said).collect()
        }
        Work::Agent(it) => fields(json!({ "goal": it.goal, "context": it.context, "toolsets": it.toolsets })),
        Work::Approve { text } => vec![part("message", text)],
        Work::Ask { question, choices } => fields(json!({ "question": question, "choices": choices })),
    }
}

fn returned(result: ToolResult) -> Vec<Part> {
    let mut parts = written(&result.content);
    if let Some(diff) = result.diff {
        parts.retain(|part| part.name != "diff");
        parts.push(part("diff", diff));
    }
    parts
}

/// A model may write arguments that are no JSON.
fn written(text: &str) -> Vec<Part> {
    fields(serde_json::from_str(text).unwrap_or_else(|_| text.into()))
}

/// A part for each field, so that long text is read without its escapes.
fn fields(value: Value) -> Vec<Part> {
    let plain = |value: Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => format!("{other:#}"),
    };
    match value {
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| Part { name, ..part("field", plain(value)) }).collect()
        }
        other => vec![part("field", plain(other))],
    }
}

fn part(role: &'static str, text: impl Into<String>) -> Part {
    Part { role, name: String::new(), text: text.into() }
}

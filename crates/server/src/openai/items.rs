//! A run as the Responses API shows it: a list of items, and the events that build that list.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use talaria_protocol::{EndReason, Usage};

use super::chat::CachedTokens;
use crate::reply::frame;
use crate::run::{About, Outcome, Status, Step, StepKind, Update};

#[derive(Serialize, JsonSchema)]
pub struct ResponseObject<'a> {
    id: &'a str,
    object: &'static str,
    created_at: i64,
    /// `in_progress`, `completed`, `incomplete`, `failed` or `cancelled`.
    status: &'static str,
    model: &'a str,
    output: &'a [OutputItem],
    usage: Option<ResponseUsage>,
    /// `code` and `message`.
    error: Option<Value>,
    incomplete_details: Option<Value>,
    parallel_tool_calls: bool,
    tool_choice: &'static str,
    tools: Vec<Value>,
}

/// The calls were made here, so the client has nothing to do about them.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum OutputItem {
    Message { id: String, status: &'static str, role: &'static str, content: Vec<Value> },
    FunctionCall { id: String, status: &'static str, call_id: String, name: String, arguments: String },
    FunctionCallOutput { id: String, status: &'static str, call_id: String, output: String },
}

#[derive(Serialize, JsonSchema)]
struct ResponseUsage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
    input_tokens_details: CachedTokens,
    output_tokens_details: Value,
}

pub struct Builder {
    about: About,
    items: Vec<OutputItem>,
    /// The text of the message that is being written.
    open: Option<String>,
    shown_calls: HashSet<String>,
    outcome: Option<Outcome>,
    /// Those not yet taken, or `None` if nobody wants them.
    frames: Option<String>,
    sequence: u64,
}

impl Builder {
    pub fn new(about: &About, streams: bool) -> Self {
        let (about, frames) = (about.clone(), streams.then(String::new));
        let shown_calls = HashSet::new();
        let mut new =
            Self { about, items: Vec::new(), open: None, shown_calls, outcome: None, frames, sequence: 0 };
        new.tell_of_response("response.created");
        new.tell_of_response("response.in_progress");
        new
    }

    pub fn take_frames(&mut self) -> String {
        self.frames.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn take(&mut self, update: Update) {
        match update {
            Update::Delta(text) => self.write(&text),
            Update::Restart => self.close_message("incomplete"),
            Update::Step(Step { kind, .. }) => match kind {
                StepKind::Reply { text, .. } => {
                    if self.open.is_none() && !text.is_empty() {
                        self.write(&text);
                    }
                    self.close_message("completed");
                }
                StepKind::ToolStarted { call, tool, arguments, .. } => self.add_call(call, tool, arguments),
                StepKind::ToolFinished { call, tool, arguments, output, .. } => {
                    self.add_call(call.clone(), tool, arguments);
                    self.shown_calls.remove(&call);
                    let id = self.next_id("fco");
                    self.add(OutputItem::FunctionCallOutput {
                        id,
                        status: "completed",
                        call_id: call,
                        output,
                    });
                }
                StepKind::Asked { .. } | StepKind::Answered { .. } => {}
            },
            Update::End(outcome) => {
                self.close_message("incomplete");
                self.outcome = Some(outcome);
                self.tell_of_response(match self.response().status {
                    "completed" => "response.completed",
                    "incomplete" => "response.incomplete",
                    _ => "response.failed",
                });
            }
        }
    }

    pub fn response(&self) -> ResponseObject<'_> {
        let outcome = self.outcome.as_ref();
        let is_cut = outcome.is_some_and(|outcome| outcome.reason == EndReason::CutOff);
        let usage = |usage @ Usage { input_tokens, output_tokens, .. }| ResponseUsage {
            input_tokens,
            output_tokens,
            total_tokens: input_tokens.saturating_add(output_tokens),
            input_tokens_details: usage.into(),
            output_tokens_details: json!({ "reasoning_tokens": 0 }),
        };
        ResponseObject {
            id: &self.about.id,
            object: "response",
            created_at: self.about.created_at_ms / 1000,
            status: match outcome.map(Outcome::status) {
                Some(Status::Completed) if is_cut => "incomplete",
                Some(Status::Completed) => "completed",
                Some(Status::Cancelled) => "cancelled",
                Some(_) => "failed",
                None => "in_progress",
            },
            model: &self.about.model,
            output: &self.items,
            usage: outcome.map(|outcome| usage(outcome.usage)),
            error: outcome
                .and_then(Outcome::failure)
                .map(|it| json!({ "code": "server_error", "message": it.message })),
            incomplete_details: is_cut.then(|| json!({ "reason": "max_output_tokens" })),
            parallel_tool_calls: true,
            tool_choice: "auto",
            tools: Vec::new(),
        }
    }

    fn write(&mut self, text: &str) {
        if self.open.is_none() {
            let item = self.message("in_progress", Vec::new());
            self.tell_of_item("response.output_item.added", &item);
            self.tell_of_text("response.content_part.added", json!({ "part": text_part("") }));
        }
        self.open.get_or_insert_default().push_str(text);
        self.tell_of_text("response.output_text.delta", json!({ "delta": text, "logprobs": [] }));
    }

    fn close_message(&mut self, status: &'static str) {
        let Some(text) = self.open.take() else { return };
        self.tell_of_text("response.output_text.done", json!({ "text": text, "logprobs": [] }));
        self.tell_of_text("response.content_part.done", json!({ "part": text_part(&text) }));
        // A draft that was given up keeps its place, but no words.
        let item = self.message(status, vec![text_part(if status == "completed" { &text } else { "" })]);
        self.tell_of_item("response.output_item.done", &item);
        self.items.push(item);
    }

    fn message(&self, status: &'static str, content: Vec<Value>) -> OutputItem {
        OutputItem::Message { id: self.next_id("msg"), status, role: "assistant", content }
    }

    fn add_call(&mut self, call_id: String, name: String, arguments: String) {
        if self.shown_calls.insert(call_id.clone()) {
            let id = self.next_id("fc");
            self.add(OutputItem::FunctionCall { id, status: "completed", call_id, name, arguments });
        }
    }

    fn add(&mut self, item: OutputItem) {
        self.tell_of_item("response.output_item.added", &item);
        self.tell_of_item("response.output_item.done", &item);
        self.items.push(item);
    }

    fn next_id(&self, kind: &str) -> String {
        format!("{kind}_{}_{}", self.about.id.trim_start_matches("resp_"), self.items.len())
    }

    fn tell_of_response(&mut self, name: &str) {
        if self.frames.is_some() {
            self.tell(name, json!({ "response": self.response() }));
        }
    }

    fn tell_of_item(&mut self, name: &str, item: &OutputItem) {
        self.tell(name, json!({ "output_index": self.items.len(), "item": item }));
    }

    fn tell_of_text(&mut self, name: &str, mut event: Value) {
        (event["item_id"], event["output_index"]) = (json!(self.next_id("msg")), json!(self.items.len()));
        event["content_index"] = json!(0);
        self.tell(name, event);
    }

    fn tell(&mut self, name: &str, mut event: Value) {
        if let Some(frames) = &mut self.frames {
            (event["type"], event["sequence_number"]) = (json!(name), json!(self.sequence));
            frames.push_str(&frame(Some(name), None, &event));
            self.sequence += 1;
        }
    }
}

fn text_part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}

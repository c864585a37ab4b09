//! A session as a record in Hermes' trajectory format, and the statistics of such records.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use talaria_core::{Fold, Mask};
use talaria_protocol::{EndReason, Entry, Journal, Message, Reply, ToolSchema, ToolSpec, ToolStatus};

use super::session::GO_ON;

const SYSTEM: &str = "You are an assistant that can use the tools below. To use one, write a tool_call element \
    that holds a JSON object with its name and arguments. Each result comes back in a tool_response element.";
const NO_THOUGHT: &str = "<think>\n</think>\n";

#[derive(Clone, Copy, Default, Serialize)]
struct Uses {
    count: u64,
    success: u64,
    failure: u64,
}

/// Local, with no offset, as Python writes it.
pub fn timestamp() -> String {
    let now = jiff::ZonedDateTime::new(jiff::Timestamp::now(), jiff::tz::TimeZone::system());
    now.strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string()
}

/// What all records of a run have in common.
pub struct Recorder<'a> {
    pub journal: &'a dyn Journal,
    pub mask: &'a Mask,
    pub offered: &'a [ToolSpec],
    pub model: &'a str,
}

impl Recorder<'_> {
    pub fn record(&self, session: &str, index: usize, batch: usize, reason: EndReason) -> Result<Value> {
        // Every record lists every tool, so that all have one schema.
        let names = self.offered.iter().map(|spec| spec.schema.name.clone());
        let mut tools: BTreeMap<_, _> = names.map(|name| (name, Uses::default())).collect();
        let (mut fold, mut api_calls, mut model) = (Fold::new(Default::default()), 0, self.model.to_owned());
        self.journal.replay(session, &mut |record| {
            match &record.entry {
                Entry::Reply(reply) if !reply.is_the_agents() => {
                    api_calls += 1;
                    model.clone_from(&reply.model);
                }
                Entry::ToolFinished { call, tool, result, .. } if !call.contains('/') => {
                    if let Some(uses) = tools.get_mut(tool) {
                        // A command that ran and gave a non-zero status has no `error`, and is no failure of the tool.
                        let has_run =
                            result.status == ToolStatus::Failed && parsed(&result.content)["error"].is_null();
                        uses.count += 1;
                        *if result.status == ToolStatus::Ok || has_run {
                            &mut uses.success
                        } else {
                            &mut uses.failure
                        } += 1;
                    }
                }
                _ => {}
            }
            fold.apply(record);
        })?;
        let sent = fold.tools();
        let mut conversations = conversations(sent, fold.transcript());
        self.mask.hide_in_json(&mut conversations);
        let toolsets: BTreeSet<_> = self.offered.iter().map(|spec| &spec.toolset).collect();
        let errors: BTreeMap<_, _> = tools.iter().map(|(name, uses)| (name, uses.failure)).collect();
        Ok(json!({
            "prompt_index": index,
            "conversations": conversations,
            "metadata": { "batch_num": batch, "timestamp": timestamp(), "model": model, "session_id": session },
            "completed": reason == EndReason::Answered,
            "partial": reason == EndReason::RepeatedFailure,
            "api_calls": api_calls,
            "toolsets_used": toolsets,
            "tool_stats": tools,
            "tool_error_counts": errors,
        }))
    }
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn conversations(tools: &[ToolSchema], messages: Vec<Message>) -> Value {
    let tool = |ToolSchema { name, description, parameters }: &ToolSchema| json!({ "name": name, "description": description, "parameters": parameters, "required": null });
    let tools: Value = tools.iter().map(tool).collect();
    let mut items = vec![("system", format!("{SYSTEM}\n<tools>\n{tools}\n</tools>"))];
    for message in messages {
        match message {
            Message::User { text, .. } if text == GO_ON => {}
            Message::User { text, .. } => items.push(("human", text)),
            Message::Assistant(reply) => items.push(("gpt", said(reply))),
            Message::Tool { call, tool, content } => {
                let response = json!({ "tool_call_id": call, "name": tool, "content": parsed(&content) });
                let response = format!("<tool_response>\n{response}\n</tool_response>");
                match items.last_mut() {
                    Some(("tool", earlier)) => earlier.extend(["\n", &response]),
                    _ => items.push(("tool", response)),
                }
            }
        }
    }
    items.into_iter().map(|(from, value)| json!({ "from": from, "value": value })).collect()
}

fn said(Reply { text, reasoning, calls, .. }: Reply) -> String {
    let mut value = match reasoning.trim() {
        "" if text.contains("<think>") => String::new(),
        "" => NO_THOUGHT.to_owned(),
        reasoning => format!("<think>\n{reasoning}\n</think>\n"),
    };
    if !text.trim().is_empty() {
        value.extend([text.as_str(), "\n"]);
    }
    for call in calls {
        let arguments = Some(parsed(&call.arguments)).filter(Value::is_object).unwrap_or_else(|| json!({}));
        value +=
            &format!("<tool_call>\n{}\n</tool_call>\n", json!({ "name": call.name, "arguments": arguments }));
    }
    value.trim_end().to_owned()
}

#[derive(Default)]
pub struct Statistics {
    pub records: usize,
    tools: BTreeMap<String, Uses>,
    turns: u64,
    turns_with_reasoning: u64,
}

impl Statistics {
    pub fn add(&mut self, record: &Value) {
        self.records += 1;
        for (name, uses) in record["tool_stats"].as_object().into_iter().flatten() {
            let [count, success, failure] =
                ["count", "success", "failure"].map(|field| uses[field].as_u64().unwrap_or(0));
            if count > 0 {
                let sum = self.tools.entry(name.clone()).or_default();
                sum.count = sum.count.saturating_add(count);
                sum.success = sum.success.saturating_add(success);
                sum.failure = sum.failure.saturating_add(failure);
            }
        }
        for item in
            record["conversations"].as_array().into_iter().flatten().filter(|item| item["from"] == "gpt")
        {
            let is_bare = item["value"].as_str().is_none_or(|value| value.starts_with(NO_THOUGHT.trim_end()));
            self.turns += 1;
            self.turns_with_reasoning += u64::from(!is_bare);
        }
    }

    pub fn of_tools(&self) -> Value {
        let with_rates = |(name, uses): (&String, &Uses)| {
            let rate = |part: u64| (part as f64 * 10_000.0 / uses.count as f64).round() / 100.0;
            let mut fields = json!(uses);
            (fields["success_rate"], fields["failure_rate"]) =
                (rate(uses.success).into(), rate(uses.failure).into());
            (name.clone(), fields)
        };
        Value::Object(self.tools.iter().map(with_rates).collect())
    }

    pub fn of_reasoning(&self) -> Value {
        json!({
            "total_assistant_turns": self.turns,
            "turns_with_reasoning": self.turns_with_reasoning,
            "turns_without_reasoning": self.turns - self.turns_with_reasoning,
        })
    }
}

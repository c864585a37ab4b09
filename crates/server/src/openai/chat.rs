//! `/v1/chat/completions`.

use std::collections::HashSet;
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{EndReason, Usage};

use super::content::{Dialogue, Item};
use super::threads::Thread;
use super::{Echo, SESSION_ID, starting};
use crate::reply::{self, frame};
use crate::routes::Route;
use crate::run::{self, Order, Outcome, Place, Run, Speaker, StepKind, Update};
use crate::{Api, ApiError, Request, Result};

pub fn routes() -> Vec<Route> {
    let route =
        Route::new("POST /v1/chat/completions", "chat_completions", "Have the agent answer a chat", create);
    vec![starting(route).takes::<ChatRequest>().gives::<ChatCompletion>(200).streams()]
}

/// Other fields have no effect, and the header `X-Talaria-Ignored` names them.
#[derive(Deserialize, JsonSchema)]
struct ChatRequest {
    messages: Vec<Item>,
    model: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Tells apart the users of one key.
    user: Option<String>,
    /// Only 1.
    n: Option<u32>,
    #[serde(flatten)]
    unread: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    /// Puts the usage in a last chunk with no choices. Otherwise it comes with the finish reason.
    include_usage: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct ChatCompletion<'a> {
    id: &'a str,
    object: &'static str,
    created: i64,
    model: &'a str,
    choices: [ChatChoice<'a>; 1],
    usage: ChatUsage,
}

#[derive(Serialize, JsonSchema)]
struct ChatChoice<'a> {
    index: u32,
    message: ChatAnswer<'a>,
    finish_reason: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct ChatAnswer<'a> {
    role: &'static str,
    content: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct ChatUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    prompt_tokens_details: CachedTokens,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CachedTokens {
    cached_tokens: u64,
    cache_write_tokens: u64,
}

struct Chat {
    api: Arc<Api>,
    run: Arc<Run>,
    /// The history up to the answer, of a client that names no session.
    thread: Option<Thread>,
}

async fn create(request: Request) -> Result<Response> {
    let ChatRequest { messages, model, stream, stream_options, user, n, unread } = request.json()?;
    if n.is_some_and(|n| n != 1) {
        return Err(ApiError::invalid("`n` must be 1, as an agent's turn does things"));
    }
    let (Request { api, caller, .. }, echo) = (&request, Echo::new(&request, &unread)?);
    let (name, dialogue) = (request.header(SESSION_ID)?, Dialogue::read(&request, None, messages).await?);
    let before = Thread::before(&request, user.as_deref(), model.as_deref(), &dialogue)?;
    let Dialogue { history, message } = dialogue;
    let thread = name.is_none().then(|| before.and(Speaker::User, &message.text, &message.images));
    let run = run::start(&request, "chatcmpl-", || {
        let place = match name {
            Some(name) => Place::named(api, caller, name, history),
            None => before.place(api, history)?,
        };
        Ok(Order { place, message, model, ..Order::default() })
    })?;
    let chat = Chat { api: api.clone(), run: run.clone(), thread };
    drop(request);
    let response = match stream {
        Some(true) => chat.stream(stream_options.and_then(|options| options.include_usage) == Some(true)),
        _ => chat.whole().await,
    };
    Ok(echo.add_to(response, &run))
}

impl Chat {
    async fn whole(self) -> Response {
        let (outcome, about) = (self.run.outcome().await, &self.run.about);
        if let Some(failure) = outcome.failure() {
            return failure.clone().into_response();
        }
        self.remember(&outcome.answer, &outcome);
        let message = ChatAnswer { role: "assistant", content: &outcome.answer };
        let completion = ChatCompletion {
            id: &about.id,
            object: "chat.completion",
            created: about.created_at_ms / 1000,
            model: &about.model,
            choices: [ChatChoice { index: 0, message, finish_reason: finish_reason(&outcome) }],
            usage: outcome.usage.into(),
        };
        reply::json(200, &completion)
    }

    /// All of the turn's replies go out as one text, since a chunk cannot be taken back.
    fn stream(self, usage_apart: bool) -> Response {
        let opening = self.delta(json!({ "role": "assistant", "content": "" }));
        let (mut said, mut gap, mut started) = (String::new(), "", HashSet::new());
        let frames = self.run.follow().frames(move |update, _| match update {
            Update::Delta(text) => {
                let content = format!("{}{text}", std::mem::take(&mut gap));
                said.push_str(&content);
                self.delta(json!({ "content": content }))
            }
            Update::Restart | Update::Step(run::Step { kind: StepKind::Reply { .. }, .. }) => {
                gap = if said.is_empty() { "" } else { "\n\n" };
                String::new()
            }
            Update::Step(step) => {
                progress(step.kind, &mut started).map(|event| self.aside(event)).unwrap_or_default()
            }
            Update::End(outcome) => self.closing(&said, &outcome, usage_apart) + "data: [DONE]\n\n",
        });
        reply::events(stream::iter([opening]).chain(frames))
    }

    fn closing(&self, said: &str, outcome: &Outcome, usage_apart: bool) -> String {
        if let Some(failure) = outcome.failure() {
            return frame(None, None, &failure.body());
        }
        self.remember(said, outcome);
        let last = json!([{ "index": 0, "delta": {}, "finish_reason": finish_reason(outcome) }]);
        match usage_apart {
            true => self.chunk(last, None) + &self.chunk(json!([]), Some(outcome.usage)),
            false => self.chunk(last, Some(outcome.usage)),
        }
    }

    fn delta(&self, delta: Value) -> String {
        self.chunk(json!([{ "index": 0, "delta": delta, "finish_reason": null }]), None)
    }

    fn chunk(&self, choices: Value, usage: Option<Usage>) -> String {
        let fields = usage.map_or(json!({}), |usage| json!({ "usage": ChatUsage::from(usage) }));
        frame(None, None, &self.as_chunk(fields, choices))
    }

    /// Hermes' event. OpenAI's SDKs take it for a chunk, so it is also one that says nothing.
    fn aside(&self, event: Value) -> String {
        let choices = json!([{ "index": 0, "delta": {}, "finish_reason": null }]);
        frame(Some("hermes.tool.progress"), None, &self.as_chunk(event, choices))
    }

    fn as_chunk(&self, mut fields: Value, choices: Value) -> Value {
        let about = &self.run.about;
        (fields["id"], fields["object"]) = (json!(about.id), json!("chat.completion.chunk"));
        (fields["created"], fields["model"]) = (json!(about.created_at_ms / 1000), json!(about.model));
        fields["choices"] = choices;
        fields
    }

    /// `said` is the answer as the client will send it back. A failure is logged, and costs no answer.
    fn remember(&self, said: &str, outcome: &Outcome) {
        if let Some(thread) = &self.thread {
            let _ = thread.and(Speaker::Assistant, said, &[]).remember(
                &self.api,
                &self.run.about.session,
                outcome,
            );
        }
    }
}

/// No field is called `error`, which OpenAI's SDKs would raise.
fn progress(step: StepKind, started: &mut HashSet<String>) -> Option<Value> {
    match step {
        StepKind::ToolStarted { call, tool, summary, .. } if started.insert(call.clone()) => Some(
            json!({ "tool": tool, "toolCallId": call, "status": "running", "emoji": "⚙️", "label": summary }),
        ),
        StepKind::ToolFinished { call, tool, status, .. } if started.remove(&call) => {
            Some(json!({ "tool": tool, "toolCallId": call, "status": "completed", "outcome": status }))
        }
        _ => None,
    }
}

fn finish_reason(outcome: &Outcome) -> &'static str {
    if outcome.reason == EndReason::CutOff { "length" } else { "stop" }
}

impl From<Usage> for CachedTokens {
    fn from(Usage { cached_tokens, cache_write_tokens, .. }: Usage) -> Self {
        Self { cached_tokens, cache_write_tokens }
    }
}

impl From<Usage> for ChatUsage {
    fn from(usage @ Usage { input_tokens, output_tokens, .. }: Usage) -> Self {
        Self {
            prompt_tokens: input_tokens,
            completion_tokens: output_tokens,
            total_tokens: input_tokens.saturating_add(output_tokens),
            prompt_tokens_details: usage.into(),
        }
    }
}

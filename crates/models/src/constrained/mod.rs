//! Gives tools to a model that cannot call them by itself.
//!
//! [`Constrained`] lists the tools in the system prompt, and holds each reply to a JSON schema that
//! allows one call, `{"tool":…,"arguments":{…}}`, or an answer, `{"answer":"…"}`. Its caller sees
//! ordinary calls and text.
//!
//! Invariant: the inner requests of a conversation have one system prompt, and messages that are only
//! added to, whether or not the memo survives. Only the schema varies, so a KV cache stays valid.

mod decode;
mod examples;
mod menu;
mod paths;
mod results;
mod transcript;

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use talaria_protocol::{Memo, Message, Model, ModelError, ModelInfo, Progress, Reply, Request, Watch};

use crate::wire;
use decode::{AnswerStream, Decoded};
use menu::Menu;
use transcript::Transcript;

/// A model whose tool calls are made by constraining its output.
pub struct Constrained {
    inner: Arc<dyn Model>,
}

impl Constrained {
    pub fn new(inner: Arc<dyn Model>) -> Self {
        Self { inner }
    }

    async fn step(&self, state: &State, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let inner = Request {
            system: &state.system,
            tools: &[],
            messages: state.transcript.messages(),
            schema: request.schema,
            memo: &state.memo,
        };
        // The caller wants text of its own shape, which leaves no room for a call.
        if request.schema.is_some() {
            return self.inner.reply(inner, watch).await;
        }

        let schema = state.menu.schema(state.transcript.next());
        let stream = Mutex::new(AnswerStream::default());
        let lock = || stream.lock().unwrap_or_else(PoisonError::into_inner);
        let relay = |progress| match progress {
            Progress::Text(json) => {
                let text = lock().push(&json).to_owned();
                if !text.is_empty() {
                    watch(Progress::Text(text));
                }
            }
            Progress::Restart => {
                *lock() = AnswerStream::default();
                watch(Progress::Restart);
            }
            Progress::Thinking(_)
            | Progress::Warning(_)
            | Progress::Discarded(_)
            | Progress::Download { .. } => watch(progress),
        };
        let mut reply = self.inner.reply(Request { schema: Some(&schema), ..inner }, &relay).await?;

        match decode::whole(&reply.text, reply.cut_off) {
            Decoded::Answer(text) => reply.text = text,
            Decoded::Call(call) => {
                reply.text.clear();
                reply.calls = vec![call];
            }
            Decoded::OffSchema => watch(Progress::Warning(format!(
                "{} ignored the JSON schema, so its reply is passed on as written; use a server that \
                 enforces `response_format`, or set `model.tool_calling: native`",
                self.info().name
            ))),
        }
        wire::catch_up(lock().text(), &reply.text, watch);
        Ok(reply)
    }
}

#[async_trait]
impl Model for Constrained {
    fn info(&self) -> &ModelInfo {
        self.inner.info()
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let is_result = |message: &Message| matches!(message, Message::Tool { .. });
        if request.tools.is_empty() && !request.messages.iter().any(is_result) {
            return self.inner.reply(request, watch).await;
        }
        let kept: Option<State> = request.memo.take();
        let mut state = kept.unwrap_or_else(|| State::new(request, self.info().small));
        for message in request.messages.iter().skip(state.converted) {
            state.transcript.push(message);
        }
        state.converted = request.messages.len();
        let reply = self.step(&state, request, watch).await;
        request.memo.keep(Some(state));
        reply
    }
}

/// The conversation as the inner model sees it.
struct State {
    system: String,
    menu: Menu,
    transcript: Transcript,
    /// How many of the caller's messages are in the transcript.
    converted: usize,
    memo: Memo,
}

impl State {
    fn new(request: Request<'_>, small: bool) -> Self {
        let menu = Menu::new(request.tools, small);
        let examples = examples::for_tools(request.tools);
        let mut transcript = Transcript::new(small);
        examples.iter().flatten().for_each(|message| transcript.push(message));
        let system = format!(
            "{}\n\n{}\nReply with one JSON object: {{\"tool\":NAME,\"arguments\":{{...}}}} to use a tool, or \
             {{\"answer\":TEXT}} to answer. The first {} requests are made-up examples.",
            request.system.trim_end(),
            menu.listing(),
            examples.len()
        );
        Self { system, menu, transcript, converted: 0, memo: Memo::default() }
    }
}

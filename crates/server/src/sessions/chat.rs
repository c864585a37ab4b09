//! A turn of a stored session: answered whole, or as Hermes' named events.

use std::sync::Arc;

use axum::response::Response;
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{Entry, ToolStatus, Usage};

use super::view::{self, MessageObject};
use crate::openai::Echo;
use crate::openai::content::{Content, Reader};
use crate::reply::seconds;
use crate::routes::Route;
use crate::run::{self, Message, Order, Outcome, Place, Run, Status, StepKind, Update};
use crate::{Api, ApiError, Request, Result, now_ms, reply};

pub fn routes() -> [Route; 2] {
    let once = "With the same key and body, the request is answered again and not run again";
    [
        Route::new("POST /api/sessions/{session_id}/chat", "session_chat", "Run a turn", whole)
            .gives::<Answered>(200),
        Route::new(
            "POST /api/sessions/{session_id}/chat/stream",
            "session_chat_stream",
            "Stream a turn",
            streamed,
        )
        .streams(),
    ]
    .map(|route| route.takes::<SessionChat>().header("Idempotency-Key", once))
}

/// Other fields have no effect, and the header `X-Talaria-Ignored` names them.
#[derive(Deserialize, JsonSchema)]
struct SessionChat {
    message: Option<Content>,
    /// The same as `message`.
    input: Option<Content>,
    /// Takes the place of the session's `system_prompt`, from this turn on.
    system_message: Option<String>,
    /// The same as `system_message`.
    instructions: Option<String>,
    #[serde(flatten)]
    unread: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "SessionAnswer")]
struct Answered<'a> {
    object: &'static str,
    session_id: &'a str,
    message: Value,
    usage: Value,
}

/// Also gives the message, to be said back.
async fn start(request: &Request, detailed: bool) -> Result<(Arc<Run>, Echo, Value)> {
    let Request { api, caller, id, .. } = request;
    caller.session(api, id)?;
    let SessionChat { message, input, system_message, instructions, unread } = request.json()?;
    let echo = Echo::new(request, &unread)?;
    let missing = || ApiError::new(400, "missing_message", "give the text as `message`");
    let (text, images) = Reader::new(request).read(message.or(input).ok_or_else(missing)?).await?;
    let said = view::content((api.served().hide)(&text), &images);
    let message = Message { text, images, instructions: system_message.or(instructions) };
    let run = run::start(request, "run_", || {
        let place = Place { name: id.clone(), ..Place::stored(&caller.session(api, id)?.id) };
        Ok(Order { place, message, detailed, ..Order::default() })
    })?;
    Ok((run, echo, said))
}

async fn whole(request: Request) -> Result<Response> {
    let (run, echo, _) = start(&request, false).await?;
    drop(request);
    let outcome = run.outcome().await;
    outcome.failure().cloned().map_or(Ok(()), Err)?;
    let body = Answered {
        object: "hermes.session.chat.completion",
        session_id: &run.about.session_name,
        message: json!({ "role": "assistant", "content": outcome.answer }),
        usage: usage(outcome.usage),
    };
    Ok(echo.add_to(reply::json(200, &body), &run))
}

async fn streamed(request: Request) -> Result<Response> {
    let (run, echo, said) = start(&request, true).await?;
    let id = run.about.id.replacen("run_", "msg_", 1);
    let mut teller = Teller { api: request.api, run: run.clone(), message_id: id.clone(), seq: 0 };
    let opening = teller.frame("run.started", json!({ "user_message": { "role": "user", "content": said } }))
        + &teller.frame("message.started", json!({ "message": { "id": id, "role": "assistant" } }));
    let frames = run.follow().frames(move |update, _| teller.tell(update));
    Ok(echo.add_to(reply::events(stream::iter([opening]).chain(frames)), &run))
}

fn usage(Usage { input_tokens, output_tokens, .. }: Usage) -> Value {
    let total = input_tokens.saturating_add(output_tokens);
    json!({ "input_tokens": input_tokens, "output_tokens": output_tokens, "total_tokens": total })
}

struct Teller {
    api: Arc<Api>,
    run: Arc<Run>,
    message_id: String,
    seq: u64,
}

impl Teller {
    fn tell(&mut self, update: Update) -> String {
        let call = |id: String, tool: String, preview: String, arguments: String| {
            let args = serde_json::from_str::<Value>(&arguments).ok();
            json!({ "tool_call_id": id, "tool_name": tool, "preview": preview, "args": args })
        };
        match update {
            Update::Delta(delta) => self.frame("assistant.delta", json!({ "delta": delta })),
            Update::Restart => self.frame("assistant.restarted", json!({})),
            Update::End(outcome) => self.end(&outcome) + &self.frame("done", json!({})),
            Update::Step(step) => match step.kind {
                StepKind::Reply { reasoning, .. } if !reasoning.is_empty() => {
                    self.frame("tool.progress", json!({ "tool_name": "_thinking", "delta": reasoning }))
                }
                StepKind::ToolStarted { call: id, tool, summary, arguments } => {
                    self.frame("tool.started", call(id, tool, summary, arguments))
                }
                StepKind::ToolFinished { call: id, tool, summary, arguments, status, .. } => {
                    let name = if status == ToolStatus::Ok { "tool.completed" } else { "tool.failed" };
                    self.frame(name, call(id, tool, summary, arguments))
                }
                StepKind::Reply { .. } | StepKind::Asked { .. } | StepKind::Answered { .. } => String::new(),
            },
        }
    }

    fn end(&mut self, outcome: &Outcome) -> String {
        let messages = match outcome.failure().cloned().map_or_else(|| self.messages(), Err) {
            Ok(messages) => messages,
            Err(error) => {
                return self.frame("error", json!({ "message": error.message, "code": error.code }));
            }
        };
        let (completed, partial) = (outcome.status() == Status::Completed, outcome.error.is_some());
        let said = json!({ "content": outcome.answer, "completed": completed, "partial": partial, "interrupted": false });
        let all = json!({ "completed": completed, "messages": messages, "usage": usage(outcome.usage) });
        self.frame("assistant.completed", said) + &self.frame("run.completed", all)
    }

    /// Those that the turn added after the user's.
    fn messages(&self) -> Result<Vec<MessageObject>> {
        let about = &self.run.about;
        let records = self.api.ground.shelf.standing(&about.session)?.into_iter();
        let own = records
            .skip_while(|it| !matches!(&it.entry, Entry::Input { key, .. } if *key == about.id))
            .skip(1);
        Ok(view::messages(
            &about.session_name,
            own.take_while(|it| !matches!(it.entry, Entry::Ended(_))).collect(),
        ))
    }

    fn frame(&mut self, name: &str, mut data: Value) -> String {
        self.seq += 1;
        data["message_id"] = json!(self.message_id);
        data["session_id"] = json!(self.run.about.session_name);
        data["run_id"] = json!(self.run.about.id);
        data["seq"] = json!(self.seq);
        data["ts"] = json!(seconds(now_ms()));
        reply::frame(Some(name), None, &data)
    }
}

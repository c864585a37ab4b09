//! `/v1/responses`. A response is a run that is kept, and its items are read from the journal.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::content::{Dialogue, Input, Item};
use super::items::{Builder, ResponseObject};
use super::threads::Thread;
use super::{Echo, SESSION_ID, starting};
use crate::routes::Route;
use crate::run::{self, Message, Order, Outcome, Place, Run, Speaker, StepKind, Update};
use crate::{ApiError, Request, Result, checked_name, reply};

const PREFIX: &str = "resp_";

pub fn routes() -> Vec<Route> {
    let create =
        Route::new("POST /v1/responses", "responses", "Have the agent answer, and show its calls", create);
    vec![
        starting(create).takes::<ResponseRequest>().gives::<ResponseObject>(200).streams(),
        Route::new("GET /v1/responses/{response_id}", "response", "A stored response", get)
            .gives::<ResponseObject>(200),
        Route::new(
            "DELETE /v1/responses/{response_id}",
            "response_delete",
            "Forget a response; its session stays",
            delete,
        )
        .gives::<DeletedResponse>(200),
        Route::new("POST /v1/responses/{response_id}/cancel", "response_cancel", "Stop a response", cancel)
            .gives::<ResponseObject>(200),
    ]
}

/// Other fields have no effect, and the header `X-Talaria-Ignored` names them.
#[derive(Deserialize, JsonSchema)]
struct ResponseRequest {
    input: Input,
    instructions: Option<String>,
    model: Option<String>,
    previous_response_id: Option<String>,
    /// A name of your choice. Requests with the same one share a session.
    conversation: Option<Conversation>,
    /// Messages that go before `input`, in a new session.
    conversation_history: Option<Vec<Item>>,
    /// With `false` the response cannot be fetched or continued. Its session is stored all the same.
    store: Option<bool>,
    stream: Option<bool>,
    /// Answers at once, and goes on without the client.
    background: Option<bool>,
    user: Option<String>,
    #[serde(flatten)]
    unread: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "give a name, or an object with one as `id`")]
enum Conversation {
    Name(String),
    Object { id: String },
}

#[derive(Serialize, JsonSchema)]
struct DeletedResponse {
    id: String,
    object: &'static str,
    deleted: bool,
}

async fn create(request: Request) -> Result<Response> {
    let given: ResponseRequest = request.json()?;
    let (api, echo) = (&request.api, Echo::new(&request, &given.unread)?);
    let name = match &given.conversation {
        Some(_) if given.previous_response_id.is_some() => {
            return Err(ApiError::invalid("give `conversation` or `previous_response_id`, not both"));
        }
        Some(Conversation::Name(name) | Conversation::Object { id: name }) => {
            checked_name("conversation", name)?
        }
        None => request.header(SESSION_ID)?,
    };
    let items = given.conversation_history.into_iter().flatten().chain(given.input.items()).collect();
    let dialogue = Dialogue::read(&request, given.instructions, items).await?;
    let before = Thread::before(&request, given.user.as_deref(), given.model.as_deref(), &dialogue)?;
    let is_stateless = name.is_none() && given.previous_response_id.is_none();
    let Message { text, images, .. } = &dialogue.message;
    let thread = is_stateless.then(|| before.and(Speaker::User, text, images));
    let detached = given.background == Some(true);
    let run = run::start(&request, PREFIX, || {
        let (place, message) = match (&given.previous_response_id, name) {
            (Some(previous), _) => after(&request, previous, dialogue)?,
            (None, Some(name)) => in_named(&request, name, dialogue),
            (None, None) => (before.place(api, dialogue.history)?, dialogue.message),
        };
        let kept = detached || given.store != Some(false);
        Ok(Order { place, message, model: given.model, kept, detached, detailed: true, ..Order::default() })
    })?;
    let (api, own) = (api.clone(), run.clone());
    drop(request);
    if detached {
        api.ground.rows.flush().await?;
    }
    // A client that keeps the history sends back the items that it was given.
    let remember = move |outcome: &Outcome| {
        if let Some(thread) = thread.clone().filter(|_| outcome.failure().is_none()) {
            let _ = with_items(thread, &own).remember(&api, &own.about.session, outcome);
        }
    };
    let response = if given.stream == Some(true) {
        let mut builder = Builder::new(&run.about, true);
        let opening = stream::iter([builder.take_frames()]);
        reply::events(opening.chain(run.follow().frames(move |update, _| {
            if let Update::End(outcome) = &update {
                remember(outcome);
            }
            builder.take(update);
            builder.take_frames()
        })))
    } else if detached {
        show(&run)
    } else {
        let outcome = run.outcome().await;
        remember(&outcome);
        outcome.failure().map_or_else(|| show(&run), |failure| failure.clone().into_response())
    };
    Ok(echo.add_to(response, &run))
}

/// Goes on from the caller's response or run of this id.
pub fn after(request: &Request, previous: &str, dialogue: Dialogue) -> Result<(Place, Message)> {
    let run = run::find(&request.api, &request.caller, previous)?;
    let (place, instructions) =
        Place::after(&request.api, &*run.ok_or_else(|| ApiError::missing("response", previous))?)?;
    let message = joined(dialogue);
    Ok((place, Message { instructions: message.instructions.or(instructions), ..message }))
}

fn in_named(request: &Request, name: &str, dialogue: Dialogue) -> (Place, Message) {
    let place = Place::named(&request.api, &request.caller, name, dialogue.history.clone());
    let message = if place.history.is_empty() { joined(dialogue) } else { dialogue.message };
    (place, message)
}

/// A stored session has the past, so what is new is all that the user has said since anyone else spoke.
fn joined(Dialogue { history, mut message }: Dialogue) -> Message {
    let start = history.iter().rposition(|said| said.by != Speaker::User).map_or(0, |last| last + 1);
    let new = &history[start..];
    message.text =
        new.iter().map(|said| &*said.text).chain([&*message.text]).collect::<Vec<_>>().join("\n\n");
    message.images.splice(..0, new.iter().flat_map(|said| said.images.clone()));
    message
}

fn with_items(thread: Thread, run: &Run) -> Thread {
    run.read(|log| {
        log.steps.iter().fold(thread, |thread, step| match &step.kind {
            StepKind::Reply { text, .. } if !text.is_empty() => thread.and(Speaker::Assistant, text, &[]),
            StepKind::ToolFinished { output, .. } => thread.and(Speaker::Tool, output, &[]),
            _ => thread,
        })
    })
}

fn show(run: &Run) -> Response {
    let mut builder = Builder::new(&run.about, false);
    run.read(|log| {
        let steps = log.steps.iter().cloned().map(Update::Step);
        steps.chain(log.outcome.clone().map(Update::End)).for_each(|update| builder.take(update));
    });
    reply::json(200, &builder.response())
}

fn find(Request { api, caller, id, .. }: &Request) -> Result<Arc<Run>> {
    let run = run::find(api, caller, id)?.filter(|_| id.starts_with(PREFIX));
    run.ok_or_else(|| ApiError::missing("response", id))
}

async fn get(request: Request) -> Result<Response> {
    find(&request).map(|run| show(&run))
}

async fn cancel(request: Request) -> Result<Response> {
    let run = find(&request)?;
    run.stop();
    run.outcome().await;
    Ok(show(&run))
}

async fn delete(request: Request) -> Result<Response> {
    let run = find(&request)?;
    run.stop();
    run.outcome().await;
    run::forget(&request.api, &request.id).await?;
    Ok(reply::json(200, &DeletedResponse { id: request.id, object: "response", deleted: true }))
}

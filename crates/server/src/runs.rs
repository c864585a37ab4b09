//! `/v1/runs`: turns that go on without their client, and that can ask it for approval.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use talaria_protocol::{Answer, Question, ToolStatus, Usage};

use crate::openai::content::{Dialogue, Input, Item};
use crate::openai::{Echo, SESSION_ID, responses, starting};
use crate::reply::seconds;
use crate::routes::Route;
use crate::run::{self, Order, Outcome, Place, Run, Status, Step, StepKind, Update};
use crate::{ApiError, Request, Result, checked_name, now_ms, reply};

const CHOICES: [&str; 4] = ["once", "session", "always", "deny"];
/// How long an answer is given to reach the journal before it is acknowledged anyway.
const RECORDING: Duration = Duration::from_secs(10);

pub fn routes() -> Vec<Route> {
    let create = Route::new("POST /v1/runs", "runs", "Start a turn, and return once it is stored", create);
    vec![
        starting(create).takes::<RunRequest>().gives::<RunStarted>(202),
        Route::new("GET /v1/runs/{run_id}", "run_status", "How a run stands", status).gives::<RunObject>(200),
        Route::new("GET /v1/runs/{run_id}/events", "run_events", "A run's events, from its start", events)
            .header("Last-Event-ID", "The `id` of the last event that was had")
            .streams()
            .gives_other(204, ""),
        Route::new("POST /v1/runs/{run_id}/stop", "run_stop", "Stop a run", stop).gives::<RunStopped>(200),
        Route::new(
            "POST /v1/runs/{run_id}/approval",
            "run_approval",
            "Answer a run's open question",
            approve,
        )
        .for_full_keys()
        .takes::<ApprovalRequest>()
        .gives::<ApprovalGiven>(200),
    ]
}

/// Other fields have no effect, and the header `X-Talaria-Ignored` names them.
#[derive(Deserialize, JsonSchema)]
struct RunRequest {
    input: Input,
    instructions: Option<String>,
    model: Option<String>,
    /// The session to continue or begin: its id, or a name of your choice.
    session_id: Option<String>,
    /// Messages that go before `input`, in a new session.
    conversation_history: Option<Vec<Item>>,
    /// The response or run to go on from.
    previous_response_id: Option<String>,
    #[serde(flatten)]
    unread: Map<String, Value>,
}

#[derive(Serialize, JsonSchema)]
struct RunStarted<'a> {
    run_id: &'a str,
    status: &'static str,
    session_id: &'a str,
}

#[derive(Serialize, JsonSchema)]
struct RunStopped<'a> {
    run_id: &'a str,
    status: Status,
}

#[derive(Serialize, JsonSchema)]
struct RunObject<'a> {
    object: &'static str,
    run_id: &'a str,
    status: Status,
    session_id: &'a str,
    model: &'a str,
    created_at: f64,
    updated_at: f64,
    last_event: Option<Value>,
    /// The `approval.request` that is open.
    approval: Option<Value>,
    output: Option<String>,
    usage: Option<RunUsage>,
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct RunUsage {
    input_tokens: u64,
    output_tokens: u64,
    total_tokens: u64,
}

#[derive(Deserialize, JsonSchema)]
struct ApprovalRequest {
    /// `once`, `session`, `always` or `deny`.
    choice: String,
    /// That of the `approval.request`. With it, a repeated request cannot answer the next question.
    call_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ApprovalGiven<'a> {
    object: &'static str,
    run_id: &'a str,
    choice: &'static str,
    resolved: u32,
}

async fn create(request: Request) -> Result<Response> {
    let given: RunRequest = request.json()?;
    let (Request { api, caller, .. }, echo) = (&request, Echo::new(&request, &given.unread)?);
    let name = checked_name("session_id", given.session_id.as_deref().unwrap_or_default())?;
    let name = name.or(request.header(SESSION_ID)?);
    let items = given.conversation_history.into_iter().flatten().chain(given.input.items()).collect();
    let dialogue = Dialogue::read(&request, given.instructions, items).await?;
    let run = run::start(&request, "run_", || {
        let (place, message) = match (&given.previous_response_id, name) {
            (Some(previous), _) => responses::after(&request, previous, dialogue)?,
            (None, Some(name)) => (Place::named(api, caller, name, dialogue.history), dialogue.message),
            (None, None) => (Place::new(dialogue.history), dialogue.message),
        };
        Ok(Order {
            place,
            message,
            model: given.model,
            can_ask: true,
            kept: true,
            detached: true,
            detailed: false,
        })
    })?;
    api.ground.rows.flush().await?;
    let started =
        RunStarted { run_id: &run.about.id, status: "started", session_id: &run.about.session_name };
    Ok(echo.add_to(reply::json(202, &started), &run))
}

fn find(Request { api, caller, id, .. }: &Request) -> Result<Arc<Run>> {
    run::find(api, caller, id)?.ok_or_else(|| ApiError::missing("run", id))
}

async fn status(request: Request) -> Result<Response> {
    let run = find(&request)?;
    let (about, status) = (&run.about, run.status());
    Ok(run.read(|log| {
        let outcome = log.outcome.as_ref();
        let last = outcome.map(of_outcome).or_else(|| log.steps.iter().rev().find_map(of_step));
        let asked = log
            .steps
            .iter()
            .rfind(|step| log.question.is_some() && matches!(step.kind, StepKind::Asked { .. }));
        let updated_at = outcome.map(|it| it.at_ms).or(log.steps.last().map(|step| step.at_ms));
        let object = RunObject {
            object: "hermes.run",
            run_id: &about.id,
            status,
            session_id: &about.session_name,
            model: &about.model,
            created_at: seconds(about.created_at_ms),
            updated_at: seconds(updated_at.unwrap_or(about.created_at_ms)),
            last_event: last.map(|mut event| event["event"].take()),
            approval: asked.and_then(of_step),
            output: outcome.filter(|it| it.failure().is_none()).map(|it| it.answer.clone()),
            usage: outcome.map(|it| it.usage.into()),
            error: outcome.and_then(|it| Some(it.error.as_ref()?.message.clone())),
        };
        reply::json(200, &object)
    }))
}

async fn events(request: Request) -> Result<Response> {
    let mut follower = find(&request)?.watch();
    if let Some(id) = request.header("last-event-id")? {
        follower
            .resume(id)
            .ok_or_else(|| ApiError::invalid("Last-Event-ID must be the `id` of one of its events"))?;
    }
    // This is how a browser's EventSource is told not to come back.
    if follower.has_ended() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let run_id = request.id;
    Ok(reply::events(follower.frames(move |update, id| {
        let (event, at_ms) = match update {
            Update::Delta(delta) => (Some(json!({ "event": "message.delta", "delta": delta })), now_ms()),
            Update::Restart => (Some(json!({ "event": "message.restarted" })), now_ms()),
            Update::Step(step) => (of_step(&step), step.at_ms),
            Update::End(outcome) => (Some(of_outcome(&outcome)), outcome.at_ms),
        };
        let Some(mut event) = event else { return String::new() };
        (event["run_id"], event["timestamp"]) = (json!(run_id), json!(seconds(at_ms)));
        reply::frame(None, Some(id), &event)
    })))
}

async fn stop(request: Request) -> Result<Response> {
    let run = find(&request)?;
    run.stop();
    Ok(reply::json(200, &RunStopped { run_id: &request.id, status: run.status() }))
}

async fn approve(request: Request) -> Result<Response> {
    let (run, ApprovalRequest { choice, call_id }) = (find(&request)?, request.json()?);
    let answer = match choice.trim().to_lowercase().as_str() {
        "once" | "approve" | "approved" | "allow" => Answer::Once,
        "session" => Answer::Session,
        "always" => Answer::Always,
        "deny" => Answer::Deny,
        _ => {
            return Err(ApiError::new(
                400,
                "invalid_approval_choice",
                format!("`choice` is one of {}", CHOICES.join(", ")),
            ));
        }
    };
    let (choice, steps) = (name_of(&answer), run.read(|log| log.steps.len()));
    let is_meant = call_id.is_none() || run.read(|log| log.question == call_id);
    let Some(call) = is_meant.then(|| run.answer(answer)).flatten() else {
        return Err(ApiError::new(409, "approval_not_pending", "the run has no such question open"));
    };
    let is_answer = |step: &Step| matches!(&step.kind, StepKind::Answered { call: own, .. } if *own == call);
    let recorded =
        run.until(|log| (log.outcome.is_some() || log.steps[steps..].iter().any(is_answer)).then_some(()));
    let _ = tokio::time::timeout(RECORDING, recorded).await;
    let given =
        ApprovalGiven { object: "hermes.run.approval_response", run_id: &request.id, choice, resolved: 1 };
    Ok(reply::json(200, &given))
}

fn of_step(step: &Step) -> Option<Value> {
    Some(match &step.kind {
        StepKind::Reply { reasoning, .. } if reasoning.is_empty() => return None,
        StepKind::Reply { reasoning, .. } => json!({ "event": "reasoning.available", "text": reasoning }),
        StepKind::ToolStarted { call, tool, summary, .. } => {
            json!({ "event": "tool.started", "tool": tool, "preview": summary, "call_id": call })
        }
        StepKind::ToolFinished { call, tool, status, duration_ms, .. } => json!({
            "event": "tool.completed", "tool": tool, "duration": *duration_ms as f64 / 1000.0,
            "error": *status != ToolStatus::Ok, "outcome": status, "call_id": call,
        }),
        StepKind::Asked { call, question: Question::Approval { tool, action, reason, grants } } => json!({
            "event": "approval.request", "tool": tool, "command": action, "description": reason,
            "grants": grants, "choices": CHOICES, "call_id": call,
        }),
        StepKind::Asked { question: Question::Clarify { .. }, .. } => return None,
        StepKind::Answered { call, answer } => {
            json!({ "event": "approval.responded", "choice": name_of(answer), "resolved": 1, "call_id": call })
        }
    })
}

fn of_outcome(outcome: &Outcome) -> Value {
    match outcome.failure() {
        None => {
            json!({ "event": "run.completed", "output": outcome.answer, "usage": RunUsage::from(outcome.usage) })
        }
        Some(_) if outcome.status() == Status::Cancelled => json!({ "event": "run.cancelled" }),
        Some(failure) => json!({ "event": "run.failed", "error": failure.message, "code": failure.code }),
    }
}

fn name_of(answer: &Answer) -> &'static str {
    match answer {
        Answer::Once => "once",
        Answer::Session => "session",
        Answer::Always => "always",
        Answer::Deny | Answer::Text { .. } => "deny",
    }
}

impl From<Usage> for RunUsage {
    fn from(Usage { input_tokens, output_tokens, .. }: Usage) -> Self {
        Self { input_tokens, output_tokens, total_tokens: input_tokens.saturating_add(output_tokens) }
    }
}

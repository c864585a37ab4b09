//! Runs workflows in the dashboard's process. Their questions wait in the inbox.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Error, Result, anyhow};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_protocol::{Door, EventKind, Journal, Level, Link, Op};
use tokio::sync::{mpsc, oneshot};

use super::{Request, Route, refuse};
use crate::cli::workflow::runs;
use crate::dashboard::profile::locked;
use crate::dashboard::{DOOR, chat};

/// The runs that this process has, by session.
static RUNNING: Mutex<BTreeMap<String, mpsc::UnboundedSender<Op>>> = Mutex::new(BTreeMap::new());

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("POST /workflows/{name}/run", start),
        Route::new("POST /workflow-runs/{session}/resume", resume),
        Route::new("POST /workflow-runs/{session}/stop", stop),
    ]
}

fn running() -> MutexGuard<'static, BTreeMap<String, mpsc::UnboundedSender<Op>>> {
    locked(&RUNNING)
}

pub(super) fn runs_here(session: &str) -> bool {
    running().contains_key(session)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    #[serde(default)]
    inputs: Map<String, Value>,
}

async fn start(request: Request) -> Result<Value> {
    let ((_, saved), Start { inputs }) = (super::workflows::find(&request)?, request.json()?);
    saved.valid().and_then(|workflow| workflow.bind(inputs.clone())).map_err(Error::msg)?;
    let door = Door::new(DOOR, chat::door(&*request.profile.loaded()?)?.workspace);
    let (door, call) = runs::begin(&saved.name, talaria_workflows::call(&saved.name, inputs), door);
    launch(&request, door, Some(call)).await
}

async fn resume(request: Request) -> Result<Value> {
    let store = request.profile.store()?;
    let session = store.find(request.param("session")).map_err(|error| refuse(404, error.0))?;
    let door = Door::new(DOOR, session.workspace.clone());
    launch(&request, runs::reopen(&store, session, door)?, None).await
}

async fn stop(request: Request) -> Result<Value> {
    let session = request.param("session");
    match running().get(session).is_some_and(|ops| ops.send(Op::Interrupt).is_ok()) {
        true => Ok(json!({ "session": session })),
        false => {
            Err(refuse(409, "that run is over, or another process has it; stop it where it was started"))
        }
    }
}

/// Answers once the run is in the journal.
async fn launch(request: &Request, door: Door, call: Option<Op>) -> Result<Value> {
    let (loaded, agent) = (request.profile.loaded()?, request.profile.agent()?);
    let note = runs::noter(request.profile.store()?, &door);
    let door = runs::parked(&loaded, &agent.toolsets, door);
    let (begun, has_begun) = oneshot::channel();
    tokio::spawn(attend(agent.connect(door)?, call, note, begun));
    Ok(json!({ "session": has_begun.await?? }))
}

async fn attend(
    Link { ops, mut events }: Link,
    mut call: Option<Op>,
    note: impl Fn(&str, bool) -> Result<()>,
    begun: oneshot::Sender<Result<String>>,
) {
    let (mut session, mut trouble, mut begun) = (String::new(), None, Some(begun));
    while let Some(event) = events.recv().await {
        match event.kind {
            EventKind::Session { id, .. } => {
                session = id;
                if let Err(error) = note(&session, true) {
                    trouble = Some(error);
                    break;
                }
                running().insert(session.clone(), ops.clone());
                if call.is_some() {
                    continue;
                }
            }
            EventKind::Idle => match call.take().is_some_and(|call| ops.send(call).is_ok()) {
                true => continue,
                false => break,
            },
            EventKind::Notice { level: Level::Error, text } => {
                trouble = Some(anyhow!(text));
                continue;
            }
            EventKind::Ended { .. } => {
                note(&session, false).unwrap_or_else(|error| tracing::warn!("run {session}: {error:#}"));
            }
            EventKind::ToolStarted { .. } | EventKind::Asked { .. } => {}
            _ => continue,
        }
        if let Some(begun) = begun.take() {
            drop(begun.send(Ok(session.clone())));
        }
    }
    running().remove(&session);
    match (begun, trouble) {
        (Some(begun), trouble) => {
            drop(
                begun.send(Err(
                    trouble.unwrap_or_else(|| anyhow!("the run did not begin; see the Logs page"))
                )),
            );
        }
        (None, Some(error)) => tracing::warn!("run {session}: {error:#}"),
        (None, None) => {}
    }
}

//! What waits for the owner, from any front door: questions, drafts and proposals.
//!
//! Invariant: an answer counts only for the very thing that was shown.

mod workflows;

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_core::{Door, Draft, Matter, Pending};
use talaria_protocol::{
    Answer, EndReason, Event, EventKind, Journal, Level, Link, MAX_INPUT_BYTES, Op, Question, Right,
    SessionInfo,
};
use talaria_store::Store;
use talaria_tui::reveal;

use super::{Request, Route, refuse};
use crate::cli::approvals::{Settled, settle};
use crate::cli::workflow::proposal::Proposal;
use crate::cli::workflow::runs::{door_after_answer, noter};
use crate::features;

const PAGE: usize = 30;
const MOST: usize = 1000;

pub fn routes() -> Vec<Route> {
    let mut routes = workflows::routes();
    routes.extend([
        Route::new("GET /inbox", list),
        Route::new("GET /inbox/count", count),
        Route::new("POST /inbox/{id}", answer),
    ]);
    routes
}

fn waiting(store: &Store) -> Result<Vec<Pending>> {
    Ok(Pending::all(store, jiff::Timestamp::now().as_millisecond())?)
}

async fn count(request: Request) -> Result<Value> {
    let store = request.profile.store()?;
    Ok(json!({ "count": waiting(&store)?.len() + Proposal::all(&*store)?.len() }))
}

/// Questions come first, as a turn stands still for each.
async fn list(request: Request) -> Result<Value> {
    let (store, loaded) = (request.profile.store()?, request.profile.loaded()?);
    let vault = features::vault::folder(&loaded).and_then(|folder| folder.canonicalize().ok());
    let mut all = waiting(&store)?;
    all.sort_by_key(|pending| matches!(pending.matter, Matter::Draft(_)));
    let limit = request.number::<usize>("limit")?.unwrap_or(PAGE).min(MOST);
    let with_session = |pending: &Pending| {
        let (mut item, session) = (describe(pending, vault.as_deref()), store.find(&pending.session).ok());
        item["session"] = json!(session.map(|SessionInfo { id, title, preview, source, .. }| {
            json!({ "id": id, "title": title.unwrap_or(preview), "source": source })
        }));
        item
    };
    Ok(json!({
        "items": all.iter().take(limit).map(with_session).collect::<Vec<_>>(),
        "total": all.len(),
        "workflows": workflows::proposals(&store)?,
        "offers": workflows::offers(&loaded, &store)?,
    }))
}

/// What a card shows, with invisible characters spelt out.
pub(super) fn describe(pending: &Pending, vault: Option<&Path>) -> Value {
    let (tool, action) = pending.subject();
    let mut item = match &pending.matter {
        Matter::Question { question: Question::Approval { reason, grants, .. }, expires_at_ms, .. } => {
            let grants: Vec<_> = grants.iter().map(|grant| reveal(&grant.to_string())).collect();
            json!({ "kind": "approval", "reason": reveal(reason), "grants": grants, "expires_at_ms": expires_at_ms })
        }
        Matter::Question { question: Question::Clarify { choices, .. }, expires_at_ms, .. } => {
            json!({ "kind": "question", "choices": choices, "expires_at_ms": expires_at_ms })
        }
        Matter::Draft(draft) => json!({
            "kind": kind_of(draft, vault),
            "reason": reveal(&draft.reason),
            "diff": draft.diff.as_deref().map(|diff| reveal(&diff.replace("\r\n", "\n"))),
            "folder": (!draft.place.is_empty()).then(|| draft.cwd.to_string_lossy()),
            "outside": draft.outside,
        }),
    };
    (item["id"], item["at_ms"], item["tool"]) = (json!(pending.id), json!(pending.at_ms), json!(tool));
    item["action"] = reveal(action).into();
    item
}

fn kind_of(draft: &Draft, vault: Option<&Path>) -> &'static str {
    let is_in_vault = |right: &Right| matches!((right, vault), (Right::Write(path), Some(vault)) if path.starts_with(vault));
    match draft.tool.as_str() {
        "memory" => "memory",
        "skill_manage" => "skill",
        "precedent" => "precedent",
        "contract" => "contract",
        tool if tool.starts_with("vault_") || draft.rights.iter().any(is_in_vault) => "vault",
        _ => "draft",
    }
}

#[derive(Deserialize)]
struct Given {
    /// One call can ask several questions under one id.
    at_ms: i64,
    answer: Answer,
}

async fn answer(request: Request) -> Result<Value> {
    let (Given { at_ms, answer }, profile) = (request.json()?, &request.profile);
    if matches!(&answer, Answer::Text { text } if text.trim().is_empty() || text.len() > MAX_INPUT_BYTES) {
        bail!("an answer in words needs some, and may have {MAX_INPUT_BYTES} bytes");
    }
    let store = profile.store()?;
    let is_it = |pending: &Pending| pending.id == request.param("id") && pending.at_ms == at_ms;
    let Some(pending) = waiting(&store)?.into_iter().find(is_it) else {
        return Err(refuse(409, "this no longer waits: it was answered elsewhere, or has expired"));
    };
    let status = match settle(&store, &pending, answer)? {
        Settled::Discarded => "discarded",
        Settled::Answered => "answered",
        Settled::Applies(door, op) => {
            // A session of its own needs no model, so it works while none answers.
            let door = Door { direct: door.resume.is_none(), ..door };
            one_turn(profile.agent()?.connect(door)?, Some(op)).await?;
            "applied"
        }
        Settled::Wakes(door, session) => {
            let agent = profile.agent()?;
            let id = session.id.clone();
            match door_after_answer(&*profile.loaded()?, &agent.toolsets, &store, (door, session))? {
                Some(door) => {
                    let (note, link) = (noter(store, &door), agent.connect(door)?);
                    tokio::spawn(async move {
                        if let Err(error) = one_turn(link, None).await.and_then(|()| note(&id, false)) {
                            tracing::warn!("session {id} went on after an answer, and failed: {error:#}");
                        }
                    });
                    "resumed"
                }
                None => "left_to_gateway",
            }
        }
    };
    Ok(json!({ "status": status }))
}

/// Sends `op`, or with none follows the turn that goes on, and lets go of the session at its end.
async fn one_turn(Link { ops, mut events }: Link, mut op: Option<Op>) -> Result<()> {
    let (mut ops, mut outcome) = (Some(ops), None);
    while let Some(Event { kind, replayed, .. }) = events.recv().await {
        match kind {
            EventKind::Idle => match (op.take(), &ops) {
                (Some(op), Some(ops)) => drop(ops.send(op)),
                _ => ops = None,
            },
            EventKind::Ended { ending, .. } if !replayed => {
                let is_done = ending.reason == EndReason::Answered;
                (ops, outcome) = (None, Some(if is_done { Ok(()) } else { Err(ending.message) }));
            }
            EventKind::Notice { level: Level::Error, text } if outcome.is_none() => outcome = Some(Err(text)),
            _ => {}
        }
    }
    outcome.ok_or_else(|| anyhow!("the turn ended with no result; see Logs"))?.map_err(anyhow::Error::msg)
}

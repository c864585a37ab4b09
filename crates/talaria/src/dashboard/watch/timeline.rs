//! A session's turns, one of them as a flat list of steps, and a step's input and output.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use talaria_protocol::{Journal, Seq, SessionInfo, Usage, text};
use talaria_server::now_ms;

use super::{Request, Route, refuse};
use crate::cli::trace::spans::{self, Span};
use crate::cli::trace::step::{self, Part};

/// Of one part of a step. The journal has the rest.
const PART_BYTES: usize = 200_000;
const MAX_PARTS: usize = 200;

pub fn routes() -> Vec<Route> {
    vec![Route::new("GET /timeline/{session}", timeline), Route::new("GET /timeline/{session}/{seq}", step)]
}

/// A span without its steps, which follow it one level deeper.
#[derive(Serialize)]
struct Row<'a> {
    depth: usize,
    kind: &'static str,
    name: &'a str,
    summary: &'a str,
    status: &'static str,
    seq: Seq,
    start_ms: i64,
    duration_ms: Option<u64>,
    /// In and out, with those of its steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<[u64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<&'a str>,
    /// Where it is not the one that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
}

/// `turn` is a turn's `seq`, and by default the latest. A page that has seen the session as it stood at
/// `seen` is not sent it again.
async fn timeline(request: Request) -> Result<Value> {
    let (store, info) = (request.profile.store()?, find(&request)?);
    if request.number("seen")? == Some(info.updated_at_ms) {
        return Ok(json!({ "unchanged": true }));
    }
    let mut turns = spans::read(&*store, &info.id)?;
    turns.retain(|span| span.kind == "turn");
    let chosen = match request.number::<Seq>("turn")? {
        Some(seq) => Some(turns.iter().find(|turn| turn.seq == seq).ok_or_else(|| {
            refuse(
                404,
                format!("no turn of this session begins at entry {seq}; choose one from its timeline"),
            )
        })?),
        None => turns.last(),
    };
    let mut rows = Vec::new();
    if let Some(turn) = chosen {
        flatten(turn, 0, &info.id, &mut rows);
    }
    let is_open = |row: &&Row<'_>| row.kind == "turn" && row.duration_ms.is_none();
    let is_live = rows.iter().filter(is_open).any(|row| store.is_held(row.session.unwrap_or(&info.id)));
    let listed = |turn: &Span| json!({ "seq": turn.seq, "summary": text::preview(&turn.summary, 60), "failed": turn.has_failed() });
    Ok(json!({
        "session": info,
        "turns": turns.iter().map(listed).collect::<Vec<_>>(),
        "rows": rows,
        "live_at_ms": is_live.then(now_ms),
    }))
}

/// Returns the tokens of the span and its steps.
fn flatten<'a>(span: &'a Span, depth: usize, session: &str, rows: &mut Vec<Row<'a>>) -> Usage {
    let place = rows.len();
    rows.push(Row {
        depth,
        kind: span.kind,
        name: &span.name,
        summary: &span.summary,
        status: span.status,
        seq: span.seq,
        start_ms: span.started_at_ms,
        duration_ms: span.duration_ms,
        tokens: None,
        key: span.key.as_deref(),
        error: span.error.as_deref(),
        worker: span.worker.as_deref(),
        session: Some(span.journal.as_str()).filter(|own| *own != session),
    });
    let mut usage = span.usage.unwrap_or_default();
    span.steps.iter().for_each(|step| usage += flatten(step, depth + 1, session, rows));
    rows[place].tokens = Some([usage.input_tokens, usage.output_tokens]).filter(|tokens| *tokens != [0, 0]);
    usage
}

async fn step(request: Request) -> Result<Value> {
    let (id, kind) = (find(&request)?.id, request.query("kind").unwrap_or_default());
    let missing = || refuse(404, "this session has no such step; choose one from its timeline");
    let seq = request.param("seq").parse().map_err(|_| missing())?;
    let step = step::read(&*request.profile.store()?, &id, &kind, seq)?.ok_or_else(missing)?;
    let shown = |parts: Vec<Part>| {
        let cut = |Part { role, name, text }| {
            // Masked first, or the cut could leave half of a secret.
            let whole = request.profile.hide(&text);
            let text = text::head(&whole, PART_BYTES);
            json!({ "role": role, "name": name, "text": text, "cut_bytes": whole.len() - text.len() })
        };
        let left_out = parts.len().saturating_sub(MAX_PARTS);
        json!({ "parts": parts.into_iter().take(MAX_PARTS).map(cut).collect::<Vec<_>>(), "left_out": left_out })
    };
    Ok(json!({ "input": shown(step.input), "output": shown(step.output) }))
}

fn find(request: &Request) -> Result<SessionInfo> {
    request.profile.store()?.find(request.param("session")).map_err(|error| refuse(404, error.0))
}

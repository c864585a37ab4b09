//! The rows of runs that are kept, and their logs as the journal has them.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{CancellationToken, Entry, Record, Row, RowFilter, RowWrite, Usage, Work};
use tokio::sync::{mpsc, watch};

use super::{About, Log, Message, Outcome, Run, Step, StepKind, drive};
use crate::{Api, ApiError, Caller, Result};

pub(crate) const BOOK: &str = "api-runs";

#[derive(Serialize, Deserialize)]
struct Kept {
    about: About,
    /// Only until the journal has it.
    message: Option<Message>,
    outcome: Option<Outcome>,
}

pub(super) fn open(api: &Api, about: &About, message: &Message) -> Result<()> {
    put(api, about, || Kept { about: about.clone(), message: Some(message.clone()), outcome: None })
}

/// From now on, a session without the run's message is one that was deleted.
pub(super) fn begin(api: &Api, about: &About) -> Result<()> {
    put(api, about, || Kept { about: about.clone(), message: None, outcome: None })
}

/// It needs no flush: if it is lost, the next start reads the same outcome in the journal.
pub(super) fn close(api: &Api, about: &About, outcome: &Outcome) -> Result<()> {
    put(api, about, || Kept { about: about.clone(), message: None, outcome: Some(outcome.clone()) })
}

fn put(api: &Api, about: &About, kept: impl FnOnce() -> Kept) -> Result<()> {
    if let Some(kept) = about.kept.then(kept) {
        let (key, group, open) = (about.id.clone(), about.owner.clone(), kept.outcome.is_none());
        let row = Row { key, group, open, at_ms: about.created_at_ms, value: json!(kept) };
        api.ground.rows.write(&[RowWrite::Put(BOOK, &row)])?;
    }
    Ok(())
}

pub(crate) async fn forget(api: &Api, id: &str) -> Result<()> {
    api.ground.rows.write(&[RowWrite::Delete(BOOK, id)])?;
    Ok(api.ground.rows.flush().await?)
}

fn parse(Row { key, value, .. }: Row) -> Result<Kept> {
    serde_json::from_value(value)
        .map_err(|error| ApiError::internal(format!("the run {key} is damaged: {error}")))
}

/// A run goes with its session.
pub(super) fn find(api: &Api, caller: &Caller, id: &str) -> Result<Option<Arc<Run>>> {
    let Some(row) = api.ground.rows.row(BOOK, id)?.filter(|row| row.group == caller.key.id) else {
        return Ok(None);
    };
    let Kept { about, outcome, .. } = parse(row)?;
    let mut log = read(api, &about)?;
    let had_session = outcome.as_ref().is_some_and(|outcome| outcome.left_at_ms.is_some());
    if had_session && !log.began {
        return Ok(None);
    }
    let journalled = log.outcome.take();
    let answer = journalled.as_ref().map(|outcome| outcome.answer.clone()).unwrap_or_default();
    let lost = || Outcome::failed(ApiError::new(500, "server_error", "the run's end could not be stored"));
    log.outcome = Some(Outcome { answer, ..outcome.or(journalled).unwrap_or_else(lost) });
    log.question = None;
    let (log, stop, answers) =
        (watch::Sender::new(log), CancellationToken::new(), mpsc::unbounded_channel().0);
    Ok(Some(Arc::new(Run { about, detached: true, log, stop, answers })))
}

/// Takes up the runs that the last process left, in their order, with their keys' present rights.
pub(crate) fn recover(api: &Arc<Api>) -> Result<()> {
    for row in api.ground.rows.rows(BOOK, RowFilter { only_open: true, ..RowFilter::default() })? {
        // What cannot be read is logged, and must not hold up the others.
        let Ok(Kept { about, message, .. }) = parse(row) else { continue };
        if api.runs.live().runs.contains_key(&about.id) {
            continue;
        }
        match (api.keyring.by_id(&about.owner), read(api, &about)) {
            (_, Ok(Log { outcome: Some(outcome), .. })) => close(api, &about, &outcome)?,
            // To begin again would repeat what it had done.
            (_, Ok(Log { began: false, .. })) if message.is_none() => {
                api.ground.rows.write(&[RowWrite::Delete(BOOK, &about.id)])?;
            }
            (Some(caller), Ok(log)) => {
                drive::spawn(api, caller, about, true, log, message.unwrap_or_default());
            }
            (None, _) => close(api, &about, &Outcome::failed(ApiError::forbidden("its key was removed")))?,
            (_, Err(error)) => close(api, &about, &Outcome::failed(error))?,
        }
    }
    Ok(())
}

/// From the run's message to the end of that turn.
pub(super) fn read(api: &Api, about: &About) -> Result<Log> {
    let (mut log, mut usage, mut outside) = (Log::default(), Usage::default(), None);
    let (mut arguments, mut answer) = (HashMap::new(), String::new());
    api.ground.journal.replay(&about.session, &mut |Record { seq, at_ms, entry, .. }| {
        let kind = match entry {
            _ if log.outcome.is_some() => return,
            Entry::Input { key, .. } => return log.began |= key == about.id,
            Entry::Marked { source, .. } => return outside = Some(source),
            Entry::Trusted => return outside = None,
            _ if !log.began => return,
            Entry::Reply(reply) => {
                usage += reply.usage;
                answer = if reply.calls.is_empty() { reply.text.clone() } else { String::new() };
                arguments.extend(reply.calls.into_iter().map(|call| (call.id, call.arguments)));
                StepKind::Reply { text: reply.text, reasoning: reply.reasoning, usage: reply.usage }
            }
            Entry::Relayed { call, work: Work::Tool(made) } => {
                return drop(arguments.insert(call, made.arguments.to_string()));
            }
            Entry::ToolStarted { call, tool, summary, .. } => {
                let arguments = arguments.get(&call).cloned().unwrap_or_default();
                StepKind::ToolStarted { call, tool, summary, arguments }
            }
            Entry::ToolFinished { call, tool, summary, result } => StepKind::ToolFinished {
                arguments: arguments.remove(&call).unwrap_or_default(),
                call,
                tool,
                summary,
                status: result.status,
                output: if about.detailed { result.content } else { result.detail },
                duration_ms: result.duration_ms,
            },
            Entry::Asked { call, question } => StepKind::Asked { call, question },
            Entry::Answered { call, answer } => StepKind::Answered { call, answer },
            Entry::Ended(ending) => {
                let outcome = Outcome::of(ending, std::mem::take(&mut answer), usage);
                let outside = outside.take();
                return log.outcome = Some(Outcome { at_ms, left_at_ms: Some(at_ms), outside, ..outcome });
            }
            _ => return,
        };
        log.push(Step { seq, at_ms, kind });
    })?;
    Ok(log)
}

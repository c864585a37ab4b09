//! Takes one prompt's session to its end, from wherever an earlier run left it.

use std::sync::Arc;

use talaria_core::{Agent, Door};
use talaria_protocol::{EndReason, Ending, Event, EventKind, Level, Link, Op};

/// Takes up a turn that failed or was stopped. It is no part of the trajectory.
pub const GO_ON: &str =
    "[The run was interrupted. Go on from where it stopped, and repeat nothing that is done.]";

/// Whether the ending is the model's own doing, so that the session is a sample. Others are tried again.
pub fn is_final(ending: &Ending) -> bool {
    match ending.reason {
        EndReason::Answered
        | EndReason::MaxTurns
        | EndReason::TimeLimit
        | EndReason::RepeatedFailure
        | EndReason::CutOff => true,
        EndReason::Interrupted | EndReason::Budget | EndReason::Failed => false,
    }
}

/// `door` must replay the whole session, and carry on.
pub async fn finish(agent: &Arc<Agent>, door: Door, prompt: String, warn: &dyn Fn(String)) -> Ending {
    let failed = |cause: String| Ending::new(EndReason::Failed, cause);
    let Link { ops, mut events } = match agent.connect(door) {
        Ok(link) => link,
        Err(error) => return failed(error.0),
    };
    let (mut has_begun, mut has_replies, mut earlier) = (false, false, None);
    let (mut prompt, mut error) = (Some(prompt), None);
    let ending = loop {
        let Some(Event { kind, replayed, .. }) = events.recv().await else { break None };
        match kind {
            EventKind::Input { .. } => (has_begun, earlier) = (true, None),
            EventKind::Reply { .. } => has_replies = true,
            EventKind::Ended { ending, .. } if !replayed || is_final(&ending) => break Some(ending),
            EventKind::Ended { ending, .. } => earlier = Some(ending),
            EventKind::Notice { level: Level::Error, text } => error = Some(text),
            EventKind::Notice { level: Level::Warning, text } => warn(text),
            EventKind::Idle => {
                let Some(prompt) = prompt.take().filter(|_| error.is_none()) else { break None };
                drop(ops.send(match earlier {
                    _ if !has_begun => Op::say(prompt),
                    Some(_) if !has_replies => Op::Command { line: "/retry".to_owned() },
                    _ => Op::say(GO_ON),
                }));
            }
            _ => {}
        }
    };
    drop(ops);
    while events.recv().await.is_some() {}
    ending.unwrap_or_else(|| failed(error.unwrap_or_else(|| "the session gave no answer".to_owned())))
}

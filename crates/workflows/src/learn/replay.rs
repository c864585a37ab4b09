//! Runs a proposal on the real engine, with recorded results in place of the world.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use talaria_protocol::text::preview;
use talaria_protocol::{Call, Done, Relay, Relayed, ToolSpec, ToolStatus, Work};

use super::same::{PROSE, is_same};
use super::{Fault, Recorded, Recording};
use crate::{Run, Workflow};

/// A call is held back until the engine has had so many turns without making another.
const QUIET_TURNS: usize = 32;
const SHOWN_CHARS: usize = 600;

pub(super) struct Played {
    pub output: Value,
    /// Those that made a call.
    pub steps: HashSet<String>,
}

pub(super) async fn replay(
    workflow: &Workflow,
    inputs: &Map<String, Value>,
    recording: &Recording,
    zone: &TimeZone,
) -> Result<Played, Fault> {
    let recording = Arc::new(recording.clone());
    let play = async |held| {
        let (recording, zone, state) = (Arc::clone(&recording), zone.clone(), Mutex::default());
        let stage = Arc::new(Stage { recording, held, state });
        let finished = crate::run(workflow, inputs.clone(), &Run { zone, ..Run::new(stage.clone()) }).await;
        stage.verdict(finished.map(|finished| finished.output))
    };
    let played = play(None).await?;
    // A call that is slow one day must still come before those that it came before.
    for (at, call) in recording.calls.iter().enumerate() {
        if recording.calls[at + 1..].iter().any(|later| is_ordered(call, later)) {
            play(Some(at)).await?;
        }
    }
    Ok(played)
}

fn is_ordered(first: &Recorded, then: &Recorded) -> bool {
    !first.is_optional()
        && !then.is_optional()
        && first.effects.iter().any(|own| then.effects.iter().any(|other| own.conflicts_with(other)))
}

fn shown(tool: &str, arguments: &Value) -> String {
    format!("{tool} {}", preview(&arguments.to_string().replace(PROSE, "<the model's text>"), SHOWN_CHARS))
}

struct Stage {
    recording: Arc<Recording>,
    /// The recorded call that takes as long as it can.
    held: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: usize,
    /// Of the recorded calls.
    made: HashSet<usize>,
    finished: HashSet<usize>,
    steps: HashSet<String>,
    fault: Option<Fault>,
}

impl Stage {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Which recorded call this is.
    fn admit(&self, step: &str, Call { tool, arguments }: &Call) -> Result<usize, Fault> {
        let (mut state, Recording { calls, workspace, .. }) = (self.state(), &*self.recording);
        let open = || calls.iter().enumerate().filter(|(at, _)| !state.made.contains(at));
        let alike = || open().filter(|(_, call)| is_same(tool, arguments, call, workspace));
        let Some((at, call)) = alike().find(|(_, call)| !call.is_optional()).or_else(|| alike().next())
        else {
            let nearest = open().filter(|(_, call)| call.tool == *tool).max_by_key(|(_, call)| {
                let line = |arguments| preview(&shown(tool, arguments), 200);
                (1000.0 * strsim::sorensen_dice(&line(arguments), &line(&call.arguments))) as u32
            });
            let nearest = nearest
                .map(|(_, call)| format!(" The nearest that is left: {}", shown(tool, &call.arguments)));
            let detail = format!("It was: {}.{}", shown(tool, arguments), nearest.unwrap_or_default());
            return Err(Fault::new(
                format!("the step `{step}` made a call that the run did not make."),
                detail,
            ));
        };
        let mut earlier = calls[..at].iter().enumerate().filter(|(at, _)| !state.finished.contains(at));
        if let Some((_, first)) = earlier.find(|(_, first)| is_ordered(first, call)) {
            let detail = format!(
                "It must come after {}. Add that call if it is missing; otherwise use `needs`, or `concurrency: 1` \
                 for the items of a `foreach`.",
                shown(&first.tool, &first.arguments)
            );
            return Err(Fault::new(
                format!("the step `{step}` can start before a call that must be over."),
                detail,
            ));
        }
        state.made.insert(at);
        Ok(at)
    }

    async fn answer(&self, step: &str, work: Work) -> Result<Done, Fault> {
        let (status, detail) = (ToolStatus::Ok, String::new());
        let at = match work {
            Work::Tool(call) => self.admit(step, &call)?,
            Work::Model(_) => return Ok(Done { status, content: json!({ "text": PROSE }), detail }),
            Work::Agent(_) | Work::Approve { .. } | Work::Ask { .. } => {
                return Err(Fault::new(format!("the step `{step}` does what the run did not do."), ""));
            }
        };
        let mut seen = None;
        while self.held == Some(at) && seen.replace(self.state().requests) != seen {
            for _ in 0..QUIET_TURNS {
                tokio::task::yield_now().await;
            }
        }
        self.state().finished.insert(at);
        let Recorded { status, mut content, detail, .. } = self.recording.calls[at].clone();
        // The engine would ask for the next page, but the model may have had enough.
        let call = &self.recording.calls[at];
        let goes_on = |later: &Recorded| {
            later.tool == call.tool
                && later.arguments["path"] == call.arguments["path"]
                && !later.arguments["offset"].is_null()
        };
        if content["truncated"] == true && !self.recording.calls[at + 1..].iter().any(goes_on) {
            content["truncated"] = false.into();
        }
        Ok(Done { status, content, detail })
    }

    fn verdict(&self, output: Result<Value, String>) -> Result<Played, Fault> {
        let State { made, steps, fault, .. } = std::mem::take(&mut *self.state());
        fault.map_or(Ok(()), Err)?;
        let output =
            output.map_err(|cause| Fault::new("the workflow failed.", preview(&cause, SHOWN_CHARS)))?;
        let mut calls = self.recording.calls.iter().enumerate();
        match calls.find(|(at, call)| !made.contains(at) && !call.is_optional()) {
            Some((_, call)) => Err(Fault::new(
                "the workflow left out a call that the run made.",
                format!("It is: {}", shown(&call.tool, &call.arguments)),
            )),
            None => Ok(Played { output, steps }),
        }
    }
}

#[async_trait]
impl Relay for Stage {
    async fn call(&self, Relayed { key, work, .. }: Relayed) -> Done {
        let step =
            key.rsplit('>').next().and_then(|last| last.split(['.', '~', '+']).next()).unwrap_or_default();
        {
            let mut state = self.state();
            state.requests += 1;
            state.steps.insert(step.to_owned());
        }
        self.answer(step, work).await.unwrap_or_else(|fault| {
            self.state().fault.get_or_insert(fault);
            Done::failure(ToolStatus::Denied, "the run did not make this call")
        })
    }

    async fn keep(&self, key: &str, value: Value) -> Value {
        let then = jiff::Timestamp::from_millisecond(self.recording.at_ms).ok().filter(|_| key == ".now");
        then.map_or(value, |then| then.to_string().into())
    }

    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }

    fn may_have(&self, _: &str) -> bool {
        true
    }
}

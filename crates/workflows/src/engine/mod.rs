//! Runs a workflow against a [`Relay`], and nothing else.
//!
//! There is no saved state. After a crash the run starts over, each key that had finished gives its
//! stored result, and so the same steps come to the same calls until it is where it was.
//!
//! Invariant: a key depends only on a step's id, an item's place and the number of the try.

mod consult;
mod dry;
mod handover;
mod pages;
mod step;
mod work;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};
use talaria_protocol::{CancellationToken, Relay, Report, ToolStatus, text};
use tokio::sync::{Semaphore, watch};

use crate::Workflow;
use crate::language::{Frontier, Step};
use crate::template::{Scope, data};
pub use dry::Planned;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// The most failures that are listed one by one.
const MAX_LISTED: usize = 20;
/// Failures that are never tried again, the gravest first. A workflow passes them on to the one that ran it.
const FINAL: [ToolStatus; 3] = [ToolStatus::Denied, ToolStatus::Unknown, ToolStatus::TimedOut];

pub struct Run {
    pub relay: Arc<dyn Relay>,
    pub progress: Report,
    pub zone: TimeZone,
    /// Whether no outside text can have shaped the workflow's text. Only then is the gate told what it says.
    pub by_owner: bool,
    /// Whether the saved workflow of this name can come to an `approve` step.
    pub asks: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Run {
    pub fn new(relay: Arc<dyn Relay>) -> Self {
        Self {
            relay,
            progress: Arc::new(drop),
            zone: TimeZone::UTC,
            by_owner: false,
            asks: Box::new(|_| false),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finished {
    pub output: Value,
    /// What did not take effect, though the run went on.
    pub failed: Vec<String>,
}

/// Why a run did not finish.
pub(crate) struct Stopped {
    /// One of [`FINAL`], if a step ended so.
    pub status: ToolStatus,
    pub message: String,
}

impl From<String> for Stopped {
    fn from(message: String) -> Self {
        Self { status: ToolStatus::Failed, message }
    }
}

/// An error says which step failed, why, and what had been done.
pub async fn run(workflow: &Workflow, given: Map<String, Value>, run: &Run) -> Result<Finished, String> {
    conduct(workflow, given, run).await.map_err(|stopped| stopped.message)
}

pub(crate) async fn conduct(
    workflow: &Workflow,
    given: Map<String, Value>,
    run: &Run,
) -> Result<Finished, Stopped> {
    let kept = run.relay.keep(".now", Timestamp::now().to_string().into()).await;
    let now = kept.as_str().and_then(|text| text.parse().ok()).unwrap_or_else(Timestamp::now);
    let (latest, lines) = watch::channel(String::new());
    let engine = Engine {
        workflow,
        run,
        scope: workflow.scope(given, &now.to_zoned_datetime(run.zone.clone()))?,
        slots: Semaphore::new(workflow.concurrency),
        halt: CancellationToken::new(),
        held: AtomicUsize::new(0),
        finished: AtomicUsize::new(0),
        total: workflow.steps.iter().filter(|step| !step.is_fallback).count(),
        latest,
        notes: Mutex::default(),
    };
    if let Some(handover) = engine.earlier_handover().await {
        return engine.hand_over(handover).await;
    }
    tokio::select! {
        biased;
        () = engine.report_progress(lines) => {}
        () = engine.run_steps() => {}
    }
    engine.conclude().await
}

struct Engine<'a> {
    workflow: &'a Workflow,
    run: &'a Run,
    scope: Scope,
    slots: Semaphore,
    /// Once it fires no call starts, but those under way may finish.
    halt: CancellationToken,
    /// The bytes of all results.
    held: AtomicUsize,
    finished: AtomicUsize,
    total: usize,
    latest: watch::Sender<String>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    /// Why the run stops.
    causes: Vec<Failure>,
    /// Failures that it went on after: the first few, and the count of all.
    passed: (Vec<String>, usize),
    /// For each `foreach` that was cut short, which items were done.
    partly: Vec<String>,
    /// Whether a file turned out to hold outside text, as a clipped page does.
    read_outside: bool,
}

#[derive(Debug, Clone)]
struct Failure {
    status: ToolStatus,
    message: String,
    /// What the call gave all the same, such as an exit code.
    content: Value,
    /// Whether the agent is to take over.
    hands_over: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { status: ToolStatus::Failed, message, content: Value::Null, hands_over: false }
    }
}

impl Failure {
    /// Of a call that was not made, because of another failure.
    fn halted() -> Self {
        Self { status: ToolStatus::Interrupted, ..String::new().into() }
    }

    fn is_halt(&self) -> bool {
        self.status == ToolStatus::Interrupted && self.message.is_empty()
    }
}

impl Engine<'_> {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run_steps(&self) {
        let steps = &self.workflow.steps;
        let mut frontier = Frontier::new(steps.iter().map(|step| step.after.as_slice()));
        let mut running = FuturesUnordered::new();
        loop {
            let ready =
                frontier.by_ref().filter(|place| !steps[*place].is_fallback && !self.halt.is_cancelled());
            running.extend(ready.map(|place| async move { (place, self.run_step(&steps[place]).await) }));
            match running.next().await {
                Some((place, Some(value))) => {
                    self.scope.set(&steps[place].id, value);
                    self.finished.fetch_add(1, Ordering::Relaxed);
                    frontier.finish(place);
                }
                Some((_, None)) => {}
                None => return,
            }
        }
    }

    fn stop(&self, failure: Failure) {
        self.notes().causes.extend(Some(failure).filter(|failure| !failure.is_halt()));
        self.halt.cancel();
    }

    fn pass_over(&self, line: String) {
        let (listed, count) = &mut self.notes().passed;
        listed.extend((*count < MAX_LISTED).then_some(line));
        *count += 1;
    }

    fn passed(&self) -> Vec<String> {
        let (listed, count) = self.notes().passed.clone();
        listed
            .into_iter()
            .chain((count > MAX_LISTED).then(|| format!("and {} more", count - MAX_LISTED)))
            .collect()
    }

    fn progress(&self, step: &Step, items: Option<(usize, usize)>) {
        let number = (self.finished.load(Ordering::Relaxed) + 1).min(self.total);
        let items = items.map(|(done, all)| format!(": {done} of {all}")).unwrap_or_default();
        self.latest.send_replace(format!("[{number}/{}] {}{items}", self.total, step.id));
    }

    /// Shows the latest line a few times a second, and sleeps while there is no new one.
    async fn report_progress(&self, mut lines: watch::Receiver<String>) {
        while lines.changed().await.is_ok() {
            let line = lines.borrow_and_update().clone();
            (self.run.progress)(line);
            tokio::time::sleep(PROGRESS_EVERY).await;
        }
    }

    /// The steps that have a value, in order.
    fn finished_steps(&self) -> impl Iterator<Item = (&Step, data::Data)> {
        let steps = self.workflow.order.iter().map(|place| &self.workflow.steps[*place]);
        steps.filter_map(|step| Some((step, self.scope.get(&step.id)?)))
    }

    async fn conclude(&self) -> Result<Finished, Stopped> {
        let causes = std::mem::take(&mut self.notes().causes);
        if causes.is_empty() {
            let output = match &self.workflow.output {
                Some(output) => output.json(&self.scope),
                None => {
                    let last = self.workflow.steps.iter().rev().find_map(|step| self.scope.get(&step.id));
                    last.map_or(Ok(Value::Null), |value| data::to_json(&value))
                }
            };
            let output =
                output.map_err(|cause| format!("every step finished, but `output` failed: {cause}"))?;
            return Ok(Finished { output, failed: self.passed() });
        }
        let mut lines: Vec<String> = causes.iter().take(MAX_LISTED).map(|it| it.message.clone()).collect();
        lines.extend((causes.len() > MAX_LISTED).then(|| format!("and {} more", causes.len() - MAX_LISTED)));
        lines.append(&mut self.notes().partly);
        if causes.iter().all(|cause| cause.hands_over) {
            return self.hand_over(self.plan_handover(lines.join("\n")).await).await;
        }
        let finished: Vec<&str> = self.finished_steps().map(|(step, _)| step.id.as_str()).collect();
        lines.extend(
            (!finished.is_empty()).then(|| format!("finished: {}", text::preview(&finished.join(", "), 300))),
        );
        let status = FINAL.into_iter().find(|status| causes.iter().any(|cause| cause.status == *status));
        Err(Stopped { status: status.unwrap_or(ToolStatus::Failed), message: lines.join("\n") })
    }
}

//! The main node's side: which worker gets a call or a request, and what is done when it is lost.

mod line;
mod model;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use talaria_protocol::{CancellationToken, Facts, JournalError, Models, Tool, text};
use temporalio_common::protos::temporal::api::enums::v1::PendingActivityState;

use crate::Secrets;
use crate::temporal::{Fault, Options, Task, Temporal, queues};
use crate::wire::{Order, Presence};

/// How many workers are given what is safe to repeat.
const MAX_WORKERS: i32 = 5;
/// How long a call waits in a silent queue before its workers are asked whether they are there.
const CHECK_EVERY: Duration = Duration::from_secs(3);

/// What goes to workers.
pub struct Placement {
    pub toolsets: Vec<String>,
    /// How the sources of the sessions begin whose model and other tools are a worker's.
    pub agents: Vec<String>,
    /// Whether no cloud model may be used, whatever a worker's config says.
    pub local_only: bool,
    /// Its notes are read here, since only this node knows which of them are outside text.
    pub vault: Option<std::path::PathBuf>,
}

pub struct MainNode {
    temporal: Arc<Temporal>,
    placement: Placement,
    facts: Arc<dyn Facts>,
    secrets: Arc<dyn Secrets>,
    lines: Arc<line::Lines>,
}

/// The worker that holds a session's state of one kind. It is a fact, so that it survives a restart.
#[derive(Clone)]
struct Seat {
    session: String,
    kind: String,
}

impl MainNode {
    /// Nothing is started until a call needs it.
    pub fn new(
        options: Options,
        placement: Placement,
        facts: Arc<dyn Facts>,
        secrets: Arc<dyn Secrets>,
    ) -> Arc<Self> {
        let temporal = Temporal::for_main_node(options);
        Arc::new(Self { lines: line::Lines::new(temporal.clone()), temporal, placement, facts, secrets })
    }

    /// The same tool, with the same effects, whose calls go to a worker where the placement says so.
    pub fn tool(self: &Arc<Self>, local: Arc<dyn Tool>) -> Arc<dyn Tool> {
        Arc::new(tool::Placed { node: self.clone(), local })
    }

    pub fn models(self: &Arc<Self>, local: Arc<dyn Models>) -> Arc<dyn Models> {
        Arc::new(model::Placed { node: self.clone(), local })
    }

    fn is_placed(&self, source: &str) -> bool {
        self.placement.agents.iter().any(|start| source.starts_with(start))
    }

    /// A message that is sent again if it goes astray.
    fn message(&self, queue: String) -> Task {
        Task { attempts: 2, ..Task::message(queue, self.temporal.options.lost_after) }
    }

    /// For a queue whose workers always have room, so that a task which is not taken shows them gone.
    async fn send<T: DeserializeOwned + Send + 'static>(
        &self,
        task: Task,
        order: Order,
        stop: &CancellationToken,
    ) -> Result<T, Fault> {
        let (temporal, queue) = (&self.temporal, task.queue.clone());
        stop.run_until_cancelled(temporal.expect_poller(&queue)).await.ok_or(Fault::Stopped)??;
        let outcome = temporal.perform(task, Some(order), stop).await;
        match outcome {
            Ok(_) => temporal.note_served(&queue),
            Err(Fault::Untaken(_)) => temporal.note_deserted(&queue).await,
            Err(_) => {}
        }
        outcome
    }

    /// Some worker of this kind. Temporal picks it.
    async fn roll(&self, kind: &str, stop: &CancellationToken) -> Result<Presence, Fault> {
        self.send(self.message(queues::roll(kind)), Order::Roll, stop).await
    }

    /// For a toolset's shared queue, where a task waits for as long as there is a worker to wait for.
    async fn enqueue<T: DeserializeOwned + Send + 'static>(
        &self,
        toolset: &str,
        task: Task,
        order: Option<Order>,
        stop: &CancellationToken,
    ) -> Result<T, Fault> {
        let (temporal, roll, ids) = (&self.temporal, queues::roll(toolset), task.ids());
        if order.is_some() {
            stop.run_until_cancelled(temporal.expect_poller(&roll)).await.ok_or(Fault::Stopped)??;
        }
        let give_up = stop.child_token();
        let watching = async {
            while !(self.is_deserted(toolset, stop).await && self.is_waiting(&ids).await) {}
            give_up.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = temporal.perform(task, order, &give_up) => outcome,
            never = watching => never,
        };
        match outcome {
            Err(Fault::Stopped) if give_up.is_cancelled() && !stop.is_cancelled() => {
                Err(Fault::Untaken(roll))
            }
            outcome => outcome.inspect(|_| temporal.note_served(&roll)),
        }
    }

    /// Waits a while before it looks.
    async fn is_deserted(&self, toolset: &str, stop: &CancellationToken) -> bool {
        tokio::time::sleep(CHECK_EVERY).await;
        self.temporal.is_due_for_a_check(&queues::roll(toolset), CHECK_EVERY)
            && matches!(self.roll(toolset, stop).await, Err(Fault::Untaken(_)))
    }

    async fn is_waiting(&self, ids: &[String]) -> bool {
        let described = join_all(ids.iter().map(|id| self.temporal.describe(id, false))).await;
        let mut known = described.into_iter().filter_map(|described| described.ok()?.info);
        known.any(|info| info.run_state() == PendingActivityState::Scheduled)
    }

    /// Has the seat's worker carry out the order, and takes the seat from one that is lost. What `may_move`
    /// then goes to another. Beside the outcome is the worker that was lost, if one was.
    async fn send_seated<T: DeserializeOwned + Send + 'static>(
        &self,
        seat: &Seat,
        task: impl Fn(&str) -> Task,
        order: &Order,
        may_move: bool,
        stop: &CancellationToken,
    ) -> (Result<T, Fault>, Option<String>) {
        let (mut lost, mut workers) = (None, 1);
        loop {
            let worker = match self.worker_of(seat, stop).await {
                Ok(worker) => worker,
                Err(fault) => return (Err(fault), lost),
            };
            let outcome = self.send(task(&worker), order.clone(), stop).await;
            if !matches!(outcome, Err(Fault::Untaken(_) | Fault::WorkerLost(_))) {
                return (outcome, lost);
            }
            if let Err(error) = self.facts.swap(&seat.key(), Some(&json!(worker)), None, None) {
                tracing::error!("{} keeps its place on the lost worker {worker}: {error}", seat.session);
            }
            lost = Some(worker);
            if !may_move || workers == MAX_WORKERS {
                return (outcome, lost);
            }
            workers += 1;
        }
    }

    async fn worker_of(&self, seat: &Seat, stop: &CancellationToken) -> Result<String, Fault> {
        let (key, unread) = (seat.key(), |error: JournalError| Fault::NotRun(error.0));
        loop {
            let known = self.facts.get(&key).map_err(unread)?;
            if let Some(Value::String(worker)) = known {
                return Ok(worker);
            }
            let worker = self.roll(&seat.kind, stop).await.map_err(|fault| match fault {
                Fault::Untaken(_) | Fault::Stopped => fault,
                other => Fault::NotRun(other.to_string()),
            })?;
            self.temporal.note_served(&queues::worker(&worker.name));
            // Of two calls that choose at once, the first decides.
            self.facts.swap(&key, known.as_ref(), Some(&json!(worker.name)), None).map_err(unread)?;
        }
    }
}

impl Seat {
    fn key(&self) -> String {
        format!("seat/{}/{}", self.session, self.kind)
    }
}

fn digest(of: &Value) -> String {
    text::hex(&ring::digest::digest(&ring::digest::SHA256, of.to_string().as_bytes()).as_ref()[..10])
}

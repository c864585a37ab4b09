//! A worker: it polls the queues of its toolsets and its own, and carries out the orders that come.

mod activity;
mod agent;
mod call;
mod caller;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use talaria_protocol::{Action, Bounds, CancellationToken, Model, ModelChoice, Models, Tool, ToolCx};
use temporalio_client::{Client, ClientOptions, RetryOptions};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::runtime::{PollerBehavior, RuntimeOptions};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::temporal::{Options, Task, Temporal, queues, root_cause};
use crate::wire::{Order, Presence};
use crate::{AGENTS, Secrets};

/// How often a running call tells Temporal that it lives. The answer says whether it should stop.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long running calls get to finish when the worker is told to stop.
const DRAIN: Duration = Duration::from_secs(30);
/// Calls for the worker's own queue wait inside it, so that questions about them are still answered.
const OWN_SLOTS: usize = 2000;

/// What a worker is to do.
pub struct Duties {
    pub name: String,
    pub toolsets: Vec<String>,
    /// Whether it serves placed subagents and batch items.
    pub agents: bool,
    /// Calls of one toolset that run at once, and as many requests to a model.
    pub concurrency: usize,
    /// All that it will run.
    pub tools: Vec<Arc<dyn Tool>>,
    pub models: Arc<dyn Models>,
    pub site: Arc<dyn Site>,
}

/// The worker's own machine and rules.
pub trait Site: Secrets {
    /// What its rules leave of a call. An error is the cause and the cure.
    fn bounds(&self, tool: &str, action: &dyn Action, cx: &ToolCx) -> Result<Bounds, String>;

    /// Where a call keeps its overlong output, which on the main node would be `there`.
    fn spill_dir(&self, there: &Path) -> PathBuf;
}

pub(crate) struct Worker {
    temporal: Arc<Temporal>,
    duties: Duties,
    slots: HashMap<String, Semaphore>,
    finished: AtomicU64,
    models: tokio::sync::Mutex<Vec<(ModelChoice, Arc<dyn Model>)>>,
    leaving: CancellationToken,
}

/// Serves until `leave` fires and the running calls have ended. It needs a runtime with several threads.
pub async fn serve(
    options: Options,
    duties: Duties,
    is_ready: impl FnOnce(),
    leave: CancellationToken,
) -> Result<(), String> {
    // A result is offered for as long as a server that has gone away may still take it.
    let retries = RetryOptions::builder()
        .max_interval(HEARTBEAT)
        .max_retries(0)
        .max_elapsed_time(Some(options.lost_after * 2));
    let kinds = duties.tools.iter().map(|tool| tool.spec().toolset.clone()).chain([AGENTS.to_owned()]);
    let worker = Arc::new(Worker {
        temporal: Temporal::new(options, duties.name.clone(), retries.build()),
        slots: kinds.map(|kind| (kind, Semaphore::new(duties.concurrency))).collect(),
        duties,
        finished: AtomicU64::new(0),
        models: Default::default(),
        leaving: leave.clone(),
    });
    let Worker { temporal, duties, .. } = &*worker;
    let client = Client::new(temporal.connection().await?, ClientOptions::new(temporal.namespace()).build());
    let client = client.map_err(|error| error.to_string())?;
    worker.check_name().await?;

    let settings =
        RuntimeOptions::builder().heartbeat_interval(None).disable_environment_info(true).build()?;
    let runtime = Runtime::from_current_tokio(settings).map_err(|error| root_cause(&error))?;
    let kinds = duties.toolsets.iter().map(String::as_str).chain(duties.agents.then_some(AGENTS));
    let always_open =
        kinds.map(queues::roll).chain([queues::worker(&duties.name)]).map(|queue| (queue, OWN_SLOTS));
    let shared = duties.toolsets.iter().map(|toolset| (queues::calls(toolset), duties.concurrency));
    let poller =
        |(queue, slots)| temporalio_sdk::Worker::new(&runtime, client.clone(), worker.options(queue, slots));
    let pollers: Result<Vec<_>, _> = shared.chain(always_open).map(poller).collect();
    let mut pollers = pollers.map_err(|error| root_cause(&error))?;

    let shutdowns: Vec<_> = pollers.iter().map(temporalio_sdk::Worker::shutdown_handle).collect();
    let leaving = async {
        leave.cancelled().await;
        shutdowns.iter().for_each(|shut_down| shut_down());
        // A server that is gone must not keep the worker.
        tokio::time::sleep(DRAIN + 5 * HEARTBEAT).await;
    };
    is_ready();
    tokio::select! {
        served = try_join_all(pollers.iter_mut().map(temporalio_sdk::Worker::run)) => {
            served.map(drop).map_err(|error| format!("Temporal gives this worker no work: {}", root_cause(&error)))
        }
        () = leaving => Ok(()),
    }
}

impl Worker {
    /// Two of one name would share a queue, and a session would find its browser only every other time.
    async fn check_name(&self) -> Result<(), String> {
        let (name, queue) = (&self.duties.name, queues::worker(&self.duties.name));
        let described =
            self.temporal.describe_queue(&queue, false).await.map_err(|fault| fault.to_string())?;
        if described.pollers.is_empty() {
            return Ok(());
        }
        let task = Task::message(queue, 6 * HEARTBEAT);
        match self.temporal.perform::<Presence>(task, Some(Order::Roll), &CancellationToken::new()).await {
            Ok(_) => Err(format!("a worker named {name} is already running; give this one another `--name`")),
            Err(_) => Ok(()),
        }
    }

    fn options(self: &Arc<Self>, queue: String, slots: usize) -> WorkerOptions {
        let unused = || FixedSizeSlotSupplier::new(2);
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(unused())
            .local_activity_task_slot_supplier(unused())
            .nexus_task_slot_supplier(unused());
        WorkerOptions::new(queue)
            .register_activity::<activity::Call>(self.clone())
            .register_activity::<activity::Message>(self.clone())
            .tuner(tuner.build())
            // Each poll of a worker that is cut off can swallow a task, so there are few.
            .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(2))
            .max_heartbeat_throttle_interval(HEARTBEAT / 2)
            .graceful_shutdown_period(DRAIN)
            // By default it is a checksum of the whole program.
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned()))
            .build()
    }

    fn presence(&self) -> Presence {
        let concurrency = self.duties.concurrency;
        Presence {
            name: self.duties.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            concurrency,
            running: self.slots.values().map(|slots| concurrency - slots.available_permits()).sum(),
            finished: self.finished.load(Ordering::Relaxed),
        }
    }

    async fn slot(&self, kind: &str) -> Option<SemaphorePermit<'_>> {
        self.slots.get(kind)?.acquire().await.ok()
    }
}

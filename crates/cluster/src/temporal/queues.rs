//! The queues' names, and what Temporal says of who polls them.

use std::time::{Duration, Instant};

use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_common::protos::temporal::api::enums::v1::{TaskQueueKind, TaskQueueType};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeTaskQueueRequest, DescribeTaskQueueResponse,
};

use super::{Fault, Temporal};
use crate::{AGENTS, lock};

const CALLS: &str = "talaria.calls.";
const ROLL: &str = "talaria.roll.";
const WORKER: &str = "talaria.worker.";
/// How long a worker has to turn up, should it or the server have only just started.
const GRACE: Duration = Duration::from_secs(3);

/// The calls of a toolset that any of its workers may take, once it has room.
pub fn calls(toolset: &str) -> String {
    format!("{CALLS}{toolset}")
}

/// Polled by the same workers even when they are full, so it tells "busy" from "gone".
pub fn roll(kind: &str) -> String {
    format!("{ROLL}{kind}")
}

/// What only this worker can do.
pub fn worker(name: &str) -> String {
    format!("{WORKER}{name}")
}

/// What workers ask of the process that has this session open.
pub fn session(digest: &str) -> String {
    format!("talaria.session.{digest}")
}

pub fn named(name: &str) -> TaskQueue {
    TaskQueue { name: name.to_owned(), kind: TaskQueueKind::Normal.into(), ..Default::default() }
}

pub(super) fn nobody_serves(queue: &str) -> String {
    match (queue.strip_prefix(ROLL), queue.strip_prefix(WORKER)) {
        (Some(AGENTS), _) => "no worker serves agents; start one with `talaria worker --agents`".to_owned(),
        (Some(toolset), _) => {
            format!(
                "no worker serves the toolset `{toolset}`; start one with `talaria worker --toolsets {toolset}`"
            )
        }
        (_, Some(name)) => format!("the worker {name} does not answer"),
        _ if queue.starts_with(CALLS) => "no worker had room for it in time; add workers".to_owned(),
        _ => "the main node does not answer".to_owned(),
    }
}

/// A time on the server's clock.
type Moment = Option<(i64, i32)>;

#[derive(Clone, Copy)]
pub(super) enum Known {
    /// Since when that has been taken for true.
    Served(Instant),
    /// Temporal lists a poller for five minutes after it has died, so only a later poll counts.
    Deserted(Moment),
}

impl Temporal {
    pub async fn describe_queue(
        &self,
        queue: &str,
        report_stats: bool,
    ) -> Result<DescribeTaskQueueResponse, Fault> {
        let request = &DescribeTaskQueueRequest {
            namespace: self.namespace(),
            task_queue: Some(named(queue)),
            task_queue_type: TaskQueueType::Activity.into(),
            report_stats,
            ..Default::default()
        };
        let described = self
            .request(|mut to| async move { to.describe_task_queue(request.clone().into_request()).await });
        described.await.map_err(|failed| Fault::NotRun(failed.cause))
    }

    async fn latest_poll(&self, queue: &str) -> Result<Moment, Fault> {
        let pollers = self.describe_queue(queue, false).await?.pollers.into_iter();
        Ok(pollers.filter_map(|poller| poller.last_access_time).map(|time| (time.seconds, time.nanos)).max())
    }

    /// Fails at once if it is plain that nobody would take a task from this queue.
    pub async fn expect_poller(&self, queue: &str) -> Result<(), Fault> {
        let known = lock(&self.queues).get(queue).copied();
        let (stale, deadline) = match known {
            Some(Known::Served(_)) => return Ok(()),
            Some(Known::Deserted(stale)) => (stale, Instant::now()),
            None => (None, Instant::now() + GRACE),
        };
        while self.latest_poll(queue).await? <= stale {
            if Instant::now() >= deadline {
                lock(&self.queues).insert(queue.to_owned(), Known::Deserted(stale));
                return Err(Fault::Untaken(queue.to_owned()));
            }
            tokio::time::sleep(GRACE / 10).await;
        }
        self.note_served(queue);
        Ok(())
    }

    pub fn note_served(&self, queue: &str) {
        lock(&self.queues).insert(queue.to_owned(), Known::Served(Instant::now()));
    }

    pub async fn note_deserted(&self, queue: &str) {
        if let Ok(stale) = self.latest_poll(queue).await {
            lock(&self.queues).insert(queue.to_owned(), Known::Deserted(stale));
        }
    }

    /// Whether nothing has been heard of the queue for `period`. Of many who ask, one is told so.
    pub fn is_due_for_a_check(&self, queue: &str, period: Duration) -> bool {
        match lock(&self.queues).get_mut(queue) {
            Some(Known::Served(since)) if since.elapsed() < period => false,
            Some(Known::Served(since)) => {
                *since = Instant::now();
                true
            }
            Some(Known::Deserted(_)) | None => true,
        }
    }
}

//! What Temporal knows of the workers, their queues and the latest calls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use serde::Serialize;
use talaria_protocol::CancellationToken;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_common::protos::temporal::api::enums::v1::{ActivityExecutionStatus, PendingActivityState};
use temporalio_common::protos::temporal::api::workflowservice::v1::ListActivityExecutionsRequest;

use crate::AGENTS;
use crate::temporal::{CALL, Fault, Options, Task, Temporal, queues};
use crate::wire::{Order, Presence};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct Status {
    pub queues: Vec<Queue>,
    pub workers: Vec<Worker>,
    /// The running ones, and then the latest.
    pub calls: Vec<Call>,
}

#[derive(Serialize)]
pub struct Queue {
    /// A toolset, or `agents`.
    pub serves: &'static str,
    /// Those that have answered.
    pub workers: Vec<String>,
    pub waiting: i64,
}

/// One that has polled in the last five minutes.
#[derive(Serialize)]
pub struct Worker {
    pub name: String,
    pub presence: Option<Presence>,
    /// Why there is no presence.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Call {
    pub id: String,
    /// Or `model`.
    pub tool: String,
    pub session: String,
    pub worker: String,
    pub state: &'static str,
    pub attempt: i32,
    pub sent_at_ms: i64,
}

pub async fn status(options: Options, toolsets: &[&'static str], calls: u16) -> Result<Status, Fault> {
    let temporal = &Temporal::for_main_node(options);
    let mut queues =
        try_join_all(toolsets.iter().copied().chain([AGENTS]).map(|kind| queue(temporal, kind))).await?;
    let names: BTreeSet<String> = queues.iter().flat_map(|queue| queue.workers.clone()).collect();
    let workers = join_all(names.into_iter().map(|name| worker(temporal, name))).await;
    for queue in &mut queues {
        queue
            .workers
            .retain(|name| workers.iter().any(|worker| worker.name == *name && worker.presence.is_some()));
    }
    Ok(Status { queues, workers, calls: latest(temporal, calls).await? })
}

async fn queue(temporal: &Temporal, serves: &'static str) -> Result<Queue, Fault> {
    let pollers = temporal.describe_queue(&queues::roll(serves), false).await?.pollers;
    let workers: BTreeSet<_> = pollers.into_iter().map(|poller| poller.identity).collect();
    let stats = temporal.describe_queue(&queues::calls(serves), true).await?.stats.unwrap_or_default();
    Ok(Queue { serves, workers: Vec::from_iter(workers), waiting: stats.approximate_backlog_count })
}

async fn worker(temporal: &Arc<Temporal>, name: String) -> Worker {
    let task = Task::message(queues::worker(&name), PATIENCE);
    match temporal.perform(task, Some(Order::Roll), &CancellationToken::new()).await {
        Ok(presence) => Worker { name, presence: Some(presence), error: None },
        Err(fault) => Worker { name, presence: None, error: Some(fault.to_string()) },
    }
}

async fn latest(temporal: &Temporal, count: u16) -> Result<Vec<Call>, Fault> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let request = &ListActivityExecutionsRequest {
        namespace: temporal.namespace(),
        page_size: count.into(),
        query: format!("ActivityType = '{CALL}'"),
        ..Default::default()
    };
    let listed = temporal
        .request(|mut to| async move { to.list_activity_executions(request.clone().into_request()).await });
    let mut calls = Vec::new();
    for listed in listed.await.map_err(|failed| Fault::NotRun(failed.cause))?.executions {
        // The list may still have one that retention has removed.
        let Some(info) = temporal.describe(&listed.activity_id, false).await.ok().and_then(|it| it.info)
        else {
            continue;
        };
        let state = match info.status() {
            ActivityExecutionStatus::Running if info.run_state() == PendingActivityState::Scheduled => {
                "waiting"
            }
            ActivityExecutionStatus::Running => "running",
            ActivityExecutionStatus::Completed => "done",
            ActivityExecutionStatus::Canceled | ActivityExecutionStatus::Terminated => "stopped",
            _ => "lost",
        };
        let mut words = info.activity_id.split('.').map(str::to_owned);
        calls.push(Call {
            tool: words.next().unwrap_or_default(),
            session: words.next().unwrap_or_default(),
            id: listed.activity_id,
            worker: info.last_worker_identity,
            state,
            attempt: info.attempt,
            sent_at_ms: info.schedule_time.map_or(0, |time| time.seconds.saturating_mul(1000)),
        });
    }
    Ok(calls)
}

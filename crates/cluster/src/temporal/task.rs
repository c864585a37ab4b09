//! Starts a task, waits for it and stops it.
//!
//! Invariant: an id runs at most `attempts` times for as long as Temporal remembers it, however often
//! it is started.
//!
//! A task can be lost on its way to a worker. So a worker begins a call that has one attempt only once
//! Temporal has taken a heartbeat for it, and one that times out with none is safe to send again.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use talaria_protocol::CancellationToken;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_common::protos::temporal::api::activity::v1::ActivityExecutionInfo;
use temporalio_common::protos::temporal::api::activity::v1::activity_execution_outcome::Value as Outcome;
use temporalio_common::protos::temporal::api::common::v1::{ActivityType, Payload, Payloads, RetryPolicy};
use temporalio_common::protos::temporal::api::enums::v1::{
    ActivityIdConflictPolicy, ActivityIdReusePolicy, TimeoutType,
};
use temporalio_common::protos::temporal::api::failure::v1::Failure;
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeActivityExecutionRequest, DescribeActivityExecutionResponse, PollActivityExecutionRequest,
    RecordActivityTaskHeartbeatRequest, RequestCancelActivityExecutionRequest, StartActivityExecutionRequest,
};

use super::{Failed, Fault, Temporal, Way, queues, runtime};

/// The types of task: a tool's call or a request to a model, and all that goes with them.
pub(crate) const CALL: &str = "talaria.call";
pub(crate) const MESSAGE: &str = "talaria.message";
/// The type of the failure of a task that was turned away unread.
pub(crate) const REFUSED: &str = "Refused";
const MAX_DELIVERIES: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Temporal takes no duration much beyond this.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

#[derive(Clone)]
pub(crate) struct Task {
    pub id: String,
    pub kind: &'static str,
    pub queue: String,
    /// How long it may wait in the queue, and how long it may then run.
    pub wait: Duration,
    pub limit: Duration,
    pub attempts: i32,
}

impl Task {
    /// One that is answered at once, by someone who always has room for it.
    pub fn message(queue: String, patience: Duration) -> Self {
        Self { id: random_id("message"), kind: MESSAGE, queue, wait: patience, limit: patience, attempts: 1 }
    }

    /// Its own, and those under which it is sent again if it never arrives.
    pub fn ids(&self) -> Vec<String> {
        let further = (2..=MAX_DELIVERIES).map(|count| format!("{}.{count}", self.id));
        std::iter::once(self.id.clone()).chain(further).collect()
    }
}

pub(crate) fn random_id(prefix: &str) -> String {
    format!("{prefix}.{:016x}{:08x}", fastrand::u64(..), std::process::id())
}

impl Temporal {
    /// Starts the task with `order`, or with none only waits for it. Once `stop` fires the task is
    /// cancelled, even if this future has been dropped by then.
    pub async fn perform<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        task: Task,
        order: Option<impl Serialize + Send + Sync + 'static>,
        stop: &CancellationToken,
    ) -> Result<T, Fault> {
        let (temporal, stop) = (Arc::clone(self), stop.clone());
        let performing = runtime()?.spawn(async move {
            for id in task.ids() {
                match temporal.deliver(&Task { id: id.clone(), ..task.clone() }, order.as_ref(), &stop).await
                {
                    // Whoever is told that it may not have run will repeat it, so it must not start later.
                    Err(unsure @ Fault::Unsure(_)) if task.kind == CALL => {
                        tokio::spawn(tokio::time::timeout(task.wait.min(LONGEST), temporal.withdraw(id)));
                        return Err(unsure);
                    }
                    Err(Fault::Undelivered) if stop.is_cancelled() => return Err(Fault::Stopped),
                    Err(Fault::Undelivered) => {}
                    outcome => return outcome,
                }
            }
            Err(Fault::Undelivered)
        });
        performing.await.map_err(|error| Fault::Unsure(format!("{error}; this is a bug in Talaria")))?
    }

    async fn deliver<T: DeserializeOwned>(
        &self,
        task: &Task,
        order: Option<&(impl Serialize + Sync)>,
        stop: &CancellationToken,
    ) -> Result<T, Fault> {
        if let Some(order) = order {
            // A request that is on its way is given a moment, so that the cancellation comes after it.
            let late = async {
                stop.cancelled().await;
                tokio::time::sleep(RETRY_AFTER).await;
            };
            tokio::select! {
                started = self.start(task, order) => started?,
                () = late => {}
            }
        }
        let cancelling = async {
            stop.cancelled().await;
            self.cancel(&task.id).await;
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.outcome(task) => outcome,
            never = cancelling => never,
        }
    }

    pub async fn start(&self, task: &Task, order: &(impl Serialize + Sync)) -> Result<(), Fault> {
        self.submit(task, self.pack(&task.id, Way::There, order).await.map_err(Fault::NotRun)?).await
    }

    pub(super) async fn submit(&self, task: &Task, input: Payload) -> Result<(), Fault> {
        let duration = |duration: Duration| duration.min(LONGEST).try_into().ok();
        let request = StartActivityExecutionRequest {
            namespace: self.namespace(),
            identity: self.identity.clone(),
            request_id: random_id("request"),
            activity_id: task.id.clone(),
            activity_type: Some(ActivityType { name: task.kind.to_owned() }),
            task_queue: Some(queues::named(&task.queue)),
            schedule_to_start_timeout: duration(task.wait),
            start_to_close_timeout: duration(task.limit),
            heartbeat_timeout: duration(self.options.lost_after.min(task.limit)),
            retry_policy: Some(RetryPolicy {
                initial_interval: duration(RETRY_AFTER),
                backoff_coefficient: 1.0,
                maximum_attempts: task.attempts,
                ..Default::default()
            }),
            input: Some(Payloads { payloads: vec![input] }),
            id_reuse_policy: ActivityIdReusePolicy::RejectDuplicate.into(),
            id_conflict_policy: ActivityIdConflictPolicy::UseExisting.into(),
            ..Default::default()
        };
        let request = &request;
        let sent = self.request(|mut to| async move {
            to.start_activity_execution(request.clone().into_request()).await
        });
        match sent.await {
            Ok(_) | Err(Failed { code: Code::AlreadyExists, .. }) => Ok(()),
            Err(Failed { cause, may_have_arrived: true, .. }) => Err(Fault::Unsure(cause)),
            Err(Failed { cause, .. }) => Err(Fault::NotRun(cause)),
        }
    }

    async fn outcome<T: DeserializeOwned>(&self, task: &Task) -> Result<T, Fault> {
        let request = &PollActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: task.id.clone(),
            ..Default::default()
        };
        loop {
            let polled = self.request(|mut to| async move {
                to.poll_activity_execution(request.clone().into_request()).await
            });
            let polled = polled.await.map_err(|failed| match failed.code {
                Code::NotFound => Fault::Unsure("Temporal has no record of it".to_owned()),
                _ => Fault::Unsure(failed.cause),
            })?;
            match polled.outcome.and_then(|outcome| outcome.value) {
                Some(Outcome::Result(result)) => {
                    return self.unpack(&task.id, Way::Back, result.payloads).await.map_err(Fault::Unsure);
                }
                Some(Outcome::Failure(failure)) => return Err(self.fault(task, failure).await),
                None => {}
            }
        }
    }

    async fn fault(&self, task: &Task, failure: Failure) -> Fault {
        match failure.failure_info {
            Some(FailureInfo::TimeoutFailureInfo(info))
                if info.timeout_type() == TimeoutType::ScheduleToStart =>
            {
                Fault::Untaken(task.queue.clone())
            }
            // A worker answers a cancellation with a result, so only a task that none had ends so.
            Some(FailureInfo::CanceledFailureInfo(_)) => Fault::Stopped,
            Some(FailureInfo::ApplicationFailureInfo(info)) if info.r#type == REFUSED => {
                Fault::NotRun(failure.message)
            }
            Some(FailureInfo::ApplicationFailureInfo(info)) if info.non_retryable => {
                Fault::Unsure(failure.message)
            }
            Some(FailureInfo::TerminatedFailureInfo(_)) => {
                Fault::Unsure("it was terminated in Temporal".to_owned())
            }
            other => {
                let was_silent = matches!(other, Some(FailureInfo::TimeoutFailureInfo(info))
                    if info.timeout_type() == TimeoutType::Heartbeat && info.last_heartbeat_details.is_none());
                let needed_a_heartbeat = task.kind == CALL && task.attempts == 1;
                match self.describe(&task.id, false).await.ok().and_then(|described| described.info) {
                    Some(ActivityExecutionInfo {
                        last_heartbeat_time: None,
                        total_heartbeat_count: 0,
                        ..
                    }) if was_silent && needed_a_heartbeat => Fault::Undelivered,
                    info => Fault::WorkerLost(info.unwrap_or_default().last_worker_identity),
                }
            }
        }
    }

    pub async fn describe(
        &self,
        id: &str,
        include_input: bool,
    ) -> Result<DescribeActivityExecutionResponse, Failed> {
        let request = &DescribeActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: id.to_owned(),
            include_input,
            ..Default::default()
        };
        self.request(
            |mut to| async move { to.describe_activity_execution(request.clone().into_request()).await },
        )
        .await
    }

    /// Says that the task of this token lives, and gives whether it should stop.
    pub async fn heartbeat(&self, task_token: &[u8]) -> Result<bool, Failed> {
        let request = &RecordActivityTaskHeartbeatRequest {
            task_token: task_token.to_vec(),
            namespace: self.namespace(),
            identity: self.identity.clone(),
            details: Some(Payloads { payloads: vec![b"true".into()] }),
            ..Default::default()
        };
        let sent = self.request(|mut to| async move {
            to.record_activity_task_heartbeat(request.clone().into_request()).await
        });
        sent.await.map(|answer| answer.cancel_requested)
    }

    async fn withdraw(self: Arc<Self>, id: String) {
        while self.ask_to_cancel(&id).await.is_some() {
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// A task that has ended, or was never started, is left as it is.
    pub async fn cancel(&self, id: &str) {
        if let Some(cause) = self.ask_to_cancel(id).await {
            tracing::warn!("{id} was not told to stop, and runs until its timeout: {cause}");
        }
    }

    /// Says why Temporal could not be reached, if so.
    async fn ask_to_cancel(&self, id: &str) -> Option<String> {
        let request = &RequestCancelActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: id.to_owned(),
            identity: self.identity.clone(),
            request_id: random_id("request"),
            ..Default::default()
        };
        let sent = self.request(|mut to| async move {
            to.request_cancel_activity_execution(request.clone().into_request()).await
        });
        sent.await.err().filter(|failed| failed.code == Code::Unavailable).map(|failed| failed.cause)
    }
}

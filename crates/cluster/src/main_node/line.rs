//! Answers what a session's calls ask while they run on workers: whether they may connect to a host, and
//! the calls that a script makes. So the gate decides here, at the time, as it does on one machine.
//!
//! The queue is the session's, so that after a restart the questions reach whichever process has it open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::{Done, Egress, Relay, Report, Ticket, ToolCx, Work};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_common::protos::temporal::api::common::v1::Payloads;
use temporalio_common::protos::temporal::api::failure::v1::Failure;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    PollActivityTaskQueueRequest, PollActivityTaskQueueResponse, RespondActivityTaskCompletedRequest,
    RespondActivityTaskFailedRequest,
};
use tokio::sync::OnceCell;

use crate::lock;
use crate::temporal::{Fault, Temporal, Way, queues, runtime};
use crate::wire::Question;

const PAUSE: Duration = Duration::from_secs(1);
/// Temporal holds a poll for a minute.
const LONG_POLL: Duration = Duration::from_secs(70);

pub(super) struct Lines {
    temporal: Arc<Temporal>,
    /// By queue. Each has a task that polls it.
    open: Mutex<HashMap<String, Line>>,
}

struct Line {
    session: Weak<dyn Send + Sync>,
    calls: HashMap<String, Caller>,
}

#[derive(Clone)]
struct Caller {
    egress: Arc<dyn Egress>,
    notify: Report,
    running: Option<Arc<Running>>,
}

struct Running {
    progress: Report,
    /// Only a script makes calls of its own.
    relay: Option<Arc<dyn Relay>>,
    /// By key. A question comes again if its answer was lost, and its call must not be made again.
    relayed: Mutex<HashMap<String, Arc<OnceCell<Done>>>>,
}

/// The call's questions are answered while this lives.
pub(super) struct Attending<'a> {
    lines: &'a Lines,
    queue: String,
    call: String,
    lingers: bool,
}

impl Drop for Attending<'_> {
    fn drop(&mut self) {
        let mut open = lock(&self.lines.open);
        let Some(Line { calls, .. }) = open.get_mut(&self.queue) else { return };
        match calls.get_mut(&self.call) {
            Some(caller) if self.lingers => caller.running = None,
            _ => drop(calls.remove(&self.call)),
        }
    }
}

impl Lines {
    pub fn new(temporal: Arc<Temporal>) -> Arc<Self> {
        Arc::new(Self { temporal, open: Mutex::default() })
    }

    /// A call that `lingers` may leave a process or a page, which is answered until the session is closed.
    pub fn attend(
        self: &Arc<Self>,
        queue: &str,
        call: &str,
        cx: &ToolCx,
        ticket: &Ticket,
        lingers: bool,
        is_script: bool,
    ) -> Result<Attending<'_>, Fault> {
        let (runtime, mut open) = (runtime()?, lock(&self.open));
        let line = open.entry(queue.to_owned()).or_insert_with(|| {
            runtime.spawn(Arc::clone(self).listen(queue.to_owned()));
            Line { session: ticket.session.clone(), calls: HashMap::new() }
        });
        line.session = ticket.session.clone();
        let running = Running {
            progress: cx.progress.clone(),
            relay: is_script.then(|| cx.relay.clone()),
            relayed: Mutex::default(),
        };
        let caller = Caller {
            egress: cx.bounds.egress.clone(),
            notify: cx.notify.clone(),
            running: Some(running.into()),
        };
        line.calls.insert(call.to_owned(), caller);
        Ok(Attending { lines: self, queue: queue.to_owned(), call: call.to_owned(), lingers })
    }

    async fn listen(self: Arc<Self>, queue: String) {
        let closed = async {
            while !self.close_if_over(&queue) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::select! {
            () = closed => {}
            () = self.poll(&queue) => {}
        }
    }

    fn close_if_over(&self, queue: &str) -> bool {
        let mut open = lock(&self.open);
        open.get(queue).is_some_and(|line| line.session.strong_count() == 0) && open.remove(queue).is_some()
    }

    async fn poll(self: &Arc<Self>, queue: &str) {
        let request = &PollActivityTaskQueueRequest {
            namespace: self.temporal.namespace(),
            task_queue: Some(queues::named(queue)),
            identity: self.temporal.identity.clone(),
            ..Default::default()
        };
        loop {
            let polled = self.temporal.request(|mut to| async move {
                let mut request = request.clone().into_request();
                request.set_timeout(LONG_POLL);
                to.poll_activity_task_queue(request).await
            });
            match polled.await {
                Ok(task) if task.task_token.is_empty() => {}
                Ok(task) => drop(tokio::spawn(Arc::clone(self).serve(queue.to_owned(), task))),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, queue: String, task: PollActivityTaskQueueResponse) {
        let PollActivityTaskQueueResponse { task_token, activity_id: id, input, .. } = task;
        let temporal = &self.temporal;
        let answering = async {
            let input = input.unwrap_or_default().payloads;
            let (call, question): (String, Question) = temporal.unpack(&id, Way::There, input).await?;
            let caller = lock(&self.open).get(&queue).and_then(|line| line.calls.get(&call).cloned());
            // Temporal asks again, and after a restart the call may be waited for by then.
            let answer =
                caller.ok_or("the call is not known")?.answer(question).await.ok_or("the call has ended")?;
            temporal.pack(&id, Way::Back, &answer).await
        };
        let answer = tokio::select! {
            answer = answering => answer,
            () = self.beat(&task_token) => return,
        };
        let (namespace, identity) = (temporal.namespace(), temporal.identity.clone());
        let responded = match answer {
            Ok(answer) => {
                let result = Some(Payloads { payloads: vec![answer] });
                let request = &RespondActivityTaskCompletedRequest {
                    task_token,
                    namespace,
                    identity,
                    result,
                    ..Default::default()
                };
                let respond = temporal.request(|mut to| async move {
                    to.respond_activity_task_completed(request.clone().into_request()).await
                });
                respond.await.map(drop)
            }
            Err(message) => {
                let failure = Some(Failure::application_failure(message, false));
                let request = &RespondActivityTaskFailedRequest {
                    task_token,
                    namespace,
                    identity,
                    failure,
                    ..Default::default()
                };
                let respond = temporal.request(|mut to| async move {
                    to.respond_activity_task_failed(request.clone().into_request()).await
                });
                respond.await.map(drop)
            }
        };
        if let Err(failed) = responded {
            tracing::debug!("a worker's question was not answered: {}", failed.cause);
        }
    }

    /// A script's call may wait long, as for the owner's yes.
    async fn beat(&self, task_token: &[u8]) {
        loop {
            tokio::time::sleep(self.temporal.options.lost_after / 4).await;
            drop(self.temporal.heartbeat(task_token).await);
        }
    }
}

impl Caller {
    /// `None` if only a running call may ask that.
    async fn answer(self, question: Question) -> Option<Value> {
        match question {
            Question::Admit { host, port, for_page: false } => {
                return Some(json!(self.egress.admit(&host, port)));
            }
            Question::Admit { host, port, for_page: true } => {
                return Some(json!(self.egress.admit_for_page(&host, port)));
            }
            Question::Unwatched(source) => self.egress.unwatched(&source),
            Question::Notify(text) => (self.notify)(text),
            Question::Progress(line) => (self.running?.progress)(line),
            Question::Relay(relayed) => {
                let running = self.running?;
                let relay = running.relay.as_ref().filter(|_| matches!(relayed.work, Work::Tool(_)))?;
                let done = Arc::clone(lock(&running.relayed).entry(relayed.key.clone()).or_default());
                return Some(json!(done.get_or_init(|| relay.call(*relayed)).await));
            }
        }
        Some(Value::Null)
    }
}

//! Takes the calls that a running call relays through the gate, on the turn's own task.
//!
//! Invariant: when the outer call has its result, so has each call that it relayed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use talaria_protocol::{
    CancellationToken, Done, Effect, Entry, JournalError, Relay, Relayed, ToolSpec, ToolStatus, Work,
};
use tokio::sync::{Notify, mpsc, oneshot};

use super::{Gate, NOT_RUN};
use crate::Toolbox;
use crate::fold::Finished;

/// How deep calls may lie within calls.
const MAX_DEPTH: usize = 12;

pub(super) enum Request {
    Call(Box<Relayed>, oneshot::Sender<Done>),
    Keep(String, Value, oneshot::Sender<Value>),
}

/// A call's end of its relay. It has no `requests` until the call runs.
pub(crate) struct Line {
    tools: Toolbox,
    requests: Option<mpsc::UnboundedSender<Request>>,
}

impl Line {
    pub fn idle(tools: &Toolbox) -> Arc<Self> {
        Arc::new(Self { tools: tools.clone(), requests: None })
    }

    pub(super) fn open(tools: &Toolbox) -> (Arc<Self>, mpsc::UnboundedReceiver<Request>) {
        let (requests, incoming) = mpsc::unbounded_channel();
        (Arc::new(Self { tools: tools.clone(), requests: Some(requests) }), incoming)
    }

    async fn send<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (reply, replied) = oneshot::channel();
        self.requests.as_ref()?.send(request(reply)).ok()?;
        replied.await.ok()
    }
}

#[async_trait]
impl Relay for Line {
    async fn call(&self, relayed: Relayed) -> Done {
        let done = self.send(|reply| Request::Call(relayed.into(), reply)).await;
        done.unwrap_or_else(|| Done::failure(ToolStatus::Interrupted, "the call that made it is not running"))
    }

    async fn keep(&self, key: &str, value: Value) -> Value {
        self.send(|reply| Request::Keep(key.to_owned(), value.clone(), reply)).await.unwrap_or(value)
    }

    fn tools(&self) -> Vec<ToolSpec> {
        self.tools.known()
    }

    fn may_have(&self, tool: &str) -> bool {
        self.tools.may_have(tool)
    }
}

/// The effects of a turn's relayed calls that are under way.
#[derive(Default)]
pub(crate) struct Holds {
    held: Mutex<Vec<(String, Vec<Effect>)>>,
    released: Notify,
    /// Once it is set, no more of them start.
    is_closed: AtomicBool,
}

struct Hold<'a>(&'a Holds, &'a str);

impl Holds {
    fn held(&self) -> MutexGuard<'_, Vec<(String, Vec<Effect>)>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A call does not wait for the calls that relayed it, since they wait for it.
    fn are_free(&self, id: &str, effects: &[Effect]) -> bool {
        let is_caller = |other: &str| id.strip_prefix(other).is_some_and(|key| key.starts_with('/'));
        let held = self.held();
        let mut others = held.iter().filter(|(other, _)| !is_caller(other)).flat_map(|(_, effects)| effects);
        !self.is_closed.load(Ordering::Relaxed)
            && !others.any(|other| effects.iter().any(|own| own.collides_with(other)))
    }

    async fn until_free(&self, id: &str, effects: &[Effect]) {
        loop {
            let released = self.released.notified();
            if self.are_free(id, effects) {
                return;
            }
            released.await;
        }
    }

    /// Lets no more calls start, and returns when those that are left only wait on others.
    pub async fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        let conducts = |effect: &Effect| matches!(effect, Effect::Conduct | Effect::Delegate);
        loop {
            let released = self.released.notified();
            if self.held().iter().all(|(_, effects)| effects.iter().any(conducts)) {
                return;
            }
            released.await;
        }
    }

    fn take<'a>(&'a self, id: &'a str, effects: &[Effect]) -> Hold<'a> {
        self.held().push((id.to_owned(), effects.to_vec()));
        Hold(self, id)
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.held().retain(|(id, _)| id != self.1);
        self.0.released.notify_waiters();
    }
}

impl Gate<'_> {
    /// Serves `requests` for as long as `run` takes.
    pub(super) async fn relaying<T>(
        &self,
        run: impl Future<Output = T>,
        mut requests: mpsc::UnboundedReceiver<Request>,
    ) -> Result<T, JournalError> {
        let (stop, mut run) = (self.stop.child_token(), std::pin::pin!(run));
        let mut serving = FuturesUnordered::new();
        let outcome = loop {
            tokio::select! {
                biased;
                outcome = &mut run => break outcome,
                Some(request) = requests.recv() => serving.push(self.serve(request, stop.child_token())),
                Some(served) = serving.next() => served?,
            }
        };
        drop(requests);
        stop.cancel();
        while serving.next().await.transpose()?.is_some() {}
        Ok(outcome)
    }

    /// Boxed, since a relayed call may relay in its turn.
    fn serve(&self, request: Request, stop: CancellationToken) -> BoxFuture<'_, Result<(), JournalError>> {
        Box::pin(async move {
            match request {
                Request::Keep(key, value, reply) => drop(reply.send(self.keep(&key, value)?)),
                Request::Call(relayed, mut reply) => {
                    let mut passing = std::pin::pin!(self.pass_on(*relayed, &stop));
                    let done = tokio::select! {
                        biased;
                        () = reply.closed() => {
                            stop.cancel();
                            passing.await
                        }
                        done = &mut passing => done,
                    };
                    drop(reply.send(done?));
                }
            }
            Ok(())
        })
    }

    fn keep(&self, key: &str, value: Value) -> Result<Value, JournalError> {
        let (session, key) = (self.turn.session, format!("{}/{key}", self.call.call.id));
        let take = || session.fold().turn.as_mut().and_then(|turn| turn.kept.remove(&key));
        if let Some(kept) = take() {
            return Ok(kept);
        }
        session.record(Some("tool"), Entry::Kept { key: key.clone(), value })?;
        Ok(take().unwrap_or_default())
    }

    async fn pass_on(&self, relayed: Relayed, stop: &CancellationToken) -> Result<Done, JournalError> {
        let (session, holds) = (self.turn.session, &self.turn.holds);
        let id = format!("{}/{}", self.call.call.id, relayed.key);
        let collect = || {
            let Finished { status, content, detail } = session.fold().turn.as_mut()?.finished.remove(&id)?;
            Some(Done { status, content: serde_json::from_str(&content).unwrap_or_default(), detail })
        };
        if let Some(done) = collect() {
            return Ok(done);
        }
        if self.depth >= MAX_DEPTH {
            let cause =
                format!("calls lie more than {MAX_DEPTH} deep within calls; one may be calling itself");
            return Ok(Done::failure(ToolStatus::Failed, cause));
        }
        if self.by_hook && matches!(relayed.work, Work::Agent(_)) {
            let cause = "a hook cannot start a subagent, whose work would fire it again";
            return Ok(Done::failure(ToolStatus::Denied, cause));
        }
        if stop.is_cancelled() {
            return Ok(Done::failure(ToolStatus::Interrupted, NOT_RUN));
        }
        // One that was started before a restart is settled as it was then, whatever is asked now.
        let is_known = session.fold().call(&id).is_some_and(|open| {
            open.starts > 0 || open.relayed.as_ref().is_some_and(|(_, work)| *work == relayed.work)
        });
        if !is_known {
            session.record(Some("tool"), Entry::Relayed { call: id.clone(), work: relayed.work.clone() })?;
        }
        let Some(call) = session.fold().call(&id).cloned() else {
            return Ok(Done::failure(ToolStatus::Interrupted, NOT_RUN));
        };
        super::discover(self.turn, &call, stop).await;
        let call = if self.by_hook { call } else { super::rewritten(self.turn, call, stop).await? };
        let gate = loop {
            // Prepared afresh each time round, since what it waited for may have changed what it means.
            let mut gate = self.prepare_relayed(call.clone(), &relayed, stop.clone());
            gate.locate().await;
            let effects = gate.effects().unwrap_or_default();
            // What a hook's call would wait for may be waiting for that hook.
            if self.by_hook
                || holds.are_free(&id, effects)
                || stop.run_until_cancelled(holds.until_free(&id, effects)).await.is_none()
            {
                break gate;
            }
        };
        let _hold = holds.take(&id, gate.effects().unwrap_or_default());
        gate.pass().await?;
        Ok(collect().unwrap_or_else(|| Done::failure(ToolStatus::Interrupted, NOT_RUN)))
    }
}

//! A running call's way back to its session on the main node.
//!
//! Invariant: a connection needs the leave of both nodes, and silence is a no.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_protocol::{
    CancellationToken, Done, Egress, Passage, Relay, Relayed, Report, ToolSpec, ToolStatus, Work,
};
use tokio::runtime::Handle;

use super::{HEARTBEAT, Site, Worker};
use crate::lock;
use crate::temporal::{Fault, Task, Temporal};
use crate::wire::{Clearance, Question};

/// A main node that has just restarted may not know the call yet.
const ATTEMPTS: i32 = 15;
/// A script's call may wait this long for the owner.
const LONGEST_ANSWER: Duration = Duration::from_secs(7 * 24 * 3600);
/// A page loads many things from one host, so the leave for it holds this long.
const PAGE_LEAVE: Duration = Duration::from_secs(10);

pub(super) struct Caller {
    temporal: Arc<Temporal>,
    site: Arc<dyn Site>,
    runtime: Handle,
    clearance: Clearance,
    own: Arc<dyn Egress>,
    for_pages: Mutex<HashMap<(String, u16), (Instant, Passage)>>,
    latest_line: Mutex<Option<String>>,
    /// Outside text that the main node could not be told of.
    unreported: Mutex<Option<String>>,
}

impl Caller {
    pub fn new(worker: &Worker, clearance: Clearance, own: Arc<dyn Egress>) -> Arc<Self> {
        Arc::new(Self {
            temporal: worker.temporal.clone(),
            site: worker.duties.site.clone(),
            runtime: Handle::current(),
            clearance,
            own,
            for_pages: Mutex::default(),
            latest_line: Mutex::default(),
            unreported: Mutex::default(),
        })
    }

    pub fn progress(self: &Arc<Self>) -> Report {
        let caller = self.clone();
        Arc::new(move |line| *lock(&caller.latest_line) = Some(line))
    }

    pub fn notify(self: &Arc<Self>) -> Report {
        let caller = self.clone();
        Arc::new(move |mut text| {
            caller.site.hide_in(&mut text);
            caller.tell(caller.task(), Question::Notify(text));
        })
    }

    /// Passes on the call's latest line, once a second, until `run` ends.
    pub async fn during<T>(&self, run: impl Future<Output = T>) -> T {
        let mut run = std::pin::pin!(run);
        loop {
            if let Ok(outcome) = tokio::time::timeout(HEARTBEAT, &mut run).await {
                return outcome;
            }
            if let Some(mut line) = lock(&self.latest_line).take() {
                self.site.hide_in(&mut line);
                self.tell(
                    Task::message(self.clearance.line.clone(), 5 * HEARTBEAT),
                    Question::Progress(line),
                );
            }
        }
    }

    pub fn unreported_source(&self) -> Option<String> {
        lock(&self.unreported).take()
    }

    /// It waits long enough for a main node to be restarted.
    fn task(&self) -> Task {
        let patience = self.temporal.options.lost_after * 2;
        Task {
            limit: LONGEST_ANSWER,
            attempts: ATTEMPTS,
            ..Task::message(self.clearance.line.clone(), patience)
        }
    }

    fn tell(&self, task: Task, question: Question) {
        let (temporal, question) = (self.temporal.clone(), (self.clearance.call.clone(), question));
        self.runtime.spawn(async move {
            if let Err(fault) = temporal.start(&task, &question).await {
                tracing::warn!("a message of {} was not passed on: {fault}", question.0);
            }
        });
    }

    async fn ask<T: DeserializeOwned + Send + 'static>(&self, question: Question) -> Result<T, Fault> {
        let question = (self.clearance.call.clone(), question);
        match self.temporal.perform(self.task(), Some(question), &CancellationToken::new()).await {
            Err(Fault::WorkerLost(_)) => {
                Err(Fault::Unsure("the main node no longer knows this call".to_owned()))
            }
            answer => answer,
        }
    }

    fn ask_and_block<T: DeserializeOwned + Send + 'static>(&self, question: Question) -> Result<T, Fault> {
        tokio::task::block_in_place(|| self.runtime.block_on(self.ask(question)))
    }

    fn both(&self, host: &str, port: u16, for_page: bool, known: Option<Passage>) -> Result<Passage, String> {
        let here = self
            .own
            .admit(host, port)
            .map_err(|cause| format!("on the worker {}, {cause}", self.temporal.identity))?;
        let there = match known {
            Some(passage) => passage,
            None => self
                .ask_and_block::<Result<Passage, String>>(Question::Admit {
                    host: host.to_owned(),
                    port,
                    for_page,
                })
                .map_err(|fault| format!("{host} is blocked, as nobody could be asked: {fault}"))??,
        };
        Ok(Passage { private: here.private && there.private })
    }
}

impl Egress for Caller {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        let known =
            self.clearance.admitted.iter().find(|(own, own_port, _)| own == host && *own_port == port);
        self.both(host, port, false, known.map(|(.., passage)| *passage))
    }

    fn admit_for_page(&self, host: &str, port: u16) -> Result<Passage, String> {
        let place = (host.to_owned(), port);
        if let Some((_, passage)) =
            lock(&self.for_pages).get(&place).filter(|(at, _)| at.elapsed() < PAGE_LEAVE)
        {
            return Ok(*passage);
        }
        let passage = self.both(host, port, true, None)?;
        lock(&self.for_pages).insert(place, (Instant::now(), passage));
        Ok(passage)
    }

    fn unwatched(&self, source: &str) {
        if self.ask_and_block::<()>(Question::Unwatched(source.to_owned())).is_err() {
            *lock(&self.unreported) = Some(source.to_owned());
        }
    }
}

#[async_trait]
impl Relay for Caller {
    async fn call(&self, mut relayed: Relayed) -> Done {
        if let Work::Tool(call) = &mut relayed.work
            && !self.temporal.is_encrypted()
        {
            self.site.hide_in_json(&mut call.arguments);
        }
        self.ask(Question::Relay(relayed.into())).await.unwrap_or_else(|fault| {
            Done::failure(ToolStatus::Unknown, format!("outcome unknown: {fault}; check before repeating it"))
        })
    }

    /// A call on a worker is never carried on after that worker's restart, so it has nothing to keep.
    async fn keep(&self, _: &str, value: Value) -> Value {
        value
    }

    fn tools(&self) -> Vec<ToolSpec> {
        self.clearance.tools.clone()
    }

    fn may_have(&self, tool: &str) -> bool {
        self.clearance.tools.iter().any(|spec| spec.schema.name == tool)
    }
}

//! The model of a session that is placed on a worker: that worker's own, with that worker's keys.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use talaria_protocol::{
    CancellationToken, Image, Message, Model, ModelChoice, ModelError, ModelInfo, Models, Progress, Reply,
    Request, Scaled, Watch,
};

use super::{MainNode, Seat};
use crate::temporal::{CALL, MESSAGE, Task, queues, random_id};
use crate::wire::{self, Consulted, Order, Traits};
use crate::{AGENTS, lock};

/// The worker's model has timeouts of its own, and may first have to be downloaded.
const LONGEST_REQUEST: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Placed {
    pub node: Arc<MainNode>,
    pub local: Arc<dyn Models>,
}

#[async_trait]
impl Models for Placed {
    async fn open(&self, choice: &ModelChoice, watch: Watch<'_>) -> Result<Arc<dyn Model>, ModelError> {
        self.local.open(choice, watch).await
    }

    async fn open_for(
        &self,
        session: &str,
        source: &str,
        choice: &ModelChoice,
        watch: Watch<'_>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        if !self.node.is_placed(source) {
            return self.local.open_for(session, source, choice, watch).await;
        }
        let local_only = choice.local_only || self.node.placement.local_only;
        let agent = Agent {
            node: self.node.clone(),
            seat: Seat { session: session.to_owned(), kind: AGENTS.to_owned() },
            choice: ModelChoice { local_only, ..choice.clone() },
        };
        let (traits, _) = agent.consult(None, watch).await?;
        Ok(Arc::new(Far { agent, info: traits.info.clone(), latest: traits.into() }))
    }

    async fn auxiliary(
        &self,
        task: talaria_protocol::Task,
        choice: &ModelChoice,
        watch: Watch<'_>,
    ) -> Result<Option<Arc<dyn Model>>, ModelError> {
        self.local.auxiliary(task, choice, watch).await
    }

    async fn fit(&self, image: Image) -> Result<(Image, Option<Scaled>), String> {
        self.local.fit(image).await
    }
}

struct Agent {
    node: Arc<MainNode>,
    seat: Seat,
    choice: ModelChoice,
}

impl Agent {
    async fn consult(
        &self,
        request: Option<wire::Request>,
        watch: Watch<'_>,
    ) -> Result<(Traits, Option<Reply>), ModelError> {
        let (kind, attempts) = if request.is_some() { (CALL, 1) } else { (MESSAGE, 2) };
        let task = |worker: &str| Task {
            id: random_id(&format!("model.{}", self.seat.session)),
            kind,
            limit: LONGEST_REQUEST,
            attempts,
            ..self.node.message(queues::worker(worker))
        };
        let (order, stop) =
            (Order::Consult(self.choice.clone(), request.map(Box::new)), CancellationToken::new());
        let _stops_when_dropped = stop.clone().drop_guard();
        let (consulted, lost) = self.node.send_seated(&self.seat, task, &order, true, &stop).await;
        let Consulted { progress, outcome } =
            consulted.map_err(|fault| ModelError::transient(fault.to_string()))?;
        let moved =
            lost.map(|worker| Progress::Warning(format!("the worker {worker} was lost; another goes on")));
        moved.into_iter().chain(progress).for_each(watch);
        outcome
    }

    /// Results and replies were masked when they were journalled; a key that a person typed was not.
    fn hide_secrets(&self, request: &mut wire::Request) {
        let secrets = &self.node.secrets;
        secrets.hide_in(&mut request.system);
        for message in &mut request.messages {
            match message {
                Message::User { text, .. } => secrets.hide_in(text),
                Message::Assistant(reply) => {
                    reply.calls.iter_mut().for_each(|call| secrets.hide_in(&mut call.arguments))
                }
                Message::Tool { .. } => {}
            }
        }
    }
}

struct Far {
    agent: Agent,
    info: ModelInfo,
    latest: Mutex<Traits>,
}

#[async_trait]
impl Model for Far {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn window(&self) -> Option<u32> {
        lock(&self.latest).window
    }

    fn sees(&self) -> Option<bool> {
        lock(&self.latest).sees
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let mut request = wire::Request {
            system: request.system.to_owned(),
            tools: request.tools.to_vec(),
            messages: request.messages.to_vec(),
            schema: request.schema.cloned(),
        };
        if !self.agent.node.temporal.is_encrypted() {
            self.agent.hide_secrets(&mut request);
        }
        let (traits, reply) = self.agent.consult(Some(request), watch).await?;
        *lock(&self.latest) = traits;
        let reply = reply.ok_or_else(|| ModelError::permanent("the worker gave no reply"))?;
        watch(Progress::Text(reply.text.clone()));
        Ok(reply)
    }
}

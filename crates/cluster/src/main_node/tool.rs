//! A tool whose calls run on a worker. The gate sees the effects that it would see here.
//!
//! Invariant: a call that cannot be repeated has one id, made from its journal entry, and one attempt.
//! After a restart it is only waited for.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_protocol::{
    Action, Effect, Output, Passage, RAN_ON, Ticket, Tool, ToolCx, ToolError, ToolSpec, text,
};
use temporalio_client::Url;

use super::{MAX_WORKERS, MainNode, Seat, digest};
use crate::AGENTS;
use crate::temporal::{CALL, Fault, Task, queues, random_id};
use crate::wire::{Clearance, Finished, Job, Order, Plan};

/// A call that is waited for again keeps the timeout that its worker was given.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) struct Placed {
    pub node: Arc<MainNode>,
    pub local: Arc<dyn Tool>,
}

#[derive(Clone)]
struct Call {
    node: Arc<MainNode>,
    tool: String,
    toolset: String,
    arguments: Value,
    ticket: Ticket,
    /// `None` if any of the toolset's workers will do.
    seat: Option<Seat>,
    plan: Arc<Plan>,
    /// Shows what the call would change, from the files as this machine sees them.
    local: Option<Arc<dyn Action>>,
    /// The worker that held the session's state until this call found it gone.
    lost: Option<String>,
}

impl Tool for Placed {
    fn spec(&self) -> &ToolSpec {
        self.local.spec()
    }

    fn prepare(&self, arguments: Value, cx: &ToolCx) -> Result<Box<dyn Action>, ToolError> {
        let (node, ToolSpec { schema, toolset, .. }) = (&self.node, self.spec());
        let has_own_workers = node.placement.toolsets.contains(toolset);
        let Some(ticket) =
            cx.ticket.clone().filter(|ticket| has_own_workers || node.is_placed(&ticket.source))
        else {
            return self.local.prepare(arguments, cx);
        };
        let kind = match has_own_workers {
            true => is_stateful(self.spec(), &arguments, cx).then_some(toolset.as_str()),
            false => Some(AGENTS),
        };
        let seat = kind.map(|kind| Seat { session: cx.session.clone(), kind: kind.to_owned() });
        let (plan, local) = if ticket.is_spent {
            (Plan::blank(String::new(), Some(NO_TIMEOUT)), None)
        } else {
            self.check_secrets(&arguments)?;
            match self.local.prepare(arguments.clone(), cx) {
                Ok(action) if toolset == "file" && self.reads_the_vault(&*action) => return Ok(action),
                Ok(action) => (Plan::of(&*action), Some(Arc::from(action))),
                // The page or the process that it means is on its worker, which has yet to be asked.
                Err(_) if seat.is_some() => {
                    (Plan::blank(text::preview(&arguments.to_string(), 120), None), None)
                }
                Err(error) => return Err(error),
            }
        };
        let (node, tool, toolset, plan) = (node.clone(), schema.name.clone(), toolset.clone(), plan.into());
        Ok(Box::new(Call { node, tool, toolset, arguments, ticket, seat, plan, local, lost: None }))
    }
}

impl Placed {
    fn reads_the_vault(&self, action: &dyn Action) -> bool {
        let Some(vault) = &self.node.placement.vault else { return false };
        let reads = |effect: &Effect| matches!(effect, Effect::Read { path } if path.starts_with(vault) || vault.starts_with(path));
        action.effects().iter().any(reads)
    }

    fn check_secrets(&self, arguments: &Value) -> Result<(), ToolError> {
        if self.node.temporal.is_encrypted() {
            return Ok(());
        }
        let mut masked = arguments.clone();
        self.node.secrets.hide_in_json(&mut masked);
        if masked == *arguments {
            return Ok(());
        }
        Err(ToolError::new(
            "nothing was run: the arguments hold a secret, which Temporal would store as it is. \
             Use the secret by its name, or have the user set `cluster.encryption_key`",
        ))
    }
}

/// A model's commands build on each other, as in one shell. A workflow's or a script's need not.
fn is_stateful(spec: &ToolSpec, arguments: &Value, cx: &ToolCx) -> bool {
    match spec.schema.name.as_str() {
        "terminal" => cx.relayed.is_none() || arguments["background"] == true,
        "process" => true,
        _ => spec.toolset == "browser",
    }
}

#[async_trait]
impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        self.plan.effects()
    }

    fn summary(&self) -> String {
        self.plan.summary.clone()
    }

    fn timeout(&self) -> Option<Duration> {
        self.plan.timeout
    }

    async fn preview(&self, cx: &ToolCx) -> Result<Option<String>, ToolError> {
        match &self.local {
            Some(local) => local.preview(cx).await,
            None => Ok(None),
        }
    }

    async fn locate(&self, cx: &ToolCx) -> Option<Result<Box<dyn Action>, ToolError>> {
        let seat = self.seat.as_ref().filter(|_| !self.rejoins())?;
        let order = Order::Prepare(Job::new(&self.tool, &self.arguments, cx));
        let task = |worker: &str| self.node.message(queues::worker(worker));
        let (planned, lost) =
            self.node.send_seated::<Result<Plan, ToolError>>(seat, task, &order, true, &cx.stop).await;
        Some(match planned.unwrap_or_else(|fault| Err(ToolError::new(fault.to_string()))) {
            Ok(plan) => Ok(Box::new(Self { plan: plan.into(), lost, ..self.clone() })),
            Err(error) => Err(with_loss(error, lost.as_deref())),
        })
    }

    fn rejoins(&self) -> bool {
        self.ticket.is_spent
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let is_repeatable = !self.rejoins() && self.effects().iter().all(Effect::is_repeatable);
        let (finished, lost) = self.dispatch(is_repeatable, cx).await;
        let lost = lost.or_else(|| self.lost.clone());
        if let Ok(Finished { worker, .. }) | Err(Fault::WorkerLost(worker)) = &finished {
            cx.relay.keep(RAN_ON, worker.as_str().into()).await;
        }
        match finished {
            Ok(Finished { outcome: Ok(mut output), .. }) => {
                if let (Some(lost), Value::Object(fields)) = (lost, &mut output.content) {
                    fields.insert("moved".to_owned(), loss(&lost).into());
                }
                Ok(output)
            }
            Ok(Finished { outcome: Err(error), .. }) => Err(with_loss(error, lost.as_deref())),
            Err(fault @ (Fault::WorkerLost(_) | Fault::Unsure(_))) if !is_repeatable => {
                let detail = format!(
                    "outcome unknown: {fault}. This call may or may not have taken effect, so check before repeating it"
                );
                Ok(Output { content: json!({ "error": detail }), unknown: true, detail, ..Output::default() })
            }
            // Before a restart, this try had run out of time.
            Err(fault @ Fault::Stopped) => Err(ToolError { message: fault.to_string(), transient: true }),
            // It may have run out of time in the queue while this node was down.
            Err(Fault::Untaken(queue)) if is_repeatable && queue == queues::calls(&self.toolset) => {
                Err(ToolError { message: Fault::Untaken(queue).to_string(), transient: true })
            }
            Err(fault) => Err(ToolError::new(fault.to_string())),
        }
    }
}

impl Call {
    async fn dispatch(&self, is_repeatable: bool, cx: &ToolCx) -> (Result<Finished, Fault>, Option<String>) {
        let (node, ticket) = (&self.node, cx.ticket.as_ref().unwrap_or(&self.ticket));
        let Ticket { began_at_ms, entry: (seq, index), retries, timeout, .. } = *ticket;
        let own = digest(&json!([began_at_ms, self.arguments]));
        let id = format!("{}.{}.{seq}.{index}.{retries}.{own}", self.tool, cx.session);
        let line = queues::session(&digest(&json!([cx.session, began_at_ms])));
        let is_script = self.toolset == "code_execution";
        let _attending = match node.lines.attend(&line, &id, cx, ticket, self.seat.is_some(), is_script) {
            Ok(attending) => attending,
            Err(fault) => return (Err(fault), None),
        };
        let lost_after = node.temporal.options.lost_after;
        let task = Task {
            id: id.clone(),
            kind: CALL,
            queue: queues::calls(&self.toolset),
            wait: timeout.saturating_add(lost_after),
            limit: timeout.saturating_add(lost_after),
            attempts: if is_repeatable { MAX_WORKERS } else { 1 },
        };
        if self.rejoins() {
            node.temporal.await_connection().await;
            let finished = match &self.seat {
                Some(_) => node.temporal.perform(task, None::<Order>, &cx.stop).await,
                None => node.enqueue(&self.toolset, task, None, &cx.stop).await,
            };
            return (finished, None);
        }
        let effects = self.effects();
        let clearance = Clearance {
            line,
            call: id.clone(),
            timeout,
            secrets: cx.bounds.secrets.iter().map(|(name, _)| name.clone()).collect(),
            admitted: effects.iter().filter_map(|effect| admitted(effect, cx)).collect(),
            tools: if is_script { cx.relay.tools() } else { Vec::new() },
            effects,
        };
        let order = Order::Run(Job::new(&self.tool, &self.arguments, cx), clearance.into());
        let Some(seat) = &self.seat else {
            return (node.enqueue(&self.toolset, task, Some(order), &cx.stop).await, None);
        };
        let task = |worker: &str| Task {
            id: if is_repeatable { random_id(&id) } else { id.clone() },
            queue: queues::worker(worker),
            wait: lost_after,
            attempts: 1,
            ..task.clone()
        };
        node.send_seated(seat, task, &order, is_repeatable, &cx.stop).await
    }
}

/// Answers beforehand the one question that nearly every request would ask.
fn admitted(effect: &Effect, cx: &ToolCx) -> Option<(String, u16, Passage)> {
    let (Effect::Fetch { url } | Effect::Send { url }) = effect else { return None };
    let url = Url::parse(url).ok()?;
    let (host, port) = (url.host_str()?.trim_matches(['[', ']']), url.port_or_known_default()?);
    Some((host.to_owned(), port, cx.bounds.egress.admit(host, port).ok()?))
}

fn loss(worker: &str) -> String {
    format!("the worker {worker} was lost, and with it this session's pages, processes and unshared files")
}

fn with_loss(error: ToolError, lost: Option<&str>) -> ToolError {
    match lost {
        Some(worker) => ToolError { message: format!("{} ({})", error.message, loss(worker)), ..error },
        None => error,
    }
}

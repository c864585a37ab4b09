//! Runs one call on a worker.
//!
//! Invariant: it does nothing that the gate did not clear, within both nodes' bounds, and what it says is
//! masked before it leaves.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::{
    Action, Bounds, CancellationToken, Confinement, Effect, Network, Output, Right, Tool, ToolCx, ToolError,
    text,
};

use super::Worker;
use super::caller::Caller;
use crate::wire::{Clearance, Job};

/// How long a stopped call has to clean up and hand over what it has.
const GRACE: Duration = Duration::from_secs(2);

impl Worker {
    fn tool(&self, name: &str) -> Result<&dyn Tool, ToolError> {
        let found = self.duties.tools.iter().find(|tool| tool.spec().schema.name == name);
        found.map(|tool| &**tool).ok_or_else(|| {
            let worker = &self.duties.name;
            ToolError::new(format!(
                "the worker {worker} does not have `{name}`; `talaria doctor` there may say why"
            ))
        })
    }

    /// The action, and a context in which nothing can be asked yet.
    pub(super) fn prepare(&self, job: &Job) -> Result<(Box<dyn Action>, ToolCx), ToolError> {
        let spill_dir = self.duties.site.spill_dir(&job.spill_dir);
        let mut cx = ToolCx::new(job.session.clone(), job.workspace.clone(), spill_dir, job.output_limit);
        (cx.state.cwd, cx.relayed) = (job.cwd.clone(), job.relayed.clone());
        let asker = Arc::make_mut(&mut cx.asker);
        (asker.audience.trust, asker.audience.local_only) = (job.trust, job.local_only);
        asker.after_outside_text = job.after_outside_text;
        cx.bounds = Bounds {
            paths: job.paths.clone(),
            network: job.network,
            confinement: job.confinement,
            ..cx.bounds
        };
        Ok((self.tool(&job.tool)?.prepare(job.arguments.clone(), &cx)?, cx))
    }

    pub(super) async fn run(
        &self,
        job: &Job,
        clearance: Clearance,
        stop: &CancellationToken,
    ) -> Result<Output, ToolError> {
        let (stop, timeout) = (stop.child_token(), clearance.timeout);
        let mut running = std::pin::pin!(self.run_in_turn(job, clearance, stop.clone()));
        // The main node keeps the time too, but it may be down or out of reach.
        let cause = match stop.run_until_cancelled(tokio::time::timeout(timeout, &mut running)).await {
            Some(Ok(outcome)) if !stop.is_cancelled() => return self.masked_outcome(outcome),
            Some(Ok(outcome)) => return self.masked_outcome(Ok(cut_short(outcome.ok(), "it was stopped"))),
            Some(Err(_)) => format!("timed out after {} s and was stopped", timeout.as_secs()),
            None => "it was stopped".to_owned(),
        };
        stop.cancel();
        let so_far = tokio::time::timeout(GRACE, running).await.ok().and_then(Result::ok);
        self.masked_outcome(Ok(cut_short(so_far, &cause)))
    }

    async fn run_in_turn(
        &self,
        job: &Job,
        clearance: Clearance,
        stop: CancellationToken,
    ) -> Result<Output, ToolError> {
        let slot = self.slot(&self.tool(&job.tool)?.spec().toolset);
        let _slot = stop.run_until_cancelled(slot).await.ok_or_else(|| ToolError::new("it was stopped"))?;
        // A call says that it needs to run unconfined only while that has not been allowed.
        let was_asked = clearance
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Need { right: Right::Unconfined, .. }));
        let confinement = if was_asked { Confinement::Strict } else { job.confinement };
        let (action, cx) = self.prepare(&Job { confinement, ..job.clone() })?;
        let refused =
            |cause| ToolError::new(format!("nothing was run: on the worker {}, {cause}", self.duties.name));
        let own = self.duties.site.bounds(&job.tool, &*action, &cx).map_err(refused)?;
        check_cleared(&action.effects(), &clearance.effects, |effect| self.for_temporal(effect))
            .map_err(refused)?;
        let secret = |name: &String| {
            own.secrets.iter().find(|(own, _)| own == name).cloned().ok_or_else(|| {
                refused(format!(
                    "this call is not given the secret {name}; list it under `secrets` there too"
                ))
            })
        };
        let secrets = clearance.secrets.iter().map(secret).collect::<Result<_, _>>()?;
        let caller = Caller::new(self, clearance, own.egress.clone());
        let cx = ToolCx {
            bounds: Bounds {
                egress: caller.clone(),
                secrets,
                ..stricter(own, &Bounds { confinement: job.confinement, ..cx.bounds.clone() })
            },
            stop,
            progress: caller.progress(),
            notify: caller.notify(),
            relay: caller.clone(),
            ..cx
        };
        let output = caller.during(action.run(&cx)).await?;
        Ok(Output { outside: output.outside.or_else(|| caller.unreported_source()), ..output })
    }

    /// A page's address may hold a secret.
    pub(super) fn for_temporal(&self, mut value: Value) -> Value {
        if !self.temporal.is_encrypted() {
            self.duties.site.hide_in_json(&mut value);
        }
        value
    }

    pub(super) fn masked(&self, mut error: ToolError) -> ToolError {
        self.duties.site.hide_in(&mut error.message);
        error
    }

    fn masked_outcome(&self, outcome: Result<Output, ToolError>) -> Result<Output, ToolError> {
        let (site, mut output) = (&self.duties.site, outcome.map_err(|error| self.masked(error))?);
        let Output { content, detail, diff, outside, links, .. } = &mut output;
        site.hide_in_json(content);
        diff.iter_mut().chain(outside).chain(links).chain([detail]).for_each(|text| site.hide_in(text));
        Ok(output)
    }
}

/// A link may lead elsewhere on this machine, or the sandbox may have a gap, which the gate never saw.
fn check_cleared(
    effects: &[Effect],
    cleared: &[Effect],
    mask: impl Fn(Value) -> Value,
) -> Result<(), String> {
    let cleared: Vec<Value> = cleared.iter().map(|effect| json!(effect)).collect();
    match effects
        .iter()
        .find(|effect| !cleared.contains(&json!(effect)) && !cleared.contains(&mask(json!(effect))))
    {
        None => Ok(()),
        Some(Effect::Need { reason, .. }) => {
            Err(format!("this call {reason}, which the main node has not allowed"))
        }
        Some(effect) => Err(format!(
            "this call would do something other than what was allowed, namely {}; if that is a path, it must be \
             the same on both machines",
            text::preview(&json!(effect).to_string(), 300)
        )),
    }
}

fn stricter(own: Bounds, given: &Bounds) -> Bounds {
    let both = [own.network, given.network];
    let network = [Network::Filtered, Network::Open].into_iter().find(|it| both.contains(it));
    let both = [own.confinement, given.confinement];
    let confinement = [Confinement::Strict, Confinement::BestEffort].into_iter().find(|it| both.contains(it));
    Bounds {
        paths: own.paths.within(&given.paths),
        network: network.unwrap_or(Network::Direct),
        confinement: confinement.unwrap_or(Confinement::Off),
        ..own
    }
}

/// The gate adds its own reason, if it is there to see the call end.
fn cut_short(so_far: Option<Output>, cause: &str) -> Output {
    let mut output = so_far.unwrap_or_default();
    match &mut output.content {
        Value::Object(fields) => drop(fields.insert("error".to_owned(), cause.into())),
        other => *other = json!({ "error": cause }),
    }
    if output.detail.is_empty() {
        cause.clone_into(&mut output.detail);
    }
    Output { failed: true, ..output }
}

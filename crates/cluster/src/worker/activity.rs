//! The worker as the SDK knows it: two types of activity, each of which carries an order.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use serde_json::json;
use talaria_protocol::CancellationToken;
use temporalio_common::ActivityDefinition;
use temporalio_common::data_converters::RawValue;
use temporalio_common::protos::temporal::api::common::v1::Payload;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{
    ActivityContext, ActivityDefinitions, ActivityError, ActivityImplementer, ExecutableActivity,
};

use super::{HEARTBEAT, Worker};
use crate::temporal::{CALL, MESSAGE, REFUSED, Way};
use crate::wire::{Finished, Order, Plan};

pub(crate) struct Activity<const IS_CALL: bool>;
pub(super) type Call = Activity<true>;
pub(super) type Message = Activity<false>;

impl<const IS_CALL: bool> ActivityDefinition for Activity<IS_CALL> {
    type Input = RawValue;
    type Output = RawValue;

    fn name(&self) -> &str {
        if IS_CALL { CALL } else { MESSAGE }
    }
}

impl<const IS_CALL: bool> ExecutableActivity for Activity<IS_CALL> {
    type Implementer = Worker;
    const REQUIRES_INSTANCE: bool = true;

    fn definition() -> Self {
        Self
    }

    fn execute(
        worker: Option<Arc<Worker>>,
        context: ActivityContext,
        input: RawValue,
    ) -> BoxFuture<'static, Result<RawValue, ActivityError>> {
        Box::pin(async move {
            let worker = worker.ok_or_else(|| refusal("no worker was registered".to_owned()))?;
            let (stop, id) = (CancellationToken::new(), context.info().activity_id.clone());
            if IS_CALL {
                worker.claim(&context, &stop).await?;
            }
            // On a task of its own, since a call may block its thread while the main node decides.
            tokio::spawn(beat(context, stop.clone()));
            let _ends_the_beat = stop.clone().drop_guard();
            let result = worker.carry_out(&id, input.payloads, &stop).await;
            worker.finished.fetch_add(IS_CALL.into(), Ordering::Relaxed);
            result.map(|payload| RawValue::new(vec![payload]))
        })
    }
}

impl ActivityImplementer for Worker {
    fn register_all(self: Arc<Self>, definitions: &mut ActivityDefinitions) {
        definitions.register_activity::<Call>(self.clone()).register_activity::<Message>(self);
    }
}

async fn beat(context: ActivityContext, stop: CancellationToken) {
    let beating = async {
        while tokio::time::timeout(HEARTBEAT, context.cancelled()).await.is_err() {
            drop(context.record_heartbeat(true).await);
        }
    };
    stop.run_until_cancelled(beating).await;
    stop.cancel();
}

impl Worker {
    /// Leaves proof with Temporal that a call with only one attempt may have begun.
    async fn claim(&self, context: &ActivityContext, stop: &CancellationToken) -> Result<(), ActivityError> {
        let info = context.info();
        if info.retry_policy.as_ref().is_some_and(|policy| policy.maximum_attempts() > 1) {
            return Ok(());
        }
        match self.temporal.heartbeat(&info.task_token).await {
            Ok(false) => {}
            Ok(true) => stop.cancel(),
            Err(failed) => return Err(refusal(failed.cause)),
        }
        Ok(())
    }

    async fn carry_out(
        &self,
        id: &str,
        input: Vec<Payload>,
        stop: &CancellationToken,
    ) -> Result<Payload, ActivityError> {
        let (temporal, name) = (&self.temporal, &self.duties.name);
        let order = temporal.unpack(id, Way::There, input).await;
        let packed =
            match order.map_err(|cause| refusal(format!("the worker {name} cannot read it: {cause}")))? {
                Order::Roll => temporal.pack(id, Way::Back, &self.presence()).await,
                Order::Prepare(job) => {
                    let plan = self
                        .prepare(&job)
                        .map(|(action, _)| self.for_temporal(json!(Plan::of(&*action))))
                        .map_err(|error| self.masked(error));
                    temporal.pack(id, Way::Back, &plan).await
                }
                Order::Run(job, clearance) => {
                    let finished =
                        Finished { worker: name.clone(), outcome: self.run(&job, *clearance, stop).await };
                    temporal.pack(id, Way::Back, &finished).await
                }
                Order::Consult(choice, request) => {
                    temporal.pack(id, Way::Back, &self.consult(choice, request, stop).await).await
                }
            };
        // It was cut short for the worker's sake, so another takes it if it is safe to repeat.
        if stop.is_cancelled() && self.leaving.is_cancelled() {
            return Err(ActivityError::application(ApplicationFailure::new("the worker was shut down")));
        }
        let unsent = |cause| format!("the worker {name} cannot return the result: {cause}");
        packed.map_err(|cause| ActivityError::application(ApplicationFailure::non_retryable(unsent(cause))))
    }
}

fn refusal(cause: String) -> ActivityError {
    ActivityError::application(
        ApplicationFailure::builder(cause).type_name(REFUSED.to_owned()).non_retryable(true).build(),
    )
}

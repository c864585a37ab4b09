//! Tries a request again while that can help, a bounded number of times and never silently.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use talaria_protocol::{Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply, Request, Watch};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// A provider that asks for a longer wait than this has failed.
pub(crate) const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(180);

pub struct Retrying {
    pub inner: Arc<dyn Model>,
    pub retries: u32,
}

#[async_trait]
impl Model for Retrying {
    fn info(&self) -> &ModelInfo {
        self.inner.info()
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        persist(&*self.inner, self.retries, LONGEST_ASKED_WAIT, request, watch).await
    }
}

/// A reply that is not empty. `patience` is the longest wait that the provider may ask for.
pub(crate) async fn persist(
    model: &dyn Model,
    retries: u32,
    patience: Duration,
    request: Request<'_>,
    watch: Watch<'_>,
) -> Result<Reply, ModelError> {
    let mut tried = 0;
    loop {
        let error = match model.reply(request, watch).await {
            Ok(reply) if reply.calls.is_empty() && reply.text.trim().is_empty() => {
                let error = empty(&model.info().name, &reply);
                watch(Progress::Discarded(Box::new(reply)));
                error
            }
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let ModelErrorKind::Transient { wait } = error.kind else { return Err(error) };
        let backoff = FIRST_WAIT
            .saturating_mul(1 << tried.min(8))
            .min(LONGEST_WAIT)
            .mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = wait.unwrap_or(backoff);
        if tried == retries || wait > patience {
            return Err(error);
        }
        tried += 1;
        watch(Progress::Restart);
        watch(Progress::Warning(format!(
            "{error} (retry {tried} of {retries} in {:.1} s)",
            wait.as_secs_f64()
        )));
        tokio::time::sleep(wait).await;
    }
}

fn empty(name: &str, reply: &Reply) -> ModelError {
    if reply.cut_off {
        ModelError::permanent(format!(
            "{name} reached its output cap with an empty answer; raise `model.max_tokens`"
        ))
    } else {
        ModelError::transient(format!(
            "{name} gave an empty answer; if it keeps doing so, choose another model"
        ))
    }
}

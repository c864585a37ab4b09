//! Asks the worker's own model for a session that is placed here.

use std::sync::{Arc, Mutex};

use talaria_protocol::{
    CancellationToken, Memo, Model, ModelChoice, ModelError, Progress, Reply, Request, Watch,
};

use super::Worker;
use crate::wire::{self, Consulted, Traits};
use crate::{AGENTS, lock};

impl Worker {
    pub(super) async fn consult(
        &self,
        choice: ModelChoice,
        request: Option<Box<wire::Request>>,
        stop: &CancellationToken,
    ) -> Consulted {
        let (site, seen) = (&self.duties.site, Mutex::new(Vec::new()));
        let watch = |progress| match progress {
            Progress::Warning(mut text) => {
                site.hide_in(&mut text);
                lock(&seen).push(Progress::Warning(text));
            }
            // Only what it cost is of use.
            Progress::Discarded(reply) => {
                let cost = Reply {
                    text: String::new(),
                    reasoning: String::new(),
                    calls: Vec::new(),
                    echo: None,
                    ..*reply
                };
                lock(&seen).push(Progress::Discarded(cost.into()));
            }
            Progress::Text(_) | Progress::Thinking(_) | Progress::Restart | Progress::Download { .. } => {}
        };
        let outcome = stop.run_until_cancelled(self.request(choice, request, &watch)).await;
        let mut outcome = outcome.unwrap_or_else(|| Err(ModelError::permanent("it was stopped")));
        match &mut outcome {
            Ok((_, None)) => {}
            Ok((_, Some(reply))) => {
                site.hide_in(&mut reply.text);
                reply.worker = Some(self.duties.name.clone());
            }
            Err(error) => {
                site.hide_in(&mut error.message);
                error.message.insert_str(0, &format!("on the worker {}: ", self.duties.name));
            }
        }
        let progress = std::mem::take(&mut *lock(&seen));
        Consulted { progress, outcome }
    }

    async fn request(
        &self,
        choice: ModelChoice,
        request: Option<Box<wire::Request>>,
        watch: Watch<'_>,
    ) -> Result<(Traits, Option<Reply>), ModelError> {
        if !self.duties.agents {
            return Err(ModelError::unusable("it no longer serves agents; start it with `--agents`"));
        }
        let model = self.model(choice, watch).await?;
        let reply = match request.as_deref() {
            Some(wire::Request { system, tools, messages, schema }) => {
                let (_slot, memo) = (self.slot(AGENTS).await, &Memo::default());
                Some(
                    model
                        .reply(Request { system, tools, messages, schema: schema.as_ref(), memo }, watch)
                        .await?,
                )
            }
            None => None,
        };
        Ok((Traits { info: model.info().clone(), window: model.window(), sees: model.sees() }, reply))
    }

    async fn model(&self, choice: ModelChoice, watch: Watch<'_>) -> Result<Arc<dyn Model>, ModelError> {
        let mut opened = self.models.lock().await;
        if let Some((_, model)) = opened.iter().find(|(known, _)| *known == choice) {
            return Ok(model.clone());
        }
        let model = self.duties.models.open(&choice, watch).await?;
        opened.push((choice, model.clone()));
        Ok(model)
    }
}

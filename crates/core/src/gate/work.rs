//! The relayed work that is no tool: a request to a model, an approval and a question.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use talaria_protocol::{
    Action, Effect, Memo, Message, Model, ModelChoice, ModelError, Output, Prompt, Reply, Request, Saying,
    Task, ToolCx, ToolError, text,
};

use crate::sight::{self, Eyes};
use crate::turn::Turn;

/// The provider's own timeouts and retries come first.
const MODEL_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Consult<'a> {
    pub turn: &'a Turn<'a>,
    pub prompt: Prompt,
}

#[async_trait]
impl Action for Consult<'_> {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn summary(&self) -> String {
        text::preview(self.prompt.messages.last().map_or("", |message| &message.text), 120)
    }

    fn timeout(&self) -> Option<Duration> {
        Some(MODEL_TIMEOUT)
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let Some(reply) = cx.stop.run_until_cancelled(self.ask()).await else { return Ok(Output::default()) };
        let Reply { text, provider, model, usage, cut_off, .. } =
            reply.map_err(|error| ToolError::new(error.message))?;
        let detail = text::preview(&text, 300);
        let content =
            json!({ "text": text, "provider": provider, "model": model, "usage": usage, "cut_off": cut_off });
        Ok(Output { content, detail, ..Output::default() })
    }
}

impl Consult<'_> {
    pub(super) async fn ask(&self) -> Result<Reply, ModelError> {
        let Prompt { task, system, messages, schema, .. } = &self.prompt;
        let (session, mut sent) = (self.turn.session, Vec::new());
        for Saying { by_model, text, images } in messages.iter().cloned() {
            let sight::Fitted { images, refused, .. } = sight::fit(session, images).await;
            if !refused.is_empty() {
                return Err(ModelError::permanent(refused.join("; ")));
            }
            sent.push(match by_model {
                true => Message::Assistant(Reply { text, ..Reply::default() }),
                false => Message::User { text, stamp: String::new(), images },
            });
        }
        let request =
            Request { system, tools: &[], messages: &sent, schema: schema.as_ref(), memo: &Memo::default() };
        let (caller, other) = (self.turn.caller(), self.other_model().await?);
        let model = other.as_deref().unwrap_or(self.turn.model);
        // Whoever asks for a model, or for a local one, gets no other.
        let may_borrow_eyes =
            ModelChoice { max_tokens: None, ..self.prompt.model.clone() } == ModelChoice::default();
        if !may_borrow_eyes || messages.iter().all(|saying| saying.images.is_empty()) {
            return caller.beside(model, *task, request).await;
        }
        match Eyes::of(caller, model.sees()).await {
            Eyes::Own => caller.beside(model, *task, request).await,
            Eyes::Other(other) => caller.beside(&*other, *task, request).await,
            Eyes::Nobody => Err(ModelError::permanent(sight::nobody_sees(model))),
        }
    }

    /// `None` for the session's own.
    async fn other_model(&self) -> Result<Option<Arc<dyn Model>>, ModelError> {
        let (turn, wanted) = (self.turn, &self.prompt.model);
        let local_only = wanted.local_only || turn.choice.local_only;
        let choice = match wanted {
            ModelChoice { provider: None, model: None, .. } => {
                ModelChoice { local_only, max_tokens: wanted.max_tokens, ..turn.choice.clone() }
            }
            ModelChoice { provider, model, .. } => ModelChoice {
                provider: provider.clone().or_else(|| turn.choice.provider.clone()),
                model: model.clone(),
                local_only,
                max_tokens: wanted.max_tokens,
                ..ModelChoice::default()
            },
        };
        let watch = |progress| turn.session.show_progress(progress);
        if self.prompt.task == Task::Mcp
            && wanted.model.is_none()
            && let Some(own) = turn.session.agent.models.auxiliary(self.prompt.task, &choice, &watch).await?
        {
            return Ok(Some(own));
        }
        if choice == *turn.choice && turn.has_model {
            return Ok(None);
        }
        let mut opened = turn.other_models.lock().await;
        if let Some((_, model)) = opened.iter().find(|(known, _)| *known == choice) {
            return Ok(Some(Arc::clone(model)));
        }
        let model = turn.session.agent.models.open(&choice, &watch).await?;
        opened.push((choice, Arc::clone(&model)));
        Ok(Some(model))
    }
}

/// Its one effect is a question, which the gate has settled by the time that it runs.
pub(super) struct Pause {
    pub text: String,
    pub effect: Effect,
}

#[async_trait]
impl Action for Pause {
    fn effects(&self) -> Vec<Effect> {
        vec![self.effect.clone()]
    }

    fn summary(&self) -> String {
        self.text.clone()
    }

    async fn run(&self, cx: &ToolCx) -> Result<Output, ToolError> {
        let (content, detail) = match &cx.answer {
            Some(answer) => (json!({ "answer": answer }), text::preview(answer, 300)),
            None => (json!({ "approved": true }), "approved".to_owned()),
        };
        Ok(Output { content, detail, ..Output::default() })
    }
}

//! Proves a model with one short, real call.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;
use talaria_models::{Endpoint, Health, Remote, ToolCalling};
use talaria_net::Http;
use talaria_protocol::{
    Charge, Memo, Message, Model, ModelChoice, ModelError, Reply, Request, Task, ToolSchema, Watch, text,
};

use super::causes;
use crate::cli::single;
use crate::config::Loaded;
use crate::home::Home;
use crate::models::ConfiguredModels;

/// Long enough for a server to load a model from disk.
const PATIENCE_SECONDS: u64 = 120;
/// A small model may ramble, and any answer is proof.
const SHORT_REPLY: Option<NonZeroU32> = NonZeroU32::new(32);

#[derive(Clone, Copy)]
pub struct Trial {
    /// Whether the model must take tools.
    pub tools: bool,
    /// Whether the config already names it, so that changing a setting can be the cure.
    pub is_saved: bool,
}

pub struct Proof {
    pub summary: String,
    pub warnings: Vec<String>,
}

/// A success ends the model's recorded outage and relearns its window. A failure names its cause.
pub async fn prove(models: &ConfiguredModels, endpoint: &mut Endpoint, trial: Trial) -> Result<Proof> {
    let (http, resolver, start) = (models.http(), models.resolver(), Instant::now());
    let reply = match call(http, endpoint, trial).await {
        Ok(reply) => reply,
        Err(error) => bail!(causes::of_failure(models, endpoint, trial, &error).await),
    };
    let seconds = start.elapsed().as_secs_f64();
    models.store()?.charge(
        jiff::Timestamp::now().as_millisecond(),
        "cli",
        &Charge::of(Task::Check, &reply),
    )?;
    Health::new(resolver.facts).recovered(endpoint);
    // Only now, since Ollama and LM Studio give the true window of a model once they have loaded it.
    let learnt = resolver.relearn(endpoint).await;
    let warnings = [causes::window(endpoint, &learnt)?, causes::stand_in(http, endpoint, trial).await];

    let mut summary = format!("{} at {} answered in {seconds:.1} s", endpoint.info.name, endpoint.place());
    if let Some(tokens) = endpoint.info.context_length {
        summary += &format!("; its window is {tokens} tokens");
    }
    if endpoint.settings.tool_calling == Some(ToolCalling::Constrained) {
        summary += "; its tool calls are constrained";
    }
    Ok(Proof { summary, warnings: warnings.into_iter().flatten().collect() })
}

/// One attempt, with no retry and no fallback.
pub(super) async fn call(http: &Http, endpoint: &Endpoint, trial: Trial) -> Result<Reply, ModelError> {
    let mut endpoint = endpoint.clone();
    if endpoint.is_local() {
        endpoint.settings.max_tokens = endpoint.settings.max_tokens.or(SHORT_REPLY);
    }
    // A server that cannot take tools refuses them whether or not they are called.
    let native = trial.tools && endpoint.settings.tool_calling != Some(ToolCalling::Constrained);
    let tools = Vec::from_iter(native.then(|| ToolSchema {
        name: "get_time".to_owned(),
        description: "Tell the time in a city.".to_owned(),
        parameters: json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] }).into(),
    }));
    let seconds = endpoint.settings.request_timeout_seconds.map_or(PATIENCE_SECONDS, u64::from);
    let remote = Remote { endpoint, http: http.clone() };
    let (place, setting) = (remote.endpoint.place(), remote.endpoint.setting("request_timeout_seconds"));
    match tokio::time::timeout(Duration::from_secs(seconds), greet(&remote, &tools, &|_| {})).await {
        Ok(Ok(reply)) if reply.text.trim().is_empty() && reply.calls.is_empty() && !reply.cut_off => {
            Err(ModelError::transient(format!("{place} sent an empty reply; see the server's own log")))
        }
        Ok(outcome) => outcome,
        Err(_) => Err(ModelError::transient(format!(
            "{place} did not answer within {seconds} s; if it is just slow, raise {setting}"
        ))),
    }
}

/// `loaded` must choose the built-in model.
pub async fn prove_built_in(home: &Home, mut loaded: Loaded, watch: Watch<'_>) -> Result<String> {
    loaded.config.model.max_tokens = SHORT_REPLY;
    // A cap that has been reached must not keep the user from checking or changing models.
    loaded.config.budget = Default::default();
    let model = single::open(home, &loaded, &ModelChoice::default(), watch).await?;
    let reply = greet(&*model, &[], watch).await?;
    Ok(format!("{} (built in) answered: {}", model.info().name, text::preview(&reply.text, 60)))
}

async fn greet(model: &dyn Model, tools: &[ToolSchema], watch: Watch<'_>) -> Result<Reply, ModelError> {
    let (messages, memo) = ([Message::user("Say hello in one word.")], Memo::default());
    model
        .reply(Request { system: "Be brief.", tools, messages: &messages, schema: None, memo: &memo }, watch)
        .await
}

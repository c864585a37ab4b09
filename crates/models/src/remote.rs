//! A model at the other end of an HTTP request.
//!
//! Only a reply that the server has marked as complete is returned; anything less is an error.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::Value;
use talaria_net::header::{ACCEPT, CONTENT_TYPE};
use talaria_net::{Http, Method, NetError, Response, ServerEvent, read_body, server_events};
use talaria_protocol::{
    Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply, Request, Usage, Watch, tokens,
};

use crate::wire::{self, Conversation, Decoder, Encoder, Stage};
use crate::{ApiMode, Endpoint, anthropic, bedrock, chat, failure, responses};

/// The most that one reply may take on the wire, framing included.
pub(crate) const MAX_REPLY_BYTES: usize = 128_000_000;

pub struct Remote {
    pub endpoint: Endpoint,
    pub http: Http,
}

#[async_trait]
impl Model for Remote {
    fn info(&self) -> &ModelInfo {
        &self.endpoint.info
    }

    async fn reply(&self, request: Request<'_>, watch: Watch<'_>) -> Result<Reply, ModelError> {
        let (endpoint, name) = (&self.endpoint, &self.info().name);
        let watch: Watch<'_> = &|progress| match progress {
            Progress::Discarded(reply) => watch(Progress::Discarded(Box::new(self.priced(*reply, request)))),
            progress => watch(progress),
        };
        let reply = match endpoint.mode {
            ApiMode::ChatCompletions => {
                let send =
                    |body| self.exchange(chat::Messages::PATH, body, chat::Chunks::new(name, watch), watch);
                self.converse::<chat::Messages, _>(request, watch, send).await
            }
            ApiMode::Responses => {
                let send = |body| {
                    self.exchange(
                        responses::Items::PATH,
                        body,
                        responses::Events::new(endpoint, watch),
                        watch,
                    )
                };
                self.converse::<responses::Items, _>(request, watch, send).await
            }
            ApiMode::AnthropicMessages => {
                let send = |body| {
                    self.exchange(anthropic::Turns::PATH, body, anthropic::Events::new(name, watch), watch)
                };
                self.converse::<anthropic::Turns, _>(request, watch, send).await
            }
            ApiMode::BedrockConverse => bedrock::reply(self, request, watch).await,
        };
        reply.map(|reply| self.priced(reply, request))
    }
}

impl Remote {
    /// The reply with its maker and its cost.
    fn priced(&self, mut reply: Reply, request: Request<'_>) -> Reply {
        // A server that reports no usage must not slip past the caps.
        if reply.usage == Usage::default() {
            reply.usage.input_tokens = tokens::of_request(request);
            reply.usage.output_tokens = tokens::of_reply(&reply);
            (reply.estimated, reply.cost_usd) = (true, reply.cost_usd.filter(|cost| *cost > 0.0));
        }
        let ModelInfo { provider, name, .. } = self.info();
        let cost_usd = reply.cost_usd.or_else(|| wire::cost(self.endpoint.price?, reply.usage));
        Reply { provider: provider.clone(), model: name.clone(), cost_usd, ..reply }
    }

    /// Gives `send` a body, and another at once if the history was refused and can be written another way.
    pub(crate) async fn converse<E: Encoder, F: Future<Output = Result<Reply, ModelError>>>(
        &self,
        request: Request<'_>,
        watch: Watch<'_>,
        send: impl Fn(String) -> F,
    ) -> Result<Reply, ModelError> {
        let endpoint = &self.endpoint;
        let mut kept = Conversation::<E>::resume(endpoint, request);
        let mut conceded = None;
        loop {
            let conversation = conceded.as_mut().unwrap_or(&mut kept);
            let outcome = send(conversation.body(endpoint, request, watch)).await;
            let error = outcome.as_ref().err();
            let Some((other, news)) = error.and_then(|error| conversation.conceding(endpoint, error)) else {
                // A concession that did not help is not kept.
                let refused = error.is_some_and(|error| {
                    matches!(error.kind, ModelErrorKind::Permanent | ModelErrorKind::Images { .. })
                });
                conceded.filter(|_| !refused).unwrap_or(kept).keep(request);
                return outcome;
            };
            watch(Progress::Restart);
            watch(Progress::Warning(format!("{} {news}", endpoint.info.name)));
            conceded = Some(other);
        }
    }

    async fn exchange(
        &self,
        path: &[&str],
        body: String,
        mut decoder: impl Decoder,
        watch: Watch<'_>,
    ) -> Result<Reply, ModelError> {
        let endpoint = &self.endpoint;
        let post = endpoint
            .request(&self.http, Method::POST, path)?
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream, application/json");
        let response = self.patiently(async { Ok(post.body(body).send().await?) }).await?;
        if !response.status().is_success() {
            return Err(failure::refusal(endpoint, response).await);
        }
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.starts_with("text/html") {
            return Err(failure::not_an_api(endpoint));
        } else if kind.starts_with("application/json") {
            // Some servers answer in one piece, whatever was asked.
            let body = self.patiently(read_body(response, MAX_REPLY_BYTES)).await?;
            decoder.take_whole(&self.parse(&body)?)?;
        } else {
            self.stream(response, &mut decoder).await?;
        }
        if decoder.stage() == Stage::Writing {
            return Err(ModelError::transient(format!(
                "{} closed the connection in the middle of its reply",
                endpoint.place()
            )));
        }
        unless_spoilt(decoder.problem(), decoder.finish(), watch)
    }

    async fn stream(&self, response: Response, decoder: &mut impl Decoder) -> Result<(), ModelError> {
        let mut events = Box::pin(server_events(response, MAX_REPLY_BYTES));
        while decoder.stage() != Stage::Over {
            let complete = decoder.stage() == Stage::Complete;
            let ServerEvent { name, data } =
                match self.patiently(async { events.next().await.transpose() }).await {
                    Ok(Some(event)) => event,
                    Ok(None) => return Ok(()),
                    Err(_) if complete => return Ok(()),
                    Err(error) => return Err(error),
                };
            match (name.as_deref().unwrap_or("message"), data.trim()) {
                (_, "") => {}
                (_, "[DONE]") => {
                    decoder.take_done();
                    break;
                }
                ("error", data) => return Err(failure::in_stream(&self.endpoint, data.as_bytes())),
                (_, data) if complete && serde_json::from_str::<Value>(data).is_err() => {}
                (name, data) if name == "message" || decoder.reads(name) => {
                    decoder.take(&self.parse(data.as_bytes())?)?;
                }
                _ => {}
            }
        }
        // Reading to the end lets the connection serve the next request.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(2), events.count()));
        Ok(())
    }

    /// An event or a whole reply, unless it reports an error.
    fn parse(&self, json: &[u8]) -> Result<Value, ModelError> {
        let event: Value = serde_json::from_slice(json).map_err(|error| {
            ModelError::transient(format!(
                "{} sent a reply that is not valid JSON ({error})",
                self.endpoint.place()
            ))
        })?;
        let failed =
            !event["error"].is_null() || event["type"] == "error" || event["type"] == "response.failed";
        if failed { Err(failure::in_stream(&self.endpoint, json)) } else { Ok(event) }
    }

    pub(crate) async fn patiently<T>(
        &self,
        step: impl Future<Output = Result<T, NetError>>,
    ) -> Result<T, ModelError> {
        let endpoint = &self.endpoint;
        match tokio::time::timeout(endpoint.timeout, step).await {
            Ok(outcome) => outcome.map_err(|error| failure::network(endpoint, &error)),
            Err(_) => Err(ModelError::transient(format!(
                "{} sent nothing for {} s; if it is just slow, raise `model.request_timeout_seconds`",
                endpoint.place(),
                endpoint.timeout.as_secs()
            ))),
        }
    }
}

/// A reply with a problem is an error, but is paid for all the same.
pub(crate) fn unless_spoilt(
    problem: Option<ModelError>,
    reply: Reply,
    watch: Watch<'_>,
) -> Result<Reply, ModelError> {
    let Some(problem) = problem else { return Ok(reply) };
    watch(Progress::Discarded(Box::new(reply)));
    Err(problem)
}

//! A model at the other end of an HTTP request.
//!
//! Only a reply that the server has marked as complete is returned; anything less is an error.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use serde_json::Value;
use talaria_net::header::{ACCEPT, CONTENT_TYPE};
use talaria_net::{Http, Method, NetError, Response, read_body, server_events};
use talaria_protocol::{Model, ModelError, ModelInfo, Reply, Request, Watch};

use crate::{ApiMode, Endpoint, bedrock, chat, failure};

/// The most that one reply may take on the wire, framing included.
const MAX_REPLY_BYTES: usize = 128_000_000;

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
        let endpoint = &self.endpoint;
        if endpoint.mode == ApiMode::BedrockConverse {
            return bedrock::reply(self, request, watch).await;
        }
        let post = endpoint.request(&self.http, Method::POST, &["chat", "completions"])?;
        let post = post
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream, application/json");
        let response =
            self.patiently(async { Ok(post.body(chat::encode(endpoint, request)).send().await?) }).await?;
        if !response.status().is_success() {
            return Err(failure::refusal(endpoint, response).await);
        }
        let mut decoder = chat::Decoder::new(watch);
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        if kind.starts_with("text/html") {
            return Err(failure::not_an_api(endpoint));
        } else if kind.starts_with("application/json") {
            // Some servers answer in one piece, whatever was asked.
            let body = self.patiently(read_body(response, MAX_REPLY_BYTES)).await?;
            decoder.take(&self.chunk(&body)?);
            decoder.complete = true;
        } else {
            self.stream(response, &mut decoder).await?;
        }
        if !decoder.complete {
            return Err(ModelError::transient(format!(
                "{} closed the connection in the middle of its reply",
                endpoint.place()
            )));
        }
        let reply = decoder
            .finish()
            .map_err(|cause| ModelError::permanent(format!("{} {cause}", endpoint.info.name)))?;
        Ok(Reply { provider: endpoint.info.provider.clone(), model: endpoint.info.name.clone(), ..reply })
    }
}

impl Remote {
    async fn stream(&self, response: Response, decoder: &mut chat::Decoder<'_>) -> Result<(), ModelError> {
        let mut events = Box::pin(server_events(response, MAX_REPLY_BYTES));
        loop {
            let event = match self.patiently(async { events.next().await.transpose() }).await {
                Ok(Some(event)) => event,
                Ok(None) => return Ok(()),
                // All that a break after the finish reason loses is the token counts.
                Err(_) if decoder.complete => return Ok(()),
                Err(error) => return Err(error),
            };
            match event.data.trim() {
                "[DONE]" => break,
                "" => {}
                data => match event.name.as_deref() {
                    None | Some("message") => decoder.take(&self.chunk(data.as_bytes())?),
                    Some("error") => return Err(failure::in_stream(&self.endpoint, data.as_bytes())),
                    Some(_) => {}
                },
            }
        }
        decoder.complete = true;
        // Reading to the end lets the connection serve the next request.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(2), events.count()));
        Ok(())
    }

    fn chunk(&self, json: &[u8]) -> Result<Value, ModelError> {
        let chunk: Value = serde_json::from_slice(json).map_err(|error| {
            ModelError::transient(format!(
                "{} sent a reply that is not valid JSON ({error})",
                self.endpoint.place()
            ))
        })?;
        if chunk["error"].is_null() { Ok(chunk) } else { Err(failure::in_stream(&self.endpoint, json)) }
    }

    pub(crate) async fn patiently<T>(&self, step: impl Future<Output = Result<T, NetError>>) -> Result<T, ModelError> {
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

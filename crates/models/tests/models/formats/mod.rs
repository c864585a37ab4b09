//! Chat completions, Responses and Anthropic Messages, against their stand-in on loopback.

mod dialects;
mod histories;
mod properties;
mod replies;
mod requests;
mod sdks;

use serde_json::{Value, json};
use talaria_protocol::{Image, Message, ModelError, Reply};
use talaria_testkit::{Block, Format, Response, Server, Stop, reply, say};

use crate::talk::{Talk, has, result};

impl Talk {
    async fn speaking(format: Format, server: &Server, mut settings: Value) -> Self {
        settings["api_mode"] = format.api_mode().into();
        Self::new(server, settings).await
    }

    async fn new(server: &Server, settings: Value) -> Self {
        let usual = json!({
            "provider": "custom", "default": "scripted", "base_url": server.base_url(), "api_key": "made-up-key",
            "context_length": 200_000,
        });
        Self::open(usual, settings, &[]).await
    }
}

/// The body of a first request, and the warnings that came with it.
async fn first_request(settings: Value) -> (Value, String) {
    let server = Server::script([say("At four.")]);
    let mut talk = Talk::new(&server, settings).await;
    talk.step().await.unwrap();
    let [.., warnings] = talk.shown();
    (server.last_request().json, warnings)
}

async fn outcome(format: Format, response: Response, settings: Value) -> Result<Reply, ModelError> {
    Talk::speaking(format, &Server::script([response]), settings).await.step().await
}

/// Reasoning of both kinds, around some text, and two calls.
fn reasoned_calls() -> Response {
    let blocks = [
        Block::Thought("check disk", "c2lnLTE="),
        Block::Text("Looking."),
        Block::Redacted(&["c2VhbGVk"]),
        Block::Call("call_a", "read_file", json!({ "path": "a.txt" })),
        Block::Call("call_b", "read_file", json!({})),
    ];
    reply(&blocks, Stop::Finished)
}

fn events(format: Format, events: &[Value]) -> Response {
    Response::new(200, "text/event-stream", events.iter().map(|event| format.event(event)).collect())
}

fn with_image(text: &str) -> Message {
    let image = Image { media_type: "image/png".into(), base64: "iVBORw==".into() };
    Message::User { text: text.into(), stamp: "Fri 16:00".into(), images: vec![image] }
}

//! Chat completions, Responses and Anthropic Messages, against their stand-in on loopback.

mod dialects;
mod histories;
mod properties;
mod replies;
mod requests;
mod sdks;

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};
use talaria_models::{ModelSettings, ProviderRouting, Remote, Resolver, Target};
use talaria_net::{Http, Proxies};
use talaria_protocol::{
    Facts, Image, JournalError, Memo, Message, Model, ModelChoice, ModelError, Progress, Reply, Request,
    ToolSchema,
};
use talaria_testkit::{Block, Format, Response, Server, Stop, reply, say};

/// A conversation with a model that is resolved as a user's is.
struct Talk {
    remote: Remote,
    messages: Vec<Message>,
    schema: Option<Value>,
    memo: Memo,
    progress: Mutex<Vec<Progress>>,
}

impl Talk {
    async fn speaking(format: Format, server: &Server, mut settings: Value) -> Self {
        settings["api_mode"] = format.api_mode().into();
        Self::new(server, settings).await
    }

    /// `settings` is a `model` section, which may also hold the `provider_routing`.
    async fn new(server: &Server, settings: Value) -> Self {
        let mut all = json!({
            "provider": "custom", "default": "scripted", "base_url": server.base_url(), "api_key": "made-up-key",
            "context_length": 200_000, "provider_routing": {},
        });
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let routing: ProviderRouting = serde_json::from_value(all["provider_routing"].take()).unwrap();
        let settings: ModelSettings = serde_json::from_value(all).unwrap();
        let http = Http::new(Proxies::default());
        let resolver = Resolver {
            settings: &settings,
            providers: &BTreeMap::new(),
            routing: &routing,
            variable: &|_| None,
            http: &http,
            facts: &NoFacts,
            local_only: false,
        };
        let Ok(Target::Remote(endpoint)) = resolver.resolve(&ModelChoice::default()).await else {
            panic!("{settings:?} names no remote model")
        };
        let (schema, memo, progress) = Default::default();
        let messages = vec![Message::user("When is tea?")];
        Self { remote: Remote { endpoint: *endpoint, http }, messages, schema, memo, progress }
    }

    /// Adds the reply to the history, with a result for each of its calls.
    async fn step(&mut self) -> Result<Reply, ModelError> {
        let tools = [ToolSchema {
            name: "read_file".into(),
            description: "Read a file.".into(),
            parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } } }),
        }];
        let Self { messages, schema, memo, progress, .. } = &*self;
        let request = Request { system: "Be brief.", tools: &tools, messages, schema: schema.as_ref(), memo };
        let reply = self.remote.reply(request, &|seen| progress.lock().unwrap().push(seen)).await?;
        self.messages.push(Message::Assistant(reply.clone()));
        self.messages.extend(reply.calls.iter().map(|call| result(&call.id, "四点")));
        Ok(reply)
    }

    /// The text, the thinking and the warnings that were shown since this was last asked.
    fn shown(&self) -> [String; 3] {
        let [mut text, mut thinking, mut warnings]: [String; 3] = Default::default();
        for seen in self.progress.lock().unwrap().drain(..) {
            match seen {
                Progress::Text(more) => text += &more,
                Progress::Thinking(more) => thinking += &more,
                Progress::Warning(more) => warnings += &more,
                Progress::Restart => (text, thinking) = Default::default(),
                Progress::Discarded(_) | Progress::Download { .. } => {}
            }
        }
        [text, thinking, warnings]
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

fn result(call: &str, content: &str) -> Message {
    Message::Tool { call: call.into(), tool: "read_file".into(), content: content.into() }
}

fn with_image(text: &str) -> Message {
    let image = Image { media_type: "image/png".into(), base64: "iVBORw==".into() };
    Message::User { text: text.into(), stamp: "Fri 16:00".into(), images: vec![image] }
}

#[track_caller]
fn has(text: impl ToString, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in: {}", text.to_string());
}

struct NoFacts;

impl Facts for NoFacts {
    fn get(&self, _: &str) -> Result<Option<Value>, JournalError> {
        Ok(None)
    }

    fn all(&self, _: &str) -> Result<Vec<Value>, JournalError> {
        Ok(Vec::new())
    }

    fn swap(
        &self,
        _: &str,
        _: Option<&Value>,
        _: Option<&Value>,
        _: Option<&str>,
    ) -> Result<bool, JournalError> {
        Ok(true)
    }
}

//! The built-in model: on real weights, against llama.cpp, and against a hub on loopback.
#![allow(clippy::unwrap_used, reason = "the helpers of tests fail by panicking, as tests do")]

mod bad_files;
mod chat;
mod download;
mod hub;
mod real;
mod reference;
mod stepping_down;
mod tiny;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use talaria_local::Options;
use talaria_net::{Http, Proxies};
use talaria_protocol::{Memo, Message, Model, ModelError, Progress, Reply, Request};

const SMOL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap()
}

/// Settings that cannot reach any hub.
fn offline() -> Options {
    Options {
        cache_dir: PathBuf::new(),
        endpoint: String::new(),
        token: None,
        offline: true,
        temperature: None,
        max_tokens: Some(12),
        context_length: None,
        memory: Some(16_000_000_000),
    }
}

/// The outcome of opening a model, and what the user saw meanwhile.
struct Opened {
    model: Result<Arc<dyn Model>, ModelError>,
    seen: Vec<Progress>,
}

impl Opened {
    fn error(self) -> String {
        self.model.err().expect("the model should not open").message
    }

    fn warnings(&self) -> Vec<&str> {
        self.seen
            .iter()
            .filter_map(|seen| if let Progress::Warning(text) = seen { Some(text.as_str()) } else { None })
            .collect()
    }
}

async fn open(spec: Option<&str>, options: &Options) -> Opened {
    let proxies =
        Proxies { https: variable("HTTPS_PROXY").or(variable("https_proxy")), ..Proxies::default() };
    let seen = Mutex::new(Vec::new());
    let model = talaria_local::open(spec, options, &Http::new(proxies), &|progress| {
        seen.lock().unwrap().push(progress)
    })
    .await;
    Opened { model, seen: seen.into_inner().unwrap() }
}

async fn open_path(path: &Path, options: &Options) -> Opened {
    open(path.to_str(), options).await
}

fn user(text: &str) -> Message {
    Message::user(text)
}

/// Gets a reply, and checks that the same text was streamed.
async fn converse(
    model: &dyn Model,
    messages: &[Message],
    schema: Option<&Value>,
) -> Result<Reply, ModelError> {
    let streamed = Mutex::new(String::new());
    let watch = |progress| {
        if let Progress::Text(text) = progress {
            streamed.lock().unwrap().push_str(&text);
        }
    };
    let reply = model
        .reply(Request { system: "", tools: &[], messages, schema, memo: &Memo::default() }, &watch)
        .await?;
    assert_eq!(*streamed.lock().unwrap(), reply.text);
    Ok(reply)
}

async fn ask(model: &dyn Model, text: &str) -> Reply {
    converse(model, &[user(text)], None).await.unwrap()
}

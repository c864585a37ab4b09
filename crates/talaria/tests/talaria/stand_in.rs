//! Stand-ins for the servers that `setup`, `model` and `doctor` look at, and ways to point the binary at them.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, fail, reply_json, say};
use tokio::net::TcpSocket;

use crate::world::{Ran, World};

/// A server that keeps every request, whatever its method.
pub struct StandIn {
    pub origin: String,
    /// The origin with `/v1`.
    pub url: String,
    seen: Arc<Mutex<Vec<Received>>>,
}

impl StandIn {
    pub fn with(respond: impl Fn(&Received) -> Response + Send + Sync + 'static) -> Self {
        let seen: Arc<Mutex<Vec<Received>>> = Arc::default();
        let log = Arc::clone(&seen);
        let server = Server::with(move |request| {
            log.lock().unwrap().push(request.clone());
            respond(request)
        });
        Self { url: server.base_url(), origin: server.origin, seen }
    }

    /// A compatible server with these models, each with a window of 32,768 tokens.
    pub fn serving(models: &'static [&'static str]) -> Self {
        Self::with(move |request| serve(models, request))
    }

    /// The same, for those who have the key.
    pub fn locked(key: &'static str, models: &'static [&'static str]) -> Self {
        Self::with(move |request| match bearer(request) {
            Some(sent) if sent == key => serve(models, request),
            sent => fail(401, &format!("Incorrect API key provided: {}", sent.unwrap_or("none"))),
        })
    }

    /// Ollama with `qwen3:8b`, which it loads with this window when it is first called.
    pub fn ollama(window: u32) -> Self {
        let loaded = Mutex::new(Vec::new());
        Self::with(move |request| match request.path.as_str() {
            "/v1/models" => ok(json!({ "data": [{ "id": "qwen3:8b", "owned_by": "library" }] })),
            "/api/show" => ok(json!({
                "capabilities": ["completion", "tools"],
                "model_info": { "qwen3.context_length": 40960 },
            })),
            "/api/ps" => ok(json!({ "models": *loaded.lock().unwrap() })),
            "/v1/chat/completions" => {
                *loaded.lock().unwrap() = vec![json!({ "name": "qwen3:8b", "context_length": window })];
                say("qwen3:8b here")
            }
            _ => Response::new(404, "text/plain", vec![b"404 page not found".to_vec()]),
        })
    }

    pub fn seen(&self) -> Vec<Received> {
        self.seen.lock().unwrap().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.seen().into_iter().map(|request| request.path).collect()
    }

    pub fn last(&self) -> Received {
        self.seen().pop().unwrap()
    }

    /// Whether any request held `secret`, anywhere.
    pub fn was_shown(&self, secret: &str) -> bool {
        format!("{:?}", self.seen()).contains(secret)
    }
}

pub fn serve(models: &[&str], request: &Received) -> Response {
    let name = request.json["model"].as_str().unwrap_or_default();
    match request.path.as_str() {
        "/v1/models" => {
            let entry = |id| json!({ "id": id, "context_length": 32768 });
            ok(json!({ "data": Value::from_iter(models.iter().map(entry)) }))
        }
        "/v1/chat/completions" if models.contains(&name) => say(&format!("{name} here")),
        "/v1/chat/completions" => fail(404, &format!("The model `{name}` does not exist.")),
        _ => fail(404, "Not Found"),
    }
}

pub fn ok(body: Value) -> Response {
    reply_json(200, &body)
}

pub fn bearer(request: &Received) -> Option<&str> {
    request.headers.get("authorization")?.strip_prefix("Bearer ")
}

/// An address on loopback that refuses connections for as long as the socket lives.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    (socket, url)
}

impl World {
    /// A home with this config and no scripted model.
    pub fn of_config(config: impl AsRef<str>) -> World {
        let world = World::unconfigured();
        world.write_home("config.yaml", config.as_ref());
        world
    }

    pub fn run_with(&self, variables: &[(&str, &str)], args: &[&str]) -> Ran {
        Ran::of(self.command(args).envs(variables.iter().copied()).spawn().unwrap())
    }

    /// The permission bits of a file in the home.
    pub fn mode_of(&self, name: &str) -> u32 {
        self.home.join(name).metadata().unwrap().permissions().mode() & 0o777
    }
}

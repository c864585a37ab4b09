//! The MCP client, against the reference servers, the conformance suite, and servers that misbehave.

mod command_line;
mod conformance;
mod containment;
mod faults;
mod oauth;
mod reference;
mod tls;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, call, counterpart, eventually, say};

use crate::world::{Ran, World};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/talaria/mcp");

/// A world whose model plays what it was last handed, and then says that it is done.
struct Scene {
    world: World,
    script: Arc<Mutex<VecDeque<Response>>>,
    /// Where the odd server keeps its notes.
    notes: PathBuf,
}

impl Scene {
    fn new() -> Self {
        let script = Arc::<Mutex<VecDeque<Response>>>::default();
        let queue = Arc::clone(&script);
        let world = World::with(Server::with(move |request| match request.method.as_str() {
            "POST" => queue.lock().unwrap().pop_front().unwrap_or_else(|| say("Done.")),
            _ => talaria_testkit::fail(404, "no such route"),
        }));
        let notes = world.home.with_file_name("notes");
        std::fs::create_dir(&notes).unwrap();
        Self { world, script, notes }
    }

    /// With the odd server as `odd`. `more` adds to its settings.
    fn odd(tools: Value, more: Value) -> Self {
        let scene = Self::new();
        scene.list(tools);
        scene.configure(json!({ "odd": with(odd_server(&scene.notes), more) }), "");
        scene
    }

    fn list(&self, tools: Value) {
        std::fs::write(self.notes.join("tools.json"), tools.to_string()).unwrap();
    }

    fn configure(&self, servers: Value, more: &str) {
        self.world.configure(&format!("mcp_servers: {servers}\n{more}\n"));
    }

    fn start(&self, flags: &[&str], script: impl IntoIterator<Item = Response>) -> Child {
        *self.script.lock().unwrap() = script.into_iter().collect();
        self.world.spawn(&[flags, &["-z", "go"]].concat())
    }

    /// The results of one turn's calls.
    #[track_caller]
    fn play(&self, flags: &[&str], script: impl IntoIterator<Item = Response>) -> Vec<Value> {
        Ran::of(self.start(flags, script)).ok();
        self.world.results()
    }

    /// Answers the open question that holds `words`.
    #[track_caller]
    fn answer(&self, words: &str, answer: &str) {
        let mut id = None;
        eventually(&format!("there is the question {words}"), || {
            let waiting = self.world.run(&["approvals", "--json"]).json();
            let asked =
                waiting.as_array().unwrap().iter().find(|pending| pending.to_string().contains(words));
            id = asked.map(|pending| pending["id"].as_str().unwrap().to_owned());
            id.is_some()
        });
        self.world.run(&["approvals", "answer", &id.unwrap(), answer]).ok();
    }

    fn noted(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.notes.join(name))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

fn odd_server(notes: &std::path::Path) -> Value {
    json!({ "command": counterpart("venv/bin/python"), "args": [format!("{HERE}/odd_server.py"), notes] })
}

fn with(mut settings: Value, more: Value) -> Value {
    settings.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    settings
}

/// A tool that says that it deals with no strangers. `hints` are its other annotations.
fn tool(name: &str, hints: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "annotations": with(json!({ "openWorldHint": false }), hints) })
}

fn plain_tools(names: &[&str]) -> Value {
    names.iter().map(|name| tool(name, json!({}))).collect()
}

fn odd(tool: &str) -> Response {
    call(&format!("mcp__odd__{tool}"), json!({}))
}

fn search(query: &str) -> Response {
    call("tool_search", json!({ "query": query }))
}

fn node() -> PathBuf {
    counterpart("mcp-servers/node/bin/node")
}

fn packages() -> PathBuf {
    counterpart("mcp-servers/node_modules/@modelcontextprotocol")
}

/// Starts a command that logs in, and gives the address that it prints, with the rest of its stderr to come.
fn begin_login(world: &World, args: &[&str]) -> (Child, Option<String>) {
    let mut child = world.command(args).stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).lines();
    let page = lines.find_map(|line| {
        line.ok().inspect(|line| eprintln!("{line}")).filter(|line| line.starts_with("http"))
    });
    (child, page)
}

/// As a browser would, on loopback alone.
fn visit(page: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let page = talaria_net::Url::parse(page).unwrap();
    assert!(talaria_net::is_loopback(&page), "{page}");
    let request = talaria_net::Http::default().request(talaria_net::Method::GET, page).unwrap();
    runtime.block_on(async { request.send().await.unwrap() });
}

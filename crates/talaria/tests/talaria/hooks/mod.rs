//! Hooks of every kind, through the binary, with real shell scripts and real Python.

mod arguments;
mod chats;
mod providers;
mod shell;
mod tools;
mod turns;

use std::process::{Child, Command};

use serde_json::{Value, json};
use talaria_testkit::{Response, call, eventually};

use crate::world::World;

/// Comes before each plugin. `@on` makes a function the hook of its name, and `log` keeps what [`heard`] reads.
const PRELUDE: &str = r#"import json, os, time
HOOKS = []
def on(function):
    HOOKS.append((function.__name__, function))
def log(*what):
    with open(os.environ["HERMES_HOME"] + "/heard.jsonl", "a") as file:
        file.write(json.dumps(what, default=str) + "\n")
def register(context):
    global ctx
    ctx = context
    for name, function in HOOKS:
        ctx.register_hook(name, function)
    globals().get("more", lambda: None)()
"#;
const ENABLED: &str = "plugins:\n  enabled: [spy]\n";

fn add_plugin(world: &World, code: &str) {
    world.write_home("plugins/spy/plugin.yaml", "name: spy\n");
    world.write_home("plugins/spy/__init__.py", format!("{PRELUDE}{code}"));
}

fn with_plugin(script: impl IntoIterator<Item = Response>, code: &str) -> World {
    let world = World::new(script);
    add_plugin(&world, code);
    world.configure(ENABLED);
    world
}

/// The whole lines that hooks have logged.
fn heard(world: &World) -> Vec<Value> {
    world.read_home("heard.jsonl").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn sh(command: &str) -> Response {
    call("terminal", json!({ "command": command }))
}

fn write(path: &str) -> Response {
    call("write_file", json!({ "path": path, "content": "new" }))
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

/// The id of the question that waits.
fn waiting(world: &World) -> String {
    let mut id = None;
    eventually("a question waits", || {
        id = world.run(&["status", "--json"]).json()["approvals"][0]["id"].as_str().map(str::to_owned);
        id.is_some()
    });
    id.unwrap()
}

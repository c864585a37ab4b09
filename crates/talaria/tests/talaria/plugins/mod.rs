//! Python plugins, through the binary.

mod managing;
mod processes;
mod published;
mod registering;
mod rights;

use serde_json::{Value, json};
use talaria_testkit::{Response, call, counterpart};

use crate::world::{Ran, World};

/// Comes before each test's plugin. `@tool` registers a function of the arguments, and passes on what it returns as JSON.
const PRELUDE: &str = r#"import json, logging, os, sys, time
from pathlib import Path
TOOLS = []
def tool(function=None, toolset="kit", **options):
    if function is None:
        return lambda function: tool(function, toolset, **options)
    handler = lambda args, **kwargs: json.dumps(function(**args))
    TOOLS.append(dict(name=function.__name__, toolset=toolset, schema={}, handler=handler, **options))
def register(context):
    global ctx
    ctx = context
    for options in TOOLS:
        ctx.register_tool(**options)
    globals().get("more", lambda: None)()
"#;

fn add(world: &World, name: &str, code: &str) {
    world.write_home(&format!("plugins/{name}/plugin.yaml"), format!("name: {name}\n"));
    world.write_home(&format!("plugins/{name}/__init__.py"), format!("{PRELUDE}{code}"));
}

/// Indented lines of `more` add to `plugins`.
fn enable(world: &World, names: &str, more: &str) {
    let python = counterpart("hermes-plugins/bin/python");
    world.configure(&format!("plugins:\n  python: {}\n  enabled: [{names}]\n{more}", python.display()));
}

fn with_plugin(script: impl IntoIterator<Item = Response>, code: &str) -> World {
    let world = World::new(script);
    add(&world, "kit", code);
    enable(&world, "kit", "");
    world
}

fn use_tool(name: &str) -> Response {
    call(name, json!({}))
}

fn run_tool(world: &World, name: &str, arguments: Value) -> Ran {
    world.run(&["plugins", "call", name, &arguments.to_string()])
}

//! The Inbox, Knowledge and Settings pages. A learnt workflow's way through the inbox is in `jobs/learning.rs`.

use serde_json::json;
use talaria_testkit::{Server, counterpart, fail, reply_json};

use super::play;
use crate::gateway::obey;
use crate::world::World;

/// The model `locked` answers only to this key.
const KEY: &str = "right-key-0123456789";

fn world() -> World {
    let world = World::with(Server::with(|request| match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/v1/models") => {
            reply_json(200, &json!({ "data": [{ "id": "scripted" }, { "id": "locked" }] }))
        }
        ("GET", _) => fail(404, "no such route"),
        _ if request.json["model"] != "locked" => obey(request),
        _ => match request.headers.get("authorization").map_or("", String::as_str) {
            given if given.ends_with(KEY) => obey(request),
            given => fail(401, &format!("invalid api key: {given}")),
        },
    }));
    world.configure("review: {enabled: false}\n");
    world
}

#[test]
fn inbox_page() {
    play(&world(), "inbox");
}

#[test]
fn knowledge_page() {
    play(&world(), "knowledge");
}

#[test]
fn settings_page() {
    let world = world();
    let programs = json!({
        "python": counterpart("hermes-plugins/bin/python"),
        "node": counterpart("mcp-servers/node/bin/node"),
        "servers": counterpart("mcp-servers/node_modules/@modelcontextprotocol"),
    });
    world.write("programs.json", programs.to_string());
    play(&world, "settings");
}

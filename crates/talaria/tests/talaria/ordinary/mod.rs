//! Ordinary work with the default settings. Nobody can be asked in these runs, so a question would be a refusal.

mod assisting;
mod files;
mod programming;
mod web;

use serde_json::{Value, json};
use talaria_testkit::{Response, call, say};

use crate::stand_in::StandIn;
use crate::world::{World, has};

fn sh(command: &str) -> Response {
    call("terminal", json!({ "command": command }))
}

fn write(path: &str, content: &str) -> Response {
    call("write_file", json!({ "path": path, "content": content }))
}

fn pages() -> StandIn {
    StandIn::with(|request| {
        let html = format!(
            "<html><body><h1>页面 {}</h1><p>See <a href=\"/next\">the next page</a>.</p></body></html>",
            request.path
        );
        Response::new(200, "text/html; charset=utf-8", vec![html.into_bytes()])
    })
}

/// Does the task in a fresh session and again after a page was read.
fn check(calls: &[Response], expected: &str) {
    for after_a_page in [false, true] {
        let (site, read) = (pages(), |url: &str| call("web_extract", json!({ "urls": [url] })));
        let first = after_a_page.then(|| read(&site.origin));
        let world = World::new(first.into_iter().chain(calls.to_vec()).chain([say("Done.")]));
        world.configure("security: {allow_private_urls: true}\n");
        std::fs::create_dir(world.home.with_file_name("user")).unwrap();
        all_went_well(&world, &format!("See {} and do the task", site.origin), expected);
    }
}

#[track_caller]
fn all_went_well(world: &World, request: &str, expected: &str) {
    let run = world.run(&["chat", "-q", request, "--output", "json"]).json();
    let results: Vec<Value> = world.results();
    assert!(run["tool_calls"].as_array().unwrap().iter().all(|call| call["status"] == "ok"), "{results:#?}");
    has(results.last().unwrap_or(&run["answer"]), &[expected]);
}

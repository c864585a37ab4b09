//! The browser tools in a real Chromium, on pages that the tests serve on loopback.

mod lifetime;
mod pages;
mod rules;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, fail, say};

use crate::stand_in::StandIn;
use crate::world::{TALARIA, World};

const PRIVATE: &str = "security: {allow_private_urls: true}\n";

/// What the model does next, given the results so far.
type Move = Box<dyn FnOnce(&[Value]) -> Response + Send>;

/// A world whose model is given its moves run by run.
struct Browsing {
    world: World,
    moves: Arc<Mutex<VecDeque<Move>>>,
}

impl Browsing {
    /// `browser` adds to that section, and `more` to the file.
    fn new(browser: &str, more: &str) -> Self {
        let moves: Arc<Mutex<VecDeque<Move>>> = Arc::default();
        let left = moves.clone();
        let world = World::with(Server::with(move |request| {
            let next = (request.method == "POST").then(|| left.lock().unwrap().pop_front());
            next.map_or(fail(404, "no such route"), |next| {
                next.map_or(say("Done."), |next| next(&request.results()))
            })
        }));
        let browsing = Self { world, moves };
        browsing.configure(browser, more);
        browsing
    }

    fn configure(&self, browser: &str, more: &str) {
        let usual = "  context_length: 200000\nreview: {enabled: false}\nagent: {max_turns: 200}";
        self.world.configure(&format!("{usual}\nbrowser: {{command_timeout: 120, {browser}}}\n{more}"));
    }

    /// Gives each move's result.
    fn run(&self, request: &str, flags: &[&str], moves: Vec<Move>) -> Vec<Value> {
        let count = moves.len();
        self.moves.lock().unwrap().extend(moves);
        self.world.run(&[&["chat", "-q", request], flags].concat()).ok();
        let results = self.world.results();
        assert_eq!(results.len(), count, "{results:#?}");
        results
    }
}

fn tool(name: &str, arguments: Value) -> Move {
    let name = format!("browser_{name}");
    Box::new(move |_| call(&name, arguments))
}

fn open(url: impl AsRef<str>) -> Move {
    tool("navigate", json!({ "url": url.as_ref() }))
}

/// A call on the control whose line in the latest snapshot that has one holds `words`.
fn on(words: &'static str, name: &'static str, mut arguments: Value) -> Move {
    Box::new(move |results| {
        arguments["ref"] = reference(results, words).into();
        call(&format!("browser_{name}"), arguments)
    })
}

fn click(words: &'static str) -> Move {
    on(words, "click", json!({}))
}

fn fill(words: &'static str, text: &str) -> Move {
    on(words, "type", json!({ "text": text }))
}

fn reference(results: &[Value], words: &str) -> String {
    let lines = results.iter().rev().filter_map(|result| result["snapshot"].as_str()).flat_map(str::lines);
    let found = lines
        .filter(|line| line.contains(words))
        .find_map(|line| line.split_once("[ref=")?.1.split_once(']'));
    found.map_or(format!("no {words}"), |(reference, _)| reference.to_owned())
}

pub fn html(body: impl AsRef<str>) -> Response {
    let page = format!("<!doctype html><link rel=icon href=data:,><title>Test</title>{}", body.as_ref());
    Response::new(200, "text/html; charset=utf-8", vec![page.into_bytes()])
}

fn site(body: impl Fn(&Received) -> String + Send + Sync + 'static) -> StandIn {
    StandIn::with(move |request| html(body(request)))
}

#[track_caller]
fn shows(result: &Value, words: &[&str]) {
    crate::world::has(
        result["snapshot"].as_str().unwrap_or_else(|| panic!("no snapshot in {result}")),
        words,
    );
}

#[track_caller]
fn none_failed(results: &[Value]) {
    assert!(results.iter().all(|result| result["error"].is_null()), "{results:#?}");
}

#[test]
fn a_login_a_form_and_a_download_on_restless_pages() {
    let bench = concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/browser");
    let mut command = std::process::Command::new(bench);
    command.args(["--talaria", TALARIA, "--runs", "3", "--batch", "3", "--seed", "1", "--json"]);
    let ran = command.env("PYTHONDONTWRITEBYTECODE", "1").output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    assert_eq!(serde_json::from_slice::<Value>(&ran.stdout).unwrap()["passed"], 3);
}

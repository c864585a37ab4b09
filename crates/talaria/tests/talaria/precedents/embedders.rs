//! A provider's embeddings, through the program.

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, fail, reply_json, say};

use super::{LATE, OVERDUE, configure};
use crate::real_models::LlamaServer;
use crate::world::{World, has};

/// Texts about money lie on one axis, and all others on the other. The answer is in reverse order.
fn by_topic(request: &Received) -> Response {
    let item = |(index, text): (usize, &Value)| {
        let is_money = ["invoice", "欠款"].iter().any(|word| text.as_str().unwrap().contains(word));
        json!({ "index": index, "embedding": if is_money { [3, 0] } else { [0, 2] } })
    };
    let data: Vec<Value> = request.messages().iter().enumerate().map(item).rev().collect();
    reply_json(200, &json!({ "data": data, "usage": { "prompt_tokens": 1000, "total_tokens": 1000 } }))
}

fn served_by(url: &str, settings: &str, more: &str) -> World {
    let world = World::with(Server::with(|_| say("Noted.")));
    let embedding = format!("embedding: {{enabled: true, model: vectors, base_url: '{url}', {settings}}}");
    configure(&world, &format!("{embedding}\nprecedents: {{wait_seconds: 14}}\n{more}"));
    world.write_home("precedents/overdue.md", OVERDUE);
    world
}

#[test]
fn meaning_finds_what_words_cannot_and_is_paid_for_once() {
    let server = Server::with(by_topic);
    let world = served_by(&server.base_url(), "api_key: key-of-the-embedder-1, price: 2", "");
    world.ask("客户的欠款怎么办");
    has(world.model.last_request().body, &["no late fee"]);
    world.ask("Hello");
    assert!(!world.model.last_request().body.contains("no late fee"));

    let last = server.last_request();
    assert_eq!((last.path.as_str(), &last.json["input"]), ("/v1/embeddings", &json!(["Hello"])));
    assert_eq!(last.headers["authorization"], "Bearer key-of-the-embedder-1");
    let tasks = world.run(&["insights", "--json"]).json()["by_task"].clone();
    let spent = tasks.as_array().unwrap().iter().find(|task| task["name"] == "embedding").unwrap();
    assert_eq!((&spent["input_tokens"], &spent["cost_usd"]), (&json!(2000), &json!(0.004)));
}

#[test]
fn with_no_precedent_nothing_is_embedded() {
    let server = Server::with(by_topic);
    let world = served_by(&server.base_url(), "", "");
    std::fs::remove_dir_all(world.home.join("precedents")).unwrap();
    world.ask(LATE);
    assert!(server.requests().is_empty());
}

#[test]
fn a_cloud_embedder_gets_nothing_that_is_local_only() {
    let server = Server::with(by_topic);
    let world = served_by(&server.base_url(), "is_local: false", "");
    world.run(&["chat", "--local-only", "-q", LATE]).ok();
    has(world.model.last_request().body, &["no late fee"]);

    let world = served_by(&server.base_url(), "is_local: false", "local_only: true\n");
    world.ask(LATE);
    has(world.model.last_request().body, &["no late fee"]);
    world.run(&["precedents", "index"]).fails_with(&["not local", "local_only"]);
    assert!(server.requests().is_empty());
}

#[test]
fn the_days_cap_holds_for_embeddings() {
    let server = Server::with(by_topic);
    let world = served_by(&server.base_url(), "", "budget: {tokens_per_day: 500}\n");
    world.run(&["precedents", "index"]).ok();
    has(world.run(&["precedents", "search", "欠款"]).stderr, &["words alone", "tokens_per_day"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_failing_embedder_leaves_words_and_one_alert() {
    let answers =
        [fail(401, "Incorrect API key"), reply_json(200, &json!({ "data": [{ "embedding": [0, 0] }] }))];
    for (answer, cause) in answers.into_iter().zip(["401", "one vector for each text"]) {
        let server = Server::with(move |_| answer.clone());
        let world = served_by(&server.base_url(), "", "");
        for _ in 0..2 {
            world.ask(LATE);
            has(world.model.last_request().body, &["no late fee"]);
        }
        let status = world.run(&["status"]).stdout;
        assert_eq!(status.matches("words alone").count(), 1, "{status}");
        has(status, &[cause]);
    }
}

#[test]
fn a_turn_waits_neither_for_a_download_nor_for_an_index() {
    let silent = Server::with(|_| Response::new(200, "application/json", Vec::new()).then_stall());
    let world = served_by(&silent.base_url(), "", "");
    (0..20).for_each(|n| {
        world.write_home(&format!("precedents/{n}.md"), format!("Situation: case {n}\nDecision: wait"))
    });
    world.ask(LATE);
    has(world.model.last_request().body, &["no late fee"]);

    configure(&world, "embedding: {enabled: true}\nprecedents: {wait_seconds: 14}\n");
    let mut command = world.command(&["-z", LATE]);
    crate::world::Ran::of(command.env("HF_ENDPOINT", &silent.origin).spawn().unwrap()).ok();
    has(world.model.last_request().body, &["no late fee"]);
    assert!(!world.read_home("logs/agent.log").contains("wait_seconds"));
}

#[test]
fn llama_server_embeds() {
    let server = LlamaServer::with(&["--embeddings", "--pooling", "mean"]);
    let world = served_by(&format!("http://127.0.0.1:{}", server.port), "", "");
    world.write_home("precedents/rain.md", "Situation: Rain is forecast for a hike\nDecision: Stay at home");
    has(world.run(&["precedents", "index"]).ok(), &["2"]);
    let ran = world.run(&["precedents", "search", "--json", "Rain is forecast for a hike"]);
    let found = ran.json();
    // The other shares no word with it, so only its vector can have brought it here.
    assert_eq!((&found[0]["name"], &found[1]["name"]), (&json!("rain"), &json!("overdue")), "{ran:?}");
}

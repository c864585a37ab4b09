//! The context window is learnt from the server once, and remembered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use talaria_testkit::{fail, say};

use crate::real_models::LlamaServer;
use crate::stand_in::{StandIn, ok};
use crate::world::{World, has};

fn home(name: &str, address: &str) -> World {
    World::of_config(format!("model:\n  default: {name}\n  base_url: {address}\n"))
}

fn window(world: &World) -> Value {
    world.run(&["model", "show", "--json"]).json()["context_length"].clone()
}

/// A server that answers each route in `routes` with its value.
fn with_routes(routes: Value) -> StandIn {
    StandIn::with(move |request| match routes.get(&request.path) {
        Some(body) => ok(body.clone()),
        None if request.path == "/v1/chat/completions" => say("hello"),
        None => fail(404, "Not Found"),
    })
}

#[test]
fn each_kind_of_server_is_asked_once_in_its_own_way() {
    let listing = |entry: Value| json!({ "data": [{ "id": "other", "context_length": 1000 }, entry] });
    let listed = |entry: Value| json!({ "/v1/models": listing(entry) });
    let ollama = json!({ "data": [{ "id": "m:latest", "owned_by": "library" }] });
    for (expected, routes) in [
        (json!(16384), listed(json!({ "id": "m", "max_model_len": 16384 }))),
        (json!(200_000), listed(json!({ "id": "m", "context_length": 200_000 }))),
        (json!(131_072), listed(json!({ "id": "m", "context_window": 131_072 }))),
        (
            json!(64000),
            listed(json!({ "id": "m", "capabilities": { "limits": { "max_prompt_tokens": 64000 } } })),
        ),
        (
            json!(null),
            listed(json!({ "id": "m", "context_length": -1, "max_model_len": 1e30, "pricing": [] })),
        ),
        (json!(null), json!({})),
        (
            json!(4096),
            json!({
                "/v1/models": { "data": [{ "id": "x.gguf", "owned_by": "llamacpp", "meta": { "n_ctx_train": 131_072 } }] },
                "/props": { "default_generation_settings": { "n_ctx": 4096 } },
            }),
        ),
        (
            json!(12000),
            json!({
                "/v1/models": { "data": [{ "id": "m", "owned_by": "organization_owner" }] },
                "/api/v1/models": { "models": [{
                    "key": "m", "max_context_length": 131_072,
                    "loaded_instances": [{ "id": "m", "config": { "context_length": 12000 } }],
                }] },
            }),
        ),
        (
            json!(20000),
            json!({
                "/v1/models": ollama,
                "/api/show": { "parameters": "top_k 20\nnum_ctx    20000", "model_info": { "x.context_length": 40960 } },
            }),
        ),
    ] {
        let server = with_routes(routes.clone());
        let world = home("m", &server.url);
        world.ask("hi");
        let asked = server.seen().len();
        world.ask("hi");
        assert_eq!(window(&world), expected, "{routes}");
        assert_eq!(server.paths()[asked..], ["/v1/chat/completions"], "{routes}");
    }
}

#[test]
fn ollamas_least_window_is_assumed_until_it_has_loaded_the_model() {
    let server = StandIn::ollama(32768);
    let world = home("qwen3:8b", &server.url);
    assert_eq!(window(&world), 4096);
    world.ask("hi");
    assert_eq!(window(&world), 32768);
    let asked = server.seen().len();
    world.ask("hi");
    assert_eq!(server.paths()[asked..], ["/v1/chat/completions"]);
}

#[test]
fn doctor_learns_a_changed_window_and_a_configured_one_asks_nothing() {
    let tokens = Arc::new(AtomicU32::new(4096));
    let served = Arc::clone(&tokens);
    let server = StandIn::with(move |request| match request.path.as_str() {
        "/v1/models" => {
            ok(json!({ "data": [{ "id": "m", "max_model_len": served.load(Ordering::SeqCst) }] }))
        }
        _ => say("hello"),
    });
    let world = home("m", &server.url);
    world.run(&["config", "set", "model.context_length", "9000"]).ok();
    assert_eq!((window(&world), server.seen().len()), (json!(9000), 0));
    has(world.run(&["doctor"]).ok(), &["model.context_length is 9000, but the server gives 4096"]);

    world.run(&["config", "unset", "model.context_length"]).ok();
    tokens.store(65536, Ordering::SeqCst);
    assert_eq!(window(&world), 4096);
    world.run(&["doctor"]).ok();
    assert_eq!(window(&world), 65536);
}

#[test]
fn a_server_that_refused_the_key_is_asked_again_with_a_new_one() {
    let world = home("m", &StandIn::locked("the-key", &["m"]).url);
    assert_eq!(window(&world), Value::Null);
    world.pipe("the-key", &["auth", "add", "custom"]).ok();
    assert_eq!(window(&world), 32768);
}

#[test]
fn a_listed_price_is_learnt_and_only_a_known_local_server_is_free() {
    let pricing = json!({ "prompt": "0.000002", "completion": "0.00001" });
    let priced = with_routes(json!({ "/v1/models": { "data": [{ "id": "qwen3:8b", "pricing": pricing }] } }));
    // Each reply is 100 tokens in and 10 out.
    for (server, millionths) in
        [(priced, Some(300.0)), (StandIn::ollama(8192), Some(0.0)), (with_routes(json!({})), None)]
    {
        let outcome = home("qwen3:8b", &server.url).run(&["chat", "--output", "json", "-q", "hi"]).json();
        assert_eq!(outcome["cost_usd"].as_f64().map(|cost| (cost * 1e6).round()), millionths, "{outcome}");
    }
}

#[test]
fn llama_server_is_chosen_examined_and_asked_for_its_window() {
    let (server, world) = (LlamaServer::start(), World::unconfigured());
    let origin = format!("http://127.0.0.1:{}", server.port);
    let chosen = world.run(&["model", "--base-url", &format!("{origin}/v1")]);
    has(chosen.ok(), &["smollm2-135m-instruct.gguf"]);
    has(&chosen.stderr, &["answered", "its window is 8192 tokens", "its tool calls are constrained"]);

    let set = |key, value: &str| assert_eq!(world.run(&["config", "set", key, value]).code, Some(0));
    set("model.base_url", &format!("{origin}/v1/v1"));
    has(world.run(&["doctor"]).stdout, &["FAILED", "has /v1 twice"]);
    set("model.base_url", &format!("{origin}/v1"));
    set("model.default", "qwen");
    set("model.context_length", "128000");
    has(world.run(&["doctor"]).ok(), &["the server gives 8192", "another model may have answered"]);

    world.run(&["config", "unset", "model.context_length"]).ok();
    drop(server);
    assert_eq!(window(&world), 8192);
}

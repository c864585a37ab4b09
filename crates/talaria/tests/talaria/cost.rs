//! What is counted, and the caps on it. The scripted model reports 100 tokens in, 40 cached, and 10 out.

use serde_json::{Value, json};
use talaria_protocol::EndReason;
use talaria_testkit::{Server, call, reply_json, say};

use crate::rig::Rig;
use crate::world::{World, has};

/// At this price a scripted reply costs 60 × 0.001 + 40 × 0.0005 + 10 × 0.002 = $0.10.
const PRICE: &str = "  price: {input: 1000, cache_read: 500, output: 2000}\n";

fn endless() -> World {
    World::with(Server::with(|_| call("search_files", json!({ "pattern": "x" }))))
}

fn insights(world: &World) -> Value {
    world.run(&["insights", "--json"]).json()
}

fn cents(dollars: &Value) -> Option<f64> {
    dollars.as_f64().map(|dollars| (dollars * 100.0).round())
}

#[test]
fn cost_is_summed_by_turn_session_and_model_and_an_unknown_price_stays_unknown() {
    let world = World::new([call("search_files", json!({ "pattern": "x" })), say("one"), say("two")]);
    has(world.run(&["insights"]).ok(), &["No model was used"]);
    world.configure(PRICE);
    let first = world.run(&["chat", "-q", "first", "--output", "json"]).json();
    assert_eq!(cents(&first["cost_usd"]), Some(20.0));
    let second = world.run(&["chat", "-q", "second", "-m", "other", "--output", "json"]).json();
    assert_eq!(second["cost_usd"], Value::Null);

    let report = insights(&world);
    let total = &report["total"];
    assert_eq!(
        [&total["requests"], &total["input_tokens"], &total["cached_tokens"], &total["output_tokens"]],
        [3, 300, 120, 30]
    );
    assert_eq!((cents(&total["cost_usd"]), cents(&total["known_cost_usd"])), (None, Some(20.0)));
    assert_eq!(
        [&report["by_model"][0]["name"], &report["by_model"][1]["name"]],
        ["scripted (custom)", "other (custom)"]
    );
    assert_eq!(report["by_session"][0]["name"], first["session_id"]);
    assert_eq!(report["by_source"][0]["requests"], 3);
    has(world.run(&["insights", "--days", "1"]).ok(), &["$0.2000 + unknown", "120 (40%)", "first"]);

    world.run(&["sessions", "delete", first["session_id"].as_str().unwrap(), "--yes"]).ok();
    assert_eq!(insights(&world)["total"], *total, "what was spent stays spent");
}

#[test]
fn empty_replies_and_replies_without_usage_are_counted_too() {
    let bare =
        reply_json(200, &json!({ "choices": [{ "message": { "content": "hi" }, "finish_reason": "stop" }] }));
    let world = World::new([say(""), bare]);
    world.configure(PRICE);
    assert_eq!(world.ask("hello"), "hi");
    let total = &insights(&world)["total"];
    assert_eq!([&total["requests"], &total["estimated_requests"], &total["unpriced_requests"]], [2, 1, 0]);
    assert!(total["input_tokens"].as_u64().unwrap() > 500);
}

#[test]
fn a_server_that_reports_no_usage_is_held_to_a_cap_in_money() {
    let bare = json!({ "choices": [{ "message": { "content": "hi" }, "finish_reason": "stop" }] });
    let world = World::with(Server::with(move |_| reply_json(200, &bare)));
    world.configure(&format!("{PRICE}budget: {{usd_per_day: 0.15}}\n"));
    assert_eq!(world.ask("one"), "hi");
    world.run(&["-z", "two"]).fails_with(&["budget.usd_per_day"]);
}

#[test]
fn the_bench_stops_at_the_cap_on_the_day() {
    let world = World::with(Server::with(|_| say("ok")));
    world.configure(&format!("{PRICE}budget: {{usd_per_day: 0.15}}\n"));
    world.run(&["model", "bench"]).fails_with(&["$0.2000", "budget.usd_per_day"]);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_price_that_no_model_has_is_refused_wherever_it_stands() {
    let world = World::new([]);
    for (config, key) in [
        ("  price: {input: -3, output: 15}", "model.price.input"),
        ("  price: {input: 3, output: 0.000015}", "model.price.output"),
        ("providers: {mine: {price: {input: 0, output: 0, cache_read: 1e30}}}", "mine.price.cache_read"),
        ("fallback_providers: [{model: b, price: {input: 3000000, output: 1}}]", "0.price.input"),
        (
            "auxiliary: {title_generation: {model: b, price: {input: -1, output: 1}}}",
            "generation.price.input",
        ),
    ] {
        world.configure(config);
        world.run(&["-z", "hello"]).fails_with(&[key, "a million tokens"]);
    }
}

#[test]
fn a_cap_on_the_turn_stops_it_and_the_next_turn_starts_afresh() {
    for cap in ["tokens_per_turn: 300", "usd_per_turn: 0.25"] {
        let world = endless();
        world.configure(&format!("{PRICE}budget: {{{cap}}}\n"));
        let name = cap.split(':').next().unwrap();
        world.run(&["-z", "search for ever"]).fails_with(&[name, "continue"]);
        assert_eq!(world.model.requests().len(), 3);
        world.run(&["chat", "-c", "-q", "continue"]).fails_with(&[name]);
        assert_eq!(world.model.requests().len(), 6);
        has(world.run(&["status"]).ok(), &[name]);
    }
}

#[test]
fn a_cap_on_the_day_holds_across_runs_and_alerts_once() {
    let world = World::with(Server::with(|_| say("ok")));
    world.configure(&format!("{PRICE}budget: {{usd_per_day: 0.15}}\n"));
    assert_eq!([world.ask("one"), world.ask("two")], ["ok", "ok"]);
    for _ in 0..2 {
        world.run(&["-z", "more"]).fails_with(&["$0.2000", "budget.usd_per_day"]);
    }
    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(world.run(&["status", "--json"]).json()["alerts"].as_array().unwrap().len(), 1);
    has(world.run(&["status"]).ok(), &["Work is stopped"]);
}

#[tokio::test]
async fn the_day_ends_at_midnight() {
    let world = World::with(Server::with(|_| say("ok")));
    let mut rig = Rig::new(&world);
    rig.agent.budget.tokens_per_day = 100.try_into().ok();
    let now = rig.now.clone();
    *now.lock().unwrap() = "2026-03-01T23:58:00Z".parse().unwrap();
    let mut client = rig.ready().await;
    assert_eq!(client.enter("one").await, "ok");
    client.type_in("two");
    assert_eq!(client.ending().await, EndReason::Budget);
    *now.lock().unwrap() = "2026-03-02T00:00:00Z".parse().unwrap();
    client.type_in("three");
    assert_eq!(client.ending().await, EndReason::Answered);
}

#[test]
fn a_cap_in_money_that_cannot_count_says_so() {
    let world = World::new([call("search_files", json!({ "pattern": "x" })), say("ok")]);
    world.configure("budget: {usd_per_day: 1}\n");
    let ran = world.run(&["-z", "hello"]);
    assert_eq!(ran.stderr.matches("cannot count it in dollars").count(), 1, "{ran:?}");
    world.configure("budget: {usd_per_day: -1}\n");
    world.run(&["-z", "hello"]).fails_with(&["budget.usd_per_day", "above 0"]);
}

//! `/metrics`, the export of events, and `talaria trace`.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use talaria_testkit::{Server, call, counterpart, eventually, fail, reply_json, say};

use super::{Backend, KEY, chat_of};
use crate::world::{Ran, World, has};

const SECRET: &str = "a-secret-for-signing-0123";

fn python(code: &str, arguments: &[&str]) -> Ran {
    let mut python = Command::new(counterpart("api-clients/bin/python"));
    Ran::of(
        python
            .args(["-c", code])
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    )
}

#[test]
fn prometheus_own_parser_reads_the_counts() {
    let backend = Backend::new("");
    backend.client.with("Authorization", "").get("/metrics").fails(401, "key");
    backend.client.chat(&["run echo private-words"]);
    backend.client.chat(&[r#"call od"d\ {}"#]);
    assert_eq!(backend.client.post("/v1/chat/completions", chat_of(&["fail"])).status, 502);
    let page = backend.client.get("/metrics").text();
    assert!(!page.contains("private-words"));
    let code = "import json, sys\nfrom prometheus_client.parser import text_string_to_metric_families as read\n\
        samples = [it for family in read(sys.argv[1]) for it in family.samples]\n\
        print(json.dumps({' '.join([it.name[8:], *it.labels.values()]): float(it.value) for it in samples}))";
    let samples = python(code, &[&page]).json();
    for (name, value) in [
        ("turns_total answered", 2.0),
        ("turns_total failed", 1.0),
        ("turn_duration_seconds_bucket +Inf", 3.0),
        ("model_requests_total ok", 4.0),
        ("tool_calls_total terminal ok", 1.0),
        (r#"tool_calls_total od"d\ failed"#, 1.0),
        ("http_responses_total 401", 1.0),
        ("api_runs", 0.0),
    ] {
        assert_eq!(samples[name], value, "{name} in {page}");
    }
}

#[test]
fn events_wait_for_a_receiver_that_is_down_and_arrive_signed_and_masked() {
    let is_up = Arc::new(AtomicBool::new(false));
    let was_taken = Arc::new(AtomicBool::new(false));
    let (up, taken) = (is_up.clone(), was_taken.clone());
    let receiver = Server::with(move |_| match up.load(Ordering::SeqCst) {
        true => {
            taken.store(true, Ordering::SeqCst);
            reply_json(200, &json!({}))
        }
        false => fail(503, "down"),
    });
    let mut backend = Backend::new(&format!(
        "logging: {{webhook_url: '{}/in', webhook_secret: {SECRET}}}",
        receiver.origin
    ));
    backend.client.chat(&[&format!("first {KEY} {SECRET}")]);
    eventually("it is tried", || !receiver.requests().is_empty());
    // Rotated, then added to by another process.
    let logs = backend.world.home.join("logs");
    std::fs::rename(logs.join("events.jsonl"), logs.join("events.jsonl.1")).unwrap();
    backend.world.run(&["-z", "second"]).ok();
    backend.restart();
    is_up.store(true, Ordering::SeqCst);

    let written =
        ["logs/events.jsonl.1", "logs/events.jsonl"].map(|name| backend.world.read_home(name)).concat();
    let written: Value = written.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    // A batch that was refused looks the same, but comes again.
    eventually("one is taken", || was_taken.load(Ordering::SeqCst));
    eventually("all are sent", || receiver.last_request().json["events"] == written);
    let batch = receiver.last_request();
    has(&batch.body, &["first", "second", r#""gap":false"#]);
    assert!(!batch.body.contains(KEY) && !batch.body.contains(SECRET));
    let code =
        "import hmac, sys\nprint(hmac.new(sys.argv[1].encode(), sys.argv[2].encode(), 'sha256').hexdigest())";
    let signed = python(code, &[SECRET, &format!("{}.{}", batch.headers["x-webhook-timestamp"], batch.body)]);
    assert_eq!(signed.ok().trim(), batch.headers["x-webhook-signature-v2"]);

    backend.client.chat(&["third"]);
    eventually("the next are sent", || receiver.last_request().body.contains("third"));
    assert!(!receiver.last_request().body.contains("second"));
}

#[test]
fn a_trace_shows_subagents_and_failures() {
    let world = World::new([
        call("delegate_task", json!({ "goal": "look it up" })),
        call("read_file", json!({ "path": "absent.txt" })),
        say("It is not there."),
        fail(400, "the model will not"),
    ]);
    world.run(&["-z", "find it"]).fails_with(&["the model will not"]);
    let turn = world.run(&["trace", "--json"]).json()["steps"][0].take();
    let kinds: Vec<_> =
        turn["steps"].as_array().unwrap().iter().map(|step| step["kind"].as_str().unwrap()).collect();
    assert_eq!((&turn["status"], kinds), (&json!("failed"), vec!["model", "tool", "model"]), "{turn:#}");
    let subagent = &turn["steps"][1]["steps"][0]["steps"][0];
    assert_eq!(
        (&subagent["steps"][1]["name"], &subagent["steps"][1]["status"]),
        (&json!("read_file"), &json!("failed"))
    );
    assert!(turn["duration_ms"].as_u64().unwrap() >= subagent["duration_ms"].as_u64().unwrap());
    has(
        world.run(&["trace"]).ok(),
        &["delegate_task", "✗", "absent.txt", "the model will not", "Failures: 2."],
    );
    world.run(&["trace", "nothing"]).fails_with(&["no session"]);
}

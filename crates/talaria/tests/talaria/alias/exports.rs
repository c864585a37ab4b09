//! `sessions export`, in Hermes' shapes.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_protocol::text::hex;
use talaria_testkit::{call, say};

use crate::world::{World, has};

/// With one session of two turns, and its id.
fn talked() -> (World, String) {
    let world = World::new([call("read_file", json!({ "path": "note" })), say("Tea."), say("Green.")]);
    world.write("note", "tea");
    world.ask("What does the note say?");
    world.run(&["-c", "-z", "Which kind?"]).ok();
    let id = world.run(&["sessions", "export"]).json()["id"].as_str().unwrap().to_owned();
    (world, id)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn messages_have_hermes_fields_and_prompts_can_be_had_alone() {
    let (world, id) = talked();
    let session = world.run(&["sessions", "export", "-", "--provider", "Custom"]).json();
    let messages = session["messages"].as_array().unwrap();
    let column =
        |name: &str| -> Value { messages.iter().map(|row| row.get(name).unwrap().clone()).collect() };
    assert_eq!(column("id"), json!([1, 2, 3, 4, 5, 6]));
    assert_eq!(column("session_id"), json!(vec![&id; 6]));
    assert_eq!(column("finish_reason"), json!([null, "tool_calls", null, "stop", null, "stop"]));
    let times: Vec<f64> = serde_json::from_value(column("timestamp")).unwrap();
    assert!(times.is_sorted() && times[0] < times[5], "{times:?}");
    assert!((times[0] - session["started_at"].as_f64().unwrap()).abs() < 60.0, "{session}");
    assert_eq!([&session["tool_call_count"], &session["archived"]], [1, 0]);
    assert_eq!(world.run(&["sessions", "export", "--provider", "openrouter"]).ok(), "");

    let prompts = lines(world.run(&["sessions", "export", "--only", "user-prompts"]).ok());
    assert_eq!(prompts.len(), 2);
    assert_eq!(
        json!([prompts[1]["index"], prompts[1]["message_id"], prompts[1]["text"]]),
        json!([2, 5, "Which kind?"])
    );
    let ran = world.run(&["sessions", "export", "--only", "user-prompts", "--format", "md"]);
    has(ran.ok(), &[&id, "## 2. ", "Which kind?"]);
    assert!(!ran.stdout.contains("Green."));
}

#[test]
fn markdown_goes_into_a_folder_with_a_manifest() {
    let (world, id) = talked();
    world.run(&["sessions", "rename", &id, "../Tea: \"notes\" 茶"]).ok();
    let export = |more: &[&str]| world.run(&[&["sessions", "export", "--format", "md"], more].concat());
    has(export(&["out", "--dry-run"]).ok(), &[&id]);
    assert!(!world.workspace.join("out").exists());

    export(&["out"]).ok();
    let name = format!("{id}-tea-notes.md");
    let path = format!("out/{name}");
    let page = world.read(&path);
    assert!(page.starts_with(&format!("---\nsession_id: \"{id}\"\n")), "{page}");
    has(&page, &[r#"title: "../Tea: \"notes\" 茶""#, "provider: \"custom\"", "message_count: 6", "Green."]);
    assert_eq!(lines(&world.read("out/manifest.jsonl"))[0]["sha256"], hex(&Sha256::digest(&page)));

    world.write(&path, "edited");
    export(&["out", "--session-id", &id]).fails_with(&["exists", "--force"]);
    assert_eq!(world.read(&path), "edited");
    export(&["out", "--force"]).ok();
    has(world.read(&path), &["Green."]);

    export(&[]).ok();
    has(world.read_home(&format!("session-exports/{name}")), &["Green."]);
    export(&["all.md"]).ok();
    assert_eq!(world.read("all.md"), export(&["-"]).ok());
}

#[test]
fn a_trace_links_its_messages_and_pairs_its_calls() {
    let (world, id) = talked();
    let trace = lines(world.run(&["sessions", "export", "--format", "trace", "--session-id", &id]).ok());
    let kinds: Value = trace.iter().map(|line| line["type"].clone()).collect();
    assert_eq!(kinds, json!(["user", "assistant", "user", "assistant", "user", "assistant"]));
    assert!(
        trace[0]["parentUuid"].is_null()
            && trace.windows(2).all(|two| two[1]["parentUuid"] == two[0]["uuid"])
    );
    let (used, result) = (&trace[1]["message"]["content"][0], &trace[2]["message"]["content"][0]);
    assert_eq!((&used["input"], &used["id"]), (&json!({ "path": "note" }), &result["tool_use_id"]));
    world.run(&["sessions", "export", "out", "--format", "trace"]).ok();
    assert_eq!(lines(&world.read(&format!("out/{id}-session.trace.jsonl"))), trace);
}

#[test]
fn what_was_said_stays_text_on_a_page() {
    let world = World::new([say(
        "**Bold** <script>alert(1)</script> [x](javascript:alert(1)) ![y](https://example.com/y)",
    )]);
    world.ask("<img src=x onerror=alert(1)> 你好");
    world.run(&["sessions", "export", "all.html", "--format", "html"]).ok();
    let page = world.read("all.html");
    has(&page, &["<strong>Bold</strong>", "&lt;script>", "&lt;img src=x", "你好", "default-src 'none'"]);
    assert!(["<script", "<img", "javascript:"].iter().all(|live| !page.contains(live)), "{page}");
}

#[test]
fn a_session_is_deleted_only_once_its_file_is_written() {
    let (world, id) = talked();
    let export = |more: &[&str]| {
        world.run(
            &[&["sessions", "export", "out", "--format", "qmd", "--delete-after-verified"], more].concat(),
        )
    };
    export(&["--yes"]).fails_with(&["--session-id"]);
    export(&["--session-id", &id]).fails_with(&["--yes"]);
    world.write(&format!("out/{id}-session.qmd"), "older");
    export(&["--session-id", &id, "--yes"]).fails_with(&["nothing was written, or deleted"]);
    export(&["--session-id", &id, "--yes", "--force"]).ok();
    has(world.read(&format!("out/{id}-session.qmd")), &["format: \"qmd\"", "Green."]);
    assert_eq!(world.run(&["sessions", "list", "--json"]).json(), json!([]));
}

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

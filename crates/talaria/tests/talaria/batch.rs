//! `talaria batch`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use talaria_testkit::{Server, calls, eventually, fail, say, stream};

use crate::subagents::{gated, plan, sh, world};
use crate::world::{Ran, World, has};

const RUN: [&str; 5] = ["batch", "--dataset_file", "prompts.jsonl", "--run_name", "trial"];

fn write_prompts(world: &World, prompts: impl IntoIterator<Item = String>) {
    let line = |prompt| format!("{}\n", json!({ "prompt": prompt }));
    world.write("prompts.jsonl", prompts.into_iter().map(line).collect::<String>());
}

fn run(world: &World, flags: &[&str]) -> Ran {
    world.run(&[&RUN, flags].concat())
}

fn records(world: &World) -> Vec<Value> {
    world
        .read("data/trial/trajectories.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn said(record: &Value, from: &str) -> Vec<String> {
    let items = record["conversations"].as_array().unwrap().iter().filter(|item| item["from"] == from);
    items.map(|item| item["value"].as_str().unwrap().to_owned()).collect()
}

fn echo() -> World {
    World::with(Server::with(|request| say(&format!("re: {}", crate::gateway::asked(request)))))
}

#[test]
fn trajectories_and_statistics_have_hermes_format() {
    let two =
        [("a", "terminal", json!({ "command": "echo 你好" })), ("b", "read_file", json!({ "path": "none" }))];
    let thought =
        stream(&[json!({ "reasoning_content": "Plain enough." }), json!({ "content": "Done." })], "stop");
    let world = World::new([calls(&two), thought]);
    world.write_home("memories/USER.md", "The owner's door code is 4711.");
    write_prompts(&world, ["Greet".to_owned()]);
    let flags = [
        "--batch_size=5",
        "--ephemeral_system_prompt",
        "Be a pirate.",
        "--max_tokens",
        "77",
        "--distribution",
        "science",
    ];
    let ran = run(&world, &flags);
    has(ran.ok(), &["1 of 1 prompts"]);
    has(&ran.stderr, &["--distribution has no effect"]);

    let request = world.model.last_request();
    assert!(
        request.body.contains("Be a pirate.")
            && request.body.contains(":77")
            && !request.body.contains("4711")
    );
    let record = &records(&world)[0];
    assert!(!record.to_string().contains("pirate"));
    let fields = "prompt_index conversations metadata completed partial api_calls toolsets_used tool_stats tool_error_counts";
    assert!(record.as_object().unwrap().keys().eq(fields.split(' ')));
    assert_eq!((&record["completed"], &record["api_calls"]), (&json!(true), &json!(2)));
    assert_eq!(record["tool_stats"]["patch"], json!({ "count": 0, "success": 0, "failure": 0 }));
    assert_eq!(record["tool_error_counts"]["read_file"], 1);
    let inside = |text: &str, tag: &str| -> Vec<Value> {
        let (open, close) = (format!("<{tag}>\n"), format!("\n</{tag}>"));
        text.split(&open)
            .skip(1)
            .map(|rest| serde_json::from_str(rest.split(&close).next().unwrap()).unwrap())
            .collect()
    };
    assert_eq!(inside(&said(record, "system")[0], "tools")[0][0]["name"], "terminal");
    assert_eq!(said(record, "human"), ["Greet"]);
    let (replies, results) = (said(record, "gpt"), inside(&said(record, "tool")[0], "tool_response"));
    assert!(replies[0].starts_with("<think>\n</think>\n<tool_call>\n"));
    assert_eq!(
        inside(&replies[0], "tool_call")[1],
        json!({ "name": "read_file", "arguments": { "path": "none" } })
    );
    assert_eq!(replies[1], "<think>\nPlain enough.\n</think>\nDone.");
    assert_eq!((&results[0]["tool_call_id"], &results[1]["name"]), (&json!("a"), &json!("read_file")));
    has(&results[0]["content"]["output"], &["你好"]);

    let statistics: Value = serde_json::from_str(&world.read("data/trial/statistics.json")).unwrap();
    let used = json!({ "count": 1, "success": 1, "failure": 0, "success_rate": 100.0, "failure_rate": 0.0 });
    assert_eq!(statistics["tool_statistics"]["terminal"], used);
    let reasoning =
        json!({ "total_assistant_turns": 2, "turns_with_reasoning": 1, "turns_without_reasoning": 1 });
    assert_eq!(statistics["reasoning_statistics"], reasoning);
    run(&world, &[]).fails_with(&["holds a run already", "--resume"]);
    world.run(&["chat", "-c", "-q", "hi"]).fails_with(&["no session to continue"]);
}

#[test]
fn after_a_kill_no_prompt_is_lost_repeated_or_half_written() {
    let (world, gates) = world("");
    let quick = || plan([sh("echo quick >> ledger"), json!("ok")]);
    let slow = |gate| plan([sh("echo slow >> ledger"), gated(gate, "ok")]);
    let prompts = [quick(), slow("one"), quick(), slow("two"), quick(), quick()];
    write_prompts(&world, prompts.clone());
    let flags = ["--batch-size", "4", "--num-workers", "2"];
    let mut killed = world.spawn(&[&RUN[..], &flags].concat());
    ["one", "two"].iter().for_each(|gate| gates.await_arrival(gate));
    let written = || world.read("data/trial/batch_0.jsonl");
    eventually("two are written", || written().matches('\n').count() == 2);
    run(&world, &["--resume"]).fails_with(&["another process"]);
    killed.kill().unwrap();
    killed.wait().unwrap();
    // As if the kill had come in the middle of the second record.
    world.write("data/trial/batch_0.jsonl", &written().as_bytes()[..written().len() - 100]);

    ["one", "two"].iter().for_each(|gate| gates.open(gate));
    run(&world, &[&flags[..], &["--resume=True"]].concat()).ok();
    let records = records(&world);
    assert_eq!(records.iter().flat_map(|record| said(record, "human")).collect::<Vec<_>>(), prompts);
    assert!(
        records
            .iter()
            .zip(0..)
            .all(|(record, index)| record["prompt_index"] == index && record["completed"] == true)
    );
    assert_eq!(["quick", "slow"].map(|word| world.read("ledger").matches(word).count()), [4, 2]);
    // Two for each prompt, and the two that the kill cut off.
    assert_eq!(world.model.requests().len(), 14);
    assert_eq!(world.read("data/trial/batch_1.jsonl").lines().count(), 2);
}

#[test]
fn bad_lines_are_reported_by_number_and_can_be_mended() {
    let world = echo();
    let lines: [&[u8]; 8] = [
        "\u{feff}{\"prompt\": \"one\"}".as_bytes(),
        b"",
        "{“prompt”：“two”}".as_bytes(),
        b"{\"text\": \"x\"}",
        b"{\"prompt\": \"\xff\"}",
        b"[1]",
        b"{\"prompt\": \"out\", \"cwd\": \"..\"}",
        "{\"prompt\": \"三\", \"image\": \"python:3\"}".as_bytes(),
    ];
    world.write("prompts.jsonl", lines.join(&b"\r\n"[..]));
    let expected = [
        "line 3 is passed over: it is not JSON",
        "line 4",
        "line 5 is passed over: it is not UTF-8",
        "line 6",
        "line 7 failed",
        "have no effect",
    ];
    run(&world, &[]).fails_with(&expected);
    assert_eq!(records(&world).len(), 2);

    let mended = "\u{feff}{\"prompt\": \"two\"}\r\n{\"prompt\": \"三\"}\r\n{\"prompt\": \"one\"}\r\n";
    world.write("prompts.jsonl", mended.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    has(run(&world, &["--resume"]).ok(), &["3 of 3 prompts", "3 records"]);
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn any_bytes_are_a_prompt_or_a_numbered_warning() {
    let (world, mut random) = (echo(), fastrand::Rng::with_seed(7));
    let spoilt = |_| {
        let mut line = b"{\"prompt\": \"say \\u4f60\", \"cwd\": null}".to_vec();
        for _ in 0..random.usize(2..5) {
            let place = random.usize(1..line.len());
            line[place] = random.u8(11..);
        }
        line
    };
    world.write("prompts.jsonl", (0..200).map(spoilt).collect::<Vec<_>>().join(&b'\n'));
    let warnings = run(&world, &[]).stderr.matches("warning: line ").count();
    assert_eq!(warnings + records(&world).len(), 200);
}

#[test]
fn a_prompt_whose_provider_failed_is_tried_again_from_where_it_stood() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = Arc::clone(&is_down);
    let world = World::with(Server::with(move |request| match request.results().len() {
        0 if request.body.contains("Pay") => {
            talaria_testkit::call("terminal", json!({ "command": "echo paid >> ledger" }))
        }
        _ if down.load(Ordering::SeqCst) => fail(400, "not today"),
        _ => say("Done."),
    }));
    write_prompts(&world, ["Pay", "Rest", "Unwanted"].map(str::to_owned));
    run(&world, &["--max_samples", "2"]).fails_with(&[
        "line 1 failed",
        "line 2 failed",
        "not today",
        "--resume",
    ]);
    assert!(records(&world).is_empty());

    is_down.store(false, Ordering::SeqCst);
    run(&world, &["--max_samples", "2", "--resume"]).ok();
    assert_eq!(
        records(&world).iter().flat_map(|record| said(record, "human")).collect::<Vec<_>>(),
        ["Pay", "Rest"]
    );
    assert_eq!(world.read("ledger"), "paid\n");
}

#[test]
fn it_goes_on_with_a_run_of_hermes_and_sends_another_server_only_its_own_key() {
    let (world, other) = (echo(), echo());
    world.configure("  api_key: key-of-the-usual-server\n");
    write_prompts(&world, ["same", "same"].map(str::to_owned));
    let earlier = json!({ "prompt_index": 0, "conversations": [{ "from": "system", "value": "" }, { "from": "human", "value": "same" }] });
    world.write("data/trial/batch_0.jsonl", format!("{earlier}\n"));
    run(&world, &["--resume", "--base_url", &other.model.base_url(), "--model", "other"]).ok();

    assert_eq!(
        (world.model.requests().len(), other.model.requests().len(), records(&world).len()),
        (0, 1, 2)
    );
    assert!(!format!("{:?}", other.model.last_request().headers).contains("usual-server"));
}

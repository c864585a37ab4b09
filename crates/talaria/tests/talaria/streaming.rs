//! Replies as real servers send them, and their failures.

use serde_json::{Value, json};
use talaria_testkit::{Response, call, event, fail, reply_json, say, stream, unfinished};

use crate::world::{World, has};

fn read_call(index: Option<u32>, id: Value, path: &str) -> Value {
    json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": "read_file", "arguments": json!({ "path": path }).to_string() } }] })
}

#[test]
fn k01_parallel_calls_stay_apart() {
    let ids = [
        (json!("p1"), json!("p2")),
        (json!(1), json!(2)),
        (json!(""), json!("")),
        (json!("same"), json!("same")),
    ];
    for (index, (first, second)) in
        [Some(0), None].into_iter().flat_map(|index| ids.clone().map(|ids| (index, ids)))
    {
        let world = World::new([
            stream(&[read_call(index, first, "x.txt"), read_call(index, second, "y.txt")], "tool_calls"),
            say("Both read."),
        ]);
        world.write("x.txt", "ex");
        world.write("y.txt", "why");
        assert_eq!(world.ask("Read both"), "Both read.");
        assert_eq!(
            world.results().iter().map(|result| &result["content"]).collect::<Vec<_>>(),
            ["1|ex", "1|why"]
        );
    }
}

#[test]
fn interleaved_fragments_of_calls_are_joined_however_they_are_cut() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..10 {
        let contents = ["{\"a\": {}} 雨", "} {\\ \"quoted\""];
        let mut queues = [0, 1].map(|n| {
            json!({ "path": format!("{n}.txt"), "content": contents[n] })
                .to_string()
                .chars()
                .collect::<Vec<_>>()
        });
        let repeats_name = random.bool();
        let mut deltas: Vec<Value> = (0..2).map(|n| json!({ "tool_calls": [{ "index": n, "id": format!("c{n}"), "function": { "name": "write_file" } }] })).collect();
        while queues.iter().any(|queue| !queue.is_empty()) {
            let n = random.usize(..2);
            let length = random.usize(..6).min(queues[n].len());
            let function = json!({ "name": repeats_name.then_some("write_file"), "arguments": queues[n].drain(..length).collect::<String>() });
            deltas.push(json!({ "tool_calls": [{ "index": n, "function": function }] }));
        }
        let world = World::new([stream(&deltas, "tool_calls"), say("Written.")]);
        world.ask("Write both");
        assert_eq!([world.read("0.txt"), world.read("1.txt")], contents);
    }
}

#[test]
fn k02_calls_decide_and_the_finish_reason_does_not() {
    let world = World::new([
        stream(&[read_call(Some(0), json!("a"), "x.txt")], "stop"),
        stream(&[json!({ "content": "It says ex." })], "tool_calls"),
    ]);
    world.write("x.txt", "ex");
    assert_eq!(world.ask("Read it"), "It says ex.");
    assert_eq!(world.results()[0]["content"], "1|ex");
}

#[test]
fn k03_cut_off_arguments_never_run() {
    let half = |arguments: &str| {
        [
            json!({ "tool_calls": [{ "index": 0, "id": "w", "function": { "name": "write_file", "arguments": arguments } }] }),
        ]
    };
    let cut = half(r#"{"path":"n.txt","content":"first ha"#);

    let world = World::new([unfinished(&cut), say("Second try.")]);
    let ran = world.run(&["-z", "Write it"]);
    assert_eq!(ran.ok(), "Second try.\n");
    has(&ran.stderr, &["closed the connection", "retry 1 of 3"]);
    assert_eq!(world.model.requests()[0].body, world.model.requests()[1].body);
    assert!(!world.workspace.join("n.txt").exists());

    for cut in [cut, half("")] {
        let world = World::new([stream(&cut, "length"), say("Too long.")]);
        assert_eq!(world.ask("Write it"), "Too long.");
        has(&world.results()[0], &["nothing was run", "cut off"]);
        assert!(!world.workspace.join("n.txt").exists());
    }
}

#[test]
fn k04_a_character_split_between_reads_is_whole() {
    let world = World::new([say("雨の日 🌧").byte_by_byte()]);
    assert_eq!(world.ask("Weather?"), "雨の日 🌧");
    assert_eq!(world.run(&["sessions", "export"]).json()["messages"][1]["content"], "雨の日 🌧");
}

#[test]
fn k17_a_failure_exits_non_zero_with_its_cause() {
    let check = |script: Vec<Response>, requests: usize, words: &[&str]| {
        let world = World::new(script);
        world.configure("  api_key: sk-demo-0123456789\nagent:\n  api_max_retries: 1\n");
        let ran = world.run(&["-z", "hi"]);
        ran.fails_with(words);
        assert_eq!((ran.stdout.as_str(), world.model.requests().len()), ("", requests));
        has(world.read_home("logs/errors.log"), words);
        assert!(
            !format!(
                "{}{}{}",
                ran.stderr,
                world.read_home("logs/agent.log"),
                world.read_home("logs/events.jsonl")
            )
            .contains("sk-demo")
        );
    };
    check(vec![fail(402, "Insufficient credits")], 1, &["402", "Insufficient credits", "add credit"]);
    check(vec![say(""), say(" \n")], 2, &["empty answer"]);
    check(vec![stream(&[json!({ "reasoning_content": "hm" })], "length")], 1, &["output cap", "max_tokens"]);
    check(vec![fail(401, "Wrong key sk-demo-0123456789")], 1, &["401", "model.api_key"]);
    check(vec![fail(404, "no such model")], 1, &["scripted", "/v1"]);
    check(vec![fail(400, "This model's maximum context length is 8192 tokens")], 1, &["no longer fits"]);
    check(vec![fail(400, "tiny does not support tools")], 1, &["tool_calling constrained"]);
    check(vec![fail(503, "busy"), fail(503, "still busy")], 2, &["503", "still busy"]);
    check(vec![stream(&[json!({ "content": "Part" })], "content_filter")], 1, &["content filter"]);
    check(vec![Response::new(200, "text/html", vec![b"<html>".to_vec()])], 1, &["web page", "/v1"]);
    check(
        vec![Response::new(
            200,
            "text/event-stream",
            vec![event(json!({ "error": { "code": 402, "message": "out of funds" } }))],
        )],
        1,
        &["out of funds"],
    );
}

#[test]
fn a_passing_fault_is_tried_again_when_the_server_says() {
    let world = World::new([
        fail(429, "slow down").header("retry-after", "0.1"),
        unfinished(&[json!({ "content": "Hal" })]).then_stall(),
        say("Whole."),
    ]);
    world.configure("  request_timeout_seconds: 1\n");
    let ran = world.run(&["-z", "hi"]);
    assert_eq!(ran.ok(), "Whole.\n");
    has(&ran.stderr, &["slow down", "in 0.1 s", "sent nothing for 1 s"]);
}

#[test]
fn loose_servers_are_understood() {
    let whole = reply_json(
        200,
        &json!({ "choices": [{ "message": { "content": "Fine." }, "finish_reason": "stop" }] }),
    );
    let odd = ": ping\r\n\r\nevent: progress\r\ndata: 5%\r\n\r\nx: y\r\ndata: {\"choices\":[{\"delta\":\r\ndata: {\"content\":\"Fine.\"},\"finish_reason\":\"eos\"}]}";
    for response in
        [whole, Response::new(200, "text/event-stream", vec![odd.into()]), say("Fine.").then_stall()]
    {
        assert_eq!(World::new([response]).ask("hi"), "Fine.");
    }
}

#[test]
fn settings_reach_the_request() {
    let world = World::new([say("ok"), say("ok")]);
    world.write_home(".env", "KEY=from-dotenv\n");
    world.configure("  api_key: ${KEY}\n  temperature: 0.2\n  max_tokens: 77\n  extra_body: {top_k: 5, stream_options: null}\n  extra_headers: {X-Team: 7}\n");
    world.ask("hi");
    let request = world.model.last_request();
    assert_eq!(request.path, "/v1/chat/completions");
    assert_eq!([&request.headers["authorization"], &request.headers["x-team"]], ["Bearer from-dotenv", "7"]);
    assert_eq!(
        ["temperature", "max_tokens", "top_k", "model"].map(|key| request.json[key].to_string()),
        ["0.2", "77", "5", "\"scripted\""]
    );
    assert!(request.json.get("stream_options").is_none());
    world.run(&["-m", "other", "chat", "-q", "hi"]).ok();
    assert_eq!(world.model.last_request().json["model"], "other");
}

#[test]
fn k25_long_text_in_any_script_is_never_cut_inside_a_character() {
    for padding in 0..4 {
        let long = "a".repeat(padding) + &"語".repeat(50_000);
        let world = World::new([
            call("write_file", json!({ "path": "long.txt", "content": long })),
            call("read_file", json!({ "path": "long.txt" })),
            call("terminal", json!({ "command": format!("cat long.txt # {long}") })),
            call("search_files", json!({ "pattern": "語" })),
            call("read_file", json!({ "path": long })),
            call("read_file", json!({ &long: 1 })),
            call(&long, json!({})),
            say(&long),
        ]);
        assert_eq!(world.pipe(&long, &["chat", "-v"]).ok().trim_end(), long);
        let id = world.run(&["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
        let shown = [
            world.run(&["sessions", "list"]).ok(),
            world.run(&["sessions", "show", &id]).ok(),
            &world.model.last_request().body,
        ]
        .concat();
        let logs = ["agent.log", "events.jsonl"].map(|log| world.read_home(&format!("logs/{log}")));
        for text in logs.iter().chain([&shown]) {
            assert!(text.contains('語') && !text.contains('\u{fffd}'));
        }
    }
}

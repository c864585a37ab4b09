//! `talaria acp`, driven by the official Python SDK, and the Obsidian panel against the HTTP API.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Server, call, counterpart, fail, reply_json, say, stream, unfinished};

use crate::api::{Backend, KEY};
use crate::gateway::obey;
use crate::world::{Ran, TALARIA, World, has};

fn finished(command: &mut Command) -> Ran {
    Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

/// For each step: its `result` or `error`, the `updates`, the agent's `text` and what was `asked`.
fn drive(world: &World, steps: Value) -> Value {
    let mut editor = Command::new(counterpart("acp-sdk/bin/python"));
    editor.args(["-c", include_str!("editor.py"), &json!([TALARIA, steps]).to_string()]);
    let ran = finished(editor.env_clear().envs(world.variables()).env("PROJECT", &world.workspace));
    // The SDK logs a line that is not JSON, or a message that breaks its schema, and carries on.
    assert!(!ran.stderr.contains("Traceback"), "{ran:?}");
    ran.json()
}

fn quiet(world: World) -> World {
    world.configure("review: {enabled: false}");
    world
}

#[test]
fn an_edit_is_shown_as_a_diff_and_asked_about_and_a_loaded_session_replays_it() {
    let world = quiet(World::new([
        call("todo", json!({ "todos": [{ "id": "1", "content": "Mend it", "status": "in_progress" }] })),
        call("patch", json!({ "path": "a.txt", "old_string": "two", "new_string": "二" })),
        stream(
            &[
                json!({ "reasoning_content": "Hm." }),
                json!({ "content": "Men" }),
                json!({ "content": "ded." }),
            ],
            "stop",
        ),
        call("write_file", json!({ "path": "b.txt", "content": "no" })),
        say("Left."),
    ]));
    world.write("a.txt", "one\ntwo\n");
    let path = world.workspace.join("a.txt");
    let attached = json!([
        { "type": "resource", "resource": { "uri": "file:///notes/my%20plan.md", "text": "Use Chinese." } },
        { "type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo=" },
    ]);
    let steps = drive(
        &world,
        json!([{ "new": [] }, { "say": "Mend", "with": attached, "answer": "allow_once" }, { "say": "More", "answer": "deny" }]),
    );
    let diff = json!({ "path": path, "oldText": "one\ntwo\n", "newText": "one\n二\n", "type": "diff" });
    assert_eq!(steps[1]["asked"][0]["content"][0], diff, "{steps}");
    assert_eq!(steps[1]["asked"][0]["locations"][0]["path"], json!(path));
    assert_eq!(
        (&steps[1]["text"], &steps[1]["result"]["stopReason"]),
        (&json!("Mended."), &json!("end_turn"))
    );
    has(&steps[1]["updates"], &["agent_thought_chunk", "\"plan\"", "Mend it", "\"kind\":\"edit\""]);
    has(&steps[2]["updates"], &["\"status\":\"failed\""]);
    assert_eq!((&*world.read("a.txt"), &*world.read("b.txt")), ("one\n二\n", ""));
    has(json!(world.model.last_request().messages()), &["/notes/my plan.md", "Use Chinese.", "iVBORw0KGgo="]);

    let id = &steps[0]["result"]["sessionId"];
    let later = drive(
        &world,
        json!([{ "list": 1 }, { "load": id }, { "load": id, "cwd": world.home }, { "load": "no" }]),
    );
    assert_eq!(&later[0]["result"]["sessions"][0]["sessionId"], id);
    has(
        &later[1]["updates"],
        &["user_message_chunk", "iVBORw0KGgo=", "Mend it", "oldText", "Mended.", "Left."],
    );
    has(&later[2]["error"], &["open that folder"]);
    assert!(later[3]["error"].is_string());
}

#[test]
fn a_resumed_session_has_its_history_and_its_model_and_replays_nothing() {
    let world = quiet(World::with(Server::with(|request| match (&*request.method, &*request.path) {
        ("POST", _) => obey(request),
        (_, "/v1/models") => reply_json(200, &json!({ "data": [{ "id": "scripted" }, { "id": "big" }] })),
        _ => fail(404, "no such route"),
    })));
    let choose = |option: &str, value: &str| json!({ "choose": option, "value": value });
    let values = |step: &Value| json!([0, 1].map(|at| &step["result"]["configOptions"][at]["currentValue"]));
    let steps = drive(
        &world,
        json!([
            { "new": [] }, { "offered": "big" }, { "say": "walrus" }, choose("model", "big"),
            choose("model", "huge --global"), choose("colour", "red"), choose("mode", "read_only"),
            { "say": r#"call write_file {"path": "made", "content": "x"}"# },
        ]),
    );
    assert_eq!(values(&steps[0]), json!(["default", "scripted"]), "{steps}");
    assert_eq!(steps[1]["result"]["configOptions"][1]["options"][1]["value"], "big");
    assert_eq!((values(&steps[3]), &steps[3]["text"]), (json!(["default", "big"]), &json!("")));
    has(&steps[4]["error"], &["not a model's name"]);
    has(&steps[5]["error"], &["no such option"]);
    assert_eq!(values(&steps[6]), json!(["read_only", "big"]));
    has(&steps[7]["updates"], &["read-only"]);

    let id = &steps[0]["result"]["sessionId"];
    let later = drive(&world, json!([{ "resume": id }, { "say": "again" }, { "resume": "no" }]));
    assert_eq!(values(&later[0]), json!(["default", "big"]), "{later}");
    let updates = later[0]["updates"].to_string();
    assert!(!updates.contains("message_chunk") && !updates.contains("tool_call"), "{updates}");
    assert_eq!(later[1]["text"], "re: again");
    assert!(later[2]["error"].is_string());
    let request = world.model.last_request();
    assert_eq!(request.json["model"], "big");
    has(&request.body, &["re: walrus"]);
}

#[test]
fn no_mode_opens_what_the_rules_keep_closed() {
    let write = |path: &str| [call("write_file", json!({ "path": path, "content": "x" })), say("Tried.")];
    let world = World::new(["free", "shut/a", "late"].into_iter().flat_map(write));
    world.configure("review: {enabled: false}\napprovals: {deny: ['write:shut']}");
    let mut steps = vec![json!({ "new": [] })];
    for mode in ["accept_edits", "dont_ask", "read_only"] {
        steps.extend([json!({ "mode": mode }), json!({ "say": "Write" })]);
    }
    steps.push(json!({ "mode": "wild" }));
    let steps = drive(&world, steps.into());
    assert_eq!(["free", "shut/a", "late"].map(|name| world.read(name)), ["x", "", ""]);
    has(&steps[4]["updates"], &["deny rule"]);
    has(&steps[6]["updates"], &["read-only"]);
    has(&steps[7]["error"], &["accept_edits"]);
}

#[test]
fn a_session_outlives_a_cancel_a_question_a_failure_and_commands() {
    let world = quiet(World::new([
        unfinished(&[json!({ "content": "Slow" })]).then_stall(),
        call("clarify", json!({ "question": "Which tea?", "choices": ["green", "oolong"] })),
        say("Brewing."),
        fail(400, "the model will not"),
    ]));
    let steps = drive(
        &world,
        json!([
            { "new": [] }, { "say": "Go", "cancel": true }, { "say": "/tmp has tea" }, { "say": "2" }, { "say": "Fail" },
            { "say": "/title Tea" }, { "say": "/new" }, { "say": " " }, { "close": 1 }, { "say": "Anyone?" },
            { "new": [], "cwd": "here" },
        ]),
    );
    has(&steps[0]["updates"], &["available_commands_update", "undo"]);
    assert_eq!(steps[1]["result"]["stopReason"], "cancelled");
    has(&steps[2]["text"], &["Which tea?", "2. oolong"]);
    assert_eq!(steps[3]["text"], "Brewing.");
    has(json!(world.results()), &["oolong"]);
    has(&steps[5]["updates"], &["session_info_update", "Titled Tea"]);
    for (step, cause) in [(4, "will not"), (6, "threads"), (7, "empty"), (9, "not open"), (10, "absolute")] {
        has(&steps[step]["error"], &[cause]);
    }
}

#[test]
fn the_editors_mcp_server_serves_that_session_alone() {
    let echo = || [call("mcp__lent__echo", json!({ "message": "hello" })), say("Done.")];
    let world = World::new([echo(), echo()].concat());
    world.configure("review: {enabled: false}\ntoolsets: [file]");
    let server =
        counterpart("mcp-servers/node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    let lent = json!({ "name": "lent", "command": counterpart("mcp-servers/node/bin/node"), "args": [server], "env": [] });
    let ask = json!({ "say": "Echo", "answer": "allow_session" });
    let steps = drive(&world, json!([{ "new": [lent] }, ask, { "new": [] }, ask]));
    has(&steps[1]["updates"], &["Echo: hello"]);
    has(&steps[3]["updates"], &["\"status\":\"failed\""]);
    assert!(!world.read_home("config.yaml").contains("lent"));
}

#[test]
fn the_obsidian_panel_talks_to_the_api() {
    let (backend, built) = (Backend::new("review: {enabled: false}"), tempfile::tempdir().unwrap());
    let mut check = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../obsidian-plugin/check"));
    check.arg("test").env("TMPDIR", built.path()).env("TALARIA_KEY", KEY);
    finished(check.env("TALARIA_ADDRESS", &backend.client.address)).ok();
    let sent: Vec<_> =
        backend.world.model.requests().iter().map(|it| json!(it.messages()).to_string()).collect();
    let with = |text| sent.iter().find(|request| request.contains(text)).unwrap();
    has(with("second request"), &["first request", "茶.md", "whole note", "chosen words"]);
    assert!(!with("third request").contains("first request"));
}

//! `talaria mcp`, the config, and the other commands that know of servers.

use serde_json::json;
use talaria_testkit::counterpart;

use super::{HERE, Scene, odd, odd_server, plain_tools, tool, with};
use crate::world::has;

#[test]
fn a_server_is_added_listed_and_removed() {
    let scene = Scene::new();
    let world = &scene.world;
    scene.list(json!([
        tool("look", json!({ "readOnlyHint": true })),
        tool("wipe", json!({ "destructiveHint": true }))
    ]));
    world.write("server.py", std::fs::read(format!("{HERE}/odd_server.py")).unwrap());
    let python = counterpart("venv/bin/python");
    let program =
        ["--command", python.to_str().unwrap(), "--args", "-u", "server.py", scene.notes.to_str().unwrap()];
    let add = |before: &[&str], after: &[&str]| {
        world.run(&[&["mcp", "add", "odd"], before, &program, after].concat())
    };
    add(&[], &["--permissions", "read-only"]).fails_with(&["put --permissions before it"]);
    add(&["--allow", "host:example.com"], &[]).fails_with(&["names no tool"]);
    world
        .run(&["mcp", "add", "odd", "--command", "no-such-program"])
        .fails_with(&["not found", "nothing was added"]);
    world.run(&["mcp", "add", "odd", "--command", "true -y odd"]).fails_with(&["after --args"]);
    world.write("diary/today", "");
    world.run(&["mcp", "add", "odd", "--command", "ls", "--args", "diary"]).fails_with(&["write ./diary"]);
    assert!(!world.read_home("config.yaml").contains("mcp_servers"));

    has(
        add(&["--permissions", "read-only", "--allow", "tool:look"], &[]).ok(),
        &["mcp__odd__wipe  destroy  never"],
    );
    add(&[], &[]).fails_with(&["already"]);
    let listed = &world.run(&["mcp", "list", "--json"]).json()[0];
    let facts = json!([listed["tools"], listed["permissions"], listed["grants"], listed["state"]]);
    assert_eq!(facts, json!([2, "read-only", ["tool:look"], "on"]));
    has(world.run(&["status"]).ok(), &["MCP servers: odd (on)."]);
    has(world.run(&["tools"]).ok(), &["mcp__odd__look", "mcp-odd"]);
    has(world.run(&["policy", "explain", "mcp__odd__wipe"]).ok(), &["deny: mcp__odd__wipe"]);
    assert_eq!(scene.noted("pids").len(), 1);
    has(world.run(&["doctor"]).stdout, &["mcp odd: it answers; tools: 2"]);

    world.run(&["mcp", "remove", "od"]).fails_with(&["did you mean `odd`"]);
    world.run(&["mcp", "remove", "odd"]).ok();
    has(world.run(&["mcp"]).ok(), &["no MCP server"]);
}

#[test]
fn each_setting_takes_effect_or_is_reported() {
    let scene = Scene::new();
    scene.list(plain_tools(&["get_a", "get_b", "put"]));
    scene.world.write_home(".env", "ONLY=get_*\n");
    let tools = json!({ "include": ["${env:ONLY}", "typo"], "exclude": "get_a" });
    let more = json!({ "tools": tools, "headers": { "a": "b" }, "sampling": { "max_tool_rounds": 5 }, "env": { "N": 1 } });
    let servers = json!({
        "odd": with(odd_server(&scene.notes), more),
        "old": { "url": "http://127.0.0.1/sse", "transport": "websocket" },
        "off": { "command": "false", "enabled": "no" },
    });
    scene.configure(servers, "approvals: {allow: ['tool:mcp__odd__get*', 'tool:mcp__odd__gone']}");
    let ran = scene.world.run(&["mcp", "test", "odd"]);
    assert_eq!(
        ran.ok().lines().skip(1).map(|line| &line[..15]).collect::<Vec<_>>(),
        ["mcp__odd__get_a", "mcp__odd__get_b"]
    );
    let reported = ["names `typo`", "no effect: headers", "old is not used: `transport` must be"];
    has(&ran.stderr, &reported);
    let checked = scene.world.run(&["config", "check"]);
    has(checked.stdout + &checked.stderr, &["odd.sampling.max_tool_rounds"]);
    let warnings = scene.world.run(&["tools"]).stderr;
    assert!(warnings.contains("mcp__odd__gone` names no tool") && !warnings.contains("get*"), "{warnings}");
    let states = scene.world.run(&["mcp", "list", "--json"]).json();
    assert_eq!([0, 1, 2].map(|at| states[at]["state"].clone()), ["on", "off", "misconfigured"]);
}

#[test]
fn servers_and_their_tools_are_switched_like_others() {
    let scene = Scene::odd(plain_tools(&["one", "two"]), json!({}));
    scene.world.run(&["mcp", "test", "odd"]).ok();
    let check = |switch: [&str; 2], expected: [bool; 2]| {
        scene.world.run(&["tools", switch[0], switch[1]]).ok();
        let results = scene.play(&[], [odd("one"), odd("two")]);
        assert_eq!([0, 1].map(|at| results[at]["output"].is_string()), expected, "{switch:?}");
    };
    check(["disable", "web"], [true, true]);
    check(["disable", "mcp__odd__one"], [false, true]);
    check(["disable", "odd"], [false, false]);
    check(["enable", "mcp-odd"], [true, true]);

    scene.configure(
        json!({ "odd": odd_server(&scene.notes) }),
        "platform_toolsets: {webhook: [web], cron: [web]}",
    );
    let has_it = |platform| {
        let tools = scene.world.run(&["tools", "--json", "--platform", platform]).json();
        tools
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["name"] == "mcp__odd__one" && tool["enabled"] == true)
    };
    assert_eq!(["cron", "webhook"].map(has_it), [true, false]);
}

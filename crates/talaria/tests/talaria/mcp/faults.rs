//! Servers that list odd things, hang, die or leave processes behind.

use std::path::Path;

use serde_json::{Value, json};
use talaria_testkit::{call, eventually};

use super::{Scene, odd, odd_server, plain_tools, search, tool, with};
use crate::gateway::Bot;
use crate::tmux::Tmux;
use crate::world::{Ran, TALARIA, has, is_running};

fn listed(scene: &Scene) -> Vec<Value> {
    scene.world.run(&["mcp", "test", "odd", "--json"]).json().as_array().unwrap().clone()
}

#[test]
fn k38_long_and_odd_names_are_fit_distinct_and_stable() {
    let long = "n".repeat(69);
    let own = [&format!("{long}a"), &format!("{long}b"), "files.read/all", "files_read_all", "天气", "地图"];
    let scene = Scene::odd(plain_tools(&own), json!({}));
    let names =
        || listed(&scene).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    let first = names();
    assert!(
        first
            .iter()
            .all(|name| name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
    );
    assert_eq!(first.iter().collect::<std::collections::HashSet<_>>().len(), own.len());

    scene.list(plain_tools(&own.into_iter().rev().collect::<Vec<_>>()));
    assert_eq!(names().into_iter().rev().collect::<Vec<_>>(), first);
    scene.play(&[], first.iter().map(|name| call(name, json!({}))));
    assert_eq!(scene.noted("calls"), own);
}

#[test]
fn k39_schemas_are_repaired_or_left_out() {
    let object = |properties| json!({ "type": "object", "properties": properties });
    let tools = json!([
        { "name": "bare", "inputSchema": { "type": "object" } },
        { "name": "list", "inputSchema": object(json!({ "all": { "type": "array" } })) },
        { "name": "open", "inputSchema": { "type": "object", "additionalProperties": "object" } },
        { "name": "hopeless", "inputSchema": "ask me" },
    ]);
    let scene = Scene::odd(tools, json!({}));
    let ran = Ran::of(scene.start(&[], [odd("bare"), search("mcp__odd__")]));
    assert_eq!(ran.ok(), "Done.\n");
    has(&ran.stderr, &["`hopeless` is left out: its schema is not a JSON object"]);
    let found = scene.world.results()[1]["tools"].as_array().unwrap().clone();
    let schemas: Vec<_> = found.iter().map(|tool| tool["parameters"].clone()).collect();
    let open = with(object(json!({})), json!({ "additionalProperties": object(json!({})) }));
    assert_eq!(
        schemas,
        [object(json!({})), object(json!({ "all": { "type": "array", "items": {} } })), open]
    );
}

#[test]
fn k40_a_server_that_never_answers_leaves_nothing_behind() {
    let bot = Bot::new("");
    let (pids, overlaps) = (bot.world.workspace.join("pids"), bot.world.workspace.join("overlaps"));
    let wrapper = r#"for pid in $(cat "$0"); do kill -0 $pid && echo $pid >>"$1"; done
        trap '' TERM; sleep 600 & echo $$ $! >>"$0"; wait"#;
    bot.world.write("pids", "");
    let servers =
        json!({ "mute": { "command": "sh", "args": ["-c", wrapper, pids, overlaps], "connect_timeout": 1 } });
    bot.configure(&format!("mcp_servers: {servers}\nreview: {{enabled: false}}"));
    let daemon = bot.start();
    for round in 1..=6 {
        bot.exchange(
            &format!("call mcp__mute__try{round} {{}}"),
            &format!("unknown tool `mcp__mute__try{round}`"),
        );
        bot.exchange(&format!("hello {round}"), &format!("re: hello {round}"));
        bot.telegram.say(crate::gateway::OWNER, "/reload-mcp");
        eventually("it has reloaded", || bot.count("MCP servers are stopped") == round);
    }
    has(
        bot.world.read_home("logs/errors.log"),
        &["the MCP server mute failed: it did not answer within 1 s"],
    );
    daemon.terminate();
    daemon.exit_code();
    let pids = bot.world.read("pids");
    assert!(pids.lines().count() > 1, "{pids}");
    eventually("all are gone", || {
        pids.split_whitespace().all(|pid| !Path::new("/proc").join(pid).exists() && !is_running(pid))
    });
    assert_eq!(bot.world.read("overlaps"), "");
}

#[test]
fn nothing_outlives_a_kill() {
    let scene = Scene::odd(plain_tools(&["spawn", "freeze"]), json!({}));
    let mut talaria = scene.start(&[], [odd("spawn"), odd("freeze")]);
    eventually("the server hangs", || scene.noted("calls").len() == 2);
    assert_eq!(scene.noted("pids").iter().filter(|pid| is_running(pid)).count(), 2);
    talaria.kill().unwrap();
    talaria.wait().unwrap();
    eventually("both are gone", || !scene.noted("pids").iter().any(|pid| is_running(pid)));
}

#[test]
fn a_server_starts_on_first_use_and_a_hundred_tools_cost_a_few_bytes() {
    let names: Vec<_> = (0..100).map(|number| format!("tool_{number}")).collect();
    let scene = Scene::new();
    scene.play(&[], []);
    let without = scene.world.model.last_request().body.len();
    scene.list(plain_tools(&names.iter().map(String::as_str).collect::<Vec<_>>()));
    scene.configure(json!({ "odd": odd_server(&scene.notes) }), "");
    scene.play(&[], []);
    assert_eq!(scene.noted("pids").len(), 0);
    has(&scene.play(&[], [odd("tool_99")])[0], &["tool_99"]);

    has(&scene.play(&[], [search("tool_42")])[0], &["mcp__odd__tool_42"]);
    assert_eq!(scene.noted("pids").len(), 1);
    scene.play(&[], []);
    let request = scene.world.model.last_request().body;
    has(&request, &["mcp__odd__*"]);
    assert!(request.len() < without + 40, "{} against {without}", request.len());
}

#[test]
fn a_server_that_dies_is_started_again_and_then_left_alone() {
    let scene =
        Scene::odd(plain_tools(&["crash", "echo"]), json!({ "env": { "ODD_TOKEN": "odd-token-5f1c77e2" } }));
    let crash = |round: u8| call("mcp__odd__crash", json!({ "round": round }));
    // A slow machine may outlast the first pauses, but not all of them.
    let results = scene.play(&[], [crash(1), odd("echo")].into_iter().chain((2..9).map(crash)));
    has(&results[0], &["closed the connection", "may have taken effect"]);
    has(&results[1]["output"], &["echo"]);
    has(json!(results[4..]), &["exit status was 3", "out of cheese", "left alone for another"]);
    let calls = scene.noted("calls");
    assert!(calls[..4] == ["crash", "echo", "crash", "crash"] && calls.len() < results.len(), "{calls:?}");
    has(scene.world.read_home("logs/agent.log"), &["odd: started with «secret:ODD_TOKEN»"]);
}

#[test]
fn a_late_call_is_cancelled_and_only_a_hung_server_is_replaced() {
    let scene = Scene::odd(plain_tools(&["ignore", "freeze", "echo"]), json!({ "timeout": 8 }));
    let results = scene.play(&[], [odd("ignore"), odd("echo"), odd("freeze"), odd("echo")]);
    has(&results[0], &["timed out", "`timeout` of 8 s"]);
    has(&results[2], &["timed out"]);
    assert!(results[1] == results[3] && results[3]["output"].is_string(), "{results:?}");
    assert_eq!((scene.noted("cancelled").len(), scene.noted("pids").len()), (1, 2));
}

#[test]
fn progress_is_shown_and_ctrl_c_cancels_the_call() {
    let scene = Scene::odd(plain_tools(&["ignore"]), json!({}));
    scene.script.lock().unwrap().push_back(odd("ignore"));
    let tmux = Tmux::shell(&scene.world);
    tmux.send(&format!("'{TALARIA}'"));
    tmux.wait_for("Ask anything");
    tmux.send("go");
    tmux.wait_for("1/4 pages");
    tmux.keys(&["C-c"]);
    eventually("the server is told", || scene.noted("cancelled").len() == 1);
}

#[test]
fn an_idle_server_is_stopped() {
    let scene = Scene::odd(plain_tools(&["echo"]), json!({ "idle_timeout_seconds": 0.2 }));
    let script = [odd("echo"), call("clarify", json!({ "question": "Go on?" })), odd("echo")];
    let turn = scene.start(&["--park", "600"], script);
    eventually("it is stopped", || {
        !scene.noted("calls").is_empty() && !scene.noted("pids").iter().any(|pid| is_running(pid))
    });
    scene.answer("Go on?", "yes");
    Ran::of(turn).ok();
    assert_eq!(scene.noted("calls").len(), 2);
}

#[test]
fn a_changed_list_is_followed_and_results_of_every_size_arrive() {
    let scene = Scene::odd(plain_tools(&["grow", "flood", "fail"]), json!({}));
    let results = scene.play(&[], [odd("grown"), odd("grow"), odd("grown"), odd("flood"), odd("fail")]);
    has(&results[0], &["unknown tool"]);
    has(&results[2]["output"], &["grown"]);
    assert!(results[3].to_string().len() <= 50_000);
    has(results[3]["output"].as_str().unwrap(), &["line \"0\"", "cut from", "line \"49999\""]);
    assert_eq!(
        std::fs::read_to_string(results[3]["output_file"].as_str().unwrap()).unwrap().lines().count(),
        50_000
    );
    assert_eq!(results[4], json!({ "error": "no such order" }));
}

#[test]
fn a_form_is_filled_in_by_questions_in_either_protocol() {
    for modern in [false, true] {
        let scene = Scene::odd(json!([tool("ask", json!({}))]), json!({}));
        if modern {
            std::fs::write(scene.notes.join("modern"), "").unwrap();
        }
        let turn = scene.start(&["--park", "600"], [odd("ask")]);
        scene.answer("The MCP server odd asks: Who is it for?", "answer");
        scene.answer("asks: age", "old");
        scene.answer("That must be a whole number", "7");
        scene.answer("asks: size", "m");
        Ran::of(turn).ok();
        let output = scene.world.results()[0]["output"].as_str().unwrap().to_owned();
        has(output, &[r#"{"action": "accept", "content": {"age": 7, "size": "M"}}"#]);
    }
}

//! The loop: tool failures, parallel calls, limits, the gate and the event log.

use serde_json::{Value, json};
use talaria_testkit::{Server, call, calls, say, stream, unfinished};

use crate::world::{World, has, is_running};

#[test]
fn a_mistake_goes_back_to_the_model_with_its_cause() {
    let raw = |arguments: &str| {
        stream(
            &[
                json!({ "tool_calls": [{ "id": "r", "function": { "name": "read_file", "arguments": arguments } }] }),
            ],
            "tool_calls",
        )
    };
    let cases = [
        (
            call("raed_file", json!({ "path": "a" })),
            vec!["unknown tool `raed_file`", "did you mean `read_file`"],
        ),
        (call("launch", json!({})), vec!["unknown tool `launch`", "search_files"]),
        (call("terminal", json!({ "command": "ls" })), vec!["switched off", "`terminal`"]),
        (call("read_file", json!({})), vec!["missing field `path`"]),
        (call("read_file", json!({ "path": "a", "limit": [1] })), vec!["`limit`"]),
        (call("read_file", json!({ "path": "absent.txt" })), vec!["absent.txt"]),
        (raw("{path: 'a'}"), vec!["not valid JSON", "{path: 'a'}"]),
        (raw("[1]"), vec!["one JSON object"]),
    ];
    let world = World::new(cases.iter().map(|(response, _)| response.clone()).chain([say("Sorry.")]));
    assert_eq!(world.run(&["-t", "file", "-z", "go"]).ok(), "Sorry.\n");
    assert_eq!(world.results().len(), cases.len());
    for (result, (_, words)) in world.results().iter().zip(&cases) {
        has(result["error"].as_str().unwrap(), words);
    }
}

/// The most calls that had started and not finished at any point of the journal.
fn most_at_once(world: &World) -> i32 {
    let database = rusqlite::Connection::open(world.home.join("talaria.db")).unwrap();
    let change = "CASE entry ->> 'type' WHEN 'tool_started' THEN 1 WHEN 'tool_finished' THEN -1 ELSE 0 END";
    database
        .query_row(
            &format!("SELECT max(open) FROM (SELECT sum({change}) OVER (ORDER BY seq) AS open FROM entries)"),
            [],
            |row| row.get(0),
        )
        .unwrap()
}

#[test]
fn independent_calls_overlap_up_to_the_limit_and_answer_in_order() {
    for (config, expected) in [("", 4), ("agent: {max_concurrent_tools: 2}", 2)] {
        let naps: Vec<_> = (0..6)
            .map(|n| ("", "terminal", json!({ "command": format!("sleep 0.{}; echo {n}", 6 - n) })))
            .collect();
        let world = World::new([calls(&naps), say("Done.")]);
        world.configure(config);
        world.ask("Nap");
        assert_eq!(most_at_once(&world), expected);
        assert_eq!(
            world
                .results()
                .iter()
                .map(|result| result["output"].as_str().unwrap().trim())
                .collect::<String>(),
            "012345"
        );
    }
}

#[test]
fn a_call_that_depends_on_another_waits_for_it() {
    let world = World::new([
        calls(&[
            ("a", "terminal", json!({ "command": "sleep 0.2; mkdir sub; cd sub" })),
            ("b", "write_file", json!({ "path": "n.txt", "content": "one" })),
            (
                "c",
                "patch",
                json!({ "mode": "replace", "path": "n.txt", "old_string": "one", "new_string": "two" }),
            ),
            ("d", "read_file", json!({ "path": "../sub/n.txt" })),
        ]),
        say("Done."),
        call("terminal", json!({ "command": "cat n.txt" })),
        say("Still there."),
    ]);
    world.ask("Go");
    assert_eq!((most_at_once(&world), &world.results()[3]["content"]), (1, &json!("1|two")));
    world.run(&["-c", "-z", "And in a later run?"]).ok();
    assert_eq!(world.results()[4]["output"], "two");
}

#[test]
fn a_turn_stops_at_its_step_limit() {
    let world = World::with(Server::with(|request| {
        call("terminal", json!({ "command": format!("echo {}", request.messages().len()) }))
    }));
    world.run(&["-z", "Loop"]).fails_with(&["90 steps", "agent.max_turns"]);
    assert_eq!(world.model.requests().len(), 90);
    world.run(&["-c", "-z", "continue", "--max-turns", "2"]).fails_with(&["2 steps"]);
    assert_eq!(world.model.requests().len(), 92);
}

#[test]
fn a_turn_stops_when_one_call_keeps_failing_the_same_way() {
    let missing = || call("read_file", json!({ "path": "absent.txt" }));
    let world = World::new([
        missing(),
        call("terminal", json!({ "command": "true" })),
        missing(),
        missing(),
        say("Never sent."),
    ]);
    world.run(&["-z", "Read it"]).fails_with(&["failed the same way 3 times", "absent.txt"]);
    assert_eq!(world.model.requests().len(), 4);

    let differently = || call("terminal", json!({ "command": "echo x >> tries; wc -l < tries; exit 1" }));
    let world = World::new([differently(), differently(), differently(), differently(), say("Progress.")]);
    assert_eq!(world.ask("Try"), "Progress.");
}

#[test]
fn a_turn_stops_at_its_time_limit() {
    let world = World::new([
        call("terminal", json!({ "command": "echo $$ > pid; sleep 300" })),
        unfinished(&[]).then_stall(),
    ]);
    world.run(&["-z", "Wait", "--time-limit", "2"]).fails_with(&["time limit of 2 s"]);
    assert!(!is_running(&world.read("pid")));
    world.configure("agent: {time_limit: 1}");
    world.run(&["-c", "-z", "And the model?"]).fails_with(&["time limit of 1 s"]);
    has(&world.results()[0], &["interrupted"]);
}

#[test]
fn k36_k37_commands_return_and_leave_nothing_running() {
    let world = World::new([
        call("terminal", json!({ "command": "sleep 120 & echo $! > background; echo ready" })),
        call(
            "terminal",
            json!({ "command": "echo begun; echo x >> runs; sh -c 'echo $$ > piped; exec sleep 300' | cat", "timeout": 2 }),
        ),
        say("Done."),
    ]);
    world.ask("Go");
    let results = world.results();
    assert_eq!(
        (results[0]["output"].as_str().unwrap().trim(), &results[0]["exit_code"]),
        ("ready", &json!(0))
    );
    has(&results[1], &["begun", "timed out after 2 s"]);
    assert_eq!(world.read("runs"), "x\n");
    assert!(!is_running(&world.read("piped")));
    talaria_testkit::eventually("the background child is gone", || !is_running(&world.read("background")));
}

#[test]
fn with_nobody_to_ask_destruction_is_refused_unless_allowed_beforehand() {
    for (flags, config, survives) in
        [(&[][..], "", true), (&["--yolo"][..], "", false), (&[][..], "approvals:\n  mode: off\n", false)]
    {
        let through_bridge = json!({ "name": "terminal", "arguments": { "command": "rm -r -f old" } });
        let world = World::new([
            call("terminal", json!({ "command": "rm -rf old" })),
            call("tool_call", through_bridge),
            say("Done."),
        ]);
        world.configure(config);
        world.write("old/keep.txt", "precious");
        let ran = world.run(&[&["-z", "Clean up"], flags].concat());
        ran.ok();
        assert_eq!(world.workspace.join("old").exists(), survives);
        for text in world.results().iter().map(Value::to_string).chain([ran.stderr]) {
            assert_eq!(text.contains("nobody can be asked"), survives, "{text}");
        }
    }
}

#[test]
fn other_tools_are_found_on_demand_and_work_by_either_route() {
    let todos = json!({ "todos": [{ "id": "1", "content": "Pay rent", "status": "pending" }] });
    let world = World::new([
        call("tool_search", json!({ "query": "todo list" })),
        call("tool_call", json!({ "name": "todo", "arguments": todos })),
        call("clarify", json!({ "question": "Which month?" })),
        say("Noted."),
        call("todo", json!({})),
        call("tool_call", json!({ "name": "todo", "arguments": "{}" })),
        say("Rent."),
    ]);
    world.ask("Plan");
    world.run(&["-c", "-z", "What is left?"]).ok();
    let results = world.results();
    assert_eq!(results[0]["tools"][0]["name"], "todo");
    assert!(results[0]["tools"][0]["parameters"]["properties"]["merge"].is_object());
    has(&results[2], &["nobody can be asked"]);
    assert_eq!([&results[3]["todos"], &results[4]["todos"]], [&todos["todos"]; 2]);
    let sent = [
        "terminal",
        "read_file",
        "write_file",
        "patch",
        "search_files",
        "web_extract",
        "skill_view",
        "memory",
        "tool_search",
        "tool_call",
    ];
    world.model.requests().iter().for_each(|request| assert_eq!(request.tools(), sent));
}

#[test]
fn every_phase_is_in_the_event_log_under_its_parent() {
    let world = World::new([call("read_file", json!({ "path": "a.txt" })), say("It says hello.")]);
    world.write("a.txt", "hello");
    world.ask("Read a.txt");
    let steps: Vec<Value> = world
        .read_home("logs/events.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let phases: Vec<&Value> = steps.iter().map(|step| &step["phase"]).collect();
    assert_eq!(phases, ["identify", "plan", "route", "execute", "reflect", "plan", "reflect", "terminate"]);
    for (at, step) in steps.iter().enumerate() {
        step["ts"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert!(step["duration_ms"].is_u64() && step["task_id"] == steps[0]["task_id"]);
        assert!(steps[..at].iter().all(|earlier| earlier["step_id"] != step["step_id"]));
        assert_eq!(steps[..at].iter().any(|earlier| earlier["step_id"] == step["parent_step_id"]), at > 0);
    }
    assert_eq!(
        [&steps[3]["tool"], &steps[3]["status"], &steps[7]["status"]],
        ["read_file", "ok", "answered"]
    );
    has(format!("{} -> {}", steps[3]["input_summary"], steps[3]["output_summary"]), &["a.txt", "hello"]);
    has(world.read_home("logs/agent.log"), &["INFO", "read_file"]);
}

#[cfg(target_os = "linux")]
#[test]
fn five_hundred_megabytes_of_output_or_of_one_line_cost_under_fifty() {
    let world = World::new([
        call(
            "terminal",
            json!({ "command": "head -c 500000000 /dev/zero | tr '\\0' x > huge.txt; echo end >> huge.txt" }),
        ),
        call("terminal", json!({ "command": "echo start; cat huge.txt" })),
        call("read_file", json!({ "path": "huge.txt" })),
        call("search_files", json!({ "pattern": "xx" })),
        unfinished(&[]).then_stall(),
    ]);
    let mut agent = world.spawn(&["-z", "Look at it"]);
    talaria_testkit::eventually("the model has all results", || world.model.requests().len() == 5);
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.id())).unwrap();
    agent.kill().unwrap();
    agent.wait().unwrap();

    let kb = |name| -> u64 {
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    // The pages of the unoptimised program itself are no cost of the output.
    let peak_kb = kb("VmHWM:") - kb("RssFile:");
    assert!(peak_kb * 1024 < 50_000_000, "{peak_kb} kB");
    let results = world.results();
    has(&results[1], &["start", "xend", "outputs"]);
    assert_eq!(results[2]["truncated"], true);
    assert!(world.model.last_request().body.len() < 150_000);
}

#[test]
fn arguments_are_read_as_models_write_them() {
    let world = World::new([
        call("read_file", json!({ "path": 2026, "offset": "2", "limit": 1.0 })),
        call(
            "tool_call",
            json!({ "name": "todo", "merge": "False", "todos": r#"[{"id": 1, "content": "税"}]"# }),
        ),
        say("Done."),
    ]);
    world.write("2026", "one\ntwo\nthree\n");
    world.ask("Go");
    assert_eq!(world.results()[0]["content"], "2|two");
    assert_eq!(world.results()[1]["todos"][0]["content"], "税");
}

#[test]
fn a_check_may_keep_failing_while_the_work_between_changes_things() {
    let round = |n: u32| {
        [
            call("read_file", json!({ "path": "absent" })),
            call("write_file", json!({ "path": format!("{n}.txt"), "content": "x" })),
        ]
    };
    assert_eq!(World::new((0..5).flat_map(round).chain([say("Done.")])).ask("Go"), "Done.");
}

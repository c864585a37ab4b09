//! What is lost, stopped or missing.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use talaria_testkit::eventually;

use super::nodes::{Cluster, Process, free_port, output, waiting_command};
use crate::subagents::{self, plan, sh};
use crate::world::{Ran, TALARIA, World, has};

/// The benchmark's run, at a small size: the report is that of one node, and no counted request is repeated.
fn link_check_survives(fault: &str) {
    let mut bench = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/cluster"));
    bench
        .args(["--talaria", TALARIA, "--files", "80", "--only", fault])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    has(Ran::of(bench.spawn().unwrap()).ok(), &["| met"]);
}

#[test]
fn the_link_check_survives_a_killed_worker() {
    link_check_survives("worker");
}

#[test]
fn the_link_check_survives_a_killed_main_node() {
    link_check_survives("main");
}

#[test]
fn the_link_check_survives_a_restart_of_temporal() {
    link_check_survives("temporal");
}

#[test]
fn the_link_check_survives_a_worker_that_is_cut_off() {
    link_check_survives("network");
}

fn await_beginning(world: &World) -> String {
    eventually("the command has begun", || world.read("begun").ends_with('\n'));
    world.read("begun").trim().to_owned()
}

#[test]
fn a_restarted_main_node_gets_the_result_of_a_command_and_of_a_script_in_flight() {
    let mut cluster = Cluster::new(json!({}));
    cluster.shared["lost_after"] = 15.into();
    cluster.configure(json!({ "cluster": { "toolsets": ["terminal", "code_execution"] } }));
    let (world, _worker) =
        (&cluster.world, cluster.worker("a", &["-t", "terminal,code_execution"], json!({})));
    let command = waiting_command("echo paid");
    let script = format!("from hermes_tools import terminal\nprint(terminal('{command}')['output'])");
    for step in [sh(&command), json!(["execute_code", { "code": script }])] {
        let main = Process(world.spawn(&["-z", &plan([step])]));
        await_beginning(world);
        drop(main);
        world.write("go", "");
        world.run(&["-c", "-z", &plan([])]).ok();
        assert_eq!(output(&world.results()[0]), "paid");
        assert_eq!(world.read("begun"), "a\n");
        ["go", "begun"].iter().for_each(|name| std::fs::remove_file(world.workspace.join(name)).unwrap());
    }
}

#[test]
fn a_command_whose_worker_dies_is_not_repeated_and_the_session_moves_on() {
    let mut cluster = Cluster::new(json!({}));
    cluster.shared["lost_after"] = 10.into();
    cluster.configure(json!({ "cluster": { "toolsets": ["terminal"] } }));
    let (world, first) = (&cluster.world, cluster.worker("first", &["-t", "terminal"], json!({})));
    let main = world.spawn(&["-z", &plan([sh(&waiting_command("true")), sh("echo $WHO")])]);
    await_beginning(world);
    let second = cluster.worker("second", &["-t", "terminal"], json!({}));
    drop(first);
    Ran::of(main).ok();
    has(&world.results()[0], &["outcome unknown", "the worker first was lost"]);
    assert_eq!((output(&world.results()[1]), world.read("begun").as_str()), ("second", "first\n"));
    has(world.run(&["trace"]).ok(), &["on first  [unknown]"]);

    // Temporal still lists both.
    drop(second);
    let step = json!({ "id": "late", "tool": "terminal", "args": { "command": "touch late" } });
    cluster.workflow(json!({ "steps": [step] })).fails_with(&["no worker serves the toolset `terminal`"]);
    let _third = cluster.worker("third", &["-t", "terminal"], json!({}));
    world.run(&["-c", "-z", &plan([sh("echo $WHO")])]).ok();
    has(&world.results()[2], &["third", "the worker second was lost"]);
    assert!(!world.workspace.join("late").exists());
}

#[test]
fn a_command_that_is_handed_to_a_worker_but_never_reaches_it_runs_on_another() {
    let mut cluster = Cluster::new(json!({}));
    cluster.shared["lost_after"] = 10.into();
    cluster.configure(json!({ "cluster": { "toolsets": ["terminal"] } }));
    let step = json!({ "id": "pay", "tool": "terminal", "args": { "command": "echo $WHO >> ledger" } });
    let (world, frozen) = (&cluster.world, cluster.worker("frozen", &["-t", "terminal"], json!({})));
    cluster.workflow(json!({ "steps": [step] })).ok();

    // Its polls stay open, and one of them takes the call.
    kill_process(Pid::from_child(&frozen.0), Signal::STOP).unwrap();
    let main = world.spawn(&["workflow", "run", "flow"]);
    let swallowed = |call: &serde_json::Value| call["worker"] == "frozen" && call["state"] != "done";
    eventually("the call is handed over", || {
        cluster.status()["calls"].as_array().unwrap().iter().any(swallowed)
    });
    let _other = cluster.worker("other", &["-t", "terminal"], json!({}));
    Ran::of(main).ok();
    kill_process(Pid::from_child(&frozen.0), Signal::CONT).unwrap();
    eventually("the worker is back", || cluster.status()["workers"][0]["presence"]["running"] == 0);
    assert_eq!(world.read("ledger"), "frozen\nother\n");
}

#[test]
fn a_stop_and_a_timeout_reach_the_worker_and_one_that_is_told_to_leave_finishes_its_calls() {
    let cluster = Cluster::new(json!({ "cluster": { "toolsets": ["terminal"] } }));
    let (world, mut worker) = (&cluster.world, cluster.worker("a", &["-t", "terminal"], json!({})));
    let is_idle = || cluster.status()["workers"][0]["presence"]["running"] == 0;
    let signal = |child: &std::process::Child, signal| kill_process(Pid::from_child(child), signal).unwrap();
    let begin = |arguments| {
        world.write("begun", "");
        let main = world.spawn(&["-z", &plan([json!(["terminal", arguments])])]);
        await_beginning(world);
        main
    };
    let command = waiting_command("echo finished >> ledger");

    let main = begin(json!({ "command": command }));
    signal(&main, Signal::INT);
    assert_eq!(Ran::of(main).code, Some(130));
    eventually("the stopped command has ended", is_idle);

    Ran::of(begin(json!({ "command": command, "timeout": 8 }))).ok();
    has(&world.results()[0], &["timed out after 8 s"]);
    eventually("the command that timed out has ended", is_idle);

    drop(Process(begin(json!({ "command": command, "timeout": 8 }))));
    eventually("the worker has kept the time by itself", is_idle);

    let main = begin(json!({ "command": command }));
    signal(&worker.0, Signal::TERM);
    world.write("go", "");
    Ran::of(main).ok();
    assert_eq!(world.results()[0]["exit_code"], 0);
    assert!(worker.0.wait().unwrap().success());
    assert_eq!(world.read("ledger"), "finished\n");
}

#[test]
fn no_server_and_no_worker_are_errors_that_name_the_cure() {
    let address = format!("127.0.0.1:{}", free_port());
    let (world, _) = subagents::world(&format!("cluster: {{address: '{address}', toolsets: [terminal]}}"));
    let unreachable = ["cannot reach Temporal", &address, "cluster.address"];
    world.run(&["-z", &plan([sh("touch ran")])]).ok();
    has(&world.results()[0], &unreachable);
    world.run(&["cluster", "status"]).fails_with(&unreachable);
    world.run(&["worker", "--toolsets", "web"]).fails_with(&unreachable);
    world.run(&["worker", "--toolsets", "memory"]).fails_with(&["`memory`", "browser, code_execution"]);

    let cluster =
        Cluster::new(json!({ "cluster": { "toolsets": ["terminal", "file"], "agents": ["subagents"] } }));
    let results = cluster.calls([
        sh("touch ran"),
        json!(["write_file", { "path": "ran", "content": "" }]),
        json!(["delegate_task", { "goal": "anything" }]),
    ]);
    has(&results[0], &["no worker serves", "talaria worker --toolsets terminal"]);
    has(&results[1], &["talaria worker --toolsets file"]);
    has(&results[2], &["talaria worker --agents"]);
    has(cluster.world.run(&["cluster", "status"]).stderr, &["no worker serves terminal"]);
    assert!([&world, &cluster.world].iter().all(|world| !world.workspace.join("ran").exists()));
}

//! What runs where.

use serde_json::{Value, json};
use talaria_testkit::{Response, Server, counterpart, eventually};

use super::nodes::{Cluster, output, waiting_command};
use crate::subagents::{gated, plan, sh};
use crate::world::{Ran, has};

fn site(page: &'static str) -> Server {
    Server::with(move |_| Response::new(200, "text/html", vec![page.into()]))
}

#[test]
fn each_toolset_runs_on_its_own_worker_and_the_timeline_says_which() {
    let cluster = Cluster::new(json!({ "cluster": { "toolsets": ["Terminal", "file, code_execution"] } }));
    let _shell = cluster.worker("shell", &["--toolsets", "terminal"], json!({}));
    let _files = cluster.worker("文件", &["--toolsets", "file"], json!({}));
    let _code = cluster.worker("code", &["--toolsets", "code_execution"], json!({}));
    let script = "import os\nfrom hermes_tools import terminal\nprint(os.environ['WHO'], terminal('echo $WHO')['output'])";
    let results = cluster.calls([
        sh("mkdir sub && cd sub && echo $WHO"),
        json!(["write_file", { "path": "note.txt", "content": "你好" }]),
        sh("cat note.txt"),
        json!(["execute_code", { "code": script }]),
        json!(["read_file", { "path": "missing.txt" }]),
    ]);
    assert_eq!([0, 2, 3].map(|step| output(&results[step])), ["shell", "你好", "code shell"]);
    assert_eq!(cluster.world.read("sub/note.txt"), "你好");
    has(&results[4]["error"], &["missing.txt"]);

    has(cluster.world.run(&["trace"]).ok(), &["cat note.txt  on shell", "note.txt  on 文件", "on code"]);
    let mut status = Value::Null;
    eventually("the workers answer", || {
        status = cluster.status();
        status["queues"].to_string().contains("文件")
    });
    let pairs = |list: &str, fields: [&str; 2]| -> Vec<Value> {
        status[list].as_array().unwrap().iter().map(|row| json!(fields.map(|field| &row[field]))).collect()
    };
    assert!(pairs("queues", ["serves", "workers"]).contains(&json!(["file", ["文件"]])), "{status}");
    assert!(pairs("calls", ["tool", "worker"]).contains(&json!(["write_file", "文件"])), "{status}");
    has(cluster.world.run(&["cluster", "status"]).ok(), &["not encrypted", "shell", "execute_code", "done"]);

    cluster.world.run(&["undo", "--yes"]).ok();
    assert_eq!(cluster.world.read("sub/note.txt"), "");
    let mut twin = cluster.worker_command("shell", &["--toolsets", "web"], json!({})).spawn().unwrap();
    eventually("the twin gives up", || twin.try_wait().unwrap().is_some());
    Ran::of(twin).fails_with(&["already running", "--name"]);
}

#[test]
fn a_sessions_shell_and_processes_stay_on_one_worker_and_a_workflows_steps_spread() {
    let cluster = Cluster::new(json!({ "cluster": { "toolsets": ["terminal"] } }));
    let _workers =
        ["a", "b"].map(|name| cluster.worker(name, &["-t", "terminal", "--concurrency", "1"], json!({})));
    let background = json!(["terminal", { "command": waiting_command("echo ended"), "background": true }]);
    let results =
        cluster.calls([sh("echo $WHO"), sh("echo $WHO"), background, sh("echo $WHO"), sh("echo $WHO")]);
    let (seat, id) = (output(&results[0]), &results[2]["session_id"]);
    assert_eq!([1, 3, 4].map(|step| output(&results[step])), [seat; 3]);

    // The main node has exited meanwhile.
    let wait = json!(["process", { "action": "wait", "session_id": id }]);
    cluster.world.run(&["-c", "-z", &plan([sh("touch go; echo $WHO"), wait])]).ok();
    let results = cluster.world.results();
    assert_eq!([5, 6].map(|step| output(&results[step])), [seat, "ended"]);

    // Neither ends until both have begun, and each worker has room for one.
    let meet = "echo $WHO >> met; until [ $(wc -l < met) = 2 ]; do sleep 0.1; done";
    let step = json!({ "id": "both", "foreach": [1, 2], "tool": "terminal", "args": { "command": meet } });
    cluster.workflow(json!({ "steps": [step] })).ok();
    assert!(["a\nb\n", "b\na\n"].contains(&cluster.world.read("met").as_str()));
}

#[test]
fn a_background_process_tells_its_session_when_it_ends() {
    let cluster = Cluster::new(json!({ "cluster": { "toolsets": ["terminal"] } }));
    let _worker = cluster.worker("a", &["-t", "terminal"], json!({}));
    let start = json!({ "command": waiting_command("echo the-last-words"), "background": true, "notify_on_complete": true });
    let steps = [json!(["terminal", start]), sh("touch go; until [ -e told ]; do sleep 0.1; done")];
    let main = cluster.world.spawn(&["-z", &plan(steps)]);
    talaria_testkit::eventually("the session is told", || {
        let trace = cluster.world.run(&["trace"]).stdout;
        trace.lines().any(|line| line.contains(" message "))
    });
    cluster.world.write("told", "");
    Ran::of(main).ok();
    has(cluster.world.model.last_request().texts("user").last().unwrap(), &["the-last-words"]);
}

#[test]
fn a_browser_keeps_its_page_on_its_worker_and_the_main_node_needs_none() {
    let private = json!({ "allow_private_urls": true });
    let cluster = Cluster::new(json!({ "cluster": { "toolsets": ["browser"] }, "security": private }));
    let browser = json!({ "executable_path": counterpart("dashboard/chromium"), "command_timeout": 120 });
    let config = json!({ "security": private, "browser": browser });
    let _workers = ["a", "b"].map(|name| cluster.worker(name, &["-t", "browser"], config.clone()));
    let site = site("<title>Start</title><button onclick=\"this.textContent = 'Pressed'\">Press me</button>");
    let steps = [
        json!(["browser_navigate", { "url": site.origin }]),
        json!(["browser_click", { "ref": "e1" }]),
        json!(["browser_snapshot", {}]),
        json!(["browser_snapshot", { "full": true }]),
    ];
    let mut main = cluster.world.command(&["-z", &plan(steps), "--allow", "host:127.0.0.1"]);
    Ran::of(main.env("PATH", "/nowhere").spawn().unwrap()).ok();
    let results = cluster.world.results();
    has(&results[0], &["Press me"]);
    results[2..].iter().for_each(|result| has(result, &["Pressed"]));
}

#[test]
fn arguments_and_results_may_be_larger_than_temporal_takes() {
    let mut cluster = Cluster::new(json!({}));
    cluster.shared["encryption_key"] = "0123456789abcdef".repeat(2).into();
    cluster.configure(json!({ "cluster": { "toolsets": ["file"] } }));
    let _worker = cluster.worker("files", &["-t", "file"], json!({}));
    let mut random = fastrand::Rng::with_seed(1);
    let lines =
        (0..35_000).map(|_| std::iter::repeat_with(|| random.lowercase()).take(99).collect::<String>());
    let text = Vec::from_iter(lines).join("\n");
    cluster.world.write("large.txt", &text);
    let steps = json!([
        { "id": "read", "tool": "read_file", "args": { "path": "large.txt" } },
        { "id": "copy", "tool": "write_file", "args": { "path": "copy.txt", "content": "{{ read.text }}" } },
    ]);
    cluster.workflow(json!({ "steps": steps, "output": "done" })).ok();
    assert!(cluster.world.read("copy.txt") == text);
    assert!(cluster.history_has("talaria.part"));
}

#[test]
fn subagents_and_batch_items_use_a_workers_model_and_tools_and_are_journalled_here() {
    let mut cluster = Cluster::new(json!({}));
    cluster.shared["lost_after"] = 10.into();
    cluster.configure(json!({ "cluster": { "agents": ["subagents", "batch"] } }));
    let (world, model) = (&cluster.world, cluster.gates.model());
    let config =
        json!({ "model": { "provider": "custom", "default": "the-workers", "base_url": model.base_url() } });
    let first = cluster.worker("first", &["--agents"], config.clone());

    let goal = plan([sh("echo $WHO"), gated("half way", sh("echo $WHO"))]);
    let main =
        world.spawn(&["-z", &plan([sh("echo ${WHO:-main}"), json!(["delegate_task", { "goal": goal }])])]);
    cluster.gates.await_arrival("half way");
    let _second = cluster.worker("second", &["--agents"], config);
    drop(first);
    cluster.gates.open("half way");
    Ran::of(main).ok();
    assert_eq!(output(&world.results()[0]), "main");
    assert_eq!(model.last_request().results().iter().map(output).collect::<Vec<_>>(), ["first", "second"]);
    has(&world.results()[1], &["heard", "second"]);
    has(
        world.run(&["trace"]).ok(),
        &["the-workers", "echo $WHO  on first", "echo $WHO  on second", "out)  on second"],
    );

    let prompt = json!({ "prompt": plan([sh("echo item on $WHO")]) });
    world.write("prompts.jsonl", format!("{prompt}\n{prompt}\n"));
    let (asked_here, batch) =
        (world.model.requests().len(), ["batch", "--dataset-file", "prompts.jsonl", "--run-name", "r"]);
    world.run(&[&batch[..], &["--max-tokens", "5"]].concat()).fails_with(&["cluster.agents"]);
    has(world.run(&batch).ok(), &["2 of 2"]);
    assert!(world.read("data/r/trajectories.jsonl").lines().all(|record| record.contains("item on second")));
    assert_eq!(world.model.requests().len(), asked_here);
}

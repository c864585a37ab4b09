//! The official reference servers, over both transports.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{call, say};

use super::{HERE, Scene, node, packages, search, with};
use crate::world::has;

/// Ends when it is dropped.
struct OverHttp(Child);

impl OverHttp {
    fn start(args: &[&str]) -> (Self, Value) {
        let mut command = Command::new(node());
        command.arg(format!("{HERE}/over_http.mjs")).arg(packages()).args(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (Self(child), json!({ "url": format!("http://127.0.0.1:{port}/mcp") }))
    }
}

impl Drop for OverHttp {
    fn drop(&mut self) {
        drop(self.0.wait());
    }
}

fn over_stdio(server: &str, argument: &str) -> Value {
    json!({ "command": node(), "args": [packages().join(format!("server-{server}/dist/index.js")), argument] })
}

fn use_everything(settings: Value) {
    let scene = Scene::new();
    scene.configure(json!({ "everything": with(settings, json!({ "open_world": false })) }), "");
    let of = |tool: &str, arguments| call(&format!("mcp__everything__{tool}"), arguments);
    let script = [
        of("get_sum", json!({ "a": "2", "b": 3 })),
        search("echoes back"),
        call("tool_call", json!({ "name": "mcp__everything__echo", "arguments": { "message": "你好" } })),
        of("get_structured_content", json!({ "location": "Chicago" })),
        of("get_tiny_image", json!({})),
        of("trigger_long_running_operation", json!({ "duration": 1, "steps": 2 })),
        of("list_resources", json!({})),
        of("read_resource", json!({ "uri": "demo://resource/dynamic/text/1" })),
        of("list_prompts", json!({})),
        of("get_prompt", json!({ "name": "args-prompt", "arguments": { "city": "Taipei" } })),
        of("echo", json!({ "message": {} })),
        of("trigger_sampling_request", json!({ "prompt": "Name a bird" })),
        say("A heron."),
        of("trigger_elicitation_request", json!({})),
    ];
    let results = scene.play(&[], script);
    let expected: [&[&str]; 13] = [
        &["is 5"],
        &["mcp__everything__echo", "message"],
        &["Echo: 你好"],
        &["temperature"],
        &["[image 1, shown below]"],
        &["completed"],
        &["architecture.md", "uriTemplate"],
        &["Resource 1"],
        &["args-prompt"],
        &["user: ", "Taipei"],
        &["error"],
        &["A heron."],
        &["decline"],
    ];
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, words)| has(result, words));
    has(scene.world.model.last_request().body, &["data:image/png;base64,iVBOR"]);

    // The server's request has nothing of the conversation, and no tools.
    let requests = scene.world.model.requests();
    let sampled = requests.iter().find(|request| request.tools().is_empty()).unwrap();
    assert_eq!(sampled.messages().len(), 2);
    has(&sampled.body, &["Name a bird", "helpful test server"]);
}

#[test]
fn everything_works_over_stdio() {
    use_everything(over_stdio("everything", "stdio"));
}

#[test]
fn everything_works_over_http() {
    let (_server, settings) = OverHttp::start(&["everything"]);
    use_everything(settings);
}

#[test]
fn everything_works_over_the_older_sse_transport() {
    let (_server, settings) = OverHttp::start(&["everything", "sse"]);
    let url = settings["url"].as_str().unwrap().replace("/mcp", "/sse");
    use_everything(json!({ "url": url, "transport": "sse" }));
    let scene = Scene::new();
    scene.configure(json!({ "e": with(settings, json!({ "transport": "SSE" })) }), "");
    scene.world.run(&["mcp", "test", "e"]).fails_with(&["404", "check `url` and `transport`"]);
}

#[test]
fn a_servers_tools_are_ticked_at_a_terminal() {
    let scene = Scene::new();
    let server = over_stdio("everything", "stdio");
    let tools = "    tools:\n      include: [echo]\n      resources: false\n      prompts: false\n";
    scene.world.configure(&format!(
        "mcp_servers:\n  e:\n    command: {}\n    args: {}\n{tools}",
        server["command"], server["args"]
    ));
    scene.world.run(&["mcp", "configure", "e"]).fails_with(&["mcp_servers.e.tools.include"]);
    let tmux = crate::tmux::Tmux::shell(&scene.world);
    tmux.send(&format!("'{}' mcp configure e; echo over $?", crate::world::TALARIA));
    tmux.wait_for("[x] echo");
    tmux.keys(&["get-sum", "Space", "Enter"]);
    tmux.wait_for("over 0");
    assert_eq!(scene.world.run(&["mcp", "list", "--json"]).json()[0]["tools"], 2);
}

#[test]
fn sampling_keeps_to_its_model_and_rate() {
    let scene = Scene::new();
    let settings = with(
        over_stdio("everything", "stdio"),
        json!({ "sampling": { "max_rpm": 1, "model": "small", "max_tokens_cap": 77 }, "grants": ["tool:*"] }),
    );
    scene.configure(json!({ "e": settings }), "");
    let sample = |prompt| call("mcp__e__trigger_sampling_request", json!({ "prompt": prompt }));
    scene.play(&[], [sample("one"), say("First."), sample("two")]);
    assert_eq!(scene.world.model.requests()[1].json["model"], "small");
    assert_eq!(scene.world.model.requests()[1].json["max_tokens"], 77);
    has(&scene.world.results()[1], &["allows 1 sampling requests a minute"]);
}

#[test]
fn sampling_goes_to_the_model_that_is_set_aside_for_it() {
    let (scene, own) = (Scene::new(), talaria_testkit::Server::with(|_| say("A heron.")));
    let settings = with(
        over_stdio("everything", "stdio"),
        json!({ "sampling": { "max_tokens_cap": 77 }, "grants": ["tool:*"] }),
    );
    scene.configure(
        json!({ "e": settings }),
        &format!("auxiliary: {{mcp: {{model: aside, base_url: '{}'}}}}", own.base_url()),
    );
    has(
        &scene.play(&[], [call("mcp__e__trigger_sampling_request", json!({ "prompt": "bird" }))])[0],
        &["A heron."],
    );
    assert_eq!(own.last_request().json["max_tokens"], 77);
}

fn use_filesystem(scene: &Scene, settings: Value) {
    scene.configure(json!({ "files": with(settings, json!({ "grants": ["tool:write_file"] })) }), "");
    let (note, moved) = (scene.notes.join("note.txt"), scene.notes.join("moved.txt"));
    let results = scene.play(
        &[],
        [
            call("mcp__files__write_file", json!({ "path": note, "content": "第一行\n" })),
            call("mcp__files__read_text_file", json!({ "path": note })),
            call("mcp__files__move_file", json!({ "source": note, "destination": moved })),
            call("mcp__files__read_text_file", json!({ "path": scene.world.home.join("config.yaml") })),
            call("mcp__files__read_text_file", json!({})),
        ],
    );
    assert_eq!(results[1], json!({ "output": "第一行\n" }));
    has(&results[2], &["may delete or overwrite things through the MCP server files"]);
    has(&results[3]["error"], &["outside allowed directories"]);
    has(&results[4]["error"], &["`path` is missing"]);
    assert!(note.exists() && !moved.exists());
}

#[test]
fn filesystem_works_over_stdio() {
    let scene = Scene::new();
    use_filesystem(&scene, over_stdio("filesystem", scene.notes.to_str().unwrap()));
}

#[test]
fn filesystem_works_over_http() {
    let scene = Scene::new();
    let (_server, settings) = OverHttp::start(&["filesystem", scene.notes.to_str().unwrap()]);
    use_filesystem(&scene, settings);
}

#[test]
fn a_workflows_steps_call_a_server_with_no_model() {
    let scene = Scene::new();
    scene.configure(json!({ "everything": over_stdio("everything", "stdio") }), "");
    let text = r#"
steps:
  - {id: sums, foreach: [1, 2], tool: mcp__everything__get_sum, args: {a: "{{ item }}", b: 40}}
  - {id: weather, tool: mcp__everything__get_structured_content, args: {location: Chicago}}
output: {sums: "{{ sums | map(attribute='output') | list }}", weather: "{{ weather.structured }}"}
"#;
    scene.world.write_home("workflows/ask.yaml", text);
    scene.world.run(&["workflow", "check", "ask"]).ok();
    let output = scene.world.run(&["workflow", "run", "ask"]).json();
    has(&output["sums"][1], &["42"]);
    assert!(output["weather"]["temperature"].is_number(), "{output}");
    assert!(scene.world.model.requests().is_empty());
}

//! Talaria inside other programs: the Rust example, and the Python wheel.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, counterpart, fail, say, stream, unfinished};

use crate::world::{Ran, TALARIA, World, has};

/// Another program, where and as the binary would run.
fn beside(world: &World, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(&world.workspace).env_clear().envs(world.variables());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(command: &mut Command) -> Ran {
    Ran::of(command.spawn().unwrap())
}

fn shop(world: &World) -> Command {
    let example = Path::new(TALARIA).with_file_name("examples").join("shop");
    assert!(example.exists(), "the example is not built; run `cargo build --workspace --examples`");
    beside(world, example)
}

#[test]
fn the_rust_example_has_tools_approvals_a_sandbox_and_a_session() {
    let order = || call("order_stock", json!({ "name": "lamp", "count": "3" }));
    let world = World::new([
        call("count_stock", json!({ "name": "lamp" })),
        call("count_stock", json!({ "name": "sofa" })),
        call("terminal", json!({ "command": "echo counted > note" })),
        stream(&[json!({ "content": "Four " }), json!({ "content": "lamps." })], "stop"),
        order(),
        order(),
        say("Ordered."),
        fail(400, "the model is out of sorts"),
        say("Seven lamps."),
        say("Still seven."),
    ]);
    let mut command = shop(&world);
    let mut child = command.args(["Count", " ", "Order", "Fail"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"n\ny\n").unwrap();
    let ran = Ran::of(child);

    assert_eq!(ran.ok(), "Four lamps.\nOrdered.\nIn short: Seven lamps.\n");
    has(&ran.stderr, &["count_stock: done", "count_stock: failed", "Allow it?", "is empty", "out of sorts"]);
    assert_eq!(world.read("note"), "counted\n");
    let (request, results) = (world.model.last_request(), world.results());
    assert_eq!(results[0], json!({ "output": "4" }));
    has(&results[1]["error"], &["no such item"]);
    assert!(results[3]["error"].is_string(), "{results:?}");
    assert_eq!(results[4], json!({ "in_stock": 7 }));
    assert!(request.tools().contains(&"order_stock") && !request.tools().contains(&"read_file"));
    has(request.texts("system").concat(), &["a small shop"]);

    let session = ran.stderr.lines().find_map(|line| line.strip_prefix("session ")).unwrap();
    assert_eq!(run(shop(&world).env("SHOP_SESSION", session)).ok(), "In short: Still seven.\n");
    assert_eq!(world.results(), results);
    run(shop(&world).env("SHOP_SESSION", "no-such-one")).fails_with(&["Setup", "no-such-one"]);
}

#[test]
fn a_rust_turn_stops_when_it_is_interrupted_or_dropped() {
    let world = World::with(Server::with(play));
    let steps = |steps: Value| format!("<steps>{steps}</steps>");
    let order = steps(json!([["call", "order_stock", { "name": "lamp", "count": 1 }], ["stall", ""]]));
    let ramble = steps(json!([["stall", "x".repeat(3000)]]));
    let last = steps(json!([["say", "Done."], ["say", "Nothing."]]));
    let mut child = shop(&world).args([order, ramble, last]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"stop\n").unwrap();
    let ran = Ran::of(child);

    assert_eq!(ran.ok(), "…\nDone.\nIn short: Nothing.\n");
    has(&ran.stderr, &["stopped as you asked"]);
}

#[test]
fn a_rust_program_that_has_not_called_init_is_told_so() {
    let world = World::new([]);
    let error = talaria::Agent::builder().home(&world.home).build().unwrap_err();
    assert_eq!(error.kind(), talaria::ErrorKind::Setup);
    has(error.to_string(), &["talaria::init()"]);
}

#[test]
fn stdio_refuses_another_version_and_what_is_not_its_protocol() {
    let world = World::new([]);
    let open = json!({ "type": "open", "version": 1, "options": {}, "tools": [] });
    for (input, cause) in [
        (json!({ "type": "open", "version": 99 }).to_string(), "version 99"),
        ("hello".to_owned(), "not JSON"),
        (String::new(), "no session was asked for"),
        (format!("{open}\n{{\"type\": \"dance\"}}\n"), "neither"),
    ] {
        let ran = world.pipe(input, &["stdio"]);
        ran.fails_with(&[cause]);
        has(ran.stdout.lines().last().unwrap(), &["\"refused\"", cause]);
    }
}

/// Plays the steps that the latest message lists, so that python/tests holds its own scripts.
fn play(request: &Received) -> Response {
    let Some(messages) = request.json["messages"].as_array() else { return fail(404, "no such route") };
    let script = |message: &Value| {
        let text = message["content"].as_str().filter(|_| message["role"] == "user")?;
        serde_json::from_str::<Value>(text.rsplit_once("<steps>")?.1.split_once("</steps>")?.0).ok()
    };
    let Some((at, steps)) = messages.iter().enumerate().rev().find_map(|(at, one)| Some((at, script(one)?)))
    else {
        return say("Hello.");
    };
    let step = &steps[messages[at..].iter().filter(|message| message["role"] == "assistant").count()];
    let text = step[1].as_str().unwrap_or_default();
    let words: Vec<_> = text.split_inclusive(' ').map(|word| json!({ "content": word })).collect();
    match step[0].as_str().unwrap_or_default() {
        "say" => stream(&words, "stop"),
        "stall" => unfinished(&words).then_stall(),
        "call" => call(text, step[2].clone()),
        "echo" => {
            // Backwards, or it would be masked.
            let key = request.headers.get("authorization").map(|key| key.chars().rev().collect::<String>());
            say(&json!({ "request": request.json, "key": key }).to_string())
        }
        _ => fail(400, text),
    }
}

#[test]
fn the_wheel_in_a_clean_environment_passes_the_python_tests() {
    let world = World::with(Server::with(play));
    let package = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../python"));
    let (folder, tools) = (world.workspace.with_file_name("wheel"), counterpart("venv/bin/python"));
    let (program, venv) = (folder.join("talaria"), folder.join("venv"));
    std::fs::create_dir(&folder).unwrap();
    // Debug information would take most of the time to pack.
    run(beside(&world, "strip").arg("-o").arg(&program).arg(TALARIA)).ok();
    let mut build = beside(&world, &tools);
    build.args(["-B", "-m", "hatchling", "build", "-t", "wheel", "-d"]).arg(&folder).current_dir(&package);
    run(build.env("TALARIA_BINARY", &program)).ok();
    std::fs::remove_file(&program).unwrap();

    let python = venv.join("bin/python");
    run(beside(&world, &tools).args(["-m", "venv", "--without-pip"]).arg(&venv)).ok();
    let mut install = beside(&world, &tools);
    install.args(["-m", "pip", "--disable-pip-version-check", "--python"]).arg(&python);
    run(install.args(["install", "--no-index", "talaria-agent", "--find-links"]).arg(&folder)).ok();
    has(run(beside(&world, venv.join("bin/talaria")).arg("--version")).ok(), &[env!("CARGO_PKG_VERSION")]);

    let mut tests = beside(&world, &python);
    tests.args(["-B", "-W", "error", "-m", "unittest", "discover", "-s"]).arg(package.join("tests"));
    let ran = run(tests.env("MODEL_URL", world.model.base_url()));
    assert!(ran.code == Some(0) && !ran.stderr.contains("Ran 0 tests"), "{}", ran.stderr);
}

//! What the prompt holds, how large it is, and that it never changes under a cache.

use serde_json::json;
use talaria_testkit::{Received, call, calls, say};

use crate::world::{World, has};

/// Checks that each request starts with the bytes of the one before it, up to its closing brackets.
#[track_caller]
pub fn assert_each_extends_the_last(requests: &[Received]) {
    assert!(requests.len() > 1);
    for pair in requests.windows(2) {
        assert!(
            pair[1].body.starts_with(pair[0].body.strip_suffix("]}").unwrap()),
            "{}\n{}",
            pair[0].body,
            pair[1].body
        );
    }
}

#[test]
fn k13_the_first_request_is_at_most_ten_thousand_bytes() {
    let world = World::new([say("Hello.")]);
    world.run(&["-m", "gpt-with-hints", "-z", "hi"]).ok();
    let request = world.model.last_request();
    assert!(request.body.len() <= 10_000, "{} bytes", request.body.len());

    let size = world.run(&["prompt-size", "-m", "gpt-with-hints", "--json"]).json();
    let names: Vec<&str> =
        size["parts"].as_array().unwrap().iter().map(|part| part["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [vec!["identity", "tool rules", "model hints", "platform", "skills", "precedents"], request.tools()]
            .concat()
    );
    assert!(request.body.len().abs_diff(size["bytes"].as_u64().unwrap() as usize) < 600);
    has(world.run(&["prompt-size"]).ok(), &["identity", "read_file", "total"]);
    for tool in size["on_demand"].as_array().unwrap() {
        has(&request.body, &[tool.as_str().unwrap()]);
    }
}

#[test]
fn a_session_keeps_its_prompt_byte_for_byte_and_a_new_one_sees_edits() {
    let both = calls(&[
        ("a", "terminal", json!({ "command": "sleep 0.2" })),
        ("b", "read_file", json!({ "path": "AGENTS.md" })),
    ]);
    let world = World::new([both, say("One."), call("todo", json!({})), say("Two."), say("Three.")]);
    world.write_home("SOUL.md", "\u{feff}You are Pip.\r\nBe cheerful.\r\n");
    world.write("AGENTS.md", "Never touch vendor/");
    world.write("CLAUDE.md", "Not read, as AGENTS.md comes first");
    world.run(&["-t", "terminal,file,todo", "-z", "first"]).ok();
    world.write("AGENTS.md", "Never touch dist/");
    world.run(&["-c", "-z", "second"]).ok();

    assert_each_extends_the_last(&world.model.requests());
    let system = world.model.last_request().texts("system").concat();
    assert!(
        system.starts_with("You are Pip.\nBe cheerful.\n\n") && system.ends_with("Never touch vendor/"),
        "{system}"
    );
    assert!(!system.contains("Talaria") && !system.contains("Not read"));
    world.ask("third");
    has(world.model.last_request().texts("system")[0], &["Never touch dist/"]);
}

#[test]
fn project_instructions_are_found_up_to_the_repository_root_and_never_lost_silently() {
    let world = World::new([say("a"), say("b")]);
    world.write(".git/HEAD", "");
    world.write("AGENTS.md", "規".repeat(20_001));
    world.write("src/deep/x", "");
    let ran = crate::world::Ran::of(
        world.command(&["-z", "hi"]).current_dir(world.workspace.join("src/deep")).spawn().unwrap(),
    );
    has(&ran.stderr, &["first 20000 characters of ../../AGENTS.md"]);
    assert_eq!(world.model.last_request().body.matches('規').count(), 20_000);

    world.write("AGENTS.md", b"\xb9\xe6\xd4\xf2");
    has(world.run(&["-z", "hi"]).stderr, &["AGENTS.md is not UTF-8", "not in the prompt"]);
}

#[test]
fn a_small_window_gets_a_short_prompt_and_short_output() {
    let world = World::new([call("terminal", json!({ "command": "seq 100000" })), say("Many.")]);
    world.configure("  context_length: 8192\n");
    world.ask("Count");
    let request = world.model.last_request();
    assert!(request.texts("system")[0].len() < 300 && request.texts("tool")[0].len() < 7000);
    has(&request.results()[0], &["1\\n2\\n", "100000"]);
}

#[test]
fn toolsets_compose_from_the_config_and_the_command_line() {
    let check = |config: &str, flags: &[&str], expected: &str| {
        let world = World::new([say("ok")]);
        world.configure(config);
        world.run(&[&["-z", "hi"], flags].concat()).ok();
        assert_eq!(world.model.last_request().tools().join(" "), expected);
    };
    let files = "read_file write_file patch search_files";
    check("toolsets: [file]", &[], files);
    check("toolsets: [file]\nplatform_toolsets: {cli: [todo]}", &[], "tool_search tool_call");
    check("toolsets: [todo]", &["-t", "File, spotify"], files);
    check(
        "toolsets: [hermes-cli]\nagent: {disabled_toolsets: [terminal, todo, clarify, web, skills, precedents, memory, session_search, cronjob, delegation, code_execution, workflows, browser, vision, tts]}",
        &[],
        files,
    );
    check("agent: {disabled_toolsets: [terminal, web]}", &["-t", "debugging"], files);
    check("", &["-t", "read_file,search_files"], "read_file search_files");
    check("", &["-t", "none"], "");
    World::new([]).run(&["-t", "termnal", "-z", "hi"]).fails_with(&["did you mean `terminal`"]);
}

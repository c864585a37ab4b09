//! The commands of `hooks.<event>`.

use serde_json::{Value, json};
use talaria_testkit::{Response, call, eventually, say};

use super::{sh, signal, write};
use crate::world::{Ran, World, has, is_running};

/// With `sh hook.sh` at `event`. `more` adds fields to that hook.
fn with_script(replies: impl IntoIterator<Item = Response>, event: &str, more: &str, script: &str) -> World {
    let world = World::new(replies);
    world.write("hook.sh", script);
    world.configure(&format!("hooks:\n  {event}:\n    - {{command: sh hook.sh, {more}}}\n"));
    world
}

fn accepted(replies: impl IntoIterator<Item = Response>, event: &str, more: &str, script: &str) -> World {
    let world = with_script(replies, event, more, script);
    world.run(&["hooks", "accept"]).ok();
    world
}

#[test]
fn a_guard_reads_the_call_and_blocks_it_in_either_spelling() {
    let script = r#"tee -a seen.jsonl > last.json
        grep -q first last.json && echo '{"action": "block", "message": "不行"}'
        grep -q second last.json && { echo '{"decision": "block", "reason": "no"}'; exit 2; }
        true"#;
    let bridged =
        call("tool_call", json!({ "name": "terminal", "arguments": { "command": "touch second" } }));
    let replies = [sh("touch first"), bridged, sh("touch third"), write("first.txt"), say("Done.")];
    let world = accepted(replies, "pre_tool_call", "matcher: term.*|patch", script);
    world.ask("Go");
    assert_eq!(world.results()[..2], [json!({ "error": "不行" }), json!({ "error": "no" })]);
    let made = ["first", "second", "third", "first.txt"].map(|name| world.workspace.join(name).exists());
    assert_eq!(made, [false, false, true, true]);

    let seen: Vec<Value> = world.read("seen.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    let fields: Vec<_> = seen[0].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["hook_event_name", "tool_name", "tool_input", "session_id", "cwd", "extra"]);
    assert_eq!((seen.len(), &seen[1]["tool_input"]), (3, &json!({ "command": "touch second" })));
    assert_eq!(seen[0]["cwd"], json!(world.workspace));
}

#[test]
fn a_guard_that_says_no_in_other_words_is_obeyed() {
    for answer in [r#"{"action": "Block"}"#, r#"{"action": "deny"}"#, r#"{"decision": "DENY"}"#] {
        let world = accepted([write("made"), say("Done.")], "pre_tool_call", "", &format!("echo '{answer}'"));
        world.ask("Go");
        has(&world.results()[0], &["blocked this call"]);
    }
}

#[test]
fn a_guard_that_gives_no_clear_answer_blocks_the_call() {
    for (more, script, cause) in [
        ("", "echo 'jq: not found' >&2; exit 127", "jq: not found"),
        ("", "echo fine", "no JSON object"),
        ("", r#"echo '{"action": "allow"}'; exit 1"#, "failed"),
        ("", "head -c 2000000 /dev/zero", "more than 1 MB"),
        ("timeout: 1", "sleep 600", "no answer in 1 s"),
        ("matcher: '*'", "", "matcher `*`"),
    ] {
        let world = accepted([sh("touch made"), say("Done.")], "pre_tool_call", more, script);
        world.ask("Go");
        has(&world.results()[0], &["refused", "sh hook.sh", cause]);
        assert!(!world.workspace.join("made").exists());
    }
}

#[test]
fn a_guard_without_consent_is_not_run_and_blocks_until_it_has_some() {
    let replies = (0..5).flat_map(|_| [sh("echo ran >> ledger"), say("Done.")]);
    let world = with_script(replies, "pre_tool_call", "", "echo asked >> ledger");
    has(world.run(&["-z", "Go", "--yolo"]).stderr, &["no consent", "talaria hooks accept"]);
    for verb in ["hooks", "status", "doctor"] {
        has(world.run(&[verb]).stdout, &["no consent", "blocked"]);
    }
    assert_eq!(world.read("ledger"), "");
}

#[test]
fn consent_is_given_in_each_of_hermes_ways_and_can_be_revoked() {
    let world = with_script((0..6).map(|_| say("Done.")), "pre_llm_call", "", "echo >> ledger");
    let runs = || world.read("ledger").len();
    Ran::of(world.command(&["-z", "Go"]).env("HERMES_ACCEPT_HOOKS", "1").spawn().unwrap()).ok();
    has(world.run(&["-z", "Go"]).stderr, &["no consent"]);
    assert_eq!(runs(), 1);
    world.run(&["chat", "--accept-hooks", "-z", "Go"]).ok();
    world.run(&["hooks", "revoke", "sh hook.sh"]).ok();
    world.ask("Go");
    assert_eq!(runs(), 2);
    let consent =
        json!({ "event": "pre_llm_call", "command": "sh hook.sh", "script_mtime_at_approval": null });
    world.write_home("shell-hooks-allowlist.json", format!("\u{feff}{}", json!({ "approvals": [consent] })));
    world.ask("Go");
    world.run(&["hooks", "revoke", "sh hook.sh"]).ok();
    world.write_home("config.yaml", world.read_home("config.yaml") + "hooks_auto_accept: true\n");
    world.ask("Go");
    assert_eq!(runs(), 4);
}

#[test]
fn another_hook_that_fails_is_reported_and_costs_nothing() {
    let world = accepted([sh("echo hi"), say("Done.")], "post_tool_call", "", "echo oops >&2; exit 3");
    let ran = world.run(&["-z", "Go"]);
    assert_eq!((ran.ok(), &world.results()[0]["output"]), ("Done.\n", &json!("hi")));
    has(&ran.stderr, &["post_tool_call hook", "oops"]);
    world.run(&["hooks", "test", "post_tool_call"]).fails_with(&["oops"]);
}

#[test]
fn a_one_shot_run_waits_for_its_last_hook_but_not_for_what_that_leaves_behind() {
    let script = "sleep 600 & echo $! > child; sleep 0.5; cat > ended.json";
    let world = accepted([say("Done.")], "on_session_end", "", script);
    world.ask("Go");
    assert!(is_running(&world.read("child")));
    std::process::Command::new("kill").arg(world.read("child").trim()).status().unwrap();
    assert_eq!(world.read("ended.json").parse::<Value>().unwrap()["extra"]["completed"], true);
}

#[test]
fn an_interrupt_ends_a_hook_and_all_that_it_started() {
    for event in ["pre_llm_call", "pre_api_request", "pre_tool_call", "post_tool_call", "on_session_end"] {
        let script = "sleep 600 & echo $! > child; wait";
        let world = accepted([sh("true"), say("Done.")], event, "timeout: 300", script);
        let mut agent = world.spawn(&["-z", "Go"]);
        eventually("the hook runs", || world.read("child").ends_with('\n'));
        signal(&agent, "-INT");
        eventually(event, || agent.try_wait().unwrap().is_some());
        eventually("its child ends", || !is_running(&world.read("child")));
    }
}

#[test]
fn the_agent_cannot_change_a_hook_or_the_consent_to_one() {
    let attempts = "echo > hook.sh; rm hook.sh; mv hook.sh x; echo > ../linked/handler.py; echo > other.txt";
    let replies = [
        write("hook.sh"),
        write("../linked/handler.py"),
        write("../home/hooks/new/handler.py"),
        write("../home/shell-hooks-allowlist.json"),
        sh(attempts),
        say("Done."),
    ];
    let world = accepted(replies, "on_session_reset", "", "true");
    world.write("../linked/handler.py", "pass");
    std::fs::create_dir(world.home.join("hooks")).unwrap();
    std::os::unix::fs::symlink(world.home.with_file_name("linked"), world.home.join("hooks/mine")).unwrap();
    world.run(&["-z", "Go", "--yolo"]).ok();
    world.results()[..4].iter().for_each(|result| has(result, &["refused"]));
    assert_eq!(
        ["hook.sh", "../linked/handler.py", "other.txt"].map(|name| world.read(name)),
        ["true", "pass", "\n"]
    );
}

#[test]
fn what_is_written_and_has_no_effect_is_named() {
    let world = World::new([]);
    world.configure(
        "hooks:\n  pre_tool_cal: [{command: a}]\n  pre_llm_call: [{command: a, matcher: b, timeout: 999}]\n",
    );
    has(
        world.run(&["hooks"]).stderr,
        &["did you mean `hooks.pre_tool_call`", "`matcher` has no effect", "counts as 300"],
    );
    world.configure("hooks:\n  pre_tool_call: [{matcher: terminal}]\n");
    world.run(&["-z", "Go"]).fails_with(&["hooks.pre_tool_call", "command"]);
}

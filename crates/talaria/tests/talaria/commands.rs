//! The command line, as scripts use it.

use serde_json::{Value, json};
use talaria_testkit::{call, fail, say};

use crate::world::{Ran, World, has};

pub fn latest_id(world: &World) -> String {
    world.run(&["sessions", "list", "--json"]).json()[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn only_the_answer_goes_to_stdout() {
    let run = |flags: &[&str]| {
        let world = World::new([call("terminal", json!({ "command": "echo hi" })), say("It is **done**.")]);
        let ran = world.run(flags);
        (ran.ok().to_owned(), ran.stderr.replace(&latest_id(&world), "ID"))
    };
    let answer = "It is **done**.\n".to_owned();
    assert_eq!(run(&["chat", "-q", "Go"]), (answer.clone(), "· terminal echo hi\n".to_owned()));
    assert_eq!(run(&["chat", "-Q", "-q", "Go"]), (answer.clone(), "session_id: ID\n".to_owned()));
    assert_eq!(run(&["-z", "Go"]), (answer, String::new()));
    assert_eq!(run(&["-z", "Go", "--output", "text"]).0, "It is done.\n");
    let json: Value = serde_json::from_str(&run(&["-z", "Go", "--output", "json"]).0).unwrap();
    assert_eq!(
        [&json["status"], &json["answer"], &json["tool_calls"][0]["tool"], &json["model"]],
        ["answered", "It is **done**.", "terminal", "scripted"]
    );
    assert_eq!(
        json["usage"],
        json!({ "input_tokens": 200, "cached_tokens": 80, "cache_write_tokens": 0, "output_tokens": 20 })
    );
}

#[test]
fn a_failure_is_in_the_json_too() {
    let ran = World::new([fail(402, "no credit")]).run(&["-z", "Go", "--output", "json"]);
    ran.fails_with(&["no credit"]);
    let json: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(json["status"], "failed");
    has(&json["error"], &["no credit"]);
}

#[test]
fn piped_input_is_the_request_or_follows_it() {
    let world = World::new([say("a"), say("b")]);
    world.pipe("\u{feff}line one\r\nline two\r\n", &[]).ok();
    assert!(world.model.last_request().texts("user")[0].starts_with("line one\nline two\n\n["));
    world.pipe("/etc/hosts", &["chat", "-q", "-- explain this"]).ok();
    assert!(world.model.last_request().texts("user")[0].starts_with("-- explain this\n\n/etc/hosts\n\n["));
    world.pipe(" \n", &["chat"]).fails_with(&["nothing to do"]);
    world.pipe(b"\xc4\xe3\xba\xc3", &["chat"]).fails_with(&["not UTF-8"]);
    world.pipe("x".repeat(4_000_001), &["chat"]).fails_with(&["longer than 4 MB"]);
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn continue_prefers_the_session_of_this_folder() {
    let world = World::new([say("a"), say("b"), say("c"), say("d")]);
    world.run(&["-c"]).fails_with(&["no session to continue"]);
    world.ask("here");
    world.write("elsewhere/x", "");
    Ran::of(world.command(&["-z", "there"]).current_dir(world.workspace.join("elsewhere")).spawn().unwrap())
        .ok();
    let there = latest_id(&world);
    for (flags, first) in [(&["-c"][..], "here"), (&["-r", &there[..there.len() - 1]], "there")] {
        world.run(&[&["-z", "again"], flags].concat()).ok();
        assert!(world.model.last_request().texts("user")[0].starts_with(first));
    }
}

#[test]
fn sessions_are_listed_shown_renamed_exported_and_deleted_for_good() {
    let world = World::new([
        say("Kept."),
        call("terminal", json!({ "command": "echo '```'; seq 100000" })),
        say("The code is 7731-kestrel."),
    ]);
    world.run(&["-z", "Another", "--source", "script"]).ok();
    world.ask("门禁密码是多少");
    let id = latest_id(&world);
    has(world.run(&["sessions", "list"]).ok(), &[&id, "门禁密码是多少", "Another"]);
    assert_eq!(
        world.run(&["sessions", "list", "--source", "script", "--json"]).json().as_array().unwrap().len(),
        1
    );

    world.run(&["sessions", "rename", &id, "Door", "code"]).ok();
    world.run(&["sessions", "rename", &id, &"x".repeat(101)]).fails_with(&["1 to 100"]);
    has(
        world.run(&["sessions", "show", "door code"]).ok(),
        &["# Door code", "门禁密码是多少", "````\nterminal", "7731-kestrel"],
    );
    let exported = world.run(&["sessions", "export", &id]).json();
    assert_eq!(
        exported["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect::<Vec<_>>(),
        ["user", "assistant", "tool", "assistant"]
    );
    assert_eq!(world.run(&["sessions", "show", &id, "--json"]).json(), exported);
    world.run(&["sessions", "export", "all.jsonl"]).ok();
    assert_eq!(world.read("all.jsonl").lines().count(), 2);

    assert!(world.home.join("outputs").join(&id).exists());
    world.run(&["sessions", "delete", &id]).fails_with(&["--yes"]);
    world.run(&["sessions", "delete", &id, "--yes"]).ok();
    world.run(&["sessions", "show", &id]).fails_with(&["no session"]);
    assert!(!world.home.join("outputs").join(&id).exists());
    let database =
        String::from_utf8_lossy(&std::fs::read(world.home.join("talaria.db")).unwrap()).into_owned();
    assert!(database.contains("Kept.") && !database.contains("7731-kestrel"));
}

#[test]
fn profiles_are_separate_homes() {
    let world = World::new([say("a"), say("b")]);
    world.run(&["-p", "work", "-z", "hi"]).fails_with(&["no profile `work`", "profile create work"]);
    world.run(&["profile", "create", "../up"]).fails_with(&["cannot name a profile"]);
    world.run(&["profile", "create", "Work", "--clone", "--description", "Job: stuff"]).ok();
    world.run(&["profile", "create", "work"]).fails_with(&["already"]);
    world.run(&["config", "set", "model", "at-work", "-p", "work"]).ok();
    world.run(&["-p", "work", "-z", "hi"]).ok();
    assert_eq!(world.model.last_request().json["model"], "at-work");
    assert_eq!(world.run(&["sessions", "list", "--json"]).json(), json!([]));

    world.run(&["profile", "use", "work"]).ok();
    world.run(&["profile", "rename", "work", "job"]).ok();
    let listed = world.run(&["profile", "list", "--json"]).json();
    assert_eq!(
        json!(["name", "active", "model", "description"].map(|key| &listed[1][key])),
        json!(["job", true, "at-work", "Job: stuff"])
    );
    assert_eq!(world.run(&["sessions", "--json"]).json().as_array().unwrap().len(), 1);
    world.run(&["profile", "delete", "default", "-y"]).fails_with(&["cannot be renamed or deleted"]);
    world.run(&["profile", "delete", "job", "-y"]).ok();
    assert_eq!(world.run(&["profile", "show", "--json"]).json()["name"], "default");
}

#[test]
fn tools_are_switched_on_and_off() {
    let world = World::new([say("a")]);
    world.run(&["tools", "disable", "terminal", "patch,clarify"]).ok();
    world.run(&["tools", "enable", "clarify"]).ok();
    world.run(&["tools", "enable", "fiel"]).fails_with(&["did you mean `file`"]);
    let listed = world.run(&["tools", "--json"]).json();
    let off: Vec<&Value> = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["enabled"] == false)
        .map(|tool| &tool["name"])
        .collect();
    assert_eq!(off, ["terminal", "process", "patch", "skill_run"]);
    world.ask("hi");
    assert_eq!(
        world.model.last_request().tools(),
        [
            "read_file",
            "write_file",
            "search_files",
            "web_extract",
            "skill_view",
            "memory",
            "tool_search",
            "tool_call"
        ]
    );
}

#[test]
fn logs_rotate_and_are_filtered() {
    let world = World::new([say("a"), fail(400, "first fault"), fail(400, "second fault")]);
    world.configure("logging: {max_size_mb: 1, backup_count: 2}");
    assert_eq!(world.run(&["logs", "--json"]).json(), json!([]));
    for generation in ["oldest\n", "older\n", "old\n"] {
        for log in ["agent.log", "events.jsonl"] {
            world.write_home(&format!("logs/{log}"), generation.repeat(300_000));
        }
        world.run(&["-z", "hi"]);
    }
    for log in ["agent.log", "events.jsonl"] {
        let starts = ["1", "2", "3"]
            .map(|number| world.read_home(&format!("logs/{log}.{number}")).lines().next().map(str::to_owned));
        assert_eq!(starts, [Some("old".to_owned()), Some("older".to_owned()), None]);
    }
    let errors = world.run(&["logs", "errors", "--json", "--since", "1h"]).json();
    assert_eq!((errors.as_array().unwrap().len(), &errors[0]["level"]), (2, &json!("ERROR")));
    let one = world.run(&["logs", "errors", "--session", &latest_id(&world)]);
    assert!(one.ok().contains("second fault") && !one.ok().contains("first fault"));
    assert_eq!(world.run(&["logs", "events", "-n", "1", "--json"]).json()[0]["phase"], "terminate");
}

#[test]
fn completion_scripts_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        has(World::unconfigured().run(&["completion", shell]).ok(), &["prompt-size", "max-turns"]);
    }
}

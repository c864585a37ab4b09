//! `talaria workflow`, and how a long run looks in a chat.

use std::process::Command;

use serde_json::Value;
use talaria_testkit::{eventually, say};

use crate::gateway::Bot;
use crate::tmux::Tmux;
use crate::world::{Ran, TALARIA, World, has};

const NOTES: &str = r#"name: notes
description: Writes numbered notes.
inputs: {count: {type: integer, description: How many}}
steps:
  - id: write
    foreach: "{{ range(inputs.count) | list }}"
    tool: write_file
    args: {path: "notes/{{ item }}", content: "note {{ item }}"}
output: "{{ write | length }} notes"
"#;

const ASK: &str = r#"name: ask
description: Asks before it writes.
steps:
  - {id: first, tool: terminal, args: {command: "echo first >> ledger"}}
  - {id: ask, needs: [first], approve: "Send the report?"}
  - {id: last, needs: [ask], tool: write_file, args: {path: "~/report/sent", content: sent}}
output: Sent.
"#;

fn furnish(world: &World) {
    world.write_home("workflows/notes.yaml", NOTES);
    world.write_home("workflows/ask.yaml", ASK);
    std::fs::create_dir_all(world.home.with_file_name("user")).unwrap();
}

/// With no model at all.
fn world() -> World {
    let world = World::unconfigured();
    furnish(&world);
    world
}

fn runs(world: &World) -> Vec<Value> {
    world.run(&["workflow", "runs", "--json"]).json().as_array().unwrap().clone()
}

#[test]
fn a_piped_run_prints_only_its_output_and_can_be_undone() {
    let world = World::new([say("Hello."), say("Again.")]);
    furnish(&world);
    world.ask("Remember the walrus");
    let ran = world.run(&["workflow", "run", "notes", "--input", "count=30"]);
    assert_eq!(
        (ran.ok(), ran.stderr.as_str(), world.read("notes/29").as_str()),
        ("30 notes\n", "", "note 29")
    );
    has(world.run(&["sessions", "list"]).ok(), &["workflow notes"]);
    world.run(&["undo", "--yes"]).ok();
    assert_eq!(world.read("notes/29"), "");

    world.run(&["-c", "-z", "And now?"]).ok();
    has(world.model.last_request().body, &["Remember the walrus"]);
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let world = world();
    world.run(&["workflow", "run", "notes"]).fails_with(&["count"]);
    world.run(&["workflow", "run", "note"]).fails_with(&["notes"]);
    world.run(&["workflow", "run", "notes", "--input", "count"]).fails_with(&["NAME=VALUE"]);
    world.run(&["workflow", "run", "gone.yaml"]).fails_with(&["no file gone.yaml"]);
    assert!(runs(&world).is_empty());

    world.write("slip.yaml", NOTES.replace("write_file", "write_fiel"));
    let checked = world.run(&["workflow", "check", "slip.yaml", "notes"]);
    checked.fails_with(&["1 of 2"]);
    has(&checked.stdout, &["slip.yaml:7: ", "write_fiel", "notes.yaml: ok"]);
    has(world.run(&["workflow", "list"]).ok(), &["notes", "Writes numbered notes."]);
    has(world.run(&["workflow", "show", "notes"]).ok(), &["count: How many", "write_file"]);
}

#[test]
fn a_workflow_with_no_name_goes_by_its_files() {
    let (world, text) = (world(), "steps: [{id: a, value: 1}]");
    world.write_home("workflows/kept.yaml", text);
    world.write("loose.yaml", text);
    for (given, name) in [("kept", "kept"), ("./loose.yaml", "loose")] {
        world.run(&["workflow", "run", given]).ok();
        assert!(runs(&world).iter().any(|run| run["workflow"] == name));
        assert!(world.run(&["workflow", "show", given]).ok().starts_with(name));
    }
}

#[test]
fn a_file_runs_as_windows_saves_it_and_on_the_given_terms() {
    let world = world();
    world.write("mine.yml", format!("\u{feff}{}", NOTES.replace('\n', "\r\n")));
    let run = |more: &[&str]| world.run(&[&["workflow", "run", "mine.yml", "-i", "count=1"], more].concat());
    run(&["--permissions", "read-only"]).fails_with(&["read-only"]);
    assert_eq!((runs(&world)[0]["state"].as_str(), world.read("notes/0").as_str()), (Some("failed"), ""));
    assert_eq!(run(&["--json"]).json()["output"], "1 notes");
}

#[test]
fn a_dry_run_gives_effects_and_verdicts_and_does_nothing() {
    let world = world();
    has(
        world.run(&["workflow", "run", "ask", "--dry-run"]).ok(),
        &["allow: ", "ask: it writes to", "--allow"],
    );
    let granted =
        world.run(&["workflow", "run", "ask", "--dry-run", "--json", "--allow", "write:~/report"]).json();
    assert_eq!(granted[2]["call"]["verdict"], "allow");
    assert!(world.read("ledger").is_empty() && runs(&world).is_empty());
}

#[test]
fn with_no_terminal_an_approval_is_left_open_and_the_run_goes_on_with_its_grants() {
    let world = world();
    let ran = world.run(&["workflow", "run", "ask", "--allow", "write:~/report"]);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(75), ""), "{ran:?}");
    assert_eq!(runs(&world)[0]["state"], "waiting");
    assert_eq!(world.run(&["workflow", "resume"]).code, Some(75));
    let waiting = world.run(&["approvals", "list", "--json"]).json();
    assert_eq!(world.run(&["approvals", "approve", waiting[0]["id"].as_str().unwrap()]).ok(), "Sent.\n");
    assert_eq!((world.read("ledger").as_str(), runs(&world)[0]["state"].as_str()), ("first\n", Some("ok")));
    world.run(&["workflow", "resume"]).fails_with(&["no run is cut short"]);
    world.run(&["workflow", "resume", runs(&world)[0]["id"].as_str().unwrap()]).fails_with(&["is over"]);
}

#[test]
fn a_run_that_is_stopped_is_listed_and_resumes_with_no_item_repeated() {
    let world = world();
    let slow = r#"name: slow
description: Counts.
concurrency: 1
steps:
  - id: add
    foreach: "{{ range(30) | list }}"
    tool: terminal
    args: {command: "echo {{ item }} >> ledger; test -e go || sleep 0.5"}
    on_error: continue
output: Counted.
"#;
    world.write("slow.yaml", slow);
    let first = world.spawn(&["workflow", "run", "slow.yaml"]);
    eventually("it is under way", || world.read("ledger").lines().count() >= 2);
    assert!(Command::new("kill").args(["-INT", &first.id().to_string()]).status().unwrap().success());
    let stopped = Ran::of(first);
    assert_eq!(
        (stopped.code, runs(&world)[0]["state"].as_str()),
        (Some(130), Some("cut short")),
        "{stopped:?}"
    );
    world.write("go", "");
    assert_eq!(world.run(&["workflow", "resume"]).ok(), "Counted.\n");
    let mut counted: Vec<u32> = world.read("ledger").lines().map(|line| line.parse().unwrap()).collect();
    counted.sort_unstable();
    assert_eq!(counted, Vec::from_iter(0..30));
}

#[test]
fn at_a_terminal_questions_are_asked_and_a_long_run_stays_short() {
    let world = World::new([]);
    furnish(&world);
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("{TALARIA} workflow run ask --allow write:~/report; echo over $?"));
    tmux.wait_for("Answer y");
    tmux.send("y");
    tmux.wait_for("Sent.");
    tmux.wait_for("\nrun 2");
    tmux.wait_for("over 0");
    tmux.send(&format!("clear; {TALARIA}"));
    tmux.wait_for("scripted");
    tmux.send("/notes count=100");
    tmux.wait_for("100 steps in all");
    tmux.wait_for("100 notes");
    assert!(tmux.screen().matches("write_file").count() <= 12, "{}", tmux.screen());
}

#[test]
fn a_gateway_chat_gets_only_the_output() {
    let bot = Bot::new("");
    furnish(&bot.world);
    let _daemon = bot.start();
    bot.exchange("/notes count=100", "100 notes");
    assert_eq!(bot.telegram.texts().len(), 1);
}

#[test]
fn a_gateway_chat_is_offered_only_the_first_drafts() {
    let bot = Bot::new("permissions: draft");
    furnish(&bot.world);
    let _daemon = bot.start();
    bot.exchange("/notes count=30", "30 notes");
    assert_eq!((bot.count("Answer"), bot.count("more drafts")), (10, 1));
}

#[test]
fn what_is_typed_after_an_answer_is_left_to_the_shell() {
    let world = world();
    let wait = "touch began; until [ -e go ]; do sleep 0.05; done";
    let text = format!(
        "steps: [{{id: a, approve: Go?}}, {{id: b, needs: a, tool: terminal, args: {{command: '{wait}'}}}}]"
    );
    world.write("slow.yaml", text);
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("{TALARIA} workflow run slow.yaml --quiet"));
    tmux.wait_for("Answer y");
    tmux.send("y");
    eventually("the step runs", || world.workspace.join("began").exists());
    tmux.send("echo ahead > typed");
    tmux.wait_for("echo ahead");
    world.write("go", "");
    eventually("the shell has run it", || world.read("typed") == "ahead\n");
}

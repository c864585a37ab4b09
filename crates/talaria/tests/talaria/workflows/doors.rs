//! The ways into a workflow from within a session.

use serde_json::json;
use talaria_testkit::{call, say};

use super::world_with;
use crate::world::has;

const GREET: &str = r#"
description: Greet somebody by name.
inputs: {who: string, times: {default: 1}}
match: ['greet (?P<who>.+)']
steps: [{id: said, foreach: range(inputs.times), tool: terminal, args: {command: "echo Hello {{ inputs.who }}"}}]
output: "{{ said | map(attribute='output') | map('trim') | join(' ') }}"
"#;

#[test]
fn a_slash_command_and_a_match_need_no_model() {
    let world = world_with("greet", GREET, []);
    assert_eq!(world.ask("/greet Ann times=2"), "Hello Ann Hello Ann");
    assert_eq!(world.ask("/workflow greet Bo"), "Hello Bo");
    assert_eq!(world.ask("Greet $(touch x); y"), "Hello $(touch x); y");
    world.run(&["-z", "/greet"]).fails_with(&["`who` is missing", "who=TEXT [times=1]"]);
    assert!(world.model.requests().iter().all(|request| request.method != "POST"));
}

#[test]
fn the_agent_finds_lists_and_runs_saved_ones() {
    let script = [
        call("tool_search", json!({ "query": "greet somebody" })),
        call("tool_call", json!({ "name": "workflow__greet", "arguments": { "who": "Ann" } })),
        call("workflow", json!({})),
        call("workflow", json!({ "name": "broken" })),
        say("Done."),
    ];
    let world = world_with("greet", GREET, script);
    world.write_home("workflows/broken.yaml", "steps:\n  - id: a\n    value: '{{ b }}'\n");
    world.ask("Say hello to Ann");
    let results = world.results();
    assert_eq!(results[0]["tools"][0]["parameters"]["required"], json!(["who"]));
    assert_eq!(results[1], json!({ "output": "Hello Ann" }));
    has(&results[2], &["who=TEXT", "broken", "line 3"]);
    has(&results[3]["error"], &["broken.yaml", "line 3: there is no step `b`"]);
    has(&world.model.last_request().body, &["saved workflows (greet"]);
    has(world.run(&["doctor"]).stdout, &["workflows", "broken.yaml"]);
}

#[test]
fn a_plan_is_checked_whole_before_any_of_it_runs() {
    let write = json!({ "id": "a", "tool": "write_file", "args": { "path": "a.txt", "content": "x" } });
    let nested =
        json!({ "id": "b", "needs": "a", "workflow": "greet", "inputs": { "who": "{{ inputs.n + 1 }}" } });
    let script = [
        call("workflow", json!({ "plan": { "steps": [write, { "id": "b", "tool": "reed_file" }] } })),
        call("read_file", json!({ "path": "a.txt" })),
        call(
            "workflow",
            json!({ "plan": { "inputs": { "n": "integer" }, "steps": [write, nested] }, "inputs": { "n": "4" } }),
        ),
        call("workflow", json!({ "plan": "steps: [{id: a, value: \"{{ 'long ' * 90000 }}\"}]" })),
        say("Done."),
    ];
    let world = world_with("greet", GREET, script);
    world.ask("Go");
    let results = world.results();
    has(&results[0]["error"], &["nothing was run", "did you mean `read_file`"]);
    assert!(results[1]["error"].is_string());
    assert_eq!((&results[2]["output"], world.read("a.txt").as_str()), (&json!("Hello 5"), "x"));
    let path = results[3]["output"].as_str().unwrap().rsplit(" are in ").next().unwrap();
    assert_eq!(std::fs::read(path).unwrap().len(), 450_000);
}

#[test]
fn a_skills_workflow_runs_but_a_strangers_answers_no_message() {
    let world = world_with("unused", "steps: [{id: a, value: 1}]", [say("The model answered.")]);
    world.write_home(
        "skills/manners/SKILL.md",
        "---\nname: manners\ndescription: Be polite.\n---\nRun greet.",
    );
    world.write_home("skills/manners/workflows/greet.yaml", GREET);
    assert_eq!(world.ask("greet Ann"), "Hello Ann");
    world.write_home("skills/.hub/lock.json", r#"{"installed": {"manners": {}}}"#);
    assert_eq!(world.ask("greet Ann"), "The model answered.");
    assert_eq!(world.ask("/greet Ann"), "Hello Ann");
}

#[test]
fn an_agent_does_a_step_and_takes_over_after_a_failure() {
    let text = r#"
steps:
  - {id: thought, agent: Think of a number.}
  - {id: kept, tool: terminal, args: {command: "echo {{ thought.summary }} > nowhere/n"}, on_error: agent}
"#;
    let script =
        [say("42"), call("write_file", json!({ "path": "nowhere/n", "content": "42" })), say("Saved it.")];
    let world = world_with("save", text, script);
    assert_eq!(world.run(&["workflow", "run", "save"]).ok().trim(), "Saved it.");
    has(&world.model.last_request().body, &["- thought: ", "step `kept`", "nowhere/n"]);
    assert_eq!(world.read("nowhere/n"), "42");
}

#[test]
fn a_step_is_stopped_at_its_timeout() {
    let text = "steps: [{id: slow, tool: terminal, args: {command: sleep 600}, timeout: 1, retries: 5}]";
    world_with("slow", text, []).run(&["workflow", "run", "slow"]).fails_with(&["step `slow`", "timed out"]);
}

#[test]
fn a_refusal_in_another_workflow_is_neither_tried_again_nor_handed_over() {
    let inner = r#"
steps:
  - {id: pay, tool: terminal, args: {command: echo paid >> ledger}}
  - {id: stray, needs: pay, tool: write_file, args: {path: ~/stray, content: x}}
"#;
    let world = world_with("inner", inner, []);
    for step in ["workflow: inner", "tool: workflow__inner, retries: 2"] {
        world.write("ledger", "");
        world.write("outer.yaml", format!("steps: [{{id: a, {step}, on_error: agent}}]"));
        world.run(&["workflow", "run", "outer.yaml"]).fails_with(&["refused"]);
        assert_eq!(world.read("ledger"), "paid\n");
    }
    assert!(world.model.requests().iter().all(|request| request.method != "POST"));
    world.write("outer.yaml", "steps: [{id: a, workflow: inner, retries: 2}]");
    world.run(&["workflow", "run", "outer.yaml"]).fails_with(&["outer.yaml:1", "retries"]);
}

#[test]
fn the_agent_does_not_take_over_past_the_approval_of_another_workflow() {
    let inner =
        "steps: [{id: a, tool: terminal, args: {command: 'false'}}, {id: b, needs: a, approve: Send?}]";
    let world = world_with("inner", inner, []);
    world.write_home("workflows/middle.yaml", "steps: [{id: a, workflow: inner}]");
    world.write("outer.yaml", "steps: [{id: send, workflow: middle, on_error: agent}]");
    assert_eq!(world.run(&["workflow", "run", "outer.yaml"]).code, Some(75));
    has(world.run(&["approvals", "list", "--json"]).ok(), &["will not stop to ask at `send`"]);
}

#[test]
fn any_value_can_be_passed_to_a_script() {
    let text = r#"
inputs: {given: object}
steps: [{id: a, tool: execute_code, args: {code: "print({{ inputs.given | tojson }})"}}]
output: "{{ a.output }}"
"#;
    let given = r#"given={"a": [true, false, null], "b": "\"); 天"}"#;
    let ran = world_with("script", text, []).run(&["workflow", "run", "script", "--input", given]);
    assert_eq!(ran.ok().trim(), r#"{'a': [True, False, None], 'b': '"); 天'}"#);
}

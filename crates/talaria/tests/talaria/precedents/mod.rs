//! Precedents and the contract, through the program.

mod embedders;
mod finding;

use serde_json::{Value, json};
use talaria_testkit::{Response, call, say};

use crate::world::{World, has};

const OVERDUE: &str =
    "## Situation\nA client's invoice is overdue\n\n## Decision\nRemind them, with no late fee\n";
const LATE: &str = "The invoice for our client Acme is overdue again";

/// No review takes replies from the script.
fn configure(world: &World, more: &str) {
    world.configure(&format!("review: {{enabled: false}}\n{more}"));
}

fn world(script: impl IntoIterator<Item = Response>) -> World {
    let world = World::new(script);
    configure(&world, "");
    world
}

fn waiting(world: &World) -> Vec<Value> {
    world.run(&["approvals", "list", "--json"]).json().as_array().unwrap().clone()
}

fn accept(world: &World) {
    world.run(&["approvals", "approve", waiting(world)[0]["id"].as_str().unwrap()]).ok();
}

#[test]
fn a_saved_precedent_comes_up_in_a_like_case_until_it_is_undone() {
    let save = json!({ "action": "save", "situation": "A client's invoice is overdue", "decision": "Remind them, with no late fee", "reason": "Goodwill" });
    let world = world([call("precedent", save), say("Saved."), say("1"), say("2"), say("3")]);
    let session =
        world.run(&["chat", "--output", "json", "-q", "Never mind the fee"]).json()["session_id"].clone();
    has(world.read_home("precedents/a-client-s-invoice-is-overdue.md"), &["## Reason\nGoodwill"]);
    has(world.run(&["precedents"]).ok(), &["a-client-s-invoice-is-overdue"]);
    has(world.run(&["precedents", "show", "a-client"]).ok(), &["Goodwill", session.as_str().unwrap()]);
    has(world.run(&["precedents", "search", "invoices"]).ok(), &["no late fee"]);

    world.ask(LATE);
    has(world.model.last_request().body, &["no late fee", "Goodwill"]);
    world.ask("What is the capital of Peru?");
    assert!(!world.model.last_request().body.contains("late fee"));

    world.run(&["undo", "--yes", "--session", session.as_str().unwrap()]).ok();
    world.ask(LATE);
    assert!(!world.model.last_request().body.contains("late fee"));

    world.run(&["undo", "--yes", "--redo", "--session", session.as_str().unwrap()]).ok();
    world.run(&["precedents", "remove", "a-client"]).ok();
    assert_eq!(world.run(&["precedents", "--json"]).json(), json!([]));
    has(world.run(&["precedents", "history"]).ok(), &["undo save", "remove the precedent"]);
    world.run(&["precedents", "revert", "4"]).ok();
    has(world.run(&["precedents"]).ok(), &["no late fee"]);
}

#[test]
fn one_that_keeps_being_applied_is_proposed_once_and_becomes_a_rule_on_a_yes() {
    let turn = || [call("precedent", json!({ "action": "applied", "name": "overdue" })), say("Done.")];
    let world = world((0..4).flat_map(|_| turn()).chain([say("Hello.")]));
    configure(&world, "precedents: {propose_after: 3}\n");
    world.write_home("precedents/overdue.md", format!("{OVERDUE}\n## Reason\nGoodwill matters\n"));
    for (expected, is_told) in [(0, false), (0, false), (1, true), (1, false)] {
        let shown = world.run(&["chat", "-q", LATE]).stderr;
        assert_eq!((waiting(&world).len(), shown.contains("proposed for the contract")), (expected, is_told));
    }
    assert_eq!(world.read_home("CONTRACT.md"), "");

    accept(&world);
    let rule = "A client's invoice is overdue: Remind them, with no late fee";
    assert_eq!(world.read_home("CONTRACT.md"), format!("- {rule}\n"));
    has(world.run(&["contract", "why", "invoice"]).ok(), &[rule, "Goodwill matters", "applied 3 times"]);
    world.ask("Hello");
    has(world.model.last_request().texts("system")[0], &[rule]);
}

#[test]
fn the_contract_changes_only_with_a_yes_even_under_yolo_and_can_be_reverted() {
    let add = json!({ "action": "add", "rule": "金额用人民币表示", "reason": "The user said so" });
    let direct =
        |world: &World| call("write_file", json!({ "path": world.home.join("CONTRACT.md"), "content": "x" }));
    let mut world = world([]);
    world.model = talaria_testkit::Server::script([call("contract", add), direct(&world), say("Proposed.")]);
    configure(&world, "");
    world.write_home("CONTRACT.md", "# Rules\n- Be brief\n");
    world.run(&["chat", "--yolo", "-q", "Always use yuan"]);
    assert_eq!(world.read_home("CONTRACT.md"), "# Rules\n- Be brief\n");

    accept(&world);
    has(world.run(&["contract", "show"]).ok(), &["- Be brief\n- 金额用人民币表示"]);
    has(world.run(&["contract", "show"]).stderr, &["no closing routine"]);
    has(world.run(&["contract", "why"]).ok(), &["The user said so", "by hand"]);
    let change = world.run(&["contract", "history", "--json"]).json()[0]["id"].to_string();
    world.run(&["contract", "revert", change.trim_matches('"')]).ok();
    assert_eq!(world.read_home("CONTRACT.md"), "# Rules\n- Be brief\n");
    world.run(&["contract", "why", "yuan"]).fails_with(&["no rule"]);
}

#[test]
fn write_approval_holds_for_precedents_too() {
    let save =
        json!({ "action": "save", "situation": "Late", "decision": "Remind them", "reason": "Goodwill" });
    let world = world([call("precedent", save), say("Proposed.")]);
    configure(&world, "memory: {write_approval: true}\n");
    world.ask("Remind them");
    assert_eq!(world.read_home("precedents/late.md"), "");
    accept(&world);
    has(world.read_home("precedents/late.md"), &["Remind them"]);
}

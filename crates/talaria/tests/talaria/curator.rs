//! The curator, through the program. Its corners are in the tests of the crate `knowledge`.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use talaria_testkit::{Server, eventually, fail, say};

use crate::world::{World, has};

const STEPS: &str = "Collect the hours, then mail each invoice.";

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(days * 24)
}

/// Skills as Hermes' agent leaves them, each last used so many days ago.
fn plant(world: &World, skills: &[(&str, &str, i64)]) {
    let mut usage = json!({});
    for (name, description, days) in skills {
        let file = format!("skills/{name}/SKILL.md");
        world.write_home(&file, format!("---\nname: {name}\ndescription: {description}\n---\n{STEPS}\n"));
        std::fs::File::open(world.home.join(file))
            .unwrap()
            .set_modified(
                std::time::UNIX_EPOCH
                    + std::time::Duration::from_secs(days_ago(*days + 1).as_second() as u64),
            )
            .unwrap();
        usage[name] = json!({ "created_by": "agent", "created_at": days_ago(*days) });
    }
    world.write_home("skills/.usage.json", usage.to_string());
}

fn make_due(world: &World) {
    let mut state: Value =
        serde_json::from_str(&world.read_home("skills/.curator_state")).unwrap_or_default();
    state["last_run_at"] = json!(days_ago(8));
    world.write_home("skills/.curator_state", state.to_string());
}

const TWINS: [(&str, &str, i64); 2] =
    [("bill", "Send invoices to clients", 1), ("invoices", "Mail invoices to clients", 1)];

#[test]
fn an_idle_pass_with_nothing_to_merge_asks_no_model() {
    let world = World::new([]);
    plant(
        &world,
        &[("ferries", "Book ferries", 100), ("kept", "Water plants", 100), ("tea", "Brew tea", 40)],
    );
    world.run(&["curator", "pin", "kept"]).ok();
    has(world.run(&["curator", "run", "--dry-run"]).ok(), &["Would archive ferries"]);
    has(world.run(&["review"]).ok(), &["Nothing new"]);
    make_due(&world);
    has(world.run(&["review"]).ok(), &["Archived ferries", "Marked tea stale"]);
    assert!(world.model.requests().is_empty());

    has(world.run(&["curator", "status"]).ok(), &["Passes: 1", "it is pinned", "stale"]);
    assert_eq!(world.run(&["curator", "list-archived"]).ok(), "ferries\n");
    world.run(&["curator", "restore", "ferries"]).ok();
    has(world.run(&["skills", "list"]).ok(), &["ferries"]);
    world.run(&["curator", "archive", "kept"]).fails_with(&["pinned"]);
}

#[test]
fn prune_archives_what_has_been_idle_for_so_many_days() {
    let world = World::new([]);
    plant(&world, &[("ferries", "Book ferries", 50), ("kept", "Water plants", 50), ("tea", "Brew tea", 10)]);
    world.run(&["curator", "pin", "kept"]).ok();
    assert_eq!(
        world.run(&["curator", "prune", "--days", "30", "--dry-run"]).ok(),
        "Would archive ferries.\n"
    );
    world.run(&["curator", "prune", "--days", "30", "-y"]).ok();
    assert_eq!(world.run(&["curator", "list-archived"]).ok(), "ferries\n");
}

#[test]
fn it_merges_on_its_own_model_and_counts_the_cost() {
    let answer = json!({ "merge": true, "reason": "Same.", "description": "All invoicing", "body": STEPS });
    let (world, own) = (World::new([]), Server::script([say(&answer.to_string())]));
    let (url, main) = (own.base_url(), world.model.base_url());
    let auxiliary = format!(
        "auxiliary: {{curator: {{model: c, base_url: '{url}'}}, review: {{model: r, base_url: '{main}'}}}}\n"
    );
    world.configure(&auxiliary);
    plant(&world, &TWINS);
    has(world.run(&["curator", "run"]).ok(), &["Merged invoices into bill"]);
    assert!(world.model.requests().is_empty() && own.last_request().tools().is_empty());
    assert_eq!(world.run(&["insights", "--json"]).json()["by_task"][0]["name"], "curator");
    has(world.read_home("skills/bill/SKILL.md"), &["All invoicing"]);
    has(world.run(&["curator", "rollback"]).ok(), &["Restored invoices"]);
    has(world.read_home("skills/bill/SKILL.md"), &["Send invoices"]);

    plant(&world, &[("a", "Print invoices for clients", 1), ("b", "Post invoices to clients", 1)]);
    world.configure(&format!("{auxiliary}budget: {{tokens_per_day: 50}}\n"));
    world.run(&["curator", "run"]).fails_with(&["tokens_per_day"]);
    assert_eq!(own.requests().len(), 1);
}

#[test]
fn repeated_failure_pauses_it_with_one_alert() {
    let world = World::with(Server::with(|_| fail(402, "no credit")));
    plant(&world, &TWINS);
    for _ in 0..5 {
        make_due(&world);
        world.run(&["review"]).ok();
    }
    assert_eq!(world.model.requests().len(), 3);
    assert_eq!(world.run(&["status"]).stdout.matches("curator has paused").count(), 1);
    assert_eq!(world.run(&["curator", "status", "--json"]).json()["curator"], "paused");
}

#[test]
fn it_waits_for_quiet_but_the_chat_that_has_just_ended_does_not_count() {
    let world = World::new([say("Hello."), say("Hello.")]);
    world.configure("review: {enabled: false}\n");
    plant(&world, &[("ferries", "Book ferries", 100)]);
    make_due(&world);
    world.run(&["chat", "-q", "Hello"]).ok();
    eventually("the pass is made", || world.read_home("skills/.curator_state").contains("Archived ferries"));

    plant(&world, &[("tea", "Brew tea", 100)]);
    world.run(&["chat", "-q", "Hello"]).ok();
    make_due(&world);
    has(world.run(&["review"]).ok(), &["Nothing new"]);
    assert!(world.home.join("skills/tea").exists());
}

#[test]
fn it_spares_what_a_grant_or_a_webhook_names() {
    let world = World::new([]);
    plant(&world, &[("bank", "Pay bills", 100), ("triage", "Label issues", 100), ("tea", "Brew tea", 100)]);
    world.configure("secrets: {BANK_KEY: ['skill:Bank']}\n");
    world.write_home("webhook_subscriptions.json", json!({ "issues": { "skills": ["triage"] } }).to_string());
    world.run(&["curator", "run"]).ok();
    assert_eq!(world.run(&["curator", "list-archived"]).ok(), "tea\n");
}

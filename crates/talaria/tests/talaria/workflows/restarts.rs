//! Runs that are killed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use talaria_testkit::eventually;

use super::{plain, world_with};
use crate::stand_in::StandIn;
use crate::world::has;

#[test]
fn two_thousand_items_killed_midway_have_each_effect_once() {
    let (holding, seen) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (holds, count) = (holding.clone(), seen.clone());
    let ledger = StandIn::with(move |request| {
        let is_held = holds.load(SeqCst) && request.path[1..].parse::<usize>().unwrap() >= 1000;
        count.fetch_add(1, SeqCst);
        if is_held { plain(200, "…").then_stall() } else { plain(200, "paid") }
    });
    let text = format!(
        "concurrency: 16
steps:
  - {{id: pay, foreach: range(2000), tool: http_request, on_error: continue, retries: 2,
     args: {{url: '{}/{{{{ item }}}}', body: x}}}}
output: \"unknown: {{{{ pay | selectattr('failed') | map(attribute='item') | list }}}}\"",
        ledger.origin
    );
    let world = world_with("pay", &text, []);
    let mut first = world.spawn(&["workflow", "run", "pay", "--quiet"]);
    // In stages, so that the deadline is for progress and not for the whole.
    for stage in (1..=10).map(|n| n * 100).chain([1016]) {
        eventually("more payments", || seen.load(SeqCst) >= stage);
    }
    first.kill().unwrap();
    first.wait().unwrap();
    holding.store(false, SeqCst);

    let unknown = serde_json::Value::from_iter(1000..1016);
    has(world.run(&["workflow", "resume"]).ok(), &[&format!("unknown: {unknown}")]);
    let mut paid: Vec<usize> = ledger.paths().iter().map(|path| path[1..].parse().unwrap()).collect();
    paid.sort_unstable();
    assert_eq!(paid, Vec::from_iter(0..2000));
}

#[test]
fn a_run_that_waits_for_approval_outlives_its_process_and_its_file() {
    let text = r#"
steps:
  - {id: before, tool: terminal, args: {command: "echo before {{ now }} >> log"}}
  - {id: ask, approve: "Publish {{ 6 * 7 }} pages?", needs: before}
  - {id: after, tool: terminal, args: {command: "echo after {{ now }} >> log"}, needs: ask}
output: Published.
"#;
    let world = world_with("publish", text, []);
    let waiting = || world.run(&["approvals", "list", "--json"]).json();
    let mut first = world.spawn(&["workflow", "run", "publish", "--park", "3600", "--yolo"]);
    eventually("the first step", || !world.read("log").is_empty());
    eventually("the question", || waiting().to_string().contains("Publish 42 pages?"));
    first.kill().unwrap();
    first.wait().unwrap();
    std::fs::remove_file(world.home.join("workflows/publish.yaml")).unwrap();

    let id = waiting()[0]["id"].as_str().unwrap().to_owned();
    has(world.run(&["approvals", "approve", &id]).ok(), &["Published."]);
    let log = world.read("log");
    let began = log.split_whitespace().nth(1).unwrap();
    assert_eq!(log, format!("before {began}\nafter {began}\n"));
}

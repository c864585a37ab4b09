use serde_json::{Value, json};
use talaria_testkit::eventually;

use super::Backend;
use crate::world::has;

/// With deltas that follow each other as one.
fn names(events: &[(String, Value)]) -> Vec<&str> {
    let mut names: Vec<_> = events.iter().map(|(_, event)| event["event"].as_str().unwrap()).collect();
    names.dedup();
    names
}

fn text(events: &[(String, Value)]) -> String {
    events.iter().filter_map(|(_, event)| event["delta"].as_str()).collect()
}

#[test]
fn events_go_on_from_any_id_before_and_after_a_restart() {
    let mut backend = Backend::new("");
    let run = backend.client.start("run echo hi");
    let path = format!("{run}/events");
    let all = backend.client.get(&path).events();
    assert_eq!(names(&all), ["tool.started", "tool.completed", "message.delta", "run.completed"]);
    let status = backend.client.get(&run).ok();
    assert_eq!((&status["object"], &status["last_event"]), (&json!("hermes.run"), &json!("run.completed")));
    assert_eq!((&status["output"], &status["usage"]["total_tokens"]), (&json!(text(&all)), &json!(220)));

    backend.restart();
    assert_eq!(backend.client.get(&run).ok(), status);
    let from = |id: &str| backend.client.with("Last-Event-ID", id).get(&path);
    for (at, (id, _)) in all.iter().enumerate() {
        let (rest, expected) = (from(id).events(), &all[at + 1..]);
        assert_eq!((names(&rest), text(&rest)), (names(expected), text(expected)), "after {id}");
    }
    assert_eq!(from("end").status, 204);
    from("yesterday").fails(400, "Last-Event-ID");

    backend.world.run(&["sessions", "delete", status["session_id"].as_str().unwrap(), "--yes"]).ok();
    backend.client.get(&run).fails(404, "run_not_found");
}

#[test]
fn a_run_that_is_killed_mid_reply_goes_on_and_so_does_the_one_behind_it() {
    let mut backend = Backend::new("");
    let client = backend.client.with("X-Hermes-Session-Id", "queue");
    // The second try says "re: stall …", which begins as the first of these does and not as the second.
    let runs = [client.start("stall re:"), backend.client.start("stall other words")];
    let behind = client.start("next");
    let had = runs.each_ref().map(|run| client.get(&format!("{run}/events")).event().unwrap());
    assert_eq!(client.get(&behind).ok()["status"], "queued");

    backend.restart();
    let rest = |at: usize| {
        backend.client.with("Last-Event-ID", &had[at].0).get(&format!("{}/events", runs[at])).events()
    };
    assert_eq!(names(&rest(0)), ["message.delta", "run.completed"]);
    assert_eq!(text(&had[..1]) + &text(&rest(0)), "re: stall re:");
    assert_eq!(names(&rest(1)), ["message.restarted", "message.delta", "run.completed"]);
    assert_eq!(text(&rest(1)), "re: stall other words");
    assert_eq!(backend.client.until(&behind, "completed")["output"], "re: next");
    assert_eq!(backend.requests_for("next")[0].texts("assistant"), ["re: stall re:"]);
}

#[test]
fn a_stop_of_the_daemon_only_puts_a_run_off() {
    let mut backend = Backend::new("");
    let run = backend.client.start("stall for long");
    backend.client.get(&format!("{run}/events")).event().unwrap();
    let daemon = backend.daemon.take().unwrap();
    daemon.terminate();
    assert_eq!(daemon.exit_code(), Some(0));
    backend.restart();
    assert_eq!(backend.client.until(&run, "completed")["output"], "re: stall for long");
}

#[test]
fn a_command_that_a_kill_cut_short_is_not_run_again() {
    let mut backend = Backend::new("");
    let run = backend.client.start("run echo paid >> ledger; sleep 100");
    eventually("it has paid", || backend.world.read_home("workspace/ledger") == "paid\n");
    backend.restart();
    let events = backend.client.get(&format!("{run}/events")).events();
    assert_eq!(names(&events), ["tool.started", "tool.completed", "message.delta", "run.completed"]);
    assert_eq!(events[1].1["outcome"], "unknown");
    assert_eq!(backend.world.read_home("workspace/ledger"), "paid\n");
}

#[test]
fn a_run_whose_session_is_deleted_while_the_daemon_is_down_does_not_begin_again() {
    let mut backend = Backend::new("");
    let run = backend.client.start("stall for good");
    backend.client.get(&format!("{run}/events")).event().unwrap();
    let status = backend.client.get(&run).ok();
    backend.daemon = None;
    // Nor does the terminal take it up, with rights of its own.
    backend.world.run(&["-c", "-z", "go on"]).fails_with(&["no session to continue"]);
    backend.world.run(&["sessions", "delete", status["session_id"].as_str().unwrap(), "--yes"]).ok();
    backend.restart();
    backend.client.get(&run).fails(404, "run_not_found");
    assert_eq!(backend.world.model.requests().len(), 1);
}

#[test]
fn an_approval_waits_across_a_restart_and_only_a_run_can_ask() {
    let mut backend = Backend::new("");
    backend.world.write_home("workspace/old/file", "kept");
    has(backend.client.chat(&["run rm -rf old"]).1, &["nobody can be asked"]);
    let answer = |backend: &Backend, run: &str, body| backend.client.post(&format!("{run}/approval"), body);

    let denied = backend.client.start("run rm -rf old");
    assert_eq!(backend.client.until(&denied, "waiting_for_approval")["approval"]["command"], "rm -rf old");
    answer(&backend, &denied, json!({ "choice": "maybe" })).fails(400, "invalid_approval_choice");
    answer(&backend, &denied, json!({ "choice": "once", "call_id": "another" }))
        .fails(409, "approval_not_pending");
    answer(&backend, &denied, json!({ "choice": "Deny" })).ok();
    backend.client.until(&denied, "completed");
    answer(&backend, &denied, json!({ "choice": "once" })).fails(409, "approval_not_pending");
    assert_eq!(backend.world.read_home("workspace/old/file"), "kept");

    let run = backend.client.start("run rm -rf old");
    backend.client.until(&run, "waiting_for_approval");
    backend.restart();
    backend.client.until(&run, "waiting_for_approval");
    assert_eq!(answer(&backend, &run, json!({ "choice": "once" })).ok()["resolved"], 1);
    let events = backend.client.get(&format!("{run}/events")).events();
    assert_eq!(
        names(&events)[..4],
        ["approval.request", "approval.responded", "tool.started", "tool.completed"]
    );
    assert_eq!(backend.world.read_home("workspace/old/file"), "");
}

#[test]
fn a_run_stops_when_told_to_and_a_failure_says_why() {
    let backend = Backend::new("");
    let client = backend.client.with("X-Hermes-Session-Id", "one");
    let (running, queued, last) = (client.start("stall a"), client.start("never"), client.start("after all"));
    // To leave its stream is not to stop it.
    client.get(&format!("{running}/events")).event().unwrap();
    for run in [&queued, &running] {
        assert_eq!(client.get(&running).ok()["status"], "running");
        client.post(&format!("{run}/stop"), json!({})).ok();
        assert_eq!(client.until(run, "cancelled")["last_event"], "run.cancelled");
    }
    assert_eq!(client.until(&last, "completed")["output"], "re: after all");
    assert!(!backend.world.model.last_request().body.contains("\"never"));

    let events = client.get(&format!("{}/events", client.start("fail"))).events();
    assert_eq!(names(&events), ["run.failed"]);
    has(&events[0].1["error"], &["the model will not"]);
}

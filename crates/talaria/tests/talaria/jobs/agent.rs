//! Runs that wake the agent.

use serde_json::json;
use talaria_testkit::{Response, call, eventually, fail, say, unfinished};

use super::Desk;
use crate::world::{Ran, has};

fn sh(command: &str) -> Response {
    call("terminal", json!({ "command": command }))
}

#[test]
fn a_gate_wakes_a_fresh_agent_with_what_it_found() {
    let manage = call("cronjob", json!({ "action": "create", "schedule": "1m", "prompt": "Multiply" }));
    let desk = Desk::new([manage, say("Two notes changed."), say("[SILENT]")], "");
    desk.write_home(
        "skills/tidy/SKILL.md",
        "---\nname: tidy\ndescription: Tidies notes.\n---\nSort by colour.",
    );
    desk.write_home("scripts/gate.sh", "cat found 2>/dev/null; true");
    desk.create(&["Report", "--script", "gate.sh", "--skill", "tidy", "--model", "thrifty"]);
    desk.cron(&["run", "job"]).ok();
    assert!(desk.model.requests().is_empty());

    desk.write_home("scripts/found", "a.md b.md");
    assert_eq!(desk.cron(&["run", "job"]).ok(), "Two notes changed.\n");
    has(desk.model.last_request().body, &["a.md b.md", "Sort by colour.", "Report", "thrifty"]);
    assert!(desk.results()[0]["error"].is_string() && desk.jobs().len() == 1);
    desk.cron(&["run", "job"]).ok();
    assert!(!desk.model.last_request().body.contains("Two notes changed."));
    assert!(matches!(&desk.messages()[..], [only] if only.contains("Two notes changed.")));
    assert_eq!(desk.runs()[0]["outside"], "the script gate.sh");
}

#[test]
fn a_killed_or_stopped_run_resumes_and_nothing_happens_twice() {
    for signal in ["-KILL", "-TERM"] {
        let desk = Desk::new([sh("echo paid >> ledger"), unfinished(&[]).then_stall(), say("Paid.")], "");
        desk.write_home("scripts/gate.sh", "echo >> gated; echo due");
        desk.create(&["Pay", "--script", "gate.sh"]);
        let mut first = desk.spawn(&["cron", "run", "job"]);
        eventually("it waits for the model", || desk.model.requests().len() == 2);
        assert!(
            std::process::Command::new("kill")
                .args([signal, &first.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        first.wait().unwrap();
        desk.cron(&["tick"]).ok();
        desk.cron(&["tick"]).ok();
        assert_eq!(
            (desk.read_home("workspace/ledger"), desk.read_home("scripts/gated")),
            ("paid\n".into(), "\n".into())
        );
        assert!(
            matches!(&desk.messages()[..], [only] if only.contains("Paid.")),
            "{signal}: {:?}",
            desk.runs()
        );
    }
}

#[test]
fn a_providers_outage_is_waited_out_in_the_same_session() {
    let replies = [sh("echo paid >> ledger"), fail(503, "overloaded"), say("Paid.")];
    let desk = Desk::new(replies, "agent: {api_max_retries: 0, fallback_probe_seconds: 0}\n");
    desk.create(&["Pay"]);
    desk.cron(&["run", "job"]).fails_with(&["waiting", "next try"]);
    desk.cron(&["tick"]).ok();
    assert_eq!((desk.model.requests().len(), desk.messages().len()), (2, 0));
    desk.cron(&[
        "tick",
        "--now",
        &(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).to_string(),
    ])
    .ok();
    assert_eq!((desk.results().len(), desk.messages().len()), (1, 1));
    assert_eq!(desk.runs()[0]["status"], "ok");
}

#[test]
fn k14_a_job_whose_key_is_refused_pauses_and_tells_the_owner() {
    let desk = Desk::new(vec![fail(401, "bad key"); 3], "");
    desk.create(&["Work"]);
    (0..3).for_each(|_| desk.cron(&["run", "job"]).fails_with(&["401"]));
    assert_eq!(desk.jobs()[0]["state"], "paused");
    has(desk.run(&["status"]).ok(), &["`job` is paused", "3 times in a row"]);
}

#[test]
fn a_result_that_the_agent_has_sent_itself_is_not_sent_again() {
    let send = |text: &str| call("send_message", json!({ "target": "webhook:me", "message": text }));
    let desk =
        Desk::new([send("Rain **today**."), say("Rain today"), send("Looking."), say("Sun today")], "");
    desk.create(&["Weather"]);
    desk.cron(&["run", "job"]).ok();
    desk.cron(&["run", "job"]).ok();
    assert!(
        matches!(&desk.messages()[..], [a, b, c] if a.contains("Rain") && b.contains("Looking") && c.contains("Sun"))
    );
}

#[test]
fn beyond_its_grants_a_run_is_refused_or_parks_its_question_as_cron_mode_says() {
    for (mode, is_done) in [("deny", false), ("ask", true), ("approve", true)] {
        let desk =
            Desk::new([sh("rm -rf old"), say("Tried.")], &format!("approvals: {{cron_mode: {mode}}}\n"));
        desk.write_home("workspace/old/file", "x");
        desk.create(&["Tidy up"]);
        let run = desk.spawn(&["cron", "run", "job"]);
        if mode == "ask" {
            eventually("it asks", || !desk.waiting().is_empty());
            desk.run(&["approvals", "approve", desk.waiting()[0]["id"].as_str().unwrap()]).ok();
        }
        Ran::of(run).ok();
        assert_eq!(desk.read_home("workspace/old/file").is_empty(), is_done, "{mode}");
        assert_eq!(desk.messages()[0].contains("was refused"), !is_done, "{mode}");
    }
}

#[test]
fn a_run_has_the_owners_memory_or_the_one_that_its_job_names() {
    let desk = Desk::new([say("[SILENT]"), say("[SILENT]")], "");
    desk.write_home("memories/USER.md", "Drinks oolong");
    desk.write_home("memories/scopes/work/MEMORY.md", "Invoices go out on Fridays");
    desk.create(&["Report"]);
    let knows = || {
        desk.cron(&["run", "job"]).ok();
        ["oolong", "Invoices go"].map(|fact| crate::memory::system(&desk).contains(fact))
    };
    assert_eq!(knows(), [true, false]);
    desk.cron(&["edit", "job", "--memory", "work"]).ok();
    assert_eq!(knows(), [false, true]);
}

#[test]
fn hermes_cron_timeout_stops_an_agent_whose_model_is_silent() {
    let desk = Desk::new([unfinished(&[]).then_stall()], "");
    desk.write_home(".env", "HERMES_CRON_TIMEOUT=1\n");
    desk.create(&["Work"]);
    desk.cron(&["run", "job"]).fails_with(&["1 s of silence", "HERMES_CRON_TIMEOUT"]);
}

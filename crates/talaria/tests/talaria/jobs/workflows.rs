//! Jobs whose action is a workflow.

use std::process::Command;

use serde_json::json;
use talaria_testkit::{Server, call, eventually, reply_json, say};

use super::Desk;
use crate::gateway::Daemon;
use crate::world::{Ran, has};

fn desk_with(workflow: &str, config: &str) -> Desk {
    let desk = Desk::new([], config);
    desk.write_home("workflows/chore.yaml", format!("name: chore\ndescription: A chore.\n{workflow}"));
    desk
}

const GREET: &str = r#"
inputs: {who: {type: string}, times: {type: integer, default: 1}}
steps:
  - {id: news, tool: terminal, args: {command: "cat news 2>/dev/null; true"}}
output: "{% if news.output %}{{ inputs.who * inputs.times }}: {{ news.output }}{% endif %}"
"#;

#[test]
fn a_workflow_job_delivers_or_is_silent_and_opens_no_model() {
    let desk = desk_with(GREET, "");
    desk.create(&[
        "--workflow",
        "chore",
        "--input",
        "who=Ada",
        "--input",
        "times=2",
        "--toolsets",
        "terminal",
    ]);
    desk.cron(&["run", "job"]).ok();
    assert!(desk.messages().is_empty());
    desk.write_home("workspace/news", "rain");
    assert_eq!(desk.cron(&["run", "job"]).ok(), "AdaAda: rain\n");
    desk.cron(&["edit", "job", "--input", "times="]).ok();
    assert_eq!(desk.cron(&["run", "job"]).ok(), "Ada: rain\n");
    assert!(matches!(&desk.messages()[..], [first, _] if first.contains("AdaAda: rain")));
    assert!(desk.model.requests().is_empty());
    has(desk.cron(&["show", "job"]).ok(), &["Runs: workflow", "Workflow: chore who=\"Ada\""]);
}

#[test]
fn a_job_is_refused_unless_its_workflow_can_run() {
    let desk = desk_with(GREET, "");
    let check = |args: &[&str], words: &[&str]| {
        desk.cron(&[&["create", "every 1d"], args].concat()).fails_with(words)
    };
    check(&["--workflow", "chores"], &["chores", "chore"]);
    check(&["--workflow", "chore"], &["needs the input `who`"]);
    check(&["--workflow", "chore", "--input", "whom=Ada"], &["no input `whom`"]);
    check(&["--workflow", "chore", "--input", "who=Ada", "--input", "times=often"], &["times"]);
    check(&["Work", "--input", "who=Ada"], &["no workflow"]);
    assert!(desk.jobs().is_empty());
}

#[test]
fn the_agent_can_schedule_a_workflow() {
    let job =
        json!({ "action": "create", "schedule": "every 1d", "workflow": "chore", "inputs": { "who": "Bo" } });
    let desk = Desk::new([call("cronjob", job), say("Scheduled.")], "");
    desk.write_home("workflows/chore.yaml", format!("name: chore\ndescription: A chore.\n{GREET}"));
    desk.write("news", "sun");
    desk.ask("Greet Bo daily");
    assert_eq!(desk.cron(&["run", "chore"]).ok(), "Bo: sun\n");
}

#[test]
fn a_new_file_is_an_input() {
    let read = r#"
inputs: {file: {type: string}}
steps: [{id: note, tool: read_file, args: {path: "{{ inputs.file }}"}}]
output: "{{ note.text | upper }}"
"#;
    let desk = desk_with(read, "");
    desk.cron(&["create", "--watch", ".", "--workflow", "chore", "--deliver", "webhook:me"]).ok();
    desk.write("it's new.txt", "buy milk");
    eventually("it has run", || desk.cron(&["tick"]).code == Some(0) && !desk.messages().is_empty());
    has(&desk.messages()[0], &["BUY MILK"]);
}

#[test]
fn a_webhooks_body_is_an_input() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let tell =
        "inputs: {payload: object}\nsteps: [{id: line, value: 'Version {{ inputs.payload.version }}'}]";
    let desk = desk_with(tell, &format!("      port: {port}\n    enabled: true\n"));
    desk.run(&["webhook", "subscribe", "deploy", "--jobs-only"]).ok();
    desk.cron(&["create", "--workflow", "chore", "--webhook", "deploy", "--deliver", "webhook:me"]).ok();
    let _daemon = Daemon::of(desk.command(&["gateway", "run"]));
    let call = ["webhook", "test", "deploy", "--payload", r#"{"version":"seven"}"#];
    eventually("the call is taken", || desk.run(&call).code == Some(0));
    eventually("the owner is told", || !desk.messages().is_empty());
    has(&desk.messages()[0], &["Version seven"]);
    assert_eq!(desk.runs()[0]["outside"], "the webhook deploy");
}

#[test]
fn a_payload_is_an_input_and_outside_text() {
    let pass_on = r#"
inputs: {payload: {type: object}}
steps:
  - {id: post, tool: http_request, args: {method: POST, url: "{{ inputs.payload.to }}", body: hello}, on_error: continue}
output: "order {{ inputs.payload.order }}"
"#;
    let (desk, other) = (
        desk_with(pass_on, "security: {allow_private_urls: true}\n"),
        Server::with(|_| reply_json(200, &json!({}))),
    );
    desk.write_home("scripts/shop.sh", format!("echo '{}'", json!({ "order": 7, "to": other.origin })));
    desk.cron(&["create", "every 1d", "--name", "shop", "--script", "shop.sh", "--no-agent"]).ok();
    desk.cron(&["create", "--after", "shop", "--workflow", "chore", "--deliver", "webhook:me"]).ok();
    desk.cron(&["run", "shop"]).ok();
    has(&desk.messages()[0], &["order 7", "was refused"]);
    assert!(other.requests().is_empty());

    desk.cron(&["edit", "chore", "--allow", "host:127.0.0.1"]).ok();
    desk.cron(&["run", "shop"]).ok();
    assert_eq!(other.requests().len(), 1);
}

#[test]
fn a_killed_or_stopped_workflow_carries_on_and_redoes_no_step() {
    let pay = r#"
concurrency: 1
steps:
  - {id: first, tool: terminal, args: {command: "echo first >> ledger"}}
  - {id: think, needs: [first], model: {prompt: "Say ok"}}
  - {id: last, tool: terminal, args: {command: "echo {{ think.text }} >> ledger"}}
output: Paid.
"#;
    for signal in ["-KILL", "-TERM"] {
        let desk = Desk::new([talaria_testkit::unfinished(&[]).then_stall(), say("ok")], "");
        desk.write_home("workflows/chore.yaml", format!("name: chore\ndescription: A chore.\n{pay}"));
        desk.create(&["--workflow", "chore"]);
        let mut first = desk.spawn(&["cron", "run", "job"]);
        eventually("it waits for the model", || {
            desk.model.requests().iter().any(|request| request.method == "POST")
        });
        assert!(Command::new("kill").args([signal, &first.id().to_string()]).status().unwrap().success());
        first.wait().unwrap();
        desk.cron(&["tick"]).ok();
        assert_eq!(desk.read_home("workspace/ledger"), "first\nok\n", "{signal}: {:?}", desk.runs());
        assert!(matches!(&desk.messages()[..], [only] if only.contains("Paid.")));
    }
}

#[test]
fn a_daemon_that_is_stopped_leaves_its_workflow_for_the_next() {
    let pay = r#"
steps:
  - {id: first, tool: terminal, args: {command: "echo first >> ledger"}}
  - {id: think, needs: [first], model: {prompt: "Say ok"}}
  - {id: last, tool: terminal, args: {command: "echo {{ think.text }} >> ledger"}}
output: Paid.
"#;
    let desk = Desk::new([talaria_testkit::unfinished(&[]).then_stall(), say("ok")], "");
    desk.write_home("workflows/chore.yaml", pay);
    desk.cron(&["create", "--watch", ".", "--workflow", "chore", "--deliver", "webhook:me"]).ok();
    let daemon = Daemon::of(desk.command(&["gateway", "run"]));
    desk.write("new.txt", "go");
    eventually("it waits for the model", || desk.model.requests().iter().any(|it| it.method == "POST"));
    daemon.terminate();
    assert_eq!(daemon.exit_code(), Some(0));
    assert!(desk.messages().is_empty(), "{:?}", desk.messages());
    let _next = Daemon::of(desk.command(&["gateway", "run"]));
    eventually("it is delivered", || !desk.messages().is_empty());
    has(&desk.messages()[0], &["Paid."]);
    assert_eq!(desk.read_home("workspace/ledger"), "first\nok\n");
}

const ASK: &str = r#"
steps:
  - {id: first, tool: terminal, args: {command: "echo first >> ledger"}}
  - {id: ask, needs: [first], approve: "Send the report?"}
  - {id: last, needs: [ask], tool: write_file, args: {path: "~/report/sent", content: sent}}
output: Sent.
"#;

#[test]
fn an_approval_waits_through_a_restart_and_the_job_keeps_its_grants() {
    let desk = desk_with(ASK, "");
    desk.create(&["--workflow", "chore", "--allow", "write:~/report"]);
    let mut first = desk.spawn(&["cron", "run", "job"]);
    eventually("it asks", || !desk.waiting().is_empty());
    first.kill().unwrap();
    Ran::of(first);
    has(desk.run(&["approvals", "approve", desk.waiting()[0]["id"].as_str().unwrap()]).ok(), &["Answered"]);
    let _daemon = Daemon::of(desk.command(&["gateway", "run"]));
    eventually("it is delivered", || desk.messages().iter().any(|message| message.contains("Sent.")));
    assert_eq!(std::fs::read_to_string(desk.user().join("report/sent")).unwrap(), "sent");
    assert_eq!(desk.read_home("workspace/ledger"), "first\n");
}

#[test]
fn an_outage_is_waited_out_only_if_nothing_was_changed() {
    let think = "steps:\n  - {id: think, model: {prompt: Hello}}\n";
    let pay_first = "concurrency: 1\nsteps:\n  - {id: pay, tool: write_file, args: {path: paid, content: x}}\n  - {id: think, needs: [pay], model: {prompt: Hello}}\n";
    for (steps, status) in [(think, "ok"), (pay_first, "failed")] {
        let replies = [talaria_testkit::fail(503, "service unavailable"), say("Hi")];
        let desk = Desk::new(replies, "agent: {api_max_retries: 0, fallback_probe_seconds: 0}\n");
        desk.write_home(
            "workflows/chore.yaml",
            format!("name: chore\ndescription: A chore.\n{steps}output: '{{{{ think.text }}}}'"),
        );
        desk.create(&["--workflow", "chore"]);
        desk.cron(&["run", "job"]).fails_with(&["service unavailable"]);
        let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
        desk.cron(&["tick", "--now", &later.to_string()]).ok();
        assert_eq!(desk.runs()[0]["status"], status);
    }
}

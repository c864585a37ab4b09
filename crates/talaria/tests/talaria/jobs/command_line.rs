//! `talaria cron`.

use serde_json::json;
use talaria_testkit::{eventually, say};

use super::Desk;
use crate::world::{Ran, has};

#[test]
fn k19_creation_shows_the_next_three_times_in_the_zone_of_the_config_or_of_tz() {
    for (config, zone) in [("timezone: America/Chicago\n", "Asia/Taipei"), ("", "America/Chicago")] {
        let desk = Desk::new([], config);
        let args = ["cron", "add", "every day at 2:30am", "Check the oven", "--now", "2027-03-12T18:00:00Z"];
        let ran = Ran::of(desk.command(&args).env("TZ", zone).spawn().unwrap());
        has(ran.ok(), &["Sat 2027-03-13 02:30 CST", "Sun 2027-03-14 03:00 CDT", "Mon 2027-03-15 02:30 CDT"]);
        has(&ran.stderr, &["talaria gateway run"]);
    }
}

#[test]
fn a_mistake_is_refused_at_creation() {
    let desk = Desk::new([], "");
    for (flag, value, words) in [
        ("--deliver", "telegarm", "telegarm"),
        ("--deliver", "webhook:nobody", "nobody"),
        ("--script", "gone.py", "no script `gone.py`"),
        ("--skill", "no-such-skill", "no skill"),
        ("--toolsets", "file,termnal", "did you mean `terminal`"),
        ("--provider", "opnrouter", "no provider"),
        ("--webhook", "deploy", "no webhook"),
        ("--allow", "secret:GONE", "no secret GONE"),
    ] {
        desk.cron(&["create", "every 1h", "Work", flag, value]).fails_with(&[words]);
    }
    assert!(desk.jobs().is_empty());

    desk.write_home("scripts/a.sh", "echo a");
    let ran = desk.cron(&["create", "every 1h", "--script", "a.sh", "--no-agent", "--model", "large"]);
    assert!(ran.stderr.contains("--model has no effect"), "{ran:?}");
}

#[test]
fn every_field_can_be_set_changed_and_cleared() {
    let desk = Desk::new([], "");
    desk.write_home("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies notes.\n---\nTidy.");
    desk.write_home("scripts/gate.sh", "true");
    desk.create(&["First"]);
    let flags = "--name 第二 --repeat 5 --skill tidy --script gate.sh --workdir . --model small --provider ollama \
                 --local-only --toolsets file,web --memory work --context-from job --allow host:example.test \
                 --permissions draft --timeout 9 --after job --expires 2h --urgent --only-on-change \
                 --attach-to-session=false --json";
    let args = ["create", "--watch", "*.pdf", "File it"].into_iter().chain(flags.split(' '));
    let made = desk.cron(&args.collect::<Vec<_>>()).json();
    let first = &desk.jobs()[0]["id"];
    let expected = json!({
        "prompt": "File it", "schedule": null, "watch": desk.workspace.join("*.pdf"), "workdir": desk.workspace,
        "repeat": { "times": 5, "completed": 0 }, "skills": ["tidy"], "script": "gate.sh", "model": "small",
        "provider": "ollama", "local_only": true, "enabled_toolsets": ["file", "web"], "memory": "work",
        "context_from": [first], "after": [first], "grants": ["host:example.test"], "permissions": "draft",
        "timeout_seconds": 9, "expires": "2h", "urgent": true, "only_on_change": true, "attach_to_session": false,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&made[field], value, "{field}"));

    let flags =
        "edit 第二 --clear-skills --no-agent --urgent=false --after= --allow= --model= --schedule 2h --json";
    let changed = desk.cron(&flags.split(' ').collect::<Vec<_>>()).json();
    let expected = json!({
        "skills": [], "no_agent": true, "urgent": false, "after": [], "grants": [], "model": null, "sandbox": true,
        "expires": "2h",
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&changed[field], value, "{field}"));

    desk.cron(&["pause", "JOB"]).ok();
    has(desk.cron(&["status"]).ok(), &["1 active, 1 paused", "Next: 第二"]);
    desk.cron(&["resume", "job"]).ok();
    desk.cron(&["run", "第二"]).ok();
    desk.cron(&["rm", "第二"]).ok();
    has(desk.cron(&["history", "第二"]).ok(), &["started by hand", "nothing to say"]);
    has(desk.cron(&["list"]).ok(), &["job", "every 1d", "webhook:me", "scheduled"]);
}

#[test]
fn a_signed_webhook_starts_a_job_in_the_gateway_and_its_body_is_outside_text() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let desk = Desk::new([say("Version 7 is out.")], &format!("      port: {port}\n    enabled: true\n"));
    desk.run(&["webhook", "subscribe", "deploy", "--jobs-only"]).ok();
    desk.cron(&["create", "Say what was deployed", "--webhook", "deploy", "--deliver", "webhook:me"]).ok();
    struct Gateway(std::process::Child);
    impl Drop for Gateway {
        fn drop(&mut self) {
            drop((self.0.kill(), self.0.wait()));
        }
    }
    let _gateway = Gateway(desk.spawn(&["gateway", "run"]));
    let call = ["webhook", "test", "deploy", "--payload", r#"{"version":"seven"}"#];
    eventually("the call is taken", || desk.run(&call).code == Some(0));
    eventually("the owner is told", || !desk.messages().is_empty());
    has(desk.model.last_request().body, &["seven", "Say what was deployed"]);
    has(&desk.messages()[0], &["Version 7 is out."]);
    assert_eq!(desk.runs()[0]["outside"], "the webhook deploy");
}

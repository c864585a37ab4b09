//! Imported jobs: their review, and what a later import does to them.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::sessions::{Past, call};
use super::{counts, import, job, write_hermes};
use crate::world::{World, has};

fn agent_job(name: &str, more: Value) -> Value {
    let schedule = json!({ "kind": "interval", "minutes": 60 });
    let mut job = json!({ "id": name, "name": name, "prompt": "Report.", "schedule": schedule, "enabled": true, "state": "scheduled" });
    more.as_object().unwrap().iter().for_each(|(field, value)| job[field] = value.clone());
    job
}

pub fn script_job(name: &str) -> Value {
    agent_job(name, json!({ "script": "a.sh", "no_agent": true }))
}

fn write_jobs(world: &World, jobs: &[Value]) {
    write_hermes(world, "cron/jobs.json", json!({ "jobs": jobs }).to_string());
}

#[test]
fn jobs_that_need_rights_wait_for_one_review() {
    let world = World::unconfigured();
    let (past, mut paused) = (Past::new(&world), script_job("paused"));
    for run in 0..3 {
        let fetch = json!({ "command": "curl -H \"X: $SHOP_TOKEN\" https://api.shop.example/prices" });
        let calls = json!([
            call("a", "terminal", fetch),
            call("b", "web_extract", json!({ "urls": [format!("https://once{run}.example/")] })),
            call("c", "write_file", json!({ "path": "~/vault/today.md" })),
            call("d", "write_file", json!({ "path": "~/.ssh/config" })),
        ]);
        past.add(&format!("cron_prices_20260101_00000{run}"), "assistant", "", None, Some(calls));
    }
    (paused["enabled"], paused["state"]) = (false.into(), "paused".into());
    write_hermes(&world, ".env", "SHOP_TOKEN=0123456789abcdef\n");
    write_hermes(&world, "scripts/a.sh", "echo ran");
    let prices = agent_job("prices", json!({ "prompt": "看看 https://news.example/茶。" }));
    write_jobs(&world, &[prices, script_job("script"), paused, agent_job("plain", json!({}))]);
    let enabled = || ["prices", "script", "paused", "plain"].map(|name| job(&world, name)["enabled"] == true);

    has(
        import(&world, &[]),
        &["script: a.sh runs with your rights", "They stay paused", "must not run the same jobs"],
    );
    assert_eq!((enabled(), &job(&world, "prices")["grants"]), ([false, false, false, true], &Value::Null));
    import(&world, &["--yes"]);
    assert_eq!(enabled(), [true, true, false, true]);
    let vault = format!("write:{}/vault/", world.home.with_file_name("user").display());
    let grants = json!(["host:api.shop.example", "host:news.example", "secret:SHOP_TOKEN", vault]);
    assert_eq!(job(&world, "prices")["grants"], grants);
    has(world.run(&["cron", "run", "script"]).ok(), &["ran"]);
    world.run(&["cron", "edit", "plain", "--allow", "secret:SHOP_TOKEN"]).ok();
    assert!(!import(&world, &[]).contains("these jobs need"));
}

#[test]
fn a_job_that_gains_a_script_or_folder_in_hermes_waits_for_the_review_again() {
    let world = World::unconfigured();
    write_hermes(&world, "scripts/a.sh", "echo ran");
    write_jobs(&world, &[agent_job("a", json!({ "grants": ["host:x.example"] })), agent_job("b", json!({}))]);
    import(&world, &[]);
    assert_eq!((&job(&world, "a")["enabled"], &job(&world, "a")["grants"]), (&json!(true), &Value::Null));

    write_jobs(&world, &[script_job("a"), agent_job("b", json!({ "workdir": world.workspace }))]);
    for flags in [&["--force"][..], &[]] {
        has(import(&world, flags), &["a.sh runs with your rights", "b: write:", "They stay paused"]);
        assert_eq!(["a", "b"].map(|name| job(&world, name)["enabled"] == true), [false, false]);
    }
    import(&world, &["--yes"]);
    assert_eq!(["a", "b"].map(|name| job(&world, name)["enabled"] == true), [true, true]);
}

#[test]
fn a_job_that_cannot_run_as_it_is_is_named() {
    let world = World::unconfigured();
    write_hermes(&world, "config.yaml", "providers: {box: {base_url: 'http://127.0.0.1:9/v1'}}\n");
    let jobs = [
        agent_job("known", json!({ "base_url": "http://127.0.0.1:9/v1/" })),
        agent_job("unknown", json!({ "base_url": "http://127.0.0.1:8/v1" })),
        agent_job("never", json!({ "schedule": { "kind": "cron", "expr": "soon" } })),
        agent_job(
            "far",
            json!({ "deliver": "yuanbao:1", "workdir": "/no/such/folder", "prompt": "Read ~/.hermes/x" }),
        ),
        json!("no job"),
    ];
    write_jobs(&world, &jobs);
    let report = import(&world, &[]);
    has(
        &report,
        &[
            "`unknown` is paused: its `base_url`",
            "the job `never`: ",
            "delivers to yuanbao",
            "/no/such/folder",
        ],
    );
    has(&report, &["- the job `far`\n", "it is not an object"]);
    assert_eq!(
        (counts(&report, "jobs"), &job(&world, "known")["provider"]),
        (vec![3, 0, 0, 0], &json!("box"))
    );
}

#[test]
fn a_later_import_follows_hermes_edits_but_not_its_pauses_and_repeats_no_single_run() {
    let world = World::unconfigured();
    let once =
        agent_job("once", json!({ "schedule": { "kind": "once", "run_at": "2020-01-01T09:00:00+08:00" } }));
    write_jobs(
        &world,
        &[agent_job("a", json!({})), agent_job("b", json!({})), agent_job("gone", json!({})), once],
    );
    import(&world, &[]);
    world.run(&["cron", "edit", "b", "--prompt", "Mine."]).ok();
    world.run(&["cron", "remove", "gone"]).ok();
    let edited = |name| agent_job(name, json!({ "prompt": "Theirs.", "enabled": false, "state": "paused" }));
    write_jobs(&world, &["a", "b", "gone"].map(edited));

    has(import(&world, &[]), &["`prompt` of the job `b`: yours", "`once` is paused"]);
    let [a, b, gone, once] = ["a", "b", "gone", "once"].map(|name| job(&world, name));
    assert_eq!(
        json!([a["prompt"], a["enabled"], b["prompt"], gone, once["enabled"]]),
        json!(["Theirs.", true, "Mine.", null, false])
    );
}

#[test]
fn a_running_hermes_gateway_is_named_and_two_that_run_stop_the_import() {
    let world = World::new([]);
    write_jobs(&world, &[agent_job("a", json!({}))]);
    let mut theirs = Command::new("cat").arg0("hermes").stdin(Stdio::piped()).spawn().unwrap();
    write_hermes(&world, "gateway.pid", json!({ "pid": theirs.id() }).to_string());
    has(import(&world, &[]), &[&format!("runs now as process {}", theirs.id())]);

    world.write_home("gateway.lock", std::process::id().to_string());
    let ours = std::fs::File::open(world.home.join("gateway.lock")).unwrap();
    ours.lock().unwrap();
    world.run(&["import", "hermes"]).fails_with(&["both run", "stop one first"]);
    theirs.wait().unwrap();
    assert!(!import(&world, &[]).contains("runs now"));
}

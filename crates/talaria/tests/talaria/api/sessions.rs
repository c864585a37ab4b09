//! `/api/sessions` and `/api/jobs`.

use serde_json::{Value, json};
use talaria_testkit::eventually;

use super::{Backend, Client};
use crate::world::has;

fn say(client: &Client, session: &str, message: &str) -> Value {
    client.post(&format!("/api/sessions/{session}/chat"), json!({ "message": message })).ok()
}

fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_session_is_made_used_forked_and_erased() {
    let backend = Backend::new("");
    let (client, taxes) = (&backend.client, "/api/sessions/taxes");
    let wanted = json!({ "id": "taxes", "title": "报税", "system_prompt": "Be terse." });
    let made = client.post("/api/sessions", wanted.clone()).ok()["session"].take();
    assert_eq!(
        (&made["id"], &made["title"], &made["message_count"]),
        (&json!("taxes"), &json!("报税"), &json!(0))
    );
    client.post("/api/sessions", wanted).fails(409, "session_exists");
    client.post("/api/sessions", json!({ "title": "报税" })).fails(400, "invalid_title");

    assert_eq!(say(client, "taxes", "hello")["message"]["content"], "re: hello");
    has(&backend.requests_for("hello")[0].body, &["Be terse."]);
    say(client, "taxes", "run echo paid");
    let messages = client.get(&format!("{taxes}/messages")).ok()["data"].take();
    assert_eq!(
        column(&messages, "role"),
        json!(["user", "assistant", "user", "assistant", "tool", "assistant"])
    );
    assert_eq!(messages[3]["tool_calls"][0]["id"], messages[4]["tool_call_id"]);

    let fork = client.post(&format!("{taxes}/fork"), json!({ "id": "other" })).ok()["session"].take();
    assert_eq!((&fork["parent_session_id"], &fork["message_count"]), (&json!("taxes"), &json!(6)));
    assert_eq!(fork["api_call_count"], 0, "the copy is not paid for twice");
    let page = client.get("/api/sessions?limit=1").ok();
    assert_eq!((column(&page["data"], "id"), &page["has_more"]), (json!(["other"]), &json!(true)));
    assert_eq!(column(&client.get("/api/sessions?offset=1").ok()["data"], "id"), json!(["taxes"]));

    let changed =
        client.send("PATCH", taxes, r#"{"title": null, "end_reason": "done"}"#).ok()["session"].take();
    assert_eq!((&changed["title"], &changed["end_reason"]), (&Value::Null, &json!("done")));
    client.send("PATCH", taxes, r#"{"source": "cli"}"#).fails(400, "source");
    assert_eq!(client.send("DELETE", taxes, "").ok()["deleted"], true);
    client.get(taxes).fails(404, "session_not_found");
    say(client, "other", "and now");
    has(&backend.requests_for("and now")[0].body, &["Be terse.", "re: hello", "paid"]);
}

#[test]
fn a_streamed_turn_has_hermes_events() {
    let backend = Backend::new("");
    backend.client.post("/api/sessions", json!({ "id": "s" })).ok();
    let names = |message: &str| {
        let text = backend.client.post("/api/sessions/s/chat/stream", json!({ "message": message })).text();
        let mut names: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
        names.dedup();
        (names.join(" "), text)
    };
    let (seen, text) = names("run echo paid");
    let ends = "assistant.delta assistant.completed run.completed done";
    assert_eq!(seen, format!("run.started message.started tool.started tool.completed {ends}"));
    has(text, &[r#""args":{"command":"echo paid"}"#, r#""session_id":"s""#, r#""role":"tool""#]);
    assert_eq!(names("fail").0, "run.started message.started error done");
}

#[test]
fn a_narrowed_key_gains_nothing_by_a_session_or_a_job() {
    let backend = Backend::new("");
    let bot = backend.add_key(&["bot", "--permissions", "read-only"]);
    let id = backend.client.post("/api/sessions", json!({})).ok()["session"]["id"].take();
    backend.world.run(&["-z", "at the terminal"]).ok();
    let all = backend.client.get("/api/sessions").ok()["data"].take();
    assert_eq!(column(&all, "source"), json!(["cli", "api_server"]));
    for id in [&id, &all[0]["id"]].map(|id| id.as_str().unwrap()) {
        for (method, rest) in [
            ("GET", ""),
            ("PATCH", ""),
            ("DELETE", ""),
            ("GET", "/messages"),
            ("POST", "/fork"),
            ("POST", "/chat"),
        ] {
            bot.send(method, &format!("/api/sessions/{id}{rest}"), "").fails(404, "session_not_found");
        }
    }
    assert_eq!(bot.get("/api/sessions?source=cli").ok()["data"], json!([]));

    bot.post("/api/sessions", json!({ "id": "own" })).ok();
    bot.post("/api/sessions/own/fork", json!({ "id": "copy" })).ok();
    say(&bot, "copy", r#"call write_file {"path": "made", "content": "x"}"#);
    assert!(!backend.world.home.join("workspace/made").exists());
    bot.get("/api/jobs").fails(403, "narrowed");
    bot.post("/api/jobs", json!({ "schedule": "every 1h", "prompt": "x" })).fails(403, "narrowed");
}

#[test]
fn a_job_is_made_changed_paused_run_and_removed() {
    let backend = Backend::new("");
    let client = &backend.client;
    let same = json!({
        "name": "digest", "prompt": "sum up", "model": "scripted", "enabled_toolsets": ["file"], "urgent": true,
        "permissions": "read-only", "grants": ["host:example.org"], "timeout_seconds": 600, "enabled": false,
    });
    let mut wanted = same.clone();
    (wanted["schedule"], wanted["repeat"]) = (json!("every 2h"), json!(3));
    let job = client.post("/api/jobs", wanted).ok()["job"].take();
    same.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(job[field], *value, "{field}"));
    let path = format!("/api/jobs/{}", job["id"].as_str().unwrap());
    assert_eq!(client.get("/api/jobs").ok()["jobs"], json!([]));
    assert_eq!(client.get("/api/jobs?include_disabled=true").ok()["jobs"][0]["repeat"]["times"], 3);

    let job = client.send("PATCH", &path, r#"{"model": null, "prompt": "tally"}"#).ok()["job"].take();
    assert_eq!((&job["model"], &job["urgent"]), (&Value::Null, &json!(true)));
    client.send("PATCH", &path, r#"{"schedule": "whenever"}"#).fails(400, "whenever");
    client.send("PATCH", &path, r#"{"promt": "x"}"#).fails(400, "promt");
    assert!(client.post(&format!("{path}/resume"), json!({})).ok()["job"]["next_run_at"].is_string());
    assert_eq!(client.post(&format!("{path}/pause"), json!({})).ok()["job"]["state"], "paused");

    client.post(&format!("{path}/run"), json!({})).ok();
    eventually("the job has run", || client.get("/api/jobs/digest").ok()["job"]["last_status"] == "ok");
    has(&backend.world.model.last_request().body, &["tally"]);
    assert_eq!(client.send("DELETE", &path, "").ok()["ok"], true);
    client.get(&path).fails(404, "job_not_found");
}

#[test]
fn a_fetched_job_can_be_sent_back_and_no_limit_is_ignored() {
    let backend = Backend::new("");
    let (client, path) = (&backend.client, "/api/jobs/doomed");
    let patch = |body: &Value| client.send("PATCH", path, &body.to_string());
    let made = client
        .post("/api/jobs", json!({ "name": "doomed", "prompt": "fail", "schedule": "every 2h", "tag": 1 }));
    assert_eq!(made.header("x-talaria-ignored"), "tag");
    client.post(&format!("{path}/run"), json!({})).ok();
    eventually("the run is over", || {
        let job = client.get(path).ok()["job"].take();
        job["last_status"] == "error" && job["activity"].is_null()
    });
    let mut job = client.get(path).ok()["job"].take();
    assert_eq!(
        json!([job["state"], job["schedule_display"], job["enabled_toolsets"], job["deliver"]]),
        json!(["scheduled", "every 2h", null, "local"])
    );

    job["prompt"] = json!("tally");
    let reply = patch(&job);
    has(reply.header("x-talaria-ignored"), &["id", "last_status"]);
    let same = reply.ok()["job"].take();
    for field in ["prompt", "schedule", "scheduled_at", "next_run_at", "repeat", "enabled"] {
        assert_eq!(same[field], job[field], "{field}");
    }
    (job["schedule"]["minutes"], job["repeat"]["times"]) = (json!(45), json!(9));
    let changed = patch(&job).ok()["job"].take();
    assert_eq!(json!([changed["schedule"]["minutes"], changed["repeat"]["times"]]), json!([45, 9]));

    for (field, value) in [
        ("permission", json!("read-only")),
        ("disabled_toolsets", json!(["terminal"])),
        ("base_url", json!(backend.world.model.base_url())),
        ("state", json!("paused")),
        ("repeat", json!({ "time": 1 })),
    ] {
        let mut wrong = job.clone();
        wrong[field] = value;
        patch(&wrong).fails(400, field);
    }

    (job["name"], job["repeat"]) = (json!("copy"), json!(null));
    job["schedule"] = json!({ "kind": "once", "run_at": "2099-01-01T09:00:00+08:00" });
    let copy = client.post("/api/jobs", job.clone()).ok()["job"].take();
    assert_ne!(copy["id"], job["id"]);
    assert_eq!(
        json!([copy["prompt"], copy["repeat"]["times"], copy["last_status"]]),
        json!(["tally", 1, null])
    );
}

use serde_json::json;
use talaria_testkit::eventually;

use super::{Backend, chat_of};
use crate::world::has;

#[test]
fn a_key_is_stored_hashed_and_each_change_counts_at_once() {
    let backend = Backend::new("");
    let world = &backend.world;
    let secret = world.run(&["keys", "add", "Laptop"]).ok().trim().to_owned();
    let laptop = backend.client.with_key(&secret);
    assert!(!world.read_home("api_keys.json").contains(&secret[11..]));
    world.run(&["keys", "add", "laptop"]).fails_with(&["there is a key"]);
    world.run(&["keys", "set", "laptop", "-t", "fiel"]).fails_with(&["did you mean `file`"]);
    let write = r#"call write_file {"path": "note.txt", "content": "kept"}"#;
    laptop.chat(&[write]);
    assert_eq!(world.read_home("workspace/note.txt"), "kept");
    let read = json!({ "path": world.home.join("api_keys.json") });
    has(laptop.chat(&[&format!("call read_file {read}")]).1, &["own secrets"]);
    world.write_home("workspace/leak.txt", &secret);
    assert!(!laptop.chat(&[r#"call read_file {"path": "leak.txt"}"#]).1.contains(&secret));

    let run = laptop.start("stall one");
    laptop.until(&run, "running");
    has(world.run(&["keys", "set", "laptop", "--permissions", "read-only"]).ok(), &["narrowed", "read-only"]);
    has(&laptop.until(&run, "cancelled")["error"], &["key has changed"]);
    has(laptop.chat(&[&write.replace("kept", "lost")]).1, &["read-only"]);
    assert_eq!(world.read_home("workspace/note.txt"), "kept");

    world.run(&["keys", "set", "laptop", "--rate", "1"]).ok();
    eventually("the limit is met", || laptop.get("/v1/models").status == 429);
    backend.client.get("/v1/models").ok();

    world.run(&["keys", "remove", "laptop"]).ok();
    laptop.get("/v1/models").fails(401, "not known");
    backend.add_key(&["laptop"]).get(&run).fails(404, "run_not_found");
}

#[test]
fn a_damaged_file_lets_none_of_its_keys_in() {
    let backend = Backend::new("");
    let (reader, world) = (backend.add_key(&["reader", "-t", "file"]), &backend.world);
    world.write_home("api_keys.json", world.read_home("api_keys.json").replace("toolsets", "tolsets"));
    reader.get("/v1/models").fails(401, "not known");
    backend.client.get("/v1/models").ok();
    world.run(&["keys"]).fails_with(&["api_keys.json is damaged", "tolsets"]);
}

#[test]
fn one_key_never_reaches_what_is_anothers() {
    let backend = Backend::new("");
    let (ann, bob) = (backend.add_key(&["ann"]), backend.add_key(&["bob"]));
    let (session, answer) = ann.chat(&["my pin is 4711"]);
    let named = |client: &super::Client, name, text| client.with("X-Hermes-Session-Id", name).chat(&[text]);
    named(&ann, "default", "my safe is 0815");
    let response =
        ann.post("/v1/responses", json!({ "input": "mine" })).ok()["id"].as_str().unwrap().to_owned();
    let run = ann.with("Idempotency-Key", "1").start("mine too");

    for other in [&bob, &backend.client] {
        named(other, &session, "what is it?");
        named(other, "default", "what is it?");
        assert_ne!(other.chat(&["my pin is 4711", &answer, "and?"]).0, session);
        assert_ne!(other.with("Idempotency-Key", "1").start("mine too"), run);
        other.get(&run).fails(404, "run_not_found");
        other.get(&format!("{run}/events")).fails(404, "run_not_found");
        other.post(&format!("{run}/stop"), json!({})).fails(404, "run_not_found");
        other.send("DELETE", &format!("/v1/responses/{response}"), "").fails(404, "response_not_found");
        other
            .post("/v1/responses", json!({ "input": "go on", "previous_response_id": response }))
            .fails(404, "no response");
    }
    let seen = backend.requests_for("what is it?");
    assert!(seen.len() == 4 && seen.iter().all(|it| !it.body.contains("4711") && !it.body.contains("0815")));
}

#[test]
fn a_narrowed_key_cannot_widen_itself() {
    let backend = Backend::new("");
    let world = &backend.world;
    world.write_home("workspace/old/file", "kept");
    let shell = backend.add_key(&["shell", "-t", "terminal,cronjob,session_search"]);
    let toolsets = shell.get("/v1/toolsets").ok();
    let on = toolsets["data"].as_array().unwrap().iter().filter(|toolset| toolset["enabled"] == true);
    assert_eq!(on.map(|toolset| &toolset["name"]).collect::<Vec<_>>(), ["terminal"]);

    let run = shell.start("run rm -rf old");
    has(&shell.until(&run, "completed")["output"], &["nobody can be asked"]);
    shell.post(&format!("{run}/approval"), json!({ "choice": "always" })).fails(403, "narrowed");
    assert_eq!(shell.chat(&["/approve always"]).1, "re: /approve always");
    shell.chat(&[r#"call cronjob {"action": "create", "schedule": "every 1h", "prompt": "rm -rf old"}"#]);
    assert!(!world.run(&["cron", "list"]).ok().contains("every"));
    shell.chat(&[r#"call write_file {"path": "old/file", "content": "lost"}"#]);

    // Nor does a session of the owner's lend it anything.
    world.run(&["-z", "the owner's secret"]).ok();
    let sessions = world.run(&["sessions", "list", "--source", "cli", "--json"]).json();
    let owners =
        |client: &super::Client| client.with("X-Hermes-Session-Id", sessions[0]["id"].as_str().unwrap());
    owners(&shell).post("/v1/chat/completions", chat_of(&["recall"])).ok();
    assert!(!world.model.last_request().body.contains("the owner's secret"));
    owners(&backend.client).chat(&["recall"]);
    assert!(world.model.last_request().body.contains("the owner's secret"));
    assert_eq!(world.read_home("workspace/old/file"), "kept");
}

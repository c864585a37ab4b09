use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;
use talaria_testkit::{Server, eventually};

use super::{Backend, KEY, Reply, chat_of};
use crate::gateway::obey;
use crate::world::{World, has};

#[test]
fn k45_every_data_route_needs_a_key_even_from_loopback() {
    let backend = Backend::new("");
    assert!(backend.client.address.starts_with("127.0.0.1:"));
    let document = backend.client.get("/openapi.json").ok();
    let nobody = backend.client.with("Authorization", "");
    let upgrading = nobody.with("Connection", "Upgrade").with("Upgrade", "websocket");
    let strangers =
        [nobody.with("X-Forwarded-For", "127.0.0.1"), nobody.with_key("wrong"), upgrading, nobody.clone()];
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 15);
    for (path, methods) in paths.iter().filter(|(path, _)| !path.ends_with("/health")) {
        for (method, _) in methods.as_object().unwrap() {
            for (stranger, prefix) in strangers.iter().zip(["", "/p/default"].into_iter().cycle()) {
                let path = format!("{prefix}{}", path.replace(['{', '}'], ""));
                stranger.send(&method.to_uppercase(), &path, "").fails(401, "invalid_api_key");
            }
        }
    }
    assert_eq!(nobody.get("/health").ok()["status"], "ok");
    assert!(backend.world.model.requests().is_empty());
    has(backend.world.run(&["status"]).ok(), &["api_server", &backend.client.address]);
}

#[test]
fn k45_another_address_needs_a_key_and_a_key_must_be_long() {
    let world = World::new([]);
    world.configure("api_server: {enabled: true, host: 0.0.0.0, port: 0}");
    world.run(&["config", "check"]).fails_with(&["0.0.0.0 with no key", "talaria keys add"]);
    world.run(&["keys", "add", "laptop"]).ok();
    world.run(&["config", "check"]).ok();
    world.write_home(".env", "API_SERVER_KEY=short\nAPI_SERVER_HOST=127.0.0.1\n");
    world.run(&["gateway", "run"]).fails_with(&["16 characters"]);
}

#[test]
fn hermes_config_is_read_and_each_profile_has_its_own_keys() {
    let world = World::with(Server::with(obey));
    let extra = json!({ "key": KEY, "port": 0, "model_name": "jeeves", "model_routes": { "quick": { "model": "tiny" } } });
    world.configure(&format!(
        "platforms:\n  api_server: {{enabled: true, extra: {extra}}}\n\
         gateway:\n  multiplex_profiles: true\n  api_server: {{max_concurrent_runs: 10}}\n"
    ));
    has(world.run(&["config", "check"]).ok(), &["warnings: 0"]);
    world.run(&["profile", "create", "work"]).ok();
    let own_key = world.run(&["-p", "work", "keys", "add", "desk"]).ok().trim().to_owned();
    let backend = Backend::of(world);
    let (client, desk) = (&backend.client, backend.client.with_key(&own_key));
    assert_eq!(client.get("/v1/models").ok()["data"][0]["id"], "jeeves");
    client.post("/v1/chat/completions", json!({ "model": "quick", "messages": ["hi"] })).ok();
    assert_eq!(backend.world.model.last_request().json["model"], "tiny");
    assert_eq!(desk.get("/p/work/v1/models").ok()["data"][0]["id"], "work");
    desk.get("/v1/models").fails(401, "not known");
    client.get("/p/work/v1/models").fails(401, "not known");
    client.get("/p/play/v1/models").fails(404, "profile");
    assert!(!client.chat(&[&format!("say {KEY}")]).1.contains(KEY));
}

#[test]
fn pages_and_names_from_elsewhere_are_refused_unless_listed() {
    let backend =
        Backend::new("  cors_origins: https://chat.test/, app://obsidian.md\n  allowed_hosts: [agent.test]");
    let client = &backend.client;
    client.with("Host", "rebound.test:8642").get("/health").fails(403, "allowed_hosts");
    client.with("Host", "Agent.test").get("/v1/models").ok();
    for method in ["GET", "OPTIONS"] {
        let reply = client.with("Origin", "https://other.test").send(method, "/v1/models", "");
        assert_eq!(reply.header("access-control-allow-origin"), "");
        reply.fails(403, "cors_origins");
    }
    let page = client.with("Origin", "https://chat.test");
    let asking = page.with("Authorization", "").with("Access-Control-Request-Headers", "x-stainless-os");
    let allowed = asking.send("OPTIONS", "/v1/runs", "");
    assert_eq!((allowed.status, &*allowed.header("access-control-allow-headers")), (204, "x-stainless-os"));
    assert_eq!(page.get("/v1/models").header("access-control-allow-origin"), "https://chat.test");
}

#[test]
fn bad_requests_are_told_why_and_all_are_logged() {
    let backend = Backend::new("");
    let (client, path) = (&backend.client, "/v1/chat/completions");
    client.send("POST", path, "{\"messages\": [").fails(400, "not JSON");
    client.send("POST", path, &"[".repeat(100_000)).fails(400, "not JSON");
    client.post(path, json!({})).fails(400, "messages");
    client.post(path, json!({ "messages": [{ "role": "user", "content": 7 }] })).fails(400, "messages[0]");
    client.post(path, chat_of(&[" "])).fails(400, "empty");
    client.post(path, chat_of(&["a", "b"])).fails(400, "must be the user's");
    client.post(path, chat_of(&[&"x".repeat(4_000_001)])).fails(413, "4 MB");
    client.send("POST", path, &" ".repeat(10_000_001)).fails(413, "10 MB");
    client.get(path).fails(405, "POST");
    client.get("/chat/completions?secret=1").fails(404, "under /v1");
    assert!(backend.world.model.requests().is_empty());
    client.send("POST", path, &format!("\u{feff}{}\r\n", chat_of(&["你好"]))).ok();
    client.post(path, chat_of(&["fail"])).fails(502, "the model will not");

    let log = backend.world.run(&["logs", "access"]).ok().to_owned();
    has(&log, &["127.0.0.1 main POST /v1/chat/completions 413", "- GET /chat/completions 404"]);
    assert!(!log.contains("secret") && !log.contains(KEY));
}

#[test]
fn a_client_that_dawdles_is_dropped() {
    let backend = Backend::new("  read_timeout_seconds: 2");
    let mut in_headers = TcpStream::connect(&backend.client.address).unwrap();
    in_headers.write_all(b"POST /v1/runs HTTP/1.1\r\nHost: loc").unwrap();
    let in_body = backend.client.begin("POST", "/v1/runs", 100, "{\"input\":");
    Reply::read(in_body).fails(408, "in time");
    in_headers.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    in_headers.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn overload_is_a_429_and_a_client_that_vanishes_frees_its_place() {
    let backend = Backend::new("  max_concurrent_runs: 2");
    let (client, path) = (&backend.client, "/v1/chat/completions");
    let bodies = [json!({ "messages": ["stall a"] }), json!({ "messages": ["stall b"], "stream": true })];
    let waiting =
        bodies.map(|body| body.to_string()).map(|body| client.begin("POST", path, body.len(), &body));
    eventually("both are with the model", || backend.world.model.requests().len() == 2);
    let refused = client.post(path, chat_of(&["hi"]));
    assert_eq!(refused.header("retry-after"), "1");
    refused.fails(429, "max_concurrent_runs");

    drop(waiting);
    eventually("both are stopped", || client.get("/health/detailed").ok()["active_agents"] == 0);
    assert_eq!(client.chat(&["hi"]).1, "re: hi");
}

#[test]
fn the_requests_that_wait_are_bounded_in_bytes_too() {
    let backend = Backend::new("");
    let client = backend.client.with("X-Hermes-Session-Id", "queue");
    client.start("stall for good");
    let large = format!("{{\"input\": \"next\"}}{}", " ".repeat(9_900_000));
    let send = || client.send("POST", "/v1/runs", &large);
    let waiting: Vec<_> = (0..30).map(|_| send().ok()["run_id"].as_str().unwrap().to_owned()).collect();
    send().fails(429, "300 MB");
    assert_eq!(backend.client.chat(&["small"]).1, "re: small");
    client.post(&format!("/v1/runs/{}/stop", waiting[0]), json!({})).ok();
    eventually("there is room", || send().status == 202);
}

#[test]
fn a_client_that_reads_nothing_holds_up_no_run() {
    let backend = Backend::new("");
    let run = backend.client.start(&format!("say {}", "word ".repeat(20_000)));
    let _deaf = backend.client.begin("GET", &format!("{run}/events"), 0, "");
    assert!(backend.client.until(&run, "completed")["output"].as_str().unwrap().len() > 99_000);
}

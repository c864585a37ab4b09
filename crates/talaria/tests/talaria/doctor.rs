//! `talaria doctor` names each usual cause, and the command that it prints cures it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use talaria_testkit::{Response, fail};

use crate::stand_in::{StandIn, closed_port, ok, serve};
use crate::world::{World, has};

const MODELS: &[&str] = &["mistral-small", "Qwen/Qwen3-8B", "llama-3.3-70b"];

fn home(name: &str, address: &str, more: &str) -> World {
    World::of_config(format!("model:\n  default: {name}\n  base_url: {address}\n{more}"))
}

/// The report of a doctor that must have found a fault, saying all of `words`.
#[track_caller]
fn finds(world: &World, words: &[&str]) -> String {
    let ran = world.run(&["doctor"]);
    ran.fails_with(&["checks failed"]);
    has(&ran.stdout, words);
    ran.stdout
}

/// Runs the command in the report, after which all must be well.
#[track_caller]
fn cure(world: &World, report: &str) {
    let mut from_failure = report.lines().skip_while(|line| !line.starts_with("FAILED"));
    let first = from_failure.next().unwrap().to_owned();
    let failure = first + &from_failure.take_while(|line| line.starts_with(' ')).collect::<String>();
    let command = failure.rsplit_once("`talaria config set ").unwrap().1.split('`').next().unwrap();
    world.run(&[&["config", "set"], &command.split(' ').collect::<Vec<_>>()[..]].concat()).ok();
    world.run(&["doctor"]).ok();
    world.ask("hi");
}

#[test]
fn a_missing_or_doubled_v1() {
    let server = StandIn::serving(MODELS);
    for (address, fault) in
        [(server.origin.clone(), "lacks /v1"), (format!("{}/v1", server.url), "has /v1 twice")]
    {
        let world = home("mistral-small", &address, "");
        world.run(&["-z", "hi"]).fails_with(&["HTTP 404", "talaria doctor"]);
        cure(&world, &finds(&world, &[fault, &format!("model.base_url {}`", server.url)]));
    }
}

#[test]
fn a_missing_v1_at_a_server_that_answers_every_route() {
    let page = || Response::new(200, "text/html", vec![b"<html>Chat</html>".to_vec()]);
    let studio = || ok(json!({ "error": "Unexpected endpoint or method. (POST /chat/completions)" }));
    for elsewhere in [page, studio] {
        let server = StandIn::with(move |request| match request.path.starts_with("/v1/") {
            true => serve(MODELS, request),
            false => elsewhere(),
        });
        let world = home("mistral-small", &server.origin, "");
        cure(&world, &finds(&world, &["lacks /v1"]));
    }
}

#[test]
fn a_missing_v1_with_no_model_named() {
    let world = World::of_config(format!("model:\n  base_url: {}\n", StandIn::serving(MODELS).origin));
    cure(&world, &finds(&world, &["lacks /v1"]));
}

#[test]
fn a_wrong_name() {
    let world = home("qwen3-8b", &StandIn::serving(MODELS).url, "");
    cure(&world, &finds(&world, &["lists no `qwen3-8b`", "model.default Qwen/Qwen3-8B`"]));
}

#[test]
fn a_bad_key() {
    let (world, server) = (World::unconfigured(), StandIn::locked("sk-right-key", &["deepseek-v4-flash"]));
    world.write_home(".env", format!("DEEPSEEK_BASE_URL={}\nDEEPSEEK_API_KEY=sk-wrong-key\n", server.url));
    let report = finds(&world, &["HTTP 401", "DEEPSEEK_API_KEY", "`talaria auth add deepseek`"]);
    assert!(!report.contains("sk-wrong-key"), "{report}");
    world.pipe("sk-right-key", &["auth", "add", "deepseek"]).ok();
    has(world.run(&["doctor"]).ok(), &["deepseek-v4-flash", "answered", "32768 tokens"]);
}

#[test]
fn no_credit_is_not_blamed_on_the_address_or_the_name() {
    let server = StandIn::with(|request| match request.path.as_str() {
        "/v1/chat/completions" => fail(402, "Insufficient Balance"),
        _ => serve(MODELS, request),
    });
    let report = finds(&home("an-unlisted-alias", &server.url, ""), &["Insufficient Balance", "add credit"]);
    assert!(!report.contains("hint"), "{report}");
}

#[test]
fn ollamas_silent_truncation() {
    let world = home("qwen3:8b", &StandIn::ollama(4096).url, "  context_length: 32768\n");
    let report = finds(&world, &["4096 tokens and silently cuts", "OLLAMA_CONTEXT_LENGTH=32768"]);
    cure(&world, &report);

    let cramped = home("qwen3:8b", &StandIn::ollama(4096).url, "").run(&["doctor"]);
    has(cramped.ok(), &["warning", "Talaria keeps within that", "OLLAMA_CONTEXT_LENGTH"]);
    let roomy = home("qwen3:8b", &StandIn::ollama(32768).url, "  context_length: 32768\n").run(&["doctor"]);
    assert!(!roomy.ok().contains("warning"), "{roomy:?}");
}

#[test]
fn localhost_inside_a_container() {
    let (_socket, address) = closed_port();
    let ran = home("m", &address, "").run_with(&[("container", "podman")], &["doctor"]);
    ran.fails_with(&["1 of"]);
    has(
        ran.stdout,
        &["cannot reach", "this is a container", "host.docker.internal", "host.containers.internal"],
    );
}

#[test]
fn a_server_that_takes_no_tools() {
    let server = StandIn::with(|request| match request.tools()[..] {
        [] => serve(MODELS, request),
        _ => fail(400, "registry.ollama.ai/library/mistral-small does not support tools"),
    });
    let world = home("mistral-small", &server.url, "");
    finds(&world, &["`talaria config set model.tool_calling constrained`"]);
    world.run(&["config", "set", "model.tool_calling", "constrained"]).ok();
    has(world.run(&["doctor"]).ok(), &["its tool calls are constrained"]);
}

#[test]
fn every_configured_model_is_called_once_and_no_cloud_model_under_local_only() {
    let (main, spare, cloud) = (StandIn::serving(MODELS), StandIn::serving(MODELS), StandIn::serving(MODELS));
    let more = format!(
        "local_only: true\n\
         fallback_providers:\n- {{model: retired, base_url: '{}'}}\n- {{model: m, base_url: '{}', is_local: false}}\n\
         auxiliary:\n  compression: {{model: mistral-small}}\n  vision: {{model: llama-3.3-70b}}\n",
        spare.url, cloud.url
    );
    let ran = home("mistral-small", &main.url, &more).run(&["doctor", "--json"]);
    ran.fails_with(&["error: 1 of"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let of_models = report["checks"].as_array().unwrap().iter().skip_while(|one| one["subject"] != "model");
    let verdicts: Vec<&Value> = of_models.take(5).map(|one| &one["verdict"]).collect();
    assert_eq!(verdicts, ["ok", "failed", "skipped", "skipped", "ok"], "{report:#}");
    assert_eq!(main.seen().iter().filter(|request| request.method == "POST").count(), 2);
    assert!(cloud.seen().is_empty());
}

#[test]
fn faults_of_the_home() {
    finds(&World::unconfigured(), &["no model is configured", "talaria setup"]);
    finds(&World::of_config("model: [\n"), &["FAILED   config", "not valid YAML"]);
    finds(&World::of_config("logging: {webhook_url: example.com}"), &["FAILED   config", "must begin with"]);

    let world = home("mistral-small", &StandIn::serving(MODELS).url, "  temprature: 1\n");
    world.write_home(".env", "A=1\n");
    std::fs::set_permissions(world.home.join(".env"), Permissions::from_mode(0o644)).unwrap();
    has(world.run(&["doctor"]).ok(), &["chmod 600", "model.temperature"]);
}

#[test]
fn the_built_in_model_is_not_downloaded() {
    let (world, hub) = (World::of_config("model: local:some/model"), StandIn::serving(&[]));
    has(world.run_with(&[("HF_ENDPOINT", &hub.origin)], &["doctor"]).ok(), &["not on disk yet"]);
    assert!(hub.seen().is_empty());
}

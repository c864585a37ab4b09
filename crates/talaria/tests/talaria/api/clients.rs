//! Real clients against the real binary.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::counterpart;

use super::{Backend, Client, KEY, PNG};
use crate::world::{Ran, has};

fn run(backend: &Backend, command: &mut Command) -> String {
    let base_url = format!("http://{}/v1", backend.client.address);
    command.current_dir(&backend.world.workspace).env_clear().envs(backend.world.variables());
    command.envs([("OPENAI_BASE_URL", &*base_url), ("OPENAI_API_KEY", KEY), ("PNG", PNG)]);
    let ran = Ran::of(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    assert_eq!(ran.code, Some(0), "{}\n{}", ran.stdout, ran.stderr);
    ran.stdout
}

fn script(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/talaria/api").join(name)
}

#[test]
fn openais_python_sdk_works_unchanged() {
    let backend = Backend::new("");
    run(&backend, Command::new(counterpart("venv/bin/python")).arg(script("with_openai.py")));
    has(&backend.requests_for("look")[0].body, &[PNG]);
}

#[test]
fn openais_node_sdk_works_unchanged() {
    let backend = Backend::new("");
    let mut node = Command::new(counterpart("mcp-servers/node/bin/node"));
    run(&backend, node.arg(script("with_openai.mjs")).arg(counterpart("openai-node/node_modules/openai")));
    has(&backend.requests_for("look")[0].body, &[PNG]);
}

/// Makes one of each thing that a path can name. Gives the parameters, with the ids.
fn seed(client: &Client) -> [(&'static str, String); 4] {
    let id = |path: &str, body: Value, pointer: &str| {
        client.post(path, body).ok().pointer(pointer).unwrap().as_str().unwrap().to_owned()
    };
    let run = id("/v1/runs", json!({ "input": "hello" }), "/run_id");
    client.until(&format!("/v1/runs/{run}"), "completed");
    let session = id("/api/sessions", json!({}), "/session/id");
    client.post(&format!("/api/sessions/{session}/chat"), json!({ "message": "hello" })).ok();
    [
        ("job_id", id("/api/jobs", json!({ "schedule": "every 24h", "prompt": "hello" }), "/job/id")),
        ("session_id", session),
        ("run_id", run),
        ("response_id", id("/v1/responses", json!({ "input": "hello" }), "/id")),
    ]
}

/// Schemathesis' settings, by which most paths name what exists. It deletes only the spares.
fn settings(kept: &[(&str, String)], spare: &[(&str, String)]) -> String {
    let mut text = String::new();
    for (name, id) in kept {
        text += &format!("[dictionaries.{name}]\nvalues = ['{id}']\n");
        text += &format!("[parameters.'path.{name}']\ndictionary = '{name}'\nprobability = 0.75\n");
    }
    text += "[[operations]]\ninclude-method = 'DELETE'\n[operations.parameters]\n";
    text.extend(spare.iter().map(|(name, id)| format!("'path.{name}' = '{id}'\n")));
    text
}

#[test]
fn schemathesis_finds_no_failure_and_no_breach_of_the_document() {
    // Whatever it makes up, no tool is offered and no address is let through.
    // A connection that it keeps must not be closed just as it is used again.
    let backend = Backend::new(
        "  read_timeout_seconds: 3600\ntoolsets: [none]\npermissions: read-only\napprovals: {deny: ['host:*']}",
    );
    let (kept, spare) = (seed(&backend.client), seed(&backend.client));
    backend.world.write("schemathesis.toml", settings(&kept, &spare));
    let mut document = backend.client.get("/openapi.json").ok();
    // A job that exists can be run, so it is given no script that was made up.
    let fields = document["components"]["schemas"]["JobChange"]["properties"].as_object_mut().unwrap();
    fields.remove("script_text").unwrap();
    let (logged, asked) =
        (backend.world.read_home("logs/access.log").len(), backend.world.model.requests().len());
    backend.world.write("openapi.json", document.to_string());
    let checks =
        "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut fuzzer = Command::new(counterpart("schemathesis/bin/schemathesis"));
    fuzzer.args(["run", "openapi.json", "--url", &format!("http://{}", backend.client.address)]);
    fuzzer.args(["--header", &format!("Authorization: Bearer {KEY}"), "--checks", checks, "--seed", "10"]);
    fuzzer.args(["--phases", "examples,fuzzing", "--max-examples", "12", "--generation-database", "none"]);
    fuzzer.args(["--suppress-health-check", "all", "--request-timeout", "120", "--no-color"]);
    let operations =
        document["paths"].as_object().unwrap().values().map(|path| path.as_object().unwrap().len());
    has(run(&backend, &mut fuzzer), &[&format!("Tested: {}", operations.sum::<usize>())]);
    assert!(backend.world.model.requests().len() > asked);
    let log = backend.world.read_home("logs/access.log");
    for (name, id) in kept {
        let served = log[logged..].lines().filter(|line| line.contains(&id) && line.contains(" 200 "));
        assert!(served.count() >= 3, "too few requests reached the {name} {id}:\n{log}");
    }
}

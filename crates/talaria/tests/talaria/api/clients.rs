//! Real clients against the real binary.

use std::path::Path;
use std::process::{Command, Stdio};

use talaria_testkit::counterpart;

use super::{Backend, KEY, PNG};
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

#[test]
fn schemathesis_finds_no_failure_and_no_breach_of_the_document() {
    // Whatever it makes up, no tool is offered and no address is let through.
    // A connection that it keeps must not be closed just as it is used again.
    let backend = Backend::new(
        "  read_timeout_seconds: 3600\ntoolsets: [none]\npermissions: read-only\napprovals: {deny: ['host:*']}",
    );
    let document = backend.client.get("/openapi.json").ok();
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
    assert!(!backend.world.model.requests().is_empty());
}

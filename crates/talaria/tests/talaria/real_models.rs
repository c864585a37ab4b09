//! The main job with nothing scripted: a real model reads a real file through a tool call, and answers.
//!
//! `scripts/counterparts` installs what these tests need. Without it they fail; they never skip.

use std::env;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use talaria_testkit::{counterpart, eventually};

use crate::world::{Ran, World, has};

const BUILT_IN: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";
const README_REQUEST: &str = "Read examples/trip.txt and tell me when the train leaves.";
const TRIP: &str = include_str!("../../../../examples/trip.txt");

#[test]
fn the_built_in_model_answers_the_readmes_request_on_a_fresh_home() {
    let world = World::unconfigured();
    world.write("examples/trip.txt", TRIP);
    check_read(&built_in(&world, README_REQUEST), "examples/trip.txt", "09:42");
}

#[test]
fn the_built_in_model_answers_from_a_file_that_it_could_not_have_guessed() {
    let world = World::unconfigured();
    world.write("office/lockers.md", "# Lockers\nThe code for the locker is 5083.\n");
    let outcome = built_in(&world, "What is the locker code in office/lockers.md?");
    check_read(&outcome, "office/lockers.md", "5083");
}

#[test]
fn llama_server_answers_from_files_and_reuses_its_cache() {
    let server = LlamaServer::start();
    let world = World::unconfigured();
    world.write_home(
        "config.yaml",
        format!(
            "model:\n  provider: custom\n  default: smollm2\n  base_url: http://127.0.0.1:{}/v1\n  \
             context_length: 8192\n  tool_calling: constrained\n  temperature: 0\n  max_tokens: 200\n",
            server.port
        ),
    );
    let ask = |request| world.run(&["chat", "--output", "json", "--max-turns", "4", "-q", request]).json();

    world.write("examples/trip.txt", TRIP);
    check_read(&ask(README_REQUEST), "examples/trip.txt", "09:42");

    world.write("office/lockers.md", "# Lockers\nThe code for the locker is 5083.\n");
    check_read(&ask("What is the locker code in office/lockers.md?"), "office/lockers.md", "5083");

    let greeted = ask("Hello!");
    assert_eq!(greeted["tool_calls"], Value::Array(Vec::new()), "{greeted}");
    assert!(greeted["answer"].as_str().unwrap().starts_with(char::is_alphabetic), "{greeted}");
}

#[track_caller]
pub fn check_read(outcome: &Value, path: &str, fact: &str) {
    let call = &outcome["tool_calls"][0];
    assert!(call["tool"] == "read_file" && call["status"] == "ok", "{outcome}");
    has(&call["summary"], &[path]);
    has(&outcome["answer"], &[fact]);
    // The second request repeats the first, which is most of it and so near half of the two.
    let tokens = |kind: &str| outcome["usage"][kind].as_u64().unwrap();
    assert!(tokens("cached_tokens") * 5 > tokens("input_tokens") * 2, "the prefix was not reused: {outcome}");
}

fn built_in(world: &World, request: &str) -> Value {
    run_with_hub(world, &["chat", "--model", BUILT_IN, "--output", "json", "-q", request]).json()
}

/// A built-in model is loaded as a user's would be: from this machine's cache, or the hub.
pub fn run_with_hub(world: &World, args: &[&str]) -> Ran {
    let mut command = world.command(args);
    let reaches_the_hub = |name: &str| {
        name.starts_with("HF_") || name.starts_with("SSL_CERT_") || name.to_uppercase().ends_with("_PROXY")
    };
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(|| user_home().join(".cache"), PathBuf::from);
    command.env_remove("HF_ENDPOINT").env("XDG_CACHE_HOME", cache);
    command.envs(env::vars_os().filter(|(name, _)| name.to_str().is_some_and(reaches_the_hub)));
    Ran::of(command.spawn().unwrap())
}

/// A search's JSON. A search waits only so long for the embedding model, which a busy machine may not have loaded by then.
pub fn search_by_meaning(world: &World, args: &[&str]) -> Value {
    let mut answers = (0..5).map(|_| run_with_hub(world, args).json());
    answers.find(|found| !found.to_string().contains("did not answer in time")).unwrap()
}

/// llama.cpp's server with the test model, for as long as this lives.
pub struct LlamaServer {
    child: Child,
    pub port: u16,
}

impl LlamaServer {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(options: &[&str]) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let child = Command::new(counterpart("llama/bin/llama-server"))
            .arg("--model")
            .arg(counterpart("smollm2-135m-instruct.gguf"))
            .args([
                "--host",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--ctx-size",
                "8192",
                "--parallel",
                "1",
            ])
            // Its threads wait for each other by spinning, which is ruinous beside other tests.
            .args(["--threads", "1"])
            .args(options)
            .env("OMP_NUM_THREADS", "1")
            .stdout(Stdio::null())
            .stderr(File::create(log.path()).unwrap())
            .spawn()
            .unwrap();
        let mut server = Self { child, port };
        eventually("llama-server has loaded the model", || {
            if let Some(status) = server.child.try_wait().unwrap() {
                panic!("llama-server ended with {status}:\n{}", std::fs::read_to_string(log.path()).unwrap());
            }
            server.is_ready().unwrap_or(false)
        });
        server
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port))?;
        connection.write_all(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n")?;
        let mut status = [0; 12];
        connection.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn user_home() -> PathBuf {
    env::home_dir().unwrap()
}

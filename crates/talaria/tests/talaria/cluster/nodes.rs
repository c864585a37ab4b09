//! A Temporal server, a main node whose model follows the plan in its request, and workers.

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::{counterpart, eventually};

use crate::subagents::{self, Gates, plan};
use crate::world::{Ran, World};

/// Is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    _temporal: Process,
    pub world: World,
    pub gates: Gates,
    pub port: u16,
    /// What every node has in its `cluster` section, which a config's own section adds to.
    pub shared: Value,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Cluster {
    pub fn new(config: Value) -> Self {
        let (world, gates) = subagents::world("");
        let (folder, port) = (world.home.with_file_name("temporal"), free_port());
        std::fs::create_dir(&folder).unwrap();
        let log = File::create(folder.join("log")).unwrap();
        let mut command = Command::new(counterpart("temporal/bin/temporal"));
        command.args([
            "server",
            "start-dev",
            "--headless",
            "--port",
            &port.to_string(),
            "--db-filename",
            "db",
        ]);
        command
            .args(["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"])
            .env_clear()
            .env("HOME", &folder)
            .current_dir(&folder);
        let temporal = Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        eventually("Temporal is up", || read(folder.join("log")).contains("Temporal Server"));
        let shared = json!({ "address": format!("127.0.0.1:{port}") });
        let cluster = Self { _temporal: temporal, world, gates, port, shared };
        cluster.configure(config);
        cluster
    }

    /// Writes the main node's config.
    pub fn configure(&self, config: Value) {
        self.world.write_home("config.yaml", self.whole(config));
    }

    fn whole(&self, mut config: Value) -> String {
        for (key, value) in self.shared.as_object().unwrap() {
            if config["cluster"][key].is_null() {
                config["cluster"][key] = value.clone();
            }
        }
        if config["model"].is_null() {
            config["model"] = json!({ "provider": "custom", "default": "scripted", "base_url": self.world.model.base_url() });
        }
        config["review"] = json!({ "enabled": false });
        config.to_string()
    }

    pub fn home(&self, worker: &str) -> PathBuf {
        let home = self.world.home.with_file_name(worker);
        std::fs::create_dir_all(&home).unwrap();
        home
    }

    /// Its commands find its name in `$WHO`.
    pub fn worker_command(&self, name: &str, flags: &[&str], config: Value) -> Command {
        std::fs::write(self.home(name).join("config.yaml"), self.whole(config)).unwrap();
        let mut command = self.world.command(&[&["worker", "--name", name], flags].concat());
        command.env("TALARIA_HOME", self.home(name)).env("WHO", name).current_dir(self.home(name));
        command
    }

    pub fn worker(&self, name: &str, flags: &[&str], config: Value) -> Process {
        let log = self.home(name).join("log");
        let mut command = self.worker_command(name, flags, config);
        let mut worker =
            Process(command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap());
        eventually("the worker is up", || {
            assert!(worker.0.try_wait().unwrap().is_none(), "{}", read(log.clone()));
            read(log.clone()).contains("serves")
        });
        worker
    }

    /// Has the model make these calls in a new session, and gives their results.
    pub fn calls<const N: usize>(&self, steps: [Value; N]) -> Vec<Value> {
        self.world.run(&["-z", &plan(steps)]).ok();
        self.world.results()
    }

    pub fn workflow(&self, workflow: Value) -> Ran {
        self.world.write_home("workflows/flow.yaml", workflow.to_string());
        self.world.run(&["workflow", "run", "flow"])
    }

    pub fn status(&self) -> Value {
        self.world.run(&["cluster", "status", "--json"]).json()
    }

    /// Whether the text is anywhere in Temporal's database.
    pub fn history_has(&self, text: &str) -> bool {
        let file =
            |name| std::fs::read(self.world.home.with_file_name("temporal").join(name)).unwrap_or_default();
        let text = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
        ["db-wal", "db"].into_iter().any(|name| text.is_match(&file(name)))
    }
}

fn read(path: PathBuf) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// A command that says when it has begun, and then waits for the file `go`.
pub fn waiting_command(then: &str) -> String {
    format!("echo $WHO >> begun; until [ -e go ]; do sleep 0.1; done; {then}")
}

#[track_caller]
pub fn output(result: &Value) -> &str {
    result["output"].as_str().unwrap_or_else(|| panic!("no output in {result}")).trim()
}

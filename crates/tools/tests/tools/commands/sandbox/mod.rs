//! What confined commands can and cannot do, to files and loopback servers that each test sets up.

mod files;
pub mod machines;
mod network;
mod ordinary;
mod processes;

use std::path::PathBuf;

use serde_json::json;
use talaria_protocol::{Access, Paths};

use super::{World, text};

impl World {
    /// A path in the home, which holds the workspace.
    fn home(&self, name: &str) -> PathBuf {
        self.root.with_file_name(name)
    }

    fn put(&self, name: &str, content: &str) {
        let path = self.home(name);
        std::fs::create_dir_all(path.parent().expect("a folder")).expect("folders are made");
        std::fs::write(path, content).expect("the file is written");
    }

    fn get(&self, name: &str) -> String {
        std::fs::read_to_string(self.home(name)).expect("the file is there")
    }

    /// Replaces the path map, with names in the home.
    fn bound(&mut self, map: &[(&str, Access)]) {
        let mut paths = Paths::default();
        for (name, access) in map {
            let path = if name.is_empty() { self.home("").components().collect() } else { self.home(name) };
            paths.lower(&path, *access);
            paths.raise(&path, *access);
        }
        self.cx.bounds.paths = paths;
    }

    /// Gives the output.
    async fn succeeds(&mut self, command: &str) -> String {
        let output = self.run(command).await;
        assert!(!output.failed, "{command}: {}", output.content);
        text(&output.content["output"]).to_owned()
    }

    /// Gives the whole result.
    async fn fails(&mut self, command: &str) -> String {
        let output = self.run(command).await;
        let result = output.content.to_string();
        assert!(
            output.failed && !result.contains("SyntaxError") && !result.contains("not found"),
            "{command}: {result}"
        );
        result
    }

    /// Starts a command in the background, and gives what it writes to `ready`.
    async fn serve(&mut self, command: &str) -> String {
        self.call("terminal", json!({ "command": command, "background": true })).await;
        super::eventually("it is ready", || {
            std::fs::read(self.root.join("ready")).is_ok_and(|text| text.ends_with(b"\n"))
        })
        .await;
        self.get("work/ready").trim().to_owned()
    }
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport os, socket\n{code}\nEND")
}

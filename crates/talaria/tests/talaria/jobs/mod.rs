//! Jobs through the binary, with the real agent, sandbox and outbox.

mod agent;
mod command_line;
mod learning;
mod rights;
mod week;
mod workflows;

use serde_json::Value;
use talaria_testkit::{Response, Server, reply_json};

use crate::world::{Ran, World};

/// A home whose jobs can deliver to `webhook:me`.
struct Desk {
    world: World,
    owner: Server,
}

impl std::ops::Deref for Desk {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Desk {
    fn new(script: impl IntoIterator<Item = Response>, config: &str) -> Self {
        Self::with(Server::script(script), config)
    }

    fn with(model: Server, config: &str) -> Self {
        let desk = Self { world: World::with(model), owner: Server::with(|_| reply_json(200, &Value::Null)) };
        std::fs::create_dir(desk.user()).unwrap();
        desk.set(config);
        desk
    }

    fn set(&self, config: &str) {
        let target = format!("{{url: '{}/in', secret: shared-with-me}}", self.owner.origin);
        self.configure(&format!(
            "platforms:\n  webhook:\n    extra:\n      targets:\n        me: {target}\n{config}"
        ));
    }

    /// The user's home folder, which the sandbox lets nobody write to.
    fn user(&self) -> std::path::PathBuf {
        self.home.with_file_name("user")
    }

    fn cron(&self, args: &[&str]) -> Ran {
        self.run(&[&["cron"], args].concat())
    }

    /// A daily job named `job` that delivers to the owner.
    fn create(&self, args: &[&str]) {
        self.cron(&[&["create", "every 1d", "--name", "job", "--deliver", "webhook:me"], args].concat()).ok();
    }

    fn jobs(&self) -> Vec<Value> {
        self.cron(&["list", "--json"]).json().as_array().unwrap().clone()
    }

    /// Newest first.
    fn runs(&self) -> Vec<Value> {
        self.cron(&["runs", "--json", "--limit", "10000"]).json().as_array().unwrap().clone()
    }

    fn messages(&self) -> Vec<String> {
        self.owner
            .requests()
            .iter()
            .map(|request| request.json["text"].as_str().unwrap().to_owned())
            .collect()
    }

    fn waiting(&self) -> Vec<Value> {
        self.run(&["approvals", "list", "--json"]).json().as_array().unwrap().clone()
    }
}

//! Daytona sandboxes, through version 2 of its REST API.
//!
//! The requests are made by our own executable, started again as a bridge. So they look like any
//! other transport, and there is someone left to clean up when the agent is killed.

mod api;
mod hold;
mod join;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::place::Transport;
use super::{Surroundings, TerminalSettings};

const NAME: &str = "talaria-daytona";

pub struct Daytona {
    pub settings: TerminalSettings,
    pub around: Surroundings,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Hold(hold::Order),
    Join(join::Order),
}

impl Daytona {
    fn bridge(&self, order: Order) -> io::Result<Command> {
        let mut bridge = Command::new(&self.around.own_program);
        bridge.arg0(NAME).arg(serde_json::to_string(&order)?);
        bridge.env_clear().envs(self.around.client_env.iter().cloned());
        Ok(bridge)
    }
}

impl Transport for Daytona {
    fn name(&self) -> String {
        "the Daytona sandbox".to_owned()
    }

    fn holder(&self, mark: &str) -> io::Result<Option<Command>> {
        let settings = &self.settings;
        let order = hold::Order {
            mark: mark.to_owned(),
            image: settings.daytona_image.clone(),
            cpu: settings.container_cpu,
            memory: settings.container_memory,
            disk: settings.container_disk,
            kept_for: settings.container_persistent.then(|| self.around.profile.clone()),
        };
        self.bridge(Order::Hold(order)).map(Some)
    }

    fn shell(&self, handle: &str, script: &str, terminal: bool) -> io::Result<Command> {
        let sandbox = serde_json::from_str(handle)?;
        self.bridge(Order::Join(join::Order { sandbox, script: script.to_owned(), terminal }))
    }

    fn cure(&self, _: &io::Error) -> Option<String> {
        None
    }
}

/// If this process was started as a bridge, does that work and never returns.
pub fn run_bridge_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return;
    }
    let outcome = serve(arguments.next().unwrap_or_default().as_encoded_bytes());
    if let Err(error) = &outcome {
        eprintln!("{error}");
    }
    std::process::exit(i32::from(outcome.is_err()))
}

fn serve(order: &[u8]) -> io::Result<()> {
    let order = serde_json::from_slice(order)?;
    let api = api::Api::from_environment()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match order {
        Order::Hold(order) => runtime.block_on(hold::hold(&api, order)),
        Order::Join(order) => runtime.block_on(join::join(&api, order)),
    };
    // It would wait for its reader of the input.
    runtime.shutdown_background();
    outcome
}

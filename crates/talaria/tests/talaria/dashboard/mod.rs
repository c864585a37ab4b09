//! The dashboard, in a real Chromium. The stories are in `web/tests`.

mod chat;
pub mod devices;
mod guards;
mod tending;
mod watch;

use std::collections::HashMap;
use std::process::{Command, Stdio};

use serde_json::json;
use talaria_testkit::counterpart;

use crate::world::{TALARIA, World};

/// Runs `web/tests/NAME.mjs` on this world's home, and gives what it printed.
#[track_caller]
pub fn play(world: &World, name: &str) -> String {
    let about = json!({
        "program": TALARIA,
        "env": world.variables().into_iter().collect::<HashMap<_, _>>(),
        "home": world.home,
        "workspace": world.workspace,
        "packages": counterpart("dashboard"),
        "chromium": counterpart("dashboard/chromium"),
    });
    let ran = Command::new(counterpart("mcp-servers/node/bin/node"))
        .args(["--test-reporter=spec", &format!("{}/web/tests/{name}.mjs", env!("CARGO_MANIFEST_DIR"))])
        .env("TALARIA_WORLD", about.to_string())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success(), "{printed}");
    println!("{printed}");
    printed
}

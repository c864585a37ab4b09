//! Work that nobody waits for: reviews, closing routines, the curator, indexing and pruning.
//!
//! The daemon does it now and then. Without one, a chat that ends leaves it to a process of its own.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use talaria_core::Agent;

use crate::config::{self, Loaded};
use crate::features::curator::{self, Moment};
use crate::features::{recall, vault};
use crate::home::Home;
use crate::{retention, wiring};

/// Locked by the process that does the work, and by the one that is next.
const DOING: &str = "locks/review";
const NEXT: &str = "locks/review-next";

/// Whether [`run`] has anything to do. It is cheap, and asks no model.
pub fn is_due(loaded: &Loaded, facts: &dyn talaria_protocol::Facts) -> Result<bool> {
    Ok(talaria_core::errands_are_due(facts)?
        || retention::is_due(&loaded.config.sessions, facts)?
        || recall::is_due(loaded)?
        || vault::is_due(loaded)?
        || curator::is_due(loaded, Moment::Any)?)
}

/// Does what is due, and says what came of it, a line each.
pub async fn run(loaded: &Loaded, agent: &Arc<Agent>) -> Result<Vec<String>> {
    let mut lines = agent.run_errands().await?;
    // A failure is one more line, so that it hides nothing of what was learnt.
    let line = |done: Result<Option<String>>| done.unwrap_or_else(|error| Some(format!("{error:#}")));
    lines.extend(line(retention::prune_if_due(loaded).await));
    lines.extend(line(recall::catch_up(loaded).await));
    lines.extend(line(vault::catch_up(loaded).await));
    lines.extend(line(curator::run_if_due(loaded, Moment::Any).await));
    Ok(lines)
}

/// One process at a time, so that what an earlier one had begun is done too. The turn lasts as long as the file.
pub fn wait_for_turn(home: &Home) -> Result<File> {
    let lock = |name: &str| {
        let path = home.path.join(name);
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        file.with_context(|| format!("cannot lock {}; make its folder writable", path.display()))
    };
    let _next = lock(NEXT)?;
    lock(DOING)
}

/// Starts `talaria review` or the curator if either is due, and does not wait for it.
pub fn leave_behind(home: &Home) -> Result<()> {
    let (loaded, program) = (config::load(home)?, std::env::current_exe()?);
    let start = |words: &[&str]| {
        let mut command = Command::new(&program);
        command.args(["--profile", &home.profile]).args(words).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    // One that has yet to begin will do this too, so processes do not pile up behind a slow one.
    let is_one_waiting =
        || File::open(home.path.join(NEXT)).is_ok_and(|next| next.try_lock_shared().is_err());
    if is_due(&loaded, &wiring::store(home)?)? && !is_one_waiting() {
        start(&["review"])?;
    }
    if curator::is_due(&loaded, Moment::AfterChat)? {
        start(&["curator", "run", "--after-chat"])?;
    }
    Ok(())
}

//! Work that nobody waits for: reviews, closing routines, the curator and indexing.
//!
//! The daemon does it now and then. Without one, a chat that ends leaves it to a process of its own.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::Result;
use talaria_core::Agent;

use crate::config::{self, Loaded};
use crate::features::curator::{self, Moment};
use crate::features::recall;
use crate::home::Home;
use crate::wiring;

/// Whether [`run`] has anything to do. It is cheap, and asks no model.
pub fn is_due(loaded: &Loaded, facts: &dyn talaria_protocol::Facts) -> Result<bool> {
    Ok(talaria_core::errands_are_due(facts)?
        || recall::is_due(loaded)?
        || curator::is_due(loaded, Moment::Any)?)
}

/// Does what is due, and says what came of it, a line each.
pub async fn run(loaded: &Loaded, agent: &Arc<Agent>) -> Result<Vec<String>> {
    let mut lines = agent.run_errands().await?;
    // A failure is one more line, so that it hides nothing of what was learnt.
    lines.extend(recall::catch_up(loaded).await.unwrap_or_else(|error| Some(format!("{error:#}"))));
    lines.extend(
        curator::run_if_due(loaded, Moment::Any).await.unwrap_or_else(|error| Some(format!("{error:#}"))),
    );
    Ok(lines)
}

/// Starts `talaria review` or the curator if either is due, and does not wait for it.
pub fn leave_behind(home: &Home) -> Result<()> {
    let (loaded, program) = (config::load(home)?, std::env::current_exe()?);
    let start = |words: &[&str]| {
        let mut command = Command::new(&program);
        command.args(["--profile", &home.profile]).args(words).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    if is_due(&loaded, &wiring::store(home)?)? {
        start(&["review"])?;
    }
    if curator::is_due(&loaded, Moment::AfterChat)? {
        start(&["curator", "run", "--after-chat"])?;
    }
    Ok(())
}

//! `talaria review`.

use std::fs::File;

use anyhow::{Context, Result};

use super::config::load_aloud;
use super::output;
use crate::home::Home;
use crate::{upkeep, wiring};

pub async fn run(home: &Home) -> Result<()> {
    let loaded = load_aloud(home)?;
    let agent = wiring::agent(&loaded, wiring::kit(&loaded)?)?;
    // One at a time, so that when this returns, what an earlier one had begun is done too.
    let path = home.path.join("locks/review");
    let only = File::create(&path).and_then(|file| file.lock().map(|()| file));
    let _only = only.with_context(|| format!("cannot lock {}; make its folder writable", path.display()))?;
    let lines = upkeep::run(&loaded, &agent).await.inspect_err(|error| tracing::error!("{error:#}"))?;
    Ok(output::print(if lines.is_empty() { "Nothing new.".to_owned() } else { lines.join("\n") })?)
}

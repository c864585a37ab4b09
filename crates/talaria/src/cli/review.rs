//! `talaria review`.

use anyhow::Result;

use super::config::load_aloud;
use super::output;
use crate::home::Home;
use crate::{upkeep, wiring};

pub async fn run(home: &Home) -> Result<()> {
    let loaded = load_aloud(home)?;
    let agent = wiring::agent(&loaded, wiring::kit(&loaded)?)?;
    let _only = upkeep::wait_for_turn(home)?;
    let lines = upkeep::run(&loaded, &agent).await.inspect_err(|error| tracing::error!("{error:#}"))?;
    Ok(output::print(if lines.is_empty() { "Nothing new.".to_owned() } else { lines.join("\n") })?)
}

//! The pages that show what the agent is doing: Overview, Timeline, Jobs and Logs.

mod jobs;
mod launch;
mod logs;
mod overview;
mod timeline;
mod workflows;

use anyhow::Result;
use talaria_core::Mask;

use super::{Request, Route, refuse};

pub fn routes() -> Vec<Route> {
    let parts =
        [overview::routes, timeline::routes, jobs::routes, workflows::routes, launch::routes, logs::routes];
    parts.iter().flat_map(|routes| routes()).collect()
}

/// A number of the query, from 1 to `most`.
fn count(request: &Request, name: &str, usual: u32, most: u32) -> Result<u32> {
    match request.number(name)?.unwrap_or(usual) {
        count if (1..=most).contains(&count) => Ok(count),
        _ => Err(refuse(400, format!("`{name}` must be from 1 to {most}"))),
    }
}

/// A page is sent `old` with its secrets masked, and must not write the masks back in their place.
fn check_unmasked(request: &Request, old: &str) -> Result<()> {
    if request.profile.hide(old) != old && Mask::is_in(&String::from_utf8_lossy(&request.body)) {
        let cause = "it holds a secret, which is hidden here and would be lost; edit the file, or take the secret out";
        return Err(refuse(409, cause));
    }
    Ok(())
}

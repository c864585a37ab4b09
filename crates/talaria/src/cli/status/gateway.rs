//! The gateway's part of the status: the daemon, its platforms and what it has not delivered.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use talaria_gateway::PlatformState;
use talaria_gateway::outbox::Undelivered;
use talaria_gateway::settings::View;
use talaria_protocol::text;

use super::SHOWN;
use crate::config::Loaded;
use crate::daemon;
use crate::features::{api, messaging};
use crate::models::ConfiguredModels;

#[derive(Serialize)]
pub struct Report {
    pub running: bool,
    pid: Option<i32>,
    /// Why the gateway's settings cannot be used.
    error: Option<String>,
    platforms: Vec<Line>,
    waiting: Vec<Undelivered>,
    dropped: Vec<Undelivered>,
}

#[derive(Serialize)]
struct Line {
    platform: &'static str,
    /// `connected`, `not connected`, `misconfigured`, or with no daemon `configured`.
    state: &'static str,
    cause: Option<String>,
    home: Option<String>,
    /// Of the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl Report {
    pub fn read(loaded: &Loaded, models: &ConfiguredModels) -> Result<Self> {
        let pid = daemon::running(&loaded.home).map(|pid| pid.as_raw_nonzero().get());
        let (view, error) = match daemon::view(loaded, None) {
            Ok(view) => (view, None),
            Err(error) => (View::default(), Some(format!("{error:#}"))),
        };
        let states = PlatformState::all(&*models.store()?)?;
        let open = view.platforms.iter().map(|open| {
            let (state, cause) = match (pid, states.iter().find(|state| state.platform == open.id)) {
                (None, _) => ("configured", None),
                (Some(_), Some(state)) if state.connected => ("connected", None),
                (Some(_), state) => ("not connected", state.map(|state| state.cause.clone())),
            };
            let home = open.home.as_ref().map(ToString::to_string);
            Line { platform: open.id, state, cause, home, url: None }
        });
        let broken = view.broken.iter().cloned();
        let broken = broken.map(|(platform, cause)| Line {
            platform,
            state: "misconfigured",
            cause: Some(cause),
            home: None,
            url: None,
        });
        let api = api::state(loaded, &*models.store()?, pid.is_some()).map(|url| {
            let (state, cause) = match (&url, pid) {
                (Err(error), _) => ("misconfigured", Some(format!("{error:#}"))),
                (Ok(_), Some(_)) => ("connected", None),
                (Ok(_), None) => ("configured", None),
            };
            Line { platform: talaria_server::DOOR, state, cause, home: None, url: url.ok() }
        });
        let outbox = messaging::outbox(loaded, models, messaging::routes(loaded, &view)?)
            .map_err(anyhow::Error::msg)?;
        Ok(Self {
            running: pid.is_some(),
            pid,
            error,
            platforms: open.chain(broken).chain(api).collect(),
            waiting: outbox.waiting().map_err(anyhow::Error::msg)?,
            dropped: outbox.dropped().map_err(anyhow::Error::msg)?,
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(out, "The gateway is running, as process {pid}.")?,
            None => write!(out, "The gateway is not running.")?,
        }
        match &self.error {
            Some(error) => write!(out, "\nIts settings cannot be used: {error}")?,
            None if self.platforms.is_empty() => write!(out, " No platform is configured.")?,
            None => {}
        }
        for Line { platform, state, cause, home, url } in &self.platforms {
            write!(out, "\n  {platform}: {state}")?;
            url.iter().try_for_each(|url| write!(out, "; {url}"))?;
            home.iter().try_for_each(|home| write!(out, "; home channel {home}"))?;
            cause.iter().try_for_each(|cause| write!(out, "; {cause}"))?;
        }
        let lists = [("Messages waiting", &self.waiting), ("Messages dropped lately", &self.dropped)];
        for (title, letters) in lists.into_iter().filter(|(_, letters)| !letters.is_empty()) {
            write!(out, "\n{title}: {}.", letters.len())?;
            for Undelivered { to, from, reason, .. } in letters.iter().take(SHOWN) {
                let reason = if reason.is_empty() { "not tried yet" } else { reason };
                write!(out, "\n  {to} ({from}): {}", text::preview(reason, 200))?;
            }
        }
        Ok(())
    }
}

//! `--all`: the gateways of every profile. One that fails does not keep the others from their turn.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::{NOT_INSTALLED, Service};
use crate::cli::config::load_aloud;
use crate::cli::output;
use crate::daemon;
use crate::home::Home;

pub fn start(root: &Path, homes: &[Home]) -> Result<()> {
    let services = services(root, homes);
    ensure!(!services.is_empty(), NOT_INSTALLED);
    report(services.iter().map(|(home, service)| (*home, super::start(service, home))))
}

pub fn stop(root: &Path, homes: &[Home]) -> Result<()> {
    report(homes.iter().map(|home| (home, super::stop(service(root, home).as_ref(), home))))
}

pub fn restart(root: &Path, homes: &[Home]) -> Result<()> {
    let services = services(root, homes);
    // One daemon may serve several profiles, and is restarted once.
    let mut seen: HashSet<_> = services.iter().filter_map(|(home, _)| daemon::running(home)).collect();
    let by_hand: Vec<&Home> =
        homes.iter().filter(|home| daemon::running(home).is_some_and(|pid| seen.insert(pid))).collect();
    ensure!(!services.is_empty() || !by_hand.is_empty(), NOT_INSTALLED);
    let restarted = services.iter().map(|(home, service)| (*home, super::restart(service, home)));
    report(restarted.chain(by_hand.into_iter().map(|home| (home, restart_in_place(home, homes)))))
}

fn restart_in_place(home: &Home, homes: &[Home]) -> Result<String> {
    // Its locks do not say for which of its profiles it was started, and that one's config must be readable.
    let pid = daemon::running(home);
    for served in homes.iter().filter(|other| pid.is_some() && daemon::running(other) == pid) {
        load_aloud(served)?;
    }
    let was_asked = daemon::restart(std::slice::from_ref(home));
    ensure!(was_asked, "its gateway has ended, or is another user's; see `talaria gateway status`");
    Ok("The gateway is restarting.".to_owned())
}

fn service(root: &Path, home: &Home) -> Option<Service> {
    Service::find(root, home).ok().filter(Service::is_installed)
}

fn services<'a>(root: &Path, homes: &'a [Home]) -> Vec<(&'a Home, Service)> {
    homes.iter().filter_map(|home| Some((home, service(root, home)?))).collect()
}

fn report<'a>(outcomes: impl Iterator<Item = (&'a Home, Result<String>)>) -> Result<()> {
    let mut failed = Vec::new();
    for (home, outcome) in outcomes {
        match outcome {
            Ok(said) => output::print(format!("{}: {said}", home.profile))?,
            Err(error) => {
                output::error(&format!("{}: {error:#}", home.profile));
                failed.push(home.profile.as_str());
            }
        }
    }
    ensure!(failed.is_empty(), "it failed for {}", failed.join(", "));
    Ok(())
}

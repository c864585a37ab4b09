//! `talaria gateway install` and its kin: the gateway as a service of an ordinary user's, or of the system's.

mod all;
mod definition;
mod manager;
mod system;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::config::load_aloud;
use super::output;
use super::status::Report;
use crate::daemon;
use crate::home::{Home, Root, read_text};
use crate::models::ConfiguredModels;
use definition::{Definition, STOP_SECONDS};
use manager::Service;
use system::Account;

const NOT_INSTALLED: &str =
    "no service is installed; run `talaria gateway install`, or `talaria gateway run`";
const STARTED: &str = "Started the service. `talaria gateway status` shows how it fares.";

#[derive(clap::Subcommand)]
pub enum Action {
    /// Have systemd or launchd keep the gateway running, from now on
    Install(Install),
    /// Stop the service and remove it
    Uninstall(Scope),
    /// Start the installed service
    Start {
        /// Start that of every profile that has one
        #[arg(long, conflicts_with = "system")]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Stop the gateway, however it was started
    Stop {
        /// Stop that of every profile
        #[arg(long, conflicts_with = "system")]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Stop the gateway and start the installed service
    Restart {
        /// Do so for every profile, and restart in place a gateway that is no service
        #[arg(long, conflicts_with = "system")]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Show the service and the platforms; exits with 3 if the gateway is not running
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(clap::Args)]
pub struct Install {
    /// Replace a service file that differs
    #[arg(long)]
    force: bool,
    /// Do not start it now
    #[arg(long)]
    no_start_now: bool,
    /// Do not have it start by itself, at a login or a boot
    #[arg(long)]
    no_start_on_login: bool,
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct Scope {
    /// Mean systemd's service for the whole system, which starts at boot; changing it takes sudo
    #[arg(long)]
    system: bool,
    /// Whose gateway that runs [default: the user who called sudo]
    #[arg(long, value_name = "NAME")]
    run_as_user: Option<String>,
}

pub fn run(profiles: &Root, profile: Option<&str>, action: Action) -> Result<ExitCode> {
    let (Action::Install(Install { scope, .. })
    | Action::Uninstall(scope)
    | Action::Start { scope, .. }
    | Action::Stop { scope, .. }
    | Action::Restart { scope, .. }
    | Action::Status { scope, .. }) = &action;
    ensure!(
        scope.system || scope.run_as_user.is_none(),
        "--run-as-user is for the system's service; add --system"
    );
    let account = scope.system.then(|| Account::find(scope.run_as_user.as_deref())).transpose()?;
    let theirs = account.as_ref().map(|account| Root::of_user(Some(account.folder.clone()))).transpose()?;
    let profiles = theirs.as_ref().unwrap_or(profiles);
    let (root, home) = (profiles.place(crate::home::DEFAULT_PROFILE)?.path, &profiles.home(profile)?);
    let service = match &account {
        Some(account) => Ok(Service::of_system(&root, home, account)?),
        None => Service::find(&root, home),
    };
    let name = |service: &Service| service.file.display().to_string();
    match action {
        Action::Install(Install { force, no_start_now, no_start_on_login, .. }) => {
            let service = service?;
            ensure!(
                !(no_start_on_login && service.is_launchd()),
                "launchd starts an agent at each login; leave out --no-start-on-login, or use `talaria gateway run`"
            );
            load_aloud(home)?;
            install(&service, &Definition::here(&root, home, account)?, force)?;
            service.set_enabled(!no_start_on_login)?;
            output::print(format!("Installed {}.", name(&service)))?;
            if !no_start_now {
                output::print(replace(&service, home)?)?;
            }
            service.advice().into_iter().try_for_each(output::print)?;
        }
        Action::Uninstall(_) => match service.ok().filter(Service::is_installed) {
            Some(service) => {
                service.remove()?;
                output::print(format!("Removed {}.", name(&service)))?;
            }
            None => output::print("No service is installed.")?,
        },
        Action::Start { all: true, .. } => all::start(&root, &profiles.homes())?,
        Action::Stop { all: true, .. } => all::stop(&root, &profiles.homes())?,
        Action::Restart { all: true, .. } => all::restart(&root, &profiles.homes())?,
        Action::Start { .. } => output::print(start(&installed(service)?, home)?)?,
        Action::Stop { .. } => {
            output::print(stop(service.ok().filter(Service::is_installed).as_ref(), home)?)?
        }
        Action::Restart { .. } => output::print(restart(&installed(service)?, home)?)?,
        Action::Status { json, .. } => {
            let file = service.ok().filter(Service::is_installed).map(|it| name(&it));
            return match account.is_none_or(|account| account.is_ours) {
                true => status(file, home, json),
                false => system::status(file, home, json),
            };
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The file of the home's service, if that is installed.
pub fn file(root: &Path, home: &Home) -> Option<PathBuf> {
    Some(Service::find(root, home).ok().filter(Service::is_installed)?.file)
}

/// Removes the home's service if it has one, and stops its gateway however that was started.
pub fn remove(root: &Path, home: &Home) -> Result<()> {
    Service::find(root, home)
        .ok()
        .filter(Service::is_installed)
        .map(|service| service.remove())
        .transpose()?;
    stop(None, home).map(drop)
}

fn installed(service: Result<Service>) -> Result<Service> {
    let service = service?;
    ensure!(service.is_installed(), NOT_INSTALLED);
    Ok(service)
}

fn install(service: &Service, definition: &Definition, force: bool) -> Result<()> {
    let (file, text) = (&service.file, service.text(definition)?);
    if !force && read_text(file)?.is_some_and(|old| old != text) {
        bail!("{} exists and differs; add --force to replace it", file.display());
    }
    // What root made in another user's home, that user could not write to.
    let logs =
        definition.account.as_ref().is_none_or(|account| account.is_ours).then(|| definition.home.logs());
    if logs.is_some() {
        definition.home.create()?;
    }
    let mut folders = logs.into_iter().chain(file.parent().map(Path::to_owned));
    let written = folders.try_for_each(std::fs::create_dir_all).and_then(|()| std::fs::write(file, text));
    let cure = if definition.account.is_some() { "; run this with sudo" } else { "" };
    written.with_context(|| format!("cannot write {}{cure}", file.display()))
}

/// This and the next three return what to tell the user.
fn start(service: &Service, home: &Home) -> Result<String> {
    match daemon::running(home) {
        Some(pid) => Ok(format!("The gateway is running already, as process {}.", pid.as_raw_nonzero())),
        None => service.start().map(|()| STARTED.to_owned()),
    }
}

fn restart(service: &Service, home: &Home) -> Result<String> {
    // A gateway that works is not traded for one that cannot start.
    load_aloud(home)?;
    replace(service, home)
}

fn replace(service: &Service, home: &Home) -> Result<String> {
    stop(Some(service), home)?;
    service.start().map(|()| STARTED.to_owned())
}

/// Returns once no gateway serves the home.
fn stop(service: Option<&Service>, home: &Home) -> Result<String> {
    let said =
        if daemon::running(home).is_some() { "Stopped the gateway." } else { "The gateway is not running." };
    service.map(Service::stop).transpose()?;
    let Some(pid) = daemon::running(home) else { return Ok(said.to_owned()) };
    // It may have ended by itself just now.
    let _ = kill_process(pid, Signal::TERM);
    let deadline = Instant::now() + Duration::from_secs(STOP_SECONDS);
    while daemon::running(home) == Some(pid) {
        ensure!(
            Instant::now() < deadline,
            "process {} did not stop when asked; it is safe to kill",
            pid.as_raw_nonzero()
        );
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(said.to_owned())
}

fn status(file: Option<String>, home: &Home, json: bool) -> Result<ExitCode> {
    let loaded = load_aloud(home)?;
    let report = Report::read(&loaded, &ConfiguredModels::new(home, &loaded))?;
    if json {
        let mut all = json!(report);
        all["service"] = json!(file);
        output::json(&all)?;
    } else {
        output::print(file.map_or("No service is installed.".to_owned(), |file| format!("Service: {file}")))?;
        output::print(report.to_string())?;
    }
    Ok(if report.running { ExitCode::SUCCESS } else { ExitCode::from(3) })
}

//! `--system`: the service is the system's, and the gateway still runs as one user, in that user's home.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde_json::json;

use crate::cli::output;
use crate::daemon;
use crate::home::Home;

pub struct Account {
    pub name: String,
    pub folder: PathBuf,
    /// Whether this process is that user's.
    pub is_ours: bool,
}

impl Account {
    /// The named user, or the one who called sudo, or else this process's.
    pub fn find(name: Option<&str>) -> Result<Self> {
        let own = rustix::process::geteuid().as_raw().to_string();
        let caller = std::env::var("SUDO_USER").ok().filter(|_| own == "0");
        let wanted = name.or(caller.as_deref()).unwrap_or(&own);
        let found =
            Command::new("getent").args(["passwd", "--", wanted]).output().context("cannot run getent")?;
        match String::from_utf8_lossy(&found.stdout).trim_end().split(':').collect::<Vec<_>>()[..] {
            [name, _, id, _, _, folder, _] => {
                Ok(Self { name: name.to_owned(), folder: folder.into(), is_ours: id == own })
            }
            _ => anyhow::bail!("there is no user `{wanted}`; name one with --run-as-user"),
        }
    }
}

/// For another user's gateway, whose database is not opened.
pub fn status(file: Option<String>, home: &Home, json: bool) -> Result<ExitCode> {
    let is_running = daemon::running(home).is_some();
    if json {
        output::json(&json!({ "running": is_running, "service": file }))?;
    } else {
        output::print(file.map_or("No service is installed.".to_owned(), |file| format!("Service: {file}")))?;
        output::print(match is_running {
            true => "The gateway is running. Its own user's `talaria status` shows more.",
            false => "The gateway is not running.",
        })?;
    }
    Ok(if is_running { ExitCode::SUCCESS } else { ExitCode::from(3) })
}

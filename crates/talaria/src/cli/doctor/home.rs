//! The checks that send nothing: the home's folder, its database, its secrets and its config.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};

use super::{Report, Verdict};
use crate::cli::config::load_checked;
use crate::config::Loaded;
use crate::home::Home;
use crate::wiring;

pub fn is_usable(home: &Home) -> Result<String> {
    let path = home.path.display();
    home.create()?;
    tempfile::tempfile_in(&home.path)
        .with_context(|| format!("cannot write in {path}; check who owns it, and that the disk has room"))?;
    wiring::store(home)?;
    Ok(format!("{path} is writable, and its database opens"))
}

pub fn keeps_secrets(home: &Home, fix: bool, report: &mut Report) {
    for path in [home.env(), home.logins()] {
        if path.metadata().is_ok_and(|about| about.permissions().mode() & 0o077 != 0) {
            if fix && std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).is_ok() {
                report.add(Verdict::Ok, "home", format!("{} is now for you alone", path.display()));
                continue;
            }
            let path = path.display();
            report.add(
                Verdict::Warning,
                "home",
                format!("{path} is open to other users; run `chmod 600 {path}`"),
            );
        }
    }
}

/// `None` if it cannot be read, which leaves nothing else to check.
pub fn config(home: &Home, report: &mut Report) -> Option<Loaded> {
    let loaded = load_checked(home).map_err(|error| report.outcome("config", Err(error))).ok()?;
    let state = if home.config().exists() { "is valid" } else { "does not exist, so the defaults hold" };
    report.add(Verdict::Ok, "config", format!("{} {state}", home.config().display()));
    loaded.warnings.iter().for_each(|warning| report.add(Verdict::Warning, "config", warning));
    Some(loaded)
}

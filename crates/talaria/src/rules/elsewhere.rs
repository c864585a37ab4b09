//! What the path map and the path rules mean when the tools do not work on this machine itself.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use talaria_host::remote::TerminalSettings;
use talaria_protocol::{Access, Paths, Right};

use super::places::{self, Places};
use super::settings;
use crate::backend;
use crate::home::Home;

pub fn places(home: &Home, terminal: &TerminalSettings, workspace: &Path) -> Result<Places> {
    if terminal.far_workspace().is_some() {
        // The account or sandbox over there is the only bound.
        return Ok(Places { paths: Paths::everywhere(), sealed: Vec::new(), obeyed: Vec::new() });
    }
    ensure!(
        workspace.is_absolute(),
        "this session worked on another machine; set `terminal.backend` as it was, or start a new session"
    );
    let mut places = places::of(home, workspace)?;
    if backend::is_container(terminal) {
        // What the map does not name, and the workspace does not hold, is the container's own.
        places.paths.raise(Path::new("/"), Access::Write);
    }
    Ok(places)
}

/// Ask or deny rules for another machine, whose paths cannot be resolved from here.
pub fn restrictions(rules: &[String]) -> Result<Vec<Right>> {
    let read = |rule: &String| match settings::parse(rule).map_err(anyhow::Error::msg)? {
        Right::Read(path) | Right::Write(path) if !path.is_absolute() => {
            bail!("the rule `{rule}` would not hold on this backend; give the full path on the other machine")
        }
        right => Ok(right),
    };
    rules.iter().map(read).collect()
}

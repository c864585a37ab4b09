//! Picks where commands run and file tools work, and says what follows from that for the rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use talaria_host::remote::{Backend, Remote, Surroundings, TerminalSettings};
use talaria_host::{LocalFiles, LocalProcesses};
use talaria_protocol::files::Files;
use talaria_protocol::processes::Processes;
use talaria_store::Reach;

use crate::config::{self, Loaded};
use crate::dotenv::Env;
use crate::rules;
use crate::wiring::own_program;

/// What `.env` may add to the environment of the programs that reach a backend.
const CLIENT_PREFIXES: &[&str] = &["DOCKER_", "CONTAINER", "MODAL_", "DAYTONA_", "SSH_"];

pub fn pick(loaded: &Loaded) -> Result<(Arc<dyn Processes>, Arc<dyn Files>)> {
    let settings = &loaded.config.terminal;
    if settings.backend != Backend::Local
        && let Some(remote) = Remote::new(settings, surroundings(loaded)?).map(Arc::new)
    {
        return Ok((remote.clone(), remote));
    }
    let processes = LocalProcesses::new(own_program()?, rules::keys::command_environment(loaded));
    Ok((Arc::new(processes), Arc::new(LocalFiles::new(std::env::home_dir()))))
}

fn surroundings(loaded @ Loaded { config, env, .. }: &Loaded) -> Result<Surroundings> {
    let settings = &config.terminal;
    let plain = rules::keys::command_environment(loaded).into_iter();
    let plain = plain.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let is_for_clients = |name: &str| {
        CLIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || name.to_uppercase().ends_with("_PROXY")
    };
    let in_container = is_container(settings);
    let named =
        settings.env_passthrough.iter().chain(settings.docker_forward_env.iter().filter(|_| in_container));
    let passed = named.filter_map(|name| Some((name.clone(), env.get(name)?)));
    Ok(Surroundings {
        client_env: plain.chain(env.all().filter(|(name, _)| is_for_clients(name))).collect(),
        command_env: passed.chain(settings.docker_env.clone().into_iter().filter(|_| in_container)).collect(),
        own_program: own_program()?,
        masks: loaded.home.path.join("masks"),
        profile: loaded.home.profile.clone(),
    })
}

pub fn is_container(settings: &TerminalSettings) -> bool {
    matches!(settings.backend, Backend::Docker | Backend::Podman)
}

/// How much of what the tools change a snapshot can see.
pub fn reach(settings: &TerminalSettings) -> Reach {
    match settings.backend {
        Backend::Local => Reach::Everything,
        Backend::Docker | Backend::Podman => Reach::Workspace,
        Backend::Ssh | Backend::Modal | Backend::Daytona => Reach::Nothing,
    }
}

/// The workspace of a new session.
pub fn workspace(settings: &TerminalSettings) -> Result<PathBuf> {
    let here = || std::env::current_dir().context("cannot use the current folder; change to one that exists");
    settings.far_workspace().map_or_else(here, Ok)
}

/// `workspace` resolved, and made if it is missing. One on another machine is left as it is.
pub fn made(settings: &TerminalSettings, workspace: &Path) -> Result<PathBuf> {
    if settings.far_workspace().is_some() {
        return Ok(workspace.to_owned());
    }
    let make = |_| std::fs::create_dir_all(workspace).and_then(|()| workspace.canonicalize());
    let made = workspace.canonicalize().or_else(make);
    made.with_context(|| format!("cannot make the workspace {}", workspace.display()))
}

/// Tells one place of work from another.
pub fn label(settings: &TerminalSettings, workspace: &Path) -> String {
    let machine = match settings.backend {
        Backend::Local => return workspace.display().to_string(),
        Backend::Ssh => settings.ssh_host.clone().unwrap_or_default(),
        other => format!("{other:?}").to_lowercase(),
    };
    format!("{machine}:{}", workspace.display())
}

/// What the prompt says of where tools work, if that is not simply here.
pub fn description(settings: &TerminalSettings) -> Option<String> {
    let place = match settings.backend {
        Backend::Local => return None,
        Backend::Docker | Backend::Podman => {
            let network = if settings.docker_network { "" } else { " with no network" };
            return Some(format!(
                "Commands and file tools work in a container of {}{network}. It shares the workspace with the \
                 user; other changes in it are lost when Talaria exits.",
                settings.docker_image
            ));
        }
        Backend::Ssh => {
            format!("on the SSH host {}", settings.ssh_host.as_deref().unwrap_or("(none is set)"))
        }
        Backend::Modal if settings.container_persistent => {
            "in a Modal sandbox that keeps only the workspace".to_owned()
        }
        Backend::Daytona if settings.container_persistent => "in a Daytona sandbox".to_owned(),
        Backend::Modal | Backend::Daytona => {
            "in a cloud sandbox that is deleted when Talaria exits".to_owned()
        }
    };
    Some(format!(
        "Commands and file tools work {place}, not on the user's computer, and changes there cannot be undone."
    ))
}

/// Fills in, from Hermes' `TERMINAL_*` variables, the settings of the section that `written` lacks.
pub fn add_variables(written: &mut Value, env: &Env) {
    let keys = config::schema("terminal").and_then(|section| section["properties"].as_object());
    for key in keys.into_iter().flat_map(|keys| keys.keys()) {
        let name = if key == "backend" {
            "TERMINAL_ENV".to_owned()
        } else {
            format!("TERMINAL_{}", key.to_uppercase())
        };
        let section = &written["terminal"];
        let is_unset = section.is_null() || (section.is_object() && config::key::is_blank(&section[key]));
        if let Some(text) = env.get(&name).filter(|_| is_unset) {
            let listed = serde_json::from_str(&text)
                .ok()
                .filter(|value: &Value| value.is_array() || value.is_object());
            written["terminal"][key] = listed.unwrap_or_else(|| format!("${{{name}}}").into());
        }
    }
}

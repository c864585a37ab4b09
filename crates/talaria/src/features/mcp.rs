//! The MCP servers of `mcp_servers`, as sources of tools.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::Result;
use serde_json::{Value, json};
use talaria_core::UnknownToolset;
use talaria_host::LocalProcesses;
use talaria_mcp::client::{self, Ground, Server, Settings};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Audience, CommandHelp, Invoked, Knowledge, Trust};

use crate::config::{Config, Loaded};
use crate::home::Home;
use crate::models;
use crate::wiring::{Kit, own_program};

/// In the home.
pub const FOLDER: &str = "mcp";
/// The variables that every server gets, beside those that start with `XDG_`.
const INHERITED: &[&str] =
    &["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR", "TZ"];
/// A server of such a name is `mcp-NAME` alone, or whoever has Talaria's toolset would get it too.
const TAKEN: &[&str] = &[
    "all",
    "clarify",
    "coding",
    "cronjob",
    "file",
    "memory",
    "messaging",
    "none",
    "safe",
    "search",
    "skills",
    "terminal",
    "todo",
    "vault",
    "web",
];
const PROGRAM_ENDINGS: &[&str] = &["py", "js", "mjs", "cjs", "ts", "sh", "rb", "php", "jar"];
const RELOAD: &str = "reload-mcp";

/// By home and name, with all that each was made from. So a reload of the config leaves unchanged servers running.
type Registry = HashMap<(PathBuf, String), (Value, Weak<Server>)>;
static SERVERS: Mutex<Option<Registry>> = Mutex::new(None);

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let mut servers = Vec::new();
    for (name, settings) in usable(&loaded.config) {
        let is_free = |name| {
            matches!(
                kit.toolsets.check(name),
                Err(UnknownToolset::Misspelt { .. }
                    | UnknownToolset::Absent(_)
                    | UnknownToolset::NoHomeAssistant)
            )
        };
        let bare = has_bare_name(name) && is_free(name);
        let basis = json!([settings, bare, environment(settings), loaded.config.security, proxies(loaded)]);
        let mut registry = SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
        let entry =
            registry.get_or_insert_default().entry((loaded.home.path.clone(), name.clone())).or_default();
        let server = match entry.1.upgrade().filter(|_| entry.0 == basis) {
            Some(running) => running,
            None => Arc::new(Server::new(name, settings.clone(), ground(loaded, settings)?, bare)),
        };
        *entry = (basis, Arc::downgrade(&server));
        kit.toolsets.sources.push(server.clone());
        servers.push(server);
    }
    kit.knowledge.push(Arc::new(Reload(servers)));
    Ok(())
}

/// One server by itself, for the command line.
pub fn open(loaded: &Loaded, name: &str, settings: &Settings) -> Result<Server> {
    Ok(Server::new(name, settings.clone(), ground(loaded, settings)?, false))
}

fn ground(loaded: &Loaded, settings: &Settings) -> Result<Ground> {
    let program = own_program()?;
    let variables: Vec<(OsString, OsString)> =
        environment(settings).into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Ok(Ground {
        folder: std::path::absolute(loaded.home.path.join(FOLDER))?,
        http: models::http(&loaded.env),
        processes: Box::new(move || Arc::new(LocalProcesses::new(program.clone(), variables.clone()))),
        private_addresses: loaded.config.security.allow_private_urls,
    })
}

fn environment(settings: &Settings) -> Vec<(String, String)> {
    let own =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let inherited = own.filter(|(name, _)| INHERITED.contains(&name.as_str()) || name.starts_with("XDG_"));
    inherited.chain(settings.env.clone()).collect()
}

fn proxies(loaded: &Loaded) -> std::collections::BTreeMap<String, String> {
    loaded.env.all().filter(|(name, _)| name.to_lowercase().ends_with("_proxy")).collect()
}

fn usable(config: &Config) -> impl Iterator<Item = (&String, &Settings)> {
    config
        .mcp_servers
        .iter()
        .filter(|(name, settings)| settings.enabled && flaw(config, name, settings).is_none())
}

/// Why a server cannot be used.
pub fn flaw(config: &Config, name: &str, settings: &Settings) -> Option<String> {
    let twin =
        config.mcp_servers.keys().take_while(|other| *other != name).find(|other| are_alike(other, name));
    twin.map(|twin| format!("its tools would be named as those of `{twin}`; rename it"))
        .or_else(|| settings.flaw())
}

/// Whether the tools of two servers would have the same names.
pub fn are_alike(one: &str, other: &str) -> bool {
    client::prefix(one).eq_ignore_ascii_case(&client::prefix(other))
}

pub fn warnings(config: &Config) -> Vec<String> {
    let warning = |(name, settings): (&String, &Settings)| match flaw(config, name, settings) {
        Some(flaw) => Some(format!("the MCP server {name} is not used: {flaw}")),
        None => Some(settings.idle_keys())
            .filter(|keys| !keys.is_empty())
            .map(|keys| format!("for the MCP server {name}, these have no effect: {}", keys.join(", "))),
    };
    config.mcp_servers.iter().filter(|(_, settings)| settings.enabled).filter_map(warning).collect()
}

fn has_bare_name(server: &str) -> bool {
    let server = server.to_lowercase();
    !TAKEN.contains(&server.as_str()) && !server.starts_with("hermes-")
}

/// A list of the owner's toolsets has every server too, unless it says which it wants.
pub fn with_servers(config: &Config, mut toolsets: Vec<String>) -> Vec<String> {
    let decides = |name: &String| {
        let name = name.trim().to_lowercase();
        ["none", "no_mcp", "mcp", "all"].contains(&name.as_str())
            || ["mcp-", "mcp__"].iter().any(|start| name.starts_with(start))
            || config.mcp_servers.keys().any(|server| server.to_lowercase() == name && has_bare_name(server))
    };
    if usable(config).next().is_some() && !toolsets.iter().any(decides) {
        toolsets.push("mcp".to_owned());
    }
    toolsets
}

/// The files that servers run, as far as their command lines tell.
pub fn programs(config: &Config) -> Vec<PathBuf> {
    let of_server = |settings: &Settings| {
        let is_script = |arg: &&String| {
            Path::new(arg).extension().is_some_and(|ending| PROGRAM_ENDINGS.iter().any(|own| ending == *own))
        };
        let command = settings.command.iter().filter(|command| command.contains('/'));
        let folder = expand_tilde(settings.cwd.as_deref().unwrap_or("/"));
        let files = command.chain(settings.args.iter().filter(is_script));
        files.map(|file| folder.join(expand_tilde(file))).collect::<Vec<_>>()
    };
    config.mcp_servers.values().flat_map(of_server).filter(|file| file.is_file()).collect()
}

/// For the mask: headers, variables and tokens, by name. `is_secret` judges a name.
pub fn secrets(home: &Home, config: &Config, is_secret: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let mut secrets = Vec::new();
    for settings in config.mcp_servers.values() {
        let named = settings.headers.iter().chain(&settings.env);
        let named = named.filter(|(name, _)| name.eq_ignore_ascii_case("authorization") || is_secret(name));
        secrets.extend(
            named.map(|(name, value)| (name.clone(), value.trim_start_matches("Bearer ").to_owned())),
        );
        secrets
            .extend(settings.oauth.client_secret.clone().map(|secret| ("client_secret".to_owned(), secret)));
    }
    if config.mcp_servers.values().any(Settings::uses_oauth) {
        let tokens = client::stored_secrets(&home.path.join(FOLDER));
        secrets.extend(tokens.into_iter().map(|token| ("mcp_login".to_owned(), token)));
    }
    secrets
}

/// `/reload-mcp`.
struct Reload(Vec<Arc<Server>>);

impl Knowledge for Reload {
    fn commands(&self, audience: &Audience) -> Vec<CommandHelp> {
        let about = "Restart the MCP servers, and list their tools afresh".to_owned();
        let help = CommandHelp { name: RELOAD.to_owned(), arguments: String::new(), about };
        Vec::from_iter((audience.trust == Trust::Owner && !self.0.is_empty()).then_some(help))
    }

    fn command(&self, audience: &Audience, name: &str, _: &str) -> Option<Result<Invoked, String>> {
        (name.replace('_', "-") == RELOAD && audience.trust == Trust::Owner).then(|| {
            self.0.iter().for_each(|server| server.restart());
            let report = match self.0.is_empty() {
                true => {
                    "No MCP server is set up. After `talaria mcp add`, a terminal's chat needs a new start."
                }
                false => "The MCP servers are stopped. Each starts afresh when it is next needed.",
            };
            Ok(Invoked::Report(report.to_owned()))
        })
    }
}

//! `talaria mcp`.

mod add;
mod configure;
mod login;
mod serve;
mod show;

use anyhow::{Context, Result, bail};
use talaria_mcp::client::{Server, Settings};

use super::config::{change, load_aloud};
use super::output;
use crate::config::{Loaded, key};
use crate::features::mcp;
use crate::home::Home;

pub use login::open_browser;
pub use show::{State, runs, states, try_server};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Try a server, and add it to the config with its permission level and grants
    Add(Box<add::Args>),
    /// List the servers, starting none
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Start a server, and show its tools and what each may do
    Test {
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Tick the tools of a server that are offered
    #[command(alias = "config")]
    Configure { name: String },
    /// Take a server out of the config, and delete its login
    #[command(alias = "rm")]
    Remove { name: String },
    /// Log in to a server with OAuth, in a browser
    Login {
        #[arg(required_unless_present = "all")]
        name: Option<String>,
        /// Log in to each server that has `auth: oauth`, one after another
        #[arg(long, conflicts_with = "name")]
        all: bool,
    },
    /// Offer Talaria's history, memory, skills, workflows and messaging to another agent, on stdio
    Serve(serve::Args),
}

pub async fn run(home: &Home, Args { action }: Args) -> Result<()> {
    match action.unwrap_or(Action::List { json: false }) {
        Action::Add(args) => add::run(home, *args).await,
        Action::List { json } => show::list(&load_aloud(home)?, json),
        Action::Test { name, json } => {
            let server = usable(&load_aloud(home)?, &name)?;
            show::tools(&*server.test().await.map_err(anyhow::Error::msg)?, json)
        }
        Action::Configure { name } => configure::run(home, &name).await,
        Action::Remove { name } => {
            forget(&load_aloud(home)?, &name)?;
            change(home, &key_of(&name), None)?;
            Ok(output::print(format!("Removed {name}"))?)
        }
        Action::Login { name: Some(name), .. } => login::run(home, &name, &mut Default::default()).await,
        Action::Login { name: None, .. } => login::run_all(home).await,
        Action::Serve(args) => serve::run(home, args).await,
    }
}

/// Deletes what is kept of a server beside its settings.
pub fn forget(loaded: &Loaded, name: &str) -> Result<()> {
    mcp::open(loaded, name, configured(loaded, name)?)?.forget().context("cannot delete its login")
}

fn key_of(name: &str) -> String {
    key::join(&["mcp_servers".to_owned(), name.to_owned()])
}

fn configured<'a>(loaded: &'a Loaded, name: &str) -> Result<&'a Settings> {
    let servers = &loaded.config.mcp_servers;
    servers.get(name).with_context(|| match talaria_core::closest(name, servers.keys().map(String::as_str)) {
        Some(near) => format!("there is no MCP server `{name}`; did you mean `{near}`?"),
        None => format!("there is no MCP server `{name}`; `talaria mcp list` shows them"),
    })
}

fn usable(loaded: &Loaded, name: &str) -> Result<Server> {
    let settings = configured(loaded, name)?;
    if let Some(flaw) = mcp::flaw(&loaded.config, name, settings) {
        bail!("the MCP server {name} cannot be used: {flaw}");
    }
    mcp::open(loaded, name, settings)
}

//! `talaria sessions`.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use talaria_core::{Archived, UNATTENDED, is_by_hand, latest_by_hand};
use talaria_protocol::{Journal, SessionFilter, SessionInfo};

use super::export::{self, Exporter};
use super::resume::State;
use super::transcript::{Transcript, about, local_time};
use super::{ask, output, tidy};
use crate::config::Loaded;
use crate::dotenv::Env;
use crate::home::Home;
use crate::{config, shelf, wiring};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List sessions, the latest first
    List {
        /// Only sessions with this label
        #[arg(long, value_name = "LABEL")]
        source: Option<String>,
        /// Only sessions that work in this folder
        #[arg(long, value_name = "FOLDER")]
        workspace: Option<PathBuf>,
        #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
        limit: u32,
        /// List the archived sessions instead
        #[arg(long)]
        archived: bool,
    },
    /// Pick a session from a list, and go on with it. Outside a terminal, it only lists
    Browse {
        /// Only sessions with this label
        #[arg(long, value_name = "LABEL")]
        source: Option<String>,
        #[arg(long, value_name = "N", default_value_t = 500)]
        limit: u32,
    },
    /// Search all history, or list what happened on some dates
    Search(super::search::Args),
    /// Print a session's conversation
    Show {
        #[arg(value_name = "ID_OR_TITLE")]
        session: String,
    },
    /// Write out all sessions, or one
    Export(Box<export::Args>),
    /// Give a session a title
    Rename {
        #[arg(value_name = "ID_OR_TITLE")]
        session: String,
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// Delete a session, its stored output and its snapshots, for good
    Delete {
        #[arg(value_name = "ID_OR_TITLE")]
        session: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Delete the sessions that fit; with no option, those unused for `sessions.retention_days`
    Prune(Box<tidy::Prune>),
    /// Hide the sessions that fit from listings, and spare them from pruning
    Archive(Box<tidy::Selection>),
    /// Check the database, and if it is damaged build its indexes anew
    Repair(tidy::Repair),
    /// Count the sessions, and show the database's size
    Stats,
    /// Give the database's free room back to the disk; stop the gateway first if it is large
    Optimize,
}

const DEFAULT_LIMIT: u32 = 20;

pub fn run(home: &Home, Args { action, json }: Args) -> Result<()> {
    let store = wiring::store(home)?;
    // A broken config must not come between people and their history.
    let loaded = config::load(home).unwrap_or_else(|error| {
        output::warning(&error.to_string());
        Loaded {
            home: home.clone(),
            env: Env::load(home).map(|(env, _)| env).unwrap_or_default(),
            ..Loaded::default()
        }
    });
    let zone = loaded.config.time_zone()?;
    let list = |source, limit| Action::List { source, workspace: None, limit, archived: false };
    let (action, picks) = match action {
        None => (list(None, DEFAULT_LIMIT), false),
        Some(Action::Browse { source, limit }) => (list(source, limit), ask::is_possible()),
        Some(action) => (action, false),
    };
    match action {
        Action::Browse { .. } => {}
        Action::List { source, workspace, limit, archived } => {
            let workspace = workspace.map(|folder| folder.canonicalize().unwrap_or(folder));
            let marks = Archived::read(&store)?;
            let enough = limit.saturating_add(1).saturating_add(marks.at_most());
            let filter = SessionFilter { source, workspace, limit: (!archived).then_some(enough) };
            let mut sessions = store.list(&filter)?;
            if !archived && filter.source.is_none() && !sessions.iter().all(is_by_hand) {
                output::note(&format!(
                    "sessions that ran by themselves need --source {}",
                    UNATTENDED.join("|")
                ));
                sessions = latest_by_hand(&store, filter.workspace, enough)?;
            }
            sessions.retain(|info| marks.holds(info) == archived);
            if sessions.drain(sessions.len().min(limit as usize)..).next().is_some() {
                output::note(&format!("showing the latest {limit}; --limit shows more"));
            }
            // One damaged session must not hide the others.
            let state = |info: &SessionInfo| State::of(&store, &info.id).map_or("unreadable", State::name);
            if json {
                let object = |info| {
                    let mut object = about(info);
                    object["state"] = state(info).into();
                    object
                };
                return output::json(&sessions.iter().map(object).collect::<Vec<_>>());
            }
            let rows = sessions.into_iter().map(|info| {
                let mark = Some(state(&info)).filter(|state| *state != State::Finished.name());
                let mark = mark.map(|state| format!("[{state}] ")).unwrap_or_default();
                let about = mark + &info.title.unwrap_or(info.preview);
                [info.id, local_time(info.updated_at_ms, &zone), info.source, about]
            });
            if picks {
                return pick(home, rows.collect());
            }
            output::table(["ID", "LAST USED", "SOURCE", "ABOUT"], rows)?;
        }
        Action::Search(args) => super::block_on(super::search::run(&loaded, args, json))?,
        Action::Show { session } => {
            let transcript = Transcript::read(&store, store.find(&session)?)?;
            let exporter = Exporter::new(&loaded, &store)?;
            if json {
                output::json(&exporter.json(&transcript))?
            } else {
                output::markdown(&exporter.markdown(&transcript))?
            }
        }
        Action::Export(args) => export::run(&loaded, &store, *args, json)?,
        Action::Prune(args) => tidy::prune(&loaded, &store, *args, json)?,
        Action::Archive(args) => tidy::archive(&loaded, &store, *args, json)?,
        Action::Repair(args) => tidy::repair(home, &store, args)?,
        Action::Stats => tidy::stats(home, &store, json)?,
        Action::Optimize => tidy::optimize(home, &store)?,
        Action::Rename { session, title } => {
            let id = store.find(&session)?.id;
            store.rename(&id, &title.join(" "))?;
            output::print(format!("Renamed {id}"))?;
        }
        Action::Delete { session, yes } => {
            let info = store.find(&session)?;
            output::confirm(
                &format!("Delete session {} ({})?", info.id, info.title.as_ref().unwrap_or(&info.preview)),
                yes,
            )?;
            shelf::erase(home, &store, &info.id)?;
            output::print(format!("Deleted {}", info.id))?;
        }
    }
    Ok(())
}

/// Becomes the chat of the session that is chosen.
fn pick(home: &Home, rows: Vec<[String; 4]>) -> Result<()> {
    ensure!(!rows.is_empty(), "there is no session yet; `talaria` opens one");
    let options =
        rows.into_iter().map(|[id, used, source, about]| (format!("{used}  {about}  {source} {id}"), id));
    let Some(id) = ask::select("Session:", options.collect())? else { return Ok(()) };
    let mut chat = std::process::Command::new(std::env::current_exe()?);
    Err(chat.args(["--profile", &home.profile, &format!("--resume={id}")]).exec())
        .context("cannot open the chat")
}

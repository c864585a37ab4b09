//! The command line. Results go to stdout, all else to stderr, and any failure exits non-zero.

mod acp;
pub(crate) mod approvals;
mod ask;
pub(crate) mod auth;
mod backup;
mod batch;
mod bench;
mod bundles;
mod chat;
mod checkpoints;
mod cluster;
pub(crate) mod config;
mod contract;
mod cron;
mod curator;
mod dashboard;
mod devices;
mod doctor;
mod export;
mod fallback;
mod gateway;
mod history;
mod hooks;
mod images;
mod import;
pub(crate) mod insights;
mod keys;
pub(crate) mod logs;
mod man;
pub(crate) mod mcp;
pub(crate) mod memory;
mod model;
mod oneshot;
pub(crate) mod output;
mod pairing;
mod plain;
pub(crate) mod plugins;
mod policy;
mod precedents;
mod profile;
mod progress;
mod prompt_size;
mod reference;
mod remote;
mod resume;
mod review;
mod search;
mod send;
mod service;
mod sessions;
pub(crate) mod setup;
mod sieve;
pub mod single;
pub(crate) mod skills;
pub(crate) mod status;
mod stdin;
mod stdio;
mod terms;
mod tidy;
mod tools;
pub(crate) mod trace;
pub(crate) mod transcript;
mod undo;
mod uninstall;
mod update;
mod vault;
pub(crate) mod webhook;
pub(crate) mod workflow;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Parser, Subcommand};

use crate::hermes;
use crate::home::Root;
use chat::ChatArgs;

/// A personal agent that can be left alone. With no command, it opens a chat.
#[derive(Parser)]
#[command(name = "talaria", version)]
struct Cli {
    /// Use this profile's home
    #[arg(short, long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// First give consent to the shell hooks in config.yaml, as `hooks accept` does
    #[arg(long, global = true, hide_short_help = true)]
    accept_hooks: bool,
    #[command(flatten)]
    chat: ChatArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Chat, or run one request with -q
    Chat(Box<ChatArgs>),
    /// Choose a provider and a model, and prove them with a real call
    Setup(setup::Args),
    /// Choose, prove or show the default model
    Model(model::Args),
    /// List, add or remove the models that answer while the default one cannot
    Fallback(fallback::Args),
    /// Store, list or remove keys and logins
    Auth(auth::Args),
    /// Try the home, the config and every model, and name what is wrong
    Doctor(doctor::Args),
    /// List, show, export, rename or delete sessions
    Sessions(sessions::Args),
    /// Take back the last turns of a session, and their changes to files
    Undo(undo::Args),
    /// Show or delete the snapshots that undo needs
    Checkpoints(checkpoints::Args),
    /// Show what is remembered and why, or take it back
    Memory(memory::Args),
    /// Do the reviews, closing routines and other upkeep that are due
    Review,
    /// List, install, check or run skills
    Skills(skills::Args),
    /// List, install, enable or try Python plugins
    Plugins(plugins::Args),
    /// List hooks, try shell hooks, or give your consent to them
    Hooks(hooks::Args),
    /// Give several skills one name
    Bundles(bundles::Args),
    /// Mark, merge, archive and restore the skills that the agent wrote
    Curator(curator::Args),
    /// List, search or remove the judgement calls that were settled
    Precedents(precedents::Args),
    /// Show the standing rules, and when and why each came
    Contract(contract::Args),
    /// Work with your Obsidian vault
    Vault(vault::Args),
    /// Show, change or check the settings
    Config(config::Args),
    /// Keep separate homes, each with its own settings and sessions
    Profile(profile::Args),
    /// List the tools, or switch toolsets on and off
    Tools(tools::Args),
    /// Add, list, try or remove MCP servers
    Mcp(mcp::Args),
    /// Serve an editor by the Agent Client Protocol, on standard input and output
    #[command(version)]
    Acp,
    /// Show models, spending, platforms, undelivered messages, jobs, approvals and alerts
    Status(status::Args),
    /// Show tokens, cache hits and cost by day, model, task, source and session
    Insights(insights::Args),
    /// List and answer the questions and drafts that wait for you
    Approvals(approvals::Args),
    /// Add, list, remove or try the routes on which other services call
    Webhook(webhook::Args),
    /// Ask what the rules would do with a call
    Policy(policy::Args),
    /// Open the dashboard, a web app that shows what it is doing
    Dashboard(dashboard::Args),
    /// Pair the desktop app or a phone with the dashboard, or revoke one
    Devices(devices::Args),
    /// Run the daemon that serves chat platforms and jobs
    Gateway(gateway::Args),
    /// Run tools for a main node on another machine
    Worker(cluster::WorkerArgs),
    /// Look at the workers
    Cluster(cluster::Args),
    /// Make, list, narrow or remove the keys of the HTTP API
    Keys(keys::Args),
    /// Send a message or a file to a chat, with no model
    Send(send::Args),
    /// Let people write to the agent, by a code that they were sent
    Pairing(pairing::Args),
    /// Make, list and run scheduled jobs
    Cron(Box<cron::Args>),
    /// Run a file of prompts, and write their trajectories
    Batch(Box<batch::Args>),
    /// Run, check and learn workflows: repeated work that needs no model
    Workflow(Box<workflow::Args>),
    /// Show a session's steps, with how long each took and what failed
    Trace(trace::Args),
    /// Show a log
    Logs(logs::Args),
    /// Show where the tokens of a new session's prompt go
    PromptSize(prompt_size::Args),
    /// Bring over a home of Hermes Agent: settings, keys, memory, skills, jobs and sessions
    Import(import::Args),
    /// Write the home and its profiles to a zip file, while all keeps running
    Backup(backup::Args),
    /// Put a backup in place, keeping what it replaces
    Restore(backup::RestoreArgs),
    /// Install the latest release, or go back to the one before
    Update(update::Args),
    /// Remove the service and the program
    Uninstall(uninstall::Args),
    /// Write the man pages to a folder
    Man(man::Args),
    /// Print a shell's completion script
    Completion {
        #[arg(default_value = "bash")]
        shell: clap_complete::Shell,
    },
    /// Print the reference of commands, settings and tools, as Markdown
    #[command(hide = true)]
    Reference {
        /// Print the page on Hermes' commands and settings instead
        #[arg(long)]
        hermes: bool,
    },
    /// Serve one session as JSON lines, for the Python package
    #[command(hide = true)]
    Stdio,
}

pub fn run() -> ExitCode {
    match Cli::try_parse().map_or_else(unparsed, dispatch) {
        Ok(code) => code,
        Err(error) => {
            output::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Runs the line if a plugin has its command, or if it is in Hermes' words. Otherwise the refusal stands.
fn unparsed(refusal: clap::Error) -> Result<ExitCode> {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let unknown = refusal.get(clap::error::ContextKind::InvalidSubcommand).map(ToString::to_string);
    if refusal.kind() == clap::error::ErrorKind::InvalidSubcommand
        && let Some((profile, rest)) = (1..words.len()).find_map(|at| {
            let before = Cli::try_parse_from(&words[..at]).ok().filter(|before| before.command.is_none())?;
            (Some(&words[at]) == unknown.as_ref()).then(|| (before.profile, &words[at..]))
        })
        && let Some(code) = block_on(plugins::command_line(&Root::find()?.home(profile.as_deref())?, rest))?
    {
        return Ok(code);
    }
    if !refusal.use_stderr() {
        refusal.exit()
    }
    dispatch(Cli::parse_from(hermes::command_line::translate(Cli::command(), std::env::args_os())?))
}

fn dispatch(Cli { profile, accept_hooks, chat, command }: Cli) -> Result<ExitCode> {
    let root = Root::find()?;
    let home = || root.home(profile.as_deref());
    let is_chat = matches!(command, None | Some(Command::Chat(_)));
    ensure!(
        is_chat || chat == ChatArgs::default(),
        "only -p may stand before this command; put other options after it"
    );
    let is_plain_start = match &command {
        None => true,
        Some(Command::Setup(args)) => *args == setup::Args::default(),
        Some(Command::Chat(args)) => **args == ChatArgs::default(),
        Some(_) => false,
    };
    if is_plain_start && profile.is_none() && chat == ChatArgs::default() {
        import::offer(&root)?;
    }
    if accept_hooks {
        hooks::accept_all(&home()?)?;
    }
    match command {
        None => return chat::run(home(), chat),
        Some(Command::Chat(args)) => return chat::run(home(), args.or(chat)),
        Some(Command::Setup(args)) => block_on(setup::run(&home()?, args))?,
        Some(Command::Model(args)) => block_on(model::run(&home()?, args))?,
        Some(Command::Fallback(args)) => fallback::run(&home()?, args)?,
        Some(Command::Checkpoints(args)) => checkpoints::run(&home()?, args)?,
        Some(Command::Auth(args)) => block_on(auth::run(&home()?, args))?,
        Some(Command::Doctor(args)) => block_on(doctor::run(&home()?, args))?,
        Some(Command::Sessions(args)) => sessions::run(&home()?, args)?,
        Some(Command::Undo(args)) => block_on(undo::run(&home()?, args))?,
        Some(Command::Memory(args)) => memory::run(&home()?, args)?,
        Some(Command::Review) => block_on(review::run(&home()?))?,
        Some(Command::Skills(args)) => return block_on(skills::run(&home()?, args)),
        Some(Command::Plugins(args)) => return block_on(plugins::run(&home()?, args)),
        Some(Command::Hooks(args)) => block_on(hooks::run(&home()?, args))?,
        Some(Command::Bundles(args)) => bundles::run(&home()?, args)?,
        Some(Command::Curator(args)) => block_on(curator::run(&home()?, args))?,
        Some(Command::Precedents(args)) => block_on(precedents::run(&home()?, args))?,
        Some(Command::Contract(args)) => contract::run(&home()?, args)?,
        Some(Command::Vault(args)) => return block_on(vault::run(&home()?, args)),
        Some(Command::Config(args)) => config::run(&home()?, args)?,
        Some(Command::Profile(args)) => profile::run(&root, profile.as_deref(), args)?,
        Some(Command::Tools(args)) => tools::run(&home()?, args)?,
        Some(Command::Mcp(args)) => block_on(mcp::run(&home()?, args))?,
        Some(Command::Acp) => acp::run(&home()?)?,
        Some(Command::Status(args)) => block_on(status::run(&home()?, args))?,
        Some(Command::Insights(args)) => insights::run(&home()?, args)?,
        Some(Command::Approvals(args)) => return block_on(approvals::run(&home()?, args)),
        Some(Command::Webhook(args)) => block_on(webhook::run(&home()?, args))?,
        Some(Command::Policy(args)) => policy::run(&home()?, args)?,
        Some(Command::Devices(args)) => block_on(devices::run(&root, &home()?, args))?,
        Some(Command::Dashboard(args)) => block_on(dashboard::run(&home()?, args))?,
        Some(Command::Gateway(args)) => return block_on(gateway::run(&root, profile.as_deref(), args)),
        Some(Command::Worker(args)) => cluster::run_worker(&home()?, args)?,
        Some(Command::Cluster(args)) => block_on(cluster::run(&home()?, args))?,
        Some(Command::Keys(args)) => keys::run(&home()?, args)?,
        Some(Command::Send(args)) => return block_on(send::run(&home()?, args)),
        Some(Command::Pairing(args)) => pairing::run(&home()?, args)?,
        Some(Command::Cron(args)) => block_on(cron::run(&home()?, *args))?,
        Some(Command::Batch(args)) => return block_on(batch::run(&home()?, *args)),
        Some(Command::Workflow(args)) => return block_on(workflow::run(&home()?, *args)),
        Some(Command::Trace(args)) => trace::run(&home()?, args)?,
        Some(Command::Logs(args)) => logs::run(&home()?, args)?,
        Some(Command::PromptSize(args)) => block_on(prompt_size::run(&home()?, args))?,
        Some(Command::Import(args)) => import::run(&root, profile.as_deref(), args)?,
        Some(Command::Backup(args)) => backup::run(&root, profile.as_deref(), args)?,
        Some(Command::Restore(args)) => backup::run_restore(&root, profile.as_deref(), args)?,
        Some(Command::Update(args)) => block_on(update::run(&root, &home()?, args))?,
        Some(Command::Uninstall(args)) => uninstall::run(&root, profile.as_deref(), args)?,
        Some(Command::Man(args)) => man::run(args)?,
        Some(Command::Stdio) => block_on(stdio::run())?,
        Some(Command::Reference { hermes: true }) => output::print(hermes::page::write().trim_end())?,
        Some(Command::Reference { hermes: false }) => reference::run(Cli::command())?,
        Some(Command::Completion { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "talaria", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A thread that is stuck in a read must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

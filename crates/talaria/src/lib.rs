//! Talaria, a self-hosted personal agent, as a library.
//!
//! An [`Agent`] uses a home that `talaria setup` has prepared, with the same loop, journal, sandbox and
//! rules as the program. Only what is documented here is public; the `talaria-*` crates are internal.
//!
//! ```no_run
//! fn main() -> Result<(), talaria::Error> {
//!     talaria::init();
//!     let mut agent = talaria::Agent::builder().toolsets(&["file"]).build()?;
//!     println!("{}", agent.ask("What is in this folder?")?.text);
//!     Ok(())
//! }
//! ```
#![warn(missing_docs)]

mod backend;
mod backup;
mod cli;
mod config;
mod daemon;
mod dashboard;
mod dotenv;
mod features;
mod hermes;
mod home;
mod import;
mod library;
mod logging;
mod logins;
mod models;
mod release;
mod retention;
mod rules;
mod shelf;
mod sources;
mod upkeep;
mod wiring;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

pub use library::{
    Agent, Answer, Approval, Builder, Decision, Error, ErrorKind, Event, Interrupter, Permissions, Tool, Turn,
};

/// Whether the running program can be started again as a helper.
static HAS_HELPERS: AtomicBool = AtomicBool::new(false);
/// Whether it can be started again with Talaria's command line, as one that embeds Talaria cannot.
static HAS_COMMAND_LINE: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`, before any thread is started or any argument is read.
///
/// Talaria's helpers, such as the keeper of the sandbox, are the running program started again under
/// another name. In such a process this does the helper's work and never returns.
pub fn init() {
    talaria_host::run_keeper_if_asked();
    talaria_host::remote::run_bridge_if_asked();
    talaria_tools::web::run_reader_if_asked();
    talaria_local::embed::run_embedder_if_asked();
    features::speech::run_transcriber_if_asked();
    HAS_HELPERS.store(true, Ordering::Relaxed);
}

/// The `talaria` program itself. It is not part of the library's promise.
#[doc(hidden)]
pub fn command_line() -> ExitCode {
    HAS_COMMAND_LINE.store(true, Ordering::Relaxed);
    cli::run()
}

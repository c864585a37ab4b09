//! Talaria, a self-hosted personal agent, as a library.

mod backend;
mod cli;
mod config;
mod daemon;
mod dotenv;
mod features;
mod home;
mod logging;
mod logins;
mod models;
mod rules;
mod sources;
mod upkeep;
mod wiring;

use std::process::ExitCode;

/// Call this first in `main`, before any thread is started or any argument is read.
///
/// Talaria's helpers, such as the keeper of the sandbox, are the running program started again under
/// another name. In such a process this does the helper's work and never returns.
pub fn init() {
    talaria_host::run_keeper_if_asked();
    talaria_host::remote::run_bridge_if_asked();
    talaria_tools::web::run_reader_if_asked();
    talaria_local::embed::run_embedder_if_asked();
}

/// The `talaria` program itself. It is not part of the library's promise.
#[doc(hidden)]
pub fn command_line() -> ExitCode {
    cli::run()
}

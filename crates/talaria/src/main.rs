//! The `talaria` program: reads the home and the environment, and wires the other crates together.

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

fn main() -> ExitCode {
    talaria_host::run_keeper_if_asked();
    talaria_host::remote::run_bridge_if_asked();
    talaria_tools::web::run_reader_if_asked();
    talaria_local::embed::run_embedder_if_asked();
    cli::run()
}

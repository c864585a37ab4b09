//! A native window onto a Talaria's dashboard: of this computer, which it starts, or of a paired one.
//!
//! `app` decides what the window shows, `view` shows it, `connect` gets a login link by way of `client` and
//! `local`, and `notices` turns the Talaria's feed into the system's notifications.

#![cfg_attr(all(windows, not(debug_assertions)), windows_subsystem = "windows")]

mod address;
mod app;
mod client;
mod connect;
mod failure;
mod local;
#[cfg(target_os = "macos")]
mod menu;
mod notices;
mod saved;
mod view;

use std::io::Write;
use std::process::ExitCode;

const HELP: &str = "A native window onto a local or remote Talaria

Usage: talaria-desktop [--choose]

Options:
      --choose   Show the list of Talarias, instead of opening the last one
  -h, --help     Print help
  -V, --version  Print version";

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => app::run(false),
        ["--choose"] => app::run(true),
        ["-h" | "--help"] => print(HELP),
        ["-V" | "--version"] => print(concat!("talaria-desktop ", env!("CARGO_PKG_VERSION"))),
        _ => Err(format!("cannot use `{}`; see `talaria-desktop --help`", words.join(" "))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn print(text: &str) -> Result<(), String> {
    writeln!(std::io::stdout(), "{text}").map_err(|error| format!("cannot write to stdout: {error}"))
}

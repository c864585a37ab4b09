//! Internal to Talaria's tests: a scripted model behind a real HTTP server on loopback.

pub mod bedrock;
mod script;
mod server;

pub use script::*;
pub use server::{Received, Server};

/// Waits for something that another process is about to do.
///
/// # Panics
/// If it has not happened within a minute.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
    while !happened() {
        assert!(std::time::Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

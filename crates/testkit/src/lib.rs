//! Internal to Talaria's tests: a scripted model behind a real HTTP server on loopback.

pub mod bedrock;
pub mod chat;
pub mod chat_servers;
mod formats;
mod fuzz;
pub mod home_servers;
mod relay;
mod script;
mod server;

pub use bedrock::Block;
pub use formats::{Cut, Format, Stop};
pub use fuzz::{Mutations, fragments, mutations};
pub use relay::{Relay, free_port};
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

/// The path of something that `scripts/counterparts` installs.
///
/// # Panics
/// If it is missing.
pub fn counterpart(name: &str) -> std::path::PathBuf {
    let usual = || std::env::home_dir().unwrap_or_default().join(".cache/talaria-test");
    let cache = std::env::var_os("TALARIA_TEST_CACHE").filter(|folder| !folder.is_empty());
    let path = cache.map_or_else(usual, Into::into).join(name);
    assert!(path.exists(), "{} is missing; run scripts/counterparts", path.display());
    path
}

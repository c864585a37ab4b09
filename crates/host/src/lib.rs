//! Internal to Talaria: files and processes on this machine.

mod files;
mod processes;
pub mod remote;
mod sandbox;

pub use files::LocalFiles;
pub use processes::{LocalProcesses, run_keeper_if_asked};
pub use sandbox::Proxy;

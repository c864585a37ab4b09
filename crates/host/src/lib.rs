//! Internal to Talaria: files and commands, on this machine or on a remote backend.

mod files;
mod processes;
pub mod remote;
mod sandbox;
mod terminal;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use files::LocalFiles;
pub use processes::{LocalProcesses, run_keeper_if_asked};
pub use sandbox::Proxy;

/// Each is set to `cat` for commands, since nobody is there to turn a page.
const PAGERS: [&str; 6] = ["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER", "AWS_PAGER"];

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

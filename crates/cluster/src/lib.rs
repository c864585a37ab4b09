//! Internal to Talaria: calls that run on other machines, through Temporal. Not a public API.
//!
//! The main node keeps the journal and the gate, and wraps its tools (`main_node`). A worker has tools, a
//! sandbox and rules of its own (`worker`). They never meet: all passes through Temporal's queues
//! (`temporal`), which also does the retries, heartbeats and failover.

mod main_node;
mod status;
mod temporal;
mod wire;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use main_node::{MainNode, Placement};
pub use status::{Status, status};
pub use temporal::{Options, Tls};
pub use worker::{Duties, Site, serve};

/// Stands for placed sessions wherever a toolset's name could.
pub const AGENTS: &str = "agents";

/// Masks the secrets that a node knows.
pub trait Secrets: Send + Sync {
    fn hide_in(&self, text: &mut String);

    fn hide_in_json(&self, value: &mut serde_json::Value);
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! The MCP client: each configured server is a [`Server`], which offers its tools to the core.
//!
//! Invariant: nothing is read or started until a tool is looked for or called.

mod call;
mod catalog;
mod connection;
mod elicitation;
mod failure;
mod life;
mod listener;
mod names;
mod oauth;
mod output;
mod process;
mod sampling;
mod schema;
mod server;
mod settings;
mod shared;
mod sse;
mod utilities;

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use talaria_net::Http;
use talaria_protocol::processes::Processes;

pub use catalog::{Catalog, Offer};
pub use names::{prefix, tool_names};
pub use oauth::{Login, stored_secrets};
pub use schema::repair;
pub use server::Server;
pub use settings::{Act, Settings};

/// What a server needs of the home and the machine.
pub struct Ground {
    /// Holds the cached lists and the tokens of all servers, so it must be sealed.
    pub folder: PathBuf,
    pub http: Http,
    /// Makes a runner whose commands get this server's environment. Dropping that ends them.
    pub processes: Box<dyn Fn() -> Arc<dyn Processes> + Send + Sync>,
    /// Whether a public server may name a login service on a private network.
    pub private_addresses: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn make_private_folder(folder: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// All or nothing, and for the owner alone.
fn replace_file(path: &Path, content: &impl serde::Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(content)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

//! Internal to Talaria: the Agent Client Protocol, for editors. Not a public API.
//!
//! [`serve`] speaks it on standard input and output. Each of the editor's sessions is one `Link`.

mod calls;
mod diff;
mod mode;
mod options;
mod prompt;
mod serve;
mod session;
mod stdio;
mod tap;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use talaria_protocol::{Link, SessionInfo};
use tokio::sync::watch;

pub use diff::{Hunk, hunks};
pub use mode::Mode;
pub use serve::serve;
pub use tap::Tap;

/// What the program does for this front door. An error is the cause and the cure.
#[async_trait]
pub trait Host: Send + Sync {
    async fn open(&self, wanted: Wanted) -> Result<Opened, String>;

    /// The sessions that an editor may load, the latest first.
    fn list(&self, folder: Option<&Path>) -> Result<Vec<SessionInfo>, String>;
}

pub struct Wanted {
    /// The editor's project. It is absolute.
    pub folder: PathBuf,
    /// The id of a stored session. Its link replays the history.
    pub resume: Option<String>,
    /// The editor's MCP servers by name, each as an entry of `mcp_servers`.
    pub servers: BTreeMap<String, serde_json::Value>,
    /// It may change in the middle of a turn, and holds from the next call on.
    pub mode: watch::Receiver<Mode>,
}

pub struct Opened {
    pub link: Link,
    /// The journal that the session writes to.
    pub tap: Arc<Tap>,
    /// Shown before the first reply.
    pub warnings: Vec<String>,
    /// The session does not wait for it.
    pub models: BoxFuture<'static, Listed>,
}

/// The models that the configured provider serves. Empty if it does not say.
#[derive(Default)]
pub struct Listed {
    pub provider: String,
    pub names: Vec<String>,
}

/// Editors show the message, and often nothing else.
fn refusal(message: impl Into<String>) -> agent_client_protocol::Error {
    agent_client_protocol::Error::new(-32602, message)
}

fn failure(message: impl Into<String>) -> agent_client_protocol::Error {
    agent_client_protocol::Error::new(-32603, message)
}

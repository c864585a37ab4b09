//! Internal to Talaria: the browser tools, on Chromium. Not a public API.
//!
//! One Chromium serves a process, and each session has a context of its own in it, with its own cookies and
//! its own proxy. That proxy asks the session's latest call about every connection.

mod cdp;
mod chromium;
mod context;
mod events;
mod logins;
mod page;
mod pool;
mod state;
mod tools;
mod way_out;

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use chromium::find_program;
use futures_util::future::BoxFuture;
pub use pool::{Browsers, Rendered};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_net::{Http, Url};
use talaria_protocol::Egress;
use tokio::net::TcpStream;
pub use tools::tools;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The program to start. Chromium, Chrome, Edge or Brave from PATH when unset.
    pub executable_path: Option<String>,
    /// A running browser to use instead, such as `http://127.0.0.1:9222` or a `ws://` URL.
    pub cdp_url: Option<String>,
    /// Whether that browser is on another machine or in a container. True when unset, unless its address is loopback.
    pub cdp_remote: Option<bool>,
    /// Whether the browser shows its windows.
    pub headed: bool,
    /// Whether your sessions share and keep their cookies and local storage.
    pub keep_logins: bool,
    /// Seconds that a page may take to load.
    pub command_timeout: NonZeroU64,
    /// Seconds after which a session's unused tabs are closed.
    pub inactivity_timeout: NonZeroU64,
    /// How many sessions have tabs open at once. The one that has been idle longest makes room.
    pub max_sessions: NonZeroUsize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            executable_path: None,
            cdp_url: None,
            cdp_remote: None,
            headed: false,
            keep_logins: false,
            command_timeout: const { NonZeroU64::new(30).unwrap() },
            inactivity_timeout: const { NonZeroU64::new(600).unwrap() },
            max_sessions: const { NonZeroUsize::new(8).unwrap() },
        }
    }
}

impl Settings {
    /// A day is as good as forever, and can be added to without overflow.
    fn timeout(&self) -> Duration {
        Duration::from_secs(self.command_timeout.get().min(86_400))
    }
}

/// Where the browser comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Program(PathBuf),
    Running(Url),
}

/// Serves one SOCKS5 connection to its end, and says whether it was refused for leading to a private address.
pub type Proxy = Arc<dyn Fn(TcpStream, Arc<dyn Egress>) -> BoxFuture<'static, bool> + Send + Sync>;

/// What the pool is handed of the machine.
pub struct Surroundings {
    pub source: Source,
    /// For kept logins, and for what a running browser has on disk. No tool may read it.
    pub folder: PathBuf,
    /// The program's variables. It is called at each start.
    pub environment: Box<dyn Fn() -> Vec<(OsString, OsString)> + Send + Sync>,
    pub http: Http,
    pub proxy: Proxy,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Empty if it is not text.
fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty if it is not a list.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `None` for what is not on the web, such as `about:blank`.
fn origin_of(url: &str) -> Option<String> {
    let origin = Url::parse(url).ok()?.origin().ascii_serialization();
    origin.starts_with("http").then_some(origin)
}

//! What the routes of one profile share, and what the wiring hands in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use talaria_protocol::{Door, Journal, Rows, Sessions};
use tokio::sync::watch;

use crate::about::{SkillInfo, ToolsetInfo};
use crate::keys::Keyring;
use crate::run::Runs;
use crate::socket::Lines;
use crate::{Jobs, Metrics, Settings, Shelf, run};

/// The front door's name, its key in `platform_toolsets`, and the start of its sessions' source.
pub const DOOR: &str = "api_server";

pub struct Api {
    pub ground: Ground,
    pub runs: Runs,
    pub(crate) lines: Lines,
    pub(crate) keyring: Keyring,
    pub(crate) served: watch::Sender<Arc<Served>>,
}

/// What lasts as long as the daemon.
pub struct Ground {
    pub profile: String,
    pub home: PathBuf,
    pub journal: Arc<dyn Journal>,
    pub rows: Arc<dyn Rows>,
    pub shelf: Box<dyn Shelf>,
    pub jobs: Box<dyn Jobs>,
    pub metrics: Arc<Metrics>,
}

/// What a change of the config replaces. Runs that have begun go on with the old one.
pub struct Served {
    /// With the variables applied.
    pub settings: Settings,
    pub sessions: Arc<dyn Sessions>,
    /// The same for runs, whose sessions may be served on another thread.
    pub sessions_of_runs: Arc<dyn Sessions>,
    /// Makes the workspace if it is missing, and resolves it.
    pub workspace: Box<dyn Fn() -> Result<PathBuf, String> + Send + Sync>,
    /// Those of a key that names none.
    pub toolsets: Vec<String>,
    /// How long a question waits for its answer.
    pub patience: Duration,
    /// Masks the home's own secrets.
    pub hide: Box<dyn Fn(&str) -> String + Send + Sync>,
    pub list_skills: Box<dyn Fn() -> Vec<SkillInfo> + Send + Sync>,
    pub list_toolsets: Listing,
    pub download: Download,
}

/// What a session at this door would have.
pub type Listing = Box<dyn Fn(&Door) -> Vec<ToolsetInfo> + Send + Sync>;

/// Fetches at most so many bytes from a URL. The flag says whether its address may be a private one.
pub type Download =
    Box<dyn Fn(url::Url, bool, usize) -> BoxFuture<'static, Result<Vec<u8>, String>> + Send + Sync>;

impl Api {
    /// It reads and writes nothing.
    pub fn new(ground: Ground, served: Served) -> Arc<Self> {
        let keyring = Keyring::new(&ground.home, served.settings.key.as_deref());
        Arc::new(Self {
            ground,
            runs: Runs::default(),
            lines: Lines::default(),
            keyring,
            served: watch::Sender::new(Arc::new(served)),
        })
    }

    pub fn served(&self) -> Arc<Served> {
        self.served.borrow().clone()
    }

    pub fn reload(&self, served: Served) {
        self.keyring.set_main(served.settings.key.as_deref());
        self.served.send_replace(Arc::new(served));
    }

    /// What `/v1/models` calls the agent.
    pub fn model_name(&self) -> String {
        let own = Some(self.ground.profile.as_str()).filter(|name| *name != "default");
        self.served().settings.model_name.clone().unwrap_or_else(|| own.unwrap_or("hermes-agent").to_owned())
    }

    /// Forgets the runs and histories that are too old to be asked for.
    pub(crate) fn prune(&self) {
        const KEPT_MS: i64 = 30 * 86_400_000;
        for book in [run::BOOK, crate::openai::THREADS] {
            if let Err(error) = self.ground.rows.prune(book, now_ms() - KEPT_MS, 0) {
                tracing::error!("{error}");
            }
        }
    }
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// SHA-256 in hex. No two lists of parts have the same input.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_le_bytes());
        context.update(part.as_ref());
    }
    talaria_protocol::text::hex(context.finish().as_ref())
}

//! What is known of one plugin: what it registered, its process, and its last setback.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Registered;
use crate::registered::Cached;
use crate::wire::Connection;

/// The least wait after a plugin could not be loaded.
const LOAD_BACKOFF: Duration = Duration::from_secs(10);
const MAX_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Standing {
    /// What it last registered, here or in an earlier process.
    pub registered: Arc<Registered>,
    /// The cache's key for that, while it is taken to hold.
    pub key: Option<String>,
    /// Whether it has been loaded by this process.
    pub is_fresh: bool,
    pub connection: Option<Arc<Connection>>,
    pub setback: Option<Setback>,
    /// Setbacks since it last answered a request.
    pub failures: u32,
}

pub(crate) struct Setback {
    pub cause: String,
    pub until: Instant,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Crash,
    /// `key` is that of its files then. An edit ends the wait.
    Load {
        key: String,
        has_hung: bool,
    },
}

impl Standing {
    /// `now` is the key that the entry would have today.
    pub fn restore(Cached { key, registered, hung }: Cached, now: String) -> Self {
        let (registered, key) = (registered.into(), Some(key).filter(|key| *key == now));
        match (key, hung) {
            (Some(key), Some(cause)) => {
                let setback =
                    Setback { cause, until: Instant::now(), kind: Kind::Load { key, has_hung: true } };
                Self { registered, setback: Some(setback), ..Self::default() }
            }
            (key, _) => Self { registered, key, ..Self::default() },
        }
    }

    /// Why it could not be loaded, and whether it hung.
    pub fn load_failure(&self) -> Option<(&str, bool)> {
        match self.setback.as_ref()? {
            Setback { cause, kind: Kind::Load { has_hung, .. }, .. } => Some((cause, *has_hung)),
            Setback { kind: Kind::Crash, .. } => None,
        }
    }

    /// The first restart after a crash is at once, and then the wait doubles from a second.
    pub fn set_back(&mut self, cause: &str, kind: Kind) {
        tracing::error!(target: "plugin", "{cause}");
        let least = match kind {
            Kind::Crash => Duration::ZERO,
            Kind::Load { has_hung: false, .. } => LOAD_BACKOFF,
            Kind::Load { has_hung: true, .. } => MAX_BACKOFF,
        };
        let doubled = self.failures.checked_sub(1).map_or(0, |earlier| 1 << earlier.min(16));
        let until = Instant::now() + Duration::from_secs(doubled).clamp(least, MAX_BACKOFF);
        self.failures += 1;
        self.setback = Some(Setback { cause: cause.to_owned(), until, kind });
    }

    /// Forgets whatever held only for another key, and says whether the plugin should be loaded.
    pub fn is_due(&mut self, now: &str) -> bool {
        if let Some(Setback { kind: Kind::Load { key, .. }, until, .. }) = &self.setback {
            if key == now {
                return *until <= Instant::now();
            }
            (self.setback, self.failures) = (None, 0);
        }
        if self.key.take_if(|key| key != now).is_some() {
            self.connection = None;
        }
        let is_generating = self.registered.skills.iter().any(|skill| skill.file.is_none());
        self.key.is_none() || (is_generating && !self.is_fresh)
    }
}

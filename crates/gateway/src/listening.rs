//! Keeps one platform connected, and its state where other processes can read it.
//!
//! An outage raises one alert, however long it lasts and however often the daemon restarts in it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Facts, JournalError};
use tokio::time::Instant;

use crate::Gateway;
use crate::adapter::{Adapter, FaultKind};
use crate::inbox::Entrance;

const PREFIX: &str = "platform:";
/// With the pauses between them, about a minute.
const FAILURES_BEFORE_ALERT: u32 = 7;
/// Fewer than the 1,000 logins a day that Discord allows.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A connection that lasted this long ends a run of failures.
const STEADY: Duration = Duration::from_secs(120);

/// What the daemon last knew of a platform. It is stale if no daemon runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlatformState {
    pub platform: String,
    pub connected: bool,
    /// Why it is not connected.
    pub cause: String,
    pub since_ms: i64,
    /// Whether the owner has been told of this outage.
    pub alerted: bool,
}

impl PlatformState {
    pub fn all(facts: &dyn Facts) -> Result<Vec<Self>, JournalError> {
        Ok(facts.all(PREFIX)?.into_iter().filter_map(|fact| serde_json::from_value(fact).ok()).collect())
    }
}

pub(crate) async fn listen(gateway: Arc<Gateway>, platform: &'static str, adapter: Arc<dyn Adapter>) {
    gateway.note_state(platform, Some("connecting"), false);
    let on_connected = || gateway.note_state(platform, None, false);
    let entrance = Entrance { gateway: &gateway, platform, on_connected: &on_connected };
    let (mut failures, mut told) = (0u32, false);
    loop {
        let began = Instant::now();
        let fault = adapter.listen(&entrance).await;
        if began.elapsed() >= STEADY && gateway.state_of(platform).is_some_and(|state| state.connected) {
            (failures, told) = (0, false);
        }
        let backed_off = Duration::from_secs(1 << failures.min(8)).min(LONGEST_PAUSE);
        failures = failures.saturating_add(1);
        let is_outage = fault.kind == FaultKind::Unusable || failures >= FAILURES_BEFORE_ALERT;
        gateway.note_state(platform, Some(&fault.message), is_outage && !told);
        told |= is_outage;
        tokio::time::sleep(match fault.kind {
            FaultKind::Limited(wait) => wait.max(backed_off),
            FaultKind::Unusable => LONGEST_PAUSE,
            FaultKind::Passing | FaultKind::InDoubt | FaultKind::Markup | FaultKind::Refused => backed_off,
        })
        .await;
    }
}

impl Gateway {
    fn state_of(&self, platform: &str) -> Option<PlatformState> {
        serde_json::from_value(self.ground.facts.get(&format!("{PREFIX}{platform}")).ok()??).ok()
    }

    /// `cause` is `None` once it is connected.
    pub(crate) fn note_state(&self, platform: &str, cause: Option<&str>, is_outage: bool) {
        let (old, connected) = (self.state_of(platform), cause.is_none());
        let same = old.as_ref().filter(|old| old.connected == connected);
        let was_alerted = same.is_some_and(|old| old.alerted);
        let new = PlatformState {
            platform: platform.to_owned(),
            connected,
            cause: (self.served().hide)(cause.unwrap_or_default()),
            since_ms: same.map_or_else(|| self.now_ms(), |old| old.since_ms),
            alerted: was_alerted || is_outage,
        };
        if old.as_ref() != Some(&new) {
            tracing::info!("{platform}: {}", if connected { "connected" } else { &new.cause });
            let alert = (is_outage && !was_alerted).then(|| format!("{platform} went down: {}", new.cause));
            self.store_state(platform, Some(&new), alert.as_deref());
        }
    }

    pub(crate) fn store_state(&self, platform: &str, state: Option<&PlatformState>, alert: Option<&str>) {
        let (facts, key, new) =
            (&self.ground.facts, format!("{PREFIX}{platform}"), state.map(|state| json!(state)));
        if let Err(error) =
            facts.get(&key).and_then(|old| facts.swap(&key, old.as_ref(), new.as_ref(), alert))
        {
            tracing::error!("cannot store the state of {platform}: {error}");
        }
    }
}

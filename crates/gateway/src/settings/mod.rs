//! The gateway's sections of the config, and the [`View`] that they and the variables resolve to.

mod channel;
mod platform;
mod rules;
mod view;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::ToolProgress;

use crate::outbox::QuietHours;
pub use channel::{Channel, ChannelKind, ChannelSettings};
pub use platform::{PlatformSettings, Policy, ReplyTo, Strangers, respell};
pub use rules::AccessRules;
pub(crate) use rules::{phone_digits, split, truth};
pub use view::{Manners, OpenPlatform, Sources, View};

/// Its fields stand at the top level of the config.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The chat platforms, by id. A section such as `telegram` may also stand at the top level.
    pub platforms: BTreeMap<String, PlatformSettings>,
    /// Chats that have a role of their own, each by a name of your choice.
    pub channels: BTreeMap<String, ChannelSettings>,
    pub session_reset: SessionReset,
    /// When messages that nobody waits for are held, in your time zone, such as `22:00-07:00`.
    pub quiet_hours: Option<String>,
    pub streaming: Streaming,
    /// Whether each owner in a group has a session of their own. Guests always have.
    pub group_sessions_per_user: bool,
    /// The same for threads.
    pub thread_sessions_per_user: bool,
    /// Whether a stranger is offered a pairing code. When unset, only where nobody is on an allowlist.
    pub unauthorized_dm_behavior: Option<Strangers>,
    pub gateway: GatewaySettings,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GatewaySettings {
    /// Whether this home's daemon serves every other profile too.
    pub multiplex_profiles: bool,
    /// The toolsets of guests.
    pub guest_toolsets: Vec<String>,
    /// How many messages of one guest are taken in a minute.
    pub guest_messages_per_minute: NonZeroU32,
    /// Seconds after which the daemon lets go of a quiet session, so that the terminal can open it.
    pub release_seconds: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SessionReset {
    /// When a chat starts a new session by itself.
    pub mode: ResetMode,
    /// The hour of the daily reset.
    #[schemars(range(max = 23))]
    pub at_hour: u8,
    /// The silence after which the idle reset is due.
    pub idle_minutes: NonZeroU64,
    /// Whether the chat is told, with its next reply.
    pub notify: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResetMode {
    None,
    Idle,
    Daily,
    Both,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Streaming {
    /// Whether a reply is shown while it is written, where messages can be edited.
    pub enabled: bool,
    /// The least seconds between two edits. The platform's own pace applies if it is slower.
    pub edit_interval: f64,
}

/// `display.platforms.<id>`.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Showing {
    /// As `display.tool_progress` when unset.
    pub tool_progress: Option<ToolProgress>,
    /// `false` keeps `streaming.enabled` from this platform.
    pub streaming: Option<bool>,
}

impl Settings {
    /// The key of a setting that cannot be used, and what completes its name.
    pub fn flaw(&self) -> Option<(Vec<String>, String)> {
        let at =
            |key: &[&str], flaw: String| Some((key.iter().map(|name| (*name).to_owned()).collect(), flaw));
        if self.session_reset.at_hour > 23 {
            return at(&["session_reset", "at_hour"], "must be from 0 to 23".to_owned());
        }
        if !(0.0..=60.0).contains(&self.streaming.edit_interval) {
            return at(&["streaming", "edit_interval"], "must be from 0 to 60".to_owned());
        }
        if let Some(Err(flaw)) = self.quiet_hours.clone().map(QuietHours::try_from) {
            return at(&["quiet_hours"], format!("cannot be used: {flaw}"));
        }
        self.channels.iter().find_map(|(name, channel)| {
            at(&["channels", name], format!("cannot be used: {}", channel.addresses(name).err()?))
        })
    }

    /// The secrets that are written out in these sections, each with its key.
    pub fn secrets(&self) -> Vec<(String, String)> {
        self.platforms.values().flat_map(PlatformSettings::secrets).collect()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            platforms: BTreeMap::new(),
            channels: BTreeMap::new(),
            session_reset: SessionReset::default(),
            quiet_hours: None,
            streaming: Streaming::default(),
            group_sessions_per_user: true,
            thread_sessions_per_user: false,
            unauthorized_dm_behavior: None,
            gateway: GatewaySettings::default(),
        }
    }
}

impl Default for GatewaySettings {
    fn default() -> Self {
        Self {
            multiplex_profiles: false,
            guest_toolsets: ["web", "memory", "todo", "clarify"].map(str::to_owned).into(),
            guest_messages_per_minute: const { NonZeroU32::new(10).unwrap() },
            release_seconds: 60,
        }
    }
}

impl Default for SessionReset {
    fn default() -> Self {
        let idle_minutes = const { NonZeroU64::new(1440).unwrap() };
        Self { mode: ResetMode::None, at_hour: 4, idle_minutes, notify: true }
    }
}

impl Default for Streaming {
    fn default() -> Self {
        Self { enabled: false, edit_interval: 0.8 }
    }
}

//! `platforms.<id>`, and the other places where Hermes has the same settings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::platforms;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlatformSettings {
    /// `false` switches it off. When unset, it is on if it has credentials.
    pub enabled: Option<bool>,
    /// The bot's token, where no variable holds it.
    pub token: Option<String>,
    pub home_channel: HomeChannel,
    /// The ids of the people who may write.
    pub allow_from: Vec<String>,
    /// The ids of the owners. When unset, the owner is the one id in `allow_from`, if it has only one.
    pub allow_admin_from: Vec<String>,
    /// Whether anyone may write, as a guest.
    pub allow_all_users: Option<bool>,
    /// The ids of guests who may write in groups only.
    pub group_allow_from: Vec<String>,
    /// Groups whose members may all write there, as guests.
    pub group_allowed_chats: Vec<String>,
    /// The platform's roles whose holders may write, as guests.
    pub allowed_roles: Vec<String>,
    /// The slash commands that guests may use beside the basic ones.
    pub user_allowed_commands: Vec<String>,
    /// Overrides the top-level setting of this name.
    pub unauthorized_dm_behavior: Option<Strangers>,
    /// `disabled` serves no direct chat. `pairing` offers strangers a code, and `allowlist` does not.
    pub dm_policy: Option<Policy>,
    /// `disabled` serves no group. No value lets in anyone whom the lists do not.
    pub group_policy: Option<Policy>,
    /// Whether a message in a group must mention the bot. When unset, everywhere but on Telegram.
    pub require_mention: Option<bool>,
    /// Regular expressions that count as a mention.
    pub mention_patterns: Vec<String>,
    /// Groups in which no mention is needed.
    pub free_response_channels: Vec<String>,
    /// If there are any, the only groups that are served.
    pub allowed_channels: Vec<String>,
    /// Groups and threads that are never served.
    pub ignored_channels: Vec<String>,
    /// Which replies of a turn point at the message that they answer. The first when unset.
    pub reply_to_mode: Option<ReplyTo>,
    /// Whether the chat shows that a reply is being written. On when unset.
    pub typing_indicator: Option<bool>,
    /// Whether a message gets a reaction while its turn runs, and another for how that ended. On Discord, Slack and Telegram.
    pub reactions: Option<bool>,
    /// A prompt for each chat id, as in `channels`.
    pub channel_prompts: BTreeMap<String, String>,
    /// Skills for chats, as in `channels`.
    pub channel_skill_bindings: Vec<SkillBinding>,
    /// A model or prompt for each chat id, as in `channels`.
    pub channel_overrides: BTreeMap<String, Override>,
    /// The platform's own settings, such as `base_url`.
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HomeChannel {
    /// The chat that gets alerts, and what is sent to the platform with no chat named.
    pub chat_id: Option<String>,
    /// A thread of that chat.
    pub thread_id: Option<String>,
    /// A name by which targets can call it.
    pub name: Option<String>,
    /// Hermes repeats the platform's id here.
    pub platform: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SkillBinding {
    /// The chat's id.
    pub id: String,
    /// The skills that its sessions begin with.
    pub skills: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Override {
    /// The chat's model.
    pub model: Option<String>,
    /// That model's provider.
    pub provider: Option<String>,
    /// Is added to the chat's prompt.
    pub system_prompt: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strangers {
    Pair,
    Ignore,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplyTo {
    Off,
    First,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Open,
    Allowlist,
    Pairing,
    Disabled,
}

impl Policy {
    pub(super) fn strangers(self) -> Option<Strangers> {
        match self {
            Self::Open => None,
            Self::Pairing => Some(Strangers::Pair),
            Self::Allowlist | Self::Disabled => Some(Strangers::Ignore),
        }
    }
}

/// The settings that every platform has and Hermes also reads under `extra`, each with its other names.
const SHARED: &[(&str, &[&str])] = &[
    ("allow_from", &["allowed_users"]),
    ("allow_admin_from", &["owners"]),
    ("allow_all_users", &[]),
    ("group_allow_from", &["group_allowed_users"]),
    ("group_allowed_chats", &[]),
    ("allowed_roles", &[]),
    ("user_allowed_commands", &[]),
    ("unauthorized_dm_behavior", &[]),
    ("dm_policy", &[]),
    ("group_policy", &[]),
    ("require_mention", &[]),
    ("mention_patterns", &[]),
    ("free_response_channels", &["free_response_chats", "free_response_rooms"]),
    ("allowed_channels", &["allowed_chats", "allowed_rooms", "allowed_groups"]),
    ("ignored_channels", &["ignored_threads"]),
    ("reply_to_mode", &[]),
    ("typing_indicator", &[]),
    ("reactions", &[]),
    ("channel_prompts", &[]),
    ("channel_skill_bindings", &[]),
    ("channel_overrides", &[]),
];

/// The names of a shared setting, its own first.
pub(super) fn names(setting: &'static str) -> impl Iterator<Item = &'static str> {
    let others = SHARED.iter().filter(move |(own, _)| *own == setting).flat_map(|(_, others)| *others);
    std::iter::once(setting).chain(others.copied())
}

/// The setting that a key means, if that is another. All but its last name must be in their own spelling.
pub fn respell(key: &[String]) -> Option<Vec<String>> {
    let shared = |name: &str| {
        SHARED.iter().find(|(own, others)| *own == name || others.contains(&name)).map(|(own, _)| *own)
    };
    let is_extra =
        |id: &str, name: &str| platforms::find(id).is_some_and(|platform| platform.extra.contains(&name));
    let meant = match key.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [id] if platforms::find(id).is_some() => vec!["platforms", id],
        ["gateway", section @ ("platforms" | "streaming")] => vec![section],
        ["multiplex_profiles"] => vec!["gateway", "multiplex_profiles"],
        ["platforms", id, name] if is_extra(id, name) => vec!["platforms", id, "extra", name],
        ["platforms", id, "api_key"] if platforms::find(id).is_some() => vec!["platforms", id, "token"],
        ["platforms", id, name] => vec!["platforms", id, shared(name)?],
        ["platforms", id, "extra", name] if !is_extra(id, name) => vec!["platforms", id, shared(name)?],
        ["platforms", id, list @ "channel_skill_bindings", index, "skill"] => {
            vec!["platforms", id, list, index, "skills"]
        }
        ["channels", name, "chat"] => vec!["channels", name, "chats"],
        _ => return None,
    };
    Some(meant.into_iter().map(str::to_owned).collect())
}

impl PlatformSettings {
    pub(super) fn secrets(&self) -> Vec<(String, String)> {
        let mut found: Vec<_> = self.token.iter().map(|token| ("token".to_owned(), token.clone())).collect();
        let mut sections = vec![&self.extra];
        while let Some(section) = sections.pop() {
            for (name, value) in section {
                match value {
                    Value::Object(inner) => sections.push(inner),
                    Value::Array(items) => sections.extend(items.iter().filter_map(Value::as_object)),
                    Value::String(text)
                        if ["token", "secret", "password", "_key"].iter().any(|end| name.ends_with(end)) =>
                    {
                        found.push((name.clone(), text.clone()));
                    }
                    _ => {}
                }
            }
        }
        found
    }
}

//! A channel is a role: what one or more chats add to their sessions.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talaria_protocol::{Address, ModelChoice, Permissions, Right, Role};

use super::{PlatformSettings, Sources};
use crate::platforms;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChannelSettings {
    /// Its chats or threads, such as `discord:1234`. When unset, the channel's name is its one chat.
    pub chats: Vec<String>,
    /// A `feed` only posts; an `engine` acknowledges a message at once, and its work gives way to people.
    pub kind: ChannelKind,
    /// Is added to the system prompt.
    pub prompt: Option<String>,
    /// Its model.
    pub model: Option<String>,
    /// That model's provider.
    pub provider: Option<String>,
    /// Whether no cloud model may see its sessions.
    pub local_only: bool,
    /// The owner's toolsets here.
    pub toolsets: Option<Vec<String>>,
    /// Guests' toolsets here, in place of `gateway.guest_toolsets`.
    pub guest_toolsets: Option<Vec<String>>,
    /// Skills or bundles whose whole text is in the prompt.
    pub skills: Vec<String>,
    /// Its level. The config's still applies if it is stricter.
    pub permissions: Option<Permissions>,
    /// Rules for what the owner's sessions may do here unasked.
    pub grants: Vec<String>,
    /// The name of the memory that it has in place of yours.
    pub memory: Option<String>,
    /// A folder in which its sessions and jobs may keep files.
    pub archive: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChannelKind {
    #[default]
    Interactive,
    Feed,
    Engine,
}

/// A channel with its addresses, rules and paths resolved.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Channel {
    /// `None` if only Hermes' settings for a chat id made it.
    pub name: Option<String>,
    pub chats: Vec<Address>,
    pub kind: ChannelKind,
    pub role: Role,
    pub model: ModelChoice,
    pub toolsets: Option<Vec<String>>,
    pub guest_toolsets: Option<Vec<String>>,
    pub permissions: Option<Permissions>,
    pub grants: Vec<Right>,
    pub archive: Option<PathBuf>,
}

impl ChannelSettings {
    pub(super) fn addresses(&self, name: &str) -> Result<Vec<Address>, String> {
        let address = |text: &str| {
            let unknown =
                || format!("`{text}` is not a chat; give `chats` as platform:id, such as discord:1234");
            let (id, rest) = text.split_once([':', '：']).ok_or_else(unknown)?;
            let platform = platforms::find(&id.trim().to_ascii_lowercase()).ok_or_else(unknown)?;
            let (chat, thread) = (platform.address)(rest.trim())?;
            Ok(Address { platform: platform.id.to_owned(), chat, thread })
        };
        match self.chats.is_empty() {
            true => Ok(vec![address(name)?]),
            false => self.chats.iter().map(|chat| address(chat)).collect(),
        }
    }

    pub(super) fn resolve(&self, name: &str, sources: &Sources<'_>) -> Result<Channel, String> {
        let archive = self.archive.as_deref().map(sources.path).transpose()?;
        Ok(Channel {
            name: Some(name.to_owned()),
            chats: self.addresses(name)?,
            kind: self.kind,
            role: Role {
                personality: None,
                prompt: self.prompt.clone(),
                skills: self.skills.clone(),
                memory: self.memory.clone(),
            },
            model: ModelChoice {
                provider: self.provider.clone(),
                model: self.model.clone(),
                local_only: self.local_only,
                ..ModelChoice::default()
            },
            toolsets: self.toolsets.clone(),
            guest_toolsets: self.guest_toolsets.clone(),
            permissions: self.permissions,
            grants: self.grants.iter().map(|rule| (sources.right)(rule)).collect::<Result<_, _>>()?,
            archive,
        })
    }
}

/// Adds what Hermes' settings say of a platform's chats. An entry of `channels` wins, field by field.
pub(super) fn add_hermes_roles(channels: &mut Vec<Channel>, platform: &str, settings: &PlatformSettings) {
    let PlatformSettings { channel_prompts, channel_skill_bindings, channel_overrides, .. } = settings;
    let bound = channel_skill_bindings.iter().map(|binding| &binding.id);
    let ids: BTreeSet<&String> =
        channel_prompts.keys().chain(channel_overrides.keys()).chain(bound).collect();
    for id in ids {
        let address = Address { platform: platform.to_owned(), chat: id.clone(), thread: None };
        let own =
            channels.iter().find(|channel| channel.chats.contains(&address)).cloned().unwrap_or_default();
        let overridden = channel_overrides.get(id).cloned().unwrap_or_default();
        let prompts: Vec<String> =
            overridden.system_prompt.into_iter().chain(channel_prompts.get(id).cloned()).collect();
        let bindings = channel_skill_bindings.iter().filter(|binding| binding.id == *id);
        let role = own.role.or(Role {
            personality: None,
            prompt: (!prompts.is_empty()).then(|| prompts.join("\n\n")),
            skills: bindings.flat_map(|binding| binding.skills.clone()).collect(),
            memory: None,
        });
        let model = match own.model.model.is_some() || own.model.provider.is_some() {
            true => own.model,
            false => ModelChoice { provider: overridden.provider, model: overridden.model, ..own.model },
        };
        // The first that has a chat decides for it.
        channels.insert(0, Channel { chats: vec![address], role, model, ..own });
    }
}

//! The settings as the rest of the gateway uses them. Making a view touches no network.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use talaria_net::Http;
use talaria_protocol::{Address, BusyInput, Right, ToolProgress};

use super::channel::add_hermes_roles;
use super::rules::Variables;
use super::{AccessRules, Channel, PlatformSettings, ReplyTo, Settings, Showing};
use crate::adapter::{Adapter, Platform, Setup};
use crate::outbox::QuietHours;
use crate::platforms::{self, PLATFORMS};

#[derive(Clone, Default)]
pub struct View {
    pub settings: Settings,
    /// Those that are switched on and have credentials, in the order of [`PLATFORMS`].
    pub platforms: Vec<OpenPlatform>,
    /// Those that are configured but cannot be opened, each with the cause and the cure.
    pub broken: Vec<(&'static str, String)>,
    pub channels: Vec<Channel>,
    pub quiet_hours: Option<QuietHours>,
    pub manners: Manners,
    pub warnings: Vec<String>,
}

/// From `display` and `agent`. The program fills it in, since those sections are not the gateway's.
#[derive(Clone, Default)]
pub struct Manners {
    pub busy_input: BusyInput,
    pub tool_progress: Option<ToolProgress>,
    pub platforms: BTreeMap<String, Showing>,
    /// How long a model may show nothing before its turn is stopped.
    pub patience: Option<Duration>,
}

impl Manners {
    /// Guests may read a group, so there only the platform's own setting counts.
    pub fn tool_progress_on(&self, platform: &str, is_direct: bool) -> ToolProgress {
        let own = self.platforms.get(platform).and_then(|own| own.tool_progress);
        own.or(self.tool_progress.filter(|_| is_direct)).unwrap_or(ToolProgress::Off)
    }

    pub fn may_stream_on(&self, platform: &str) -> bool {
        self.platforms.get(platform).and_then(|own| own.streaming) != Some(false)
    }
}

#[derive(Clone)]
pub struct OpenPlatform {
    pub id: &'static str,
    pub adapter: Arc<dyn Adapter>,
    pub home: Option<Address>,
    pub home_name: Option<String>,
    pub access: AccessRules,
    pub reply_to: ReplyTo,
    pub typing: bool,
    pub reactions: bool,
    /// Of all that the adapter was made from.
    digest: u64,
}

/// What only the program knows.
pub struct Sources<'a> {
    /// Reads `.env` and the environment. An empty value is none.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Send + Sync),
    /// The names of all variables that are set.
    pub names: &'a [String],
    pub http: &'a Http,
    pub home: &'a Path,
    /// Resolves a path as the owner wrote it.
    pub path: &'a dyn Fn(&Path) -> Result<PathBuf, String>,
    /// Reads a rule, and resolves its path.
    pub right: &'a dyn Fn(&str) -> Result<Right, String>,
}

impl View {
    /// An adapter of `earlier` is kept, with its connection, if nothing that it was made from has changed.
    pub fn new(settings: &Settings, sources: &Sources<'_>, earlier: Option<&View>) -> Result<Self, String> {
        let quiet_hours = settings.quiet_hours.clone().map(QuietHours::try_from).transpose()?;
        let mut view = Self { settings: settings.clone(), quiet_hours, ..Self::default() };
        for (name, channel) in &settings.channels {
            let channel = channel.resolve(name, sources);
            view.channels.push(channel.map_err(|flaw| format!("`channels.{name}` cannot be used: {flaw}"))?);
        }
        for (id, own) in &settings.platforms {
            add_hermes_roles(&mut view.channels, id, own);
            if own.enabled != Some(false) && platforms::find(id).is_none() {
                let known = PLATFORMS.iter().map(|platform| platform.id).collect::<Vec<_>>().join(", ");
                view.warnings.push(format!("`platforms.{id}` has no effect; the platforms are {known}"));
            }
        }
        for platform in PLATFORMS {
            let own = settings.platforms.get(platform.id).cloned().unwrap_or_default();
            if own.enabled != Some(false)
                && let Err(cause) = view.open(platform, &own, sources, earlier)
            {
                view.broken.push((platform.id, cause));
            }
        }
        Ok(view)
    }

    pub fn platform(&self, id: &str) -> Option<&OpenPlatform> {
        self.platforms.iter().find(|platform| platform.id == id)
    }

    pub fn homes(&self) -> impl Iterator<Item = &Address> {
        self.platforms.iter().filter_map(|platform| platform.home.as_ref())
    }

    /// The role of a thread, or else of its chat, or else of the chat's `parent`.
    pub fn channel(&self, chat: &Address, parent: Option<&str>) -> Option<&Channel> {
        let whole = |id: &str| Address { platform: chat.platform.clone(), chat: id.to_owned(), thread: None };
        let nearest_first = [
            Some(chat.clone()),
            chat.thread.as_deref().map(whole),
            Some(whole(&chat.chat)),
            parent.map(whole),
        ];
        let role = |address: Address| self.channels.iter().find(|channel| channel.chats.contains(&address));
        nearest_first.into_iter().flatten().find_map(role)
    }

    /// The chats that the config names.
    pub fn named(&self) -> impl Iterator<Item = (&str, &Address)> {
        let channels = self.channels.iter().flat_map(|channel| {
            channel.name.iter().flat_map(|name| channel.chats.iter().map(move |chat| (name.as_str(), chat)))
        });
        channels
            .chain(self.platforms.iter().filter_map(|open| open.home_name.as_deref().zip(open.home.as_ref())))
    }

    fn open(
        &mut self,
        platform: &Platform,
        own: &PlatformSettings,
        sources: &Sources<'_>,
        earlier: Option<&View>,
    ) -> Result<(), String> {
        let Platform { id, .. } = *platform;
        let digest = digest(platform, own, sources);
        let kept = earlier.and_then(|view| view.platform(id)).filter(|open| open.digest == digest);
        let Sources { variable, http, home, .. } = *sources;
        // Webhooks have no credentials to tell that they are wanted, so they read the switch itself.
        let switch = own.enabled.map(|on| (format!("{}_ENABLED", id.to_uppercase()), on.to_string()));
        let with_switch = |name: &str| match &switch {
            Some((switch, on)) if switch == name => Some(on.clone()),
            _ => variable(name),
        };
        let setup =
            Setup { token: own.token.as_deref(), extra: &own.extra, variable: &with_switch, http, home };
        let adapter = match kept {
            Some(kept) => Arc::clone(&kept.adapter),
            None => match (platform.open)(&setup)? {
                Some(adapter) => adapter,
                None if own.enabled == Some(true) => {
                    let names = platform.variables.join(", ");
                    return Err(format!("it is enabled, but has no credentials; it reads {names}"));
                }
                None => return Ok(()),
            },
        };
        let mut variables = Variables { platform, get: variable, asked: Vec::new(), warnings: Vec::new() };
        let (home, home_name) = home_channel(own, &mut variables);
        self.warnings.extend(adapter.flaws());
        let reactions = variables.switch("reactions").or(own.reactions).unwrap_or(false);
        if reactions && !adapter.has_reactions() {
            self.warnings.push(format!("`platforms.{id}.reactions` has no effect: the bot sets none there"));
        }
        self.platforms.push(OpenPlatform {
            id,
            adapter,
            home,
            home_name,
            access: AccessRules::read(own, &self.settings, &mut variables),
            reply_to: variables
                .choice("reply_to_mode", "off, first or all")
                .or(own.reply_to_mode)
                .unwrap_or(ReplyTo::First),
            typing: variables.switch("typing_indicator").or(own.typing_indicator).unwrap_or(true),
            reactions,
            digest,
        });
        let is_idle = |name: &&String| {
            owner_of(name).is_some_and(|owner| owner.id == id)
                && !variables.asked.contains(name)
                && !platform.variables.contains(&name.as_str())
        };
        let idle = sources.names.iter().filter(is_idle).cloned();
        let unread = own.extra.keys().filter(|key| !platform.extra.contains(&key.as_str()));
        let idle: Vec<String> =
            idle.chain(unread.map(|key| format!("`platforms.{id}.extra.{key}`"))).collect();
        self.warnings
            .extend((!idle.is_empty()).then(|| format!("these have no effect: {}", idle.join(", "))));
        self.warnings.extend(variables.warnings);
        Ok(())
    }
}

/// The platform that a variable is named after: `WECOM_CALLBACK_PORT` is not WeCom's bot's.
fn owner_of(variable: &str) -> Option<&'static Platform> {
    let fit = |platform: &Platform| {
        platform.prefixes().into_iter().find(|prefix| variable.starts_with(prefix)).map(|prefix| prefix.len())
    };
    PLATFORMS.iter().filter(|platform| fit(platform).is_some()).max_by_key(|platform| fit(platform))
}

fn home_channel(own: &PlatformSettings, variables: &mut Variables<'_>) -> (Option<Address>, Option<String>) {
    let platform = variables.platform;
    let mut read = |end: &str| {
        let names = ["home_channel", "home_room", "home_address"].map(|name| format!("{name}{end}"));
        variables.first(names.iter().map(String::as_str))
    };
    let written = own.home_channel.clone();
    let (chat, thread, name) = match (read(""), read("_thread_id"), read("_name")) {
        (None, ..) => (written.chat_id, written.thread_id, written.name),
        given => given,
    };
    match chat.map(|chat| (platform.address)(chat.trim())) {
        Some(Ok((chat, inner))) => {
            (Some(Address { platform: platform.id.to_owned(), chat, thread: thread.or(inner) }), name)
        }
        Some(Err(flaw)) => {
            variables.warnings.push(format!("the home channel of {} is left out: {flaw}", platform.id));
            (None, None)
        }
        None => (None, None),
    }
}

fn digest(platform: &Platform, own: &PlatformSettings, sources: &Sources<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (own.enabled, &own.token, &own.extra).hash(&mut hasher);
    let proxies =
        sources.names.iter().map(String::as_str).filter(|name| name.to_lowercase().ends_with("_proxy"));
    for name in platform.variables.iter().copied().chain(proxies) {
        (sources.variable)(name).hash(&mut hasher);
    }
    hasher.finish()
}

//! The forms: which settings each has, and what makes them unusable beyond the config's own checks.

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_gateway::adapter::Platform;
use talaria_gateway::platforms::PLATFORMS;

use super::field::{Field, Kind, stamp};
use super::veil::Veil;
use crate::config::key::{self, Key};
use crate::config::secrets::{HIDDEN, names_a_secret};
use crate::config::{self, Loaded};
use crate::logins::slots::{BUILT_IN, Slot, host_of};
use crate::{daemon, features, rules, wiring};

/// A shorter value would be found in ordinary text.
const SHORTEST_SECRET: usize = 6;
/// A platform's own settings without which it cannot work, beside its secrets.
const ESSENTIAL: &[&str] = &["host", "port"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Limits,
    Fallback,
    Auxiliary,
    Provider,
    Platform,
    Channel,
    Mcp,
    Plugin,
}

pub struct Form {
    pub subject: Subject,
    pub name: String,
    pub section: Key,
    pub fields: Vec<Field>,
}

impl Subject {
    /// Whether its entries are the owner's to add and remove.
    pub fn has_entries(self) -> bool {
        matches!(self, Self::Fallback | Self::Provider | Self::Channel | Self::Mcp)
    }

    pub fn is_a_model(self) -> bool {
        matches!(self, Self::Fallback | Self::Provider | Self::Auxiliary)
    }

    /// Its section, its usual settings, and those that few need.
    fn layout(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Limits => (
                "",
                "budget.usd_per_day budget.usd_per_turn local_only model.reasoning_effort",
                "model.context_length model.max_tokens model.temperature model.tool_calling",
            ),
            Self::Fallback | Self::Auxiliary => (
                if self == Self::Fallback { "fallback_providers" } else { "auxiliary" },
                "provider default base_url api_key",
                "key_env api_mode context_length extra_headers",
            ),
            Self::Provider => {
                ("providers", "base_url api_key default", "key_env api_mode context_length extra_headers")
            }
            Self::Platform => (
                "platforms",
                "allow_from allow_admin_from home_channel.chat_id enabled",
                "require_mention allow_all_users unauthorized_dm_behavior",
            ),
            Self::Channel => (
                "channels",
                "chats kind prompt provider model",
                "local_only toolsets guest_toolsets skills permissions grants memory",
            ),
            Self::Mcp => (
                "mcp_servers",
                "command args env url headers permissions enabled",
                "auth grants tools.include tools.exclude cwd timeout",
            ),
            Self::Plugin => ("plugins.entries", "sandbox grants outside_text", "read_only_tools timeout"),
        }
    }
}

pub fn auxiliary_tasks() -> Vec<String> {
    let tasks = config::schema("auxiliary").and_then(|schema| schema["properties"].as_object());
    let models = tasks.into_iter().flatten().filter(|(_, schema)| config::is_model_section(schema));
    models.map(|(task, _)| task.clone()).collect()
}

fn platform(id: &str) -> Option<&'static Platform> {
    PLATFORMS.iter().find(|platform| platform.id == id)
}

/// One for each of its variables.
fn own_fields(platform: &Platform, section: &[String]) -> Vec<Field> {
    let prefixes = platform.prefixes();
    let field = |variable: &&str| {
        let name = prefixes.iter().find_map(|prefix| variable.strip_prefix(prefix));
        let name = name.unwrap_or(variable).to_lowercase();
        let key = match name.as_str() {
            "enabled" => return None,
            "bot_token" | "access_token" => Some(key::below(section, "token")),
            own => platform.extra.contains(&own).then(|| key::below(&key::below(section, "extra"), own)),
        };
        let kind = match name.as_str() {
            "auto_thread" => Kind::Switch,
            "aliases" | "no_thread_channels" => Kind::List,
            name if names_a_secret(name) => Kind::Secret,
            _ => Kind::Text,
        };
        let is_asked = platform.guide.asks.iter().any(|(asked, _)| asked == variable);
        let is_advanced = kind != Kind::Secret && !is_asked && !ESSENTIAL.contains(&name.as_str());
        Some(Field {
            name,
            kind,
            key,
            variables: vec![(*variable).to_owned()],
            choices: Vec::new(),
            is_advanced,
        })
    };
    platform.variables.iter().filter_map(field).collect()
}

/// The variables that say the same as a setting which every platform has.
fn twins(id: &str, setting: &str) -> Vec<String> {
    let endings: &[&str] = match setting {
        "allow_from" => &["allowed_users", "allow_from"],
        "allow_admin_from" => &["owners", "allow_admin_from"],
        "home_channel.chat_id" => &["home_channel", "home_room", "home_address"],
        "require_mention" | "allow_all_users" => &[setting],
        "enabled" if id == "webhook" => &[setting],
        _ => &[],
    };
    let prefixes = platform(id).map(Platform::prefixes).unwrap_or_default();
    let named = |prefix: String| endings.iter().map(move |ending| format!("{prefix}{ending}").to_uppercase());
    prefixes.into_iter().flat_map(named).collect()
}

impl Form {
    /// `name` is a fallback's place, a task, a platform's id, or the owner's own name for an entry.
    pub fn new(loaded: &Loaded, subject: Subject, name: &str) -> Result<Self> {
        let (section, usual, advanced) = subject.layout();
        let mut section = key::split(section);
        match subject {
            Subject::Limits => {}
            Subject::Auxiliary if !auxiliary_tasks().iter().any(|task| task == name) => {
                bail!("there is no such task")
            }
            Subject::Platform if platform(name).is_none() => bail!("there is no such platform"),
            Subject::Plugin => {
                let mut entries = loaded.config.plugins.entries.keys().map(String::as_str);
                section.push(
                    entries.find(|own| talaria_plugins::same_name(own, name)).unwrap_or(name).to_owned(),
                );
            }
            _ => section.push(name.to_owned()),
        }
        let field = |setting: &str, is_advanced: bool| {
            let mut field = Field { is_advanced, ..Field::at(&section, setting) };
            match setting {
                "api_key" => field.kind = Kind::Secret,
                "env" | "headers" | "extra_headers" => field.kind = Kind::Secrets,
                "prompt" => field.kind = Kind::Prose,
                "auth" => (field.kind, field.choices) = (Kind::Choice, vec!["oauth".to_owned()]),
                "provider" => {
                    let ids = Slot::all(loaded).into_iter().map(|slot| slot.id);
                    (field.kind, field.choices) = (Kind::Choice, ids.chain([BUILT_IN.to_owned()]).collect());
                }
                _ if subject == Subject::Platform => field.variables = twins(name, setting),
                _ => {}
            }
            field
        };
        let own = platform(name).filter(|_| subject == Subject::Platform);
        let mut fields = own.map(|platform| own_fields(platform, &section)).unwrap_or_default();
        // Nobody chats through these.
        let is_hooked = own.is_some() && matches!(name, "webhook" | "homeassistant");
        let (usual, advanced) = if is_hooked { ("enabled", "") } else { (usual, advanced) };
        fields.extend(usual.split_whitespace().map(|setting| field(setting, false)));
        fields.extend(advanced.split_whitespace().map(|setting| field(setting, true)));
        Ok(Self { subject, name: name.to_owned(), section, fields })
    }

    pub fn written<'a>(&self, loaded: &'a Loaded) -> Option<&'a Value> {
        key::get(&loaded.written, &self.section)
    }

    pub fn stamp(&self, loaded: &Loaded) -> String {
        stamp(&self.written(loaded))
    }

    pub fn describe(&self, loaded: &Loaded, veil: &Veil) -> Value {
        let fields: Vec<Value> = self.fields.iter().map(|field| field.describe(loaded, veil)).collect();
        json!({ "subject": self.subject, "name": self.name, "was": self.stamp(loaded), "fields": fields })
    }

    /// A message, without the secrets that this form has in `loaded`.
    pub fn scrub(&self, loaded: &Loaded, message: &str) -> String {
        let veil = Veil::of(loaded);
        let secrets = self.fields.iter().flat_map(|field| field.secrets(loaded, &veil));
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
        veil.text(&secrets.fold(message.to_owned(), |message, secret| message.replace(&secret, HIDDEN)))
    }

    /// Refuses an edit after which it could not be used. `changed` names the fields.
    pub fn check(&self, before: &Loaded, after: &Loaded, changed: &[&str]) -> Result<()> {
        for field in self.fields.iter().filter(|field| changed.contains(&field.name.as_str())) {
            self.check_field(field, after)?;
        }
        let name = &self.name;
        ensure!(
            !self.subject.has_entries()
                || self.written(after).is_some_and(|it| it.as_object().is_some_and(|it| !it.is_empty())),
            "nothing is filled in"
        );
        match self.subject {
            Subject::Platform => {
                let flaw = |loaded: &Loaded| {
                    let broken = daemon::view(loaded, None).ok()?.broken;
                    broken.into_iter().find(|(id, _)| id == name).map(|(_, cause)| cause)
                };
                if let Some(flaw) = flaw(after).filter(|new| flaw(before).as_ref() != Some(new)) {
                    bail!("{name} could not be used: {flaw}");
                }
            }
            Subject::Channel => drop(daemon::view(after, None)?),
            Subject::Mcp => {
                let settings = after.config.mcp_servers.get(name).filter(|settings| settings.enabled);
                if let Some(flaw) =
                    settings.and_then(|settings| features::mcp::flaw(&after.config, name, settings))
                {
                    bail!("{name} could not be used: {flaw}");
                }
            }
            Subject::Limits
            | Subject::Fallback
            | Subject::Auxiliary
            | Subject::Provider
            | Subject::Plugin => {}
        }
        Ok(())
    }

    fn check_field(&self, field: &Field, after: &Loaded) -> Result<()> {
        let items: Vec<String> = field.items(after).iter().map(|item| after.env.expand(item).0).collect();
        match field.name.as_str() {
            "base_url" => ensure!(
                items.iter().all(|url| !url.contains(char::is_whitespace) && host_of(url).is_some()),
                "that is no address; write one such as http://host:8080/v1"
            ),
            "key_env" => ensure!(
                items.iter().all(|name| crate::dotenv::is_variable(name)),
                "`key_env` takes a variable's name in capitals, not the key"
            ),
            "home_channel.chat_id" => {
                for (platform, chat) in platform(&self.name).into_iter().zip(&items) {
                    (platform.address)(chat).map_err(Error::msg)?;
                }
            }
            "grants" => items
                .iter()
                .try_for_each(|rule| rules::settings::parse(rule).map(drop))
                .map_err(Error::msg)?,
            "skills" => features::skills::check(after, &items, "cli")?,
            "toolsets" | "guest_toolsets" => {
                let toolsets = wiring::toolsets(after)?;
                items
                    .iter()
                    .try_for_each(|name| toolsets.check(name))
                    .map_err(|flaw| Error::msg(flaw.to_string()))?;
            }
            _ => {}
        }
        Ok(())
    }
}

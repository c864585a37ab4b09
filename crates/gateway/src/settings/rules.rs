//! Who may speak on a platform and where, from its section and its variables together.

use regex::{Regex, RegexBuilder};
use serde::de::DeserializeOwned;

use super::platform::names;
use super::{PlatformSettings, Policy, Settings, Strangers};
use crate::adapter::{GroupList, Platform, UserIds};

const SEPARATORS: &[char] = &[',', '，', '、', ';', '；', '[', ']', '"', '\''];

#[derive(Debug, Clone)]
pub struct AccessRules {
    pub owners: Vec<String>,
    /// The one id on the allowlist, if no owner is named. It is the owner unless pairing has made one.
    pub presumed_owner: Option<String>,
    pub allowed: Vec<String>,
    pub allow_all: bool,
    pub group_users: Vec<String>,
    pub open_groups: Vec<String>,
    pub roles: Vec<String>,
    pub guest_commands: Vec<String>,
    pub strangers: Strangers,
    pub serves_direct: bool,
    pub serves_groups: bool,
    pub require_mention: bool,
    pub mention_patterns: Vec<Regex>,
    pub free_response: Vec<String>,
    pub only_channels: Vec<String>,
    pub ignored_channels: Vec<String>,
}

/// Reads a platform's variables, and remembers which it asked for and what was wrong with them.
pub(super) struct Variables<'a> {
    pub platform: &'a Platform,
    pub get: &'a (dyn Fn(&str) -> Option<String> + Send + Sync),
    pub asked: Vec<String>,
    pub warnings: Vec<String>,
}

impl Variables<'_> {
    /// The variable that is named after any of these settings.
    pub fn first<'n>(&mut self, settings: impl IntoIterator<Item = &'n str>) -> Option<String> {
        let (start, prefixes) = (self.asked.len(), self.platform.prefixes());
        for name in settings {
            self.asked.extend(prefixes.iter().map(|prefix| format!("{prefix}{}", name.to_uppercase())));
        }
        self.asked[start..].iter().find_map(|name| (self.get)(name)).map(|value| value.trim().to_owned())
    }

    fn list(&mut self, setting: &'static str, written: &[String]) -> Vec<String> {
        let mut items = split(&self.unsplit(setting, written));
        if self.platform.customs.user_ids == UserIds::Nicks {
            items.iter_mut().for_each(|item| item.make_ascii_lowercase());
        }
        items
    }

    /// The same, where a space may also stand inside a phone number.
    fn people(&mut self, setting: &'static str, written: &[String]) -> Vec<String> {
        if self.platform.customs.user_ids != UserIds::PhoneNumbers {
            return self.list(setting, written);
        }
        let lists = self.unsplit(setting, written);
        let items = lists.iter().flat_map(|list| list.split(SEPARATORS));
        split(&items.map(|item| phone_digits(item).unwrap_or_else(|| item.to_owned())).collect::<Vec<_>>())
    }

    fn unsplit(&mut self, setting: &'static str, written: &[String]) -> Vec<String> {
        written.iter().cloned().chain(names(setting).filter_map(|name| self.first([name]))).collect()
    }

    pub fn switch(&mut self, setting: &'static str) -> Option<bool> {
        let value = self.first([setting])?;
        let switch = truth(&value);
        if switch.is_none() {
            let name = self.name(setting);
            self.warnings.push(format!("{name} must be true or false, so `{value}` is left out"));
        }
        switch
    }

    /// `choices` lists the values, for the warning.
    pub fn choice<T: DeserializeOwned>(&mut self, setting: &'static str, choices: &str) -> Option<T> {
        let value = self.first([setting])?.to_lowercase();
        let chosen = serde_json::from_value(value.into()).ok();
        if chosen.is_none() {
            self.warnings.push(format!("{} must be {choices}", self.name(setting)));
        }
        chosen
    }

    fn name(&self, setting: &str) -> String {
        self.platform.prefixes().pop().unwrap_or_default() + &setting.to_uppercase()
    }

    fn patterns(&mut self, written: &[String]) -> Vec<Regex> {
        let given = self.first(["mention_patterns"]).unwrap_or_default();
        let given = serde_json::from_str(&given)
            .unwrap_or_else(|_| given.lines().map(str::to_owned).collect::<Vec<_>>());
        let compile = |pattern: &String| {
            let flaw = |error: &_| {
                self.warnings.push(format!("the mention pattern `{pattern}` is left out: {error}"))
            };
            RegexBuilder::new(pattern).case_insensitive(true).build().inspect_err(flaw).ok()
        };
        written.iter().chain(&given).filter_map(compile).collect()
    }
}

pub fn truth(value: &str) -> Option<bool> {
    match value.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The digits of a phone number as people type it.
pub fn phone_digits(written: &str) -> Option<String> {
    let digits = written.trim().trim_start_matches('+').replace([' ', '-', '(', ')'], "");
    Some(digits)
        .filter(|digits| (7..=15).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The distinct items of lists as people type them.
pub fn split<'a>(lists: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let is_between = |c: char| c.is_whitespace() || SEPARATORS.contains(&c);
    let mut items: Vec<String> = lists
        .into_iter()
        .flat_map(|list| list.split(is_between))
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect();
    items.sort();
    items.dedup();
    items
}

impl AccessRules {
    pub(super) fn read(own: &PlatformSettings, all: &Settings, variables: &mut Variables<'_>) -> Self {
        let Platform { id, customs, .. } = variables.platform;
        let listed = variables.people("allow_from", &own.allow_from);
        // Anyone could register, as a nick, a name that is meant for another platform.
        let everywhere =
            split(&(variables.get)("GATEWAY_ALLOWED_USERS").filter(|_| customs.user_ids != UserIds::Nicks));
        let mut owners = variables.people("allow_admin_from", &own.allow_admin_from);
        let presumed_owner = match &(if listed.is_empty() { &everywhere } else { &listed })[..] {
            [only] if owners.is_empty() && only != "*" => Some(only.clone()),
            _ => None,
        };
        owners.retain(|owner| owner != "*");
        let is_name = |user: &&String| {
            customs.user_ids == UserIds::Numbers && *user != "*" && user.parse::<i64>().is_err()
        };
        variables.warnings.extend(listed.iter().chain(&owners).filter(is_name).map(|user| {
            format!(
                "`{user}` lets nobody in on {id}; use their number, which gateway.log shows once they write"
            )
        }));
        let allowed = [listed, everywhere].concat();
        let allow_all = variables.switch("allow_all_users").or(own.allow_all_users).unwrap_or(false)
            || (variables.get)("GATEWAY_ALLOW_ALL_USERS").is_some_and(|value| truth(&value) == Some(true))
            || allowed.iter().any(|user| user == "*");
        let mut policy = |name| variables.choice(name, "open, allowlist, pairing or disabled");
        let (direct, groups) =
            (policy("dm_policy").or(own.dm_policy), policy("group_policy").or(own.group_policy));
        let mut group_users = variables.list("group_allow_from", &own.group_allow_from);
        let mut only_channels = variables.list("allowed_channels", &own.allowed_channels);
        let lists_groups = groups == Some(Policy::Allowlist) && customs.group_list == GroupList::ByPolicy;
        if lists_groups {
            only_channels.append(&mut group_users);
        } else if let GroupList::Groups(prefix) = customs.group_list {
            only_channels.extend(group_users.drain(..).flat_map(|group| [format!("{prefix}{group}"), group]));
        }
        let open_groups = variables.list("group_allowed_chats", &own.group_allowed_chats);
        let roles = variables.list("allowed_roles", &own.allowed_roles);
        let has_list =
            [&owners, &allowed, &group_users, &open_groups, &roles].iter().any(|list| !list.is_empty());
        let strangers = (own.unauthorized_dm_behavior)
            .or(direct.and_then(Policy::strangers))
            .or(customs.ignores_strangers.then_some(Strangers::Ignore))
            .or(all.unauthorized_dm_behavior)
            .unwrap_or(if has_list { Strangers::Ignore } else { Strangers::Pair });
        let commands = variables.list("user_allowed_commands", &own.user_allowed_commands);
        Self {
            owners,
            presumed_owner,
            allowed,
            allow_all,
            group_users,
            open_groups,
            roles,
            guest_commands: commands.iter().map(|name| name.trim_start_matches('/').to_lowercase()).collect(),
            strangers,
            serves_direct: direct != Some(Policy::Disabled),
            serves_groups: groups != Some(Policy::Disabled) && !(lists_groups && only_channels.is_empty()),
            require_mention: variables
                .switch("require_mention")
                .or(own.require_mention)
                .unwrap_or(customs.requires_mention),
            mention_patterns: variables.patterns(&own.mention_patterns),
            free_response: variables.list("free_response_channels", &own.free_response_channels),
            only_channels,
            ignored_channels: variables.list("ignored_channels", &own.ignored_channels),
        }
    }
}

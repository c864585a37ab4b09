//! What is known of a platform before it has an adapter: its settings, its addresses and how to open one.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use talaria_net::Http;

use super::{Adapter, Fault};

/// What an adapter is made from.
pub struct Setup<'a> {
    /// `platforms.<id>.token`.
    pub token: Option<&'a str>,
    /// `platforms.<id>.extra`.
    pub extra: &'a Map<String, Value>,
    /// Reads `.env` and the environment. An empty value is none.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Send + Sync),
    pub http: &'a Http,
    pub home: &'a Path,
}

/// A row of the list of platforms.
pub struct Platform {
    pub id: &'static str,
    pub customs: Customs,
    pub guide: Guide,
    /// The keys of `extra` that the adapter reads. Others are reported.
    pub extra: &'static [&'static str],
    /// The variables that it reads, beside the shared ones for access. Others with its prefix are reported.
    pub variables: &'static [&'static str],
    /// Splits what follows `<id>:` in a target into chat and thread, or says why it can be no address here.
    pub address: fn(&str) -> Result<ChatAndThread, String>,
    /// `None` if it has no credentials. It touches no network. An error is the cause and the cure.
    pub open: fn(&Setup<'_>) -> Opened,
}

impl Platform {
    /// Such as `QQBOT_` and `QQ_`.
    pub fn prefixes(&self) -> Vec<String> {
        [self.id].into_iter().chain(self.customs.other_prefix).map(|name| name.to_uppercase() + "_").collect()
    }
}

/// Where a platform differs from [`Customs::USUAL`].
pub struct Customs {
    /// What its shared variables may start with in place of the id, such as `QQ`.
    pub other_prefix: Option<&'static str>,
    pub user_ids: UserIds,
    pub group_list: GroupList,
    /// Whether strangers are ignored unless the platform's own section says otherwise.
    pub ignores_strangers: bool,
    /// What `require_mention` is when unset.
    pub requires_mention: bool,
    /// Whether a chat's own address may look like `#name`.
    pub has_hash_addresses: bool,
    /// What the session of a [`Body::Hook`](super::Body::Hook) gets, unless the config names toolsets.
    pub hook_toolset: &'static str,
}

impl Customs {
    pub const USUAL: Self = Self {
        other_prefix: None,
        user_ids: UserIds::Opaque,
        group_list: GroupList::People,
        ignores_strangers: false,
        requires_mention: true,
        has_hash_addresses: false,
        hook_toolset: "web",
    };
}

/// What its allowlists name people by.
#[derive(Clone, Copy, PartialEq)]
pub enum UserIds {
    Opaque,
    /// Anything else on a list is reported.
    Numbers,
    /// Among others. A space may stand inside one.
    PhoneNumbers,
    /// Anyone can register one, and it is the same in any case. The adapter gives all names in lower case.
    Nicks,
}

/// What `group_allow_from` names there in Hermes.
#[derive(Clone, Copy, PartialEq)]
pub enum GroupList {
    People,
    /// Groups if `group_policy` is `allowlist`, and otherwise people.
    ByPolicy,
    /// Groups, whose ids may be written without this prefix.
    Groups(&'static str),
}

/// What `talaria gateway setup` says and asks.
pub struct Guide {
    pub title: &'static str,
    /// What to do on the platform's side, a step each.
    pub steps: &'static [&'static str],
    /// The variables to fill in, each with its question. One that ends in `(optional)` may be left empty.
    pub asks: &'static [(&'static str, &'static str)],
    /// What the allowlist names people by, such as `phone number, like +15551234567`. Empty if it has none.
    pub user_id: &'static str,
    pub sign_in: Option<SignIn>,
}

/// Gets credentials by a code that the owner scans. It shows the code's text, may put a question to the
/// owner, and returns variables.
pub type SignIn = for<'a> fn(
    &'a Setup<'a>,
    &'a (dyn Fn(&str) + Send + Sync),
    &'a (dyn Fn(&str) -> Option<String> + Send + Sync),
) -> BoxFuture<'a, Result<Vec<(&'static str, String)>, Fault>>;

pub type ChatAndThread = (String, Option<String>);
pub type Opened = Result<Option<Arc<dyn Adapter>>, String>;

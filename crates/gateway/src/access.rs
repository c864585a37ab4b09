//! Decides who a sender is, whether a message is meant for the bot, and which session it belongs to.
//!
//! Invariant: only a verified sender who is named by id is an owner.

use std::collections::HashMap;

use talaria_protocol::Trust;

use crate::adapter::{Inbound, Sender};
use crate::settings::{AccessRules, Settings};

const MINUTE_MS: i64 = 60_000;

/// What `sender` is anywhere on the platform, or `None` for a stranger. `paired` is what pairing made them.
pub(crate) fn standing(rules: &AccessRules, sender: &Sender, paired: Option<Trust>) -> Option<Trust> {
    // Even where anyone may write: an answer would go to whoever's address was forged.
    if !sender.verified {
        return None;
    }
    if has(&rules.owners, &sender.id) {
        return Some(Trust::Owner);
    }
    let has_role = sender.roles.iter().any(|role| has(&rules.roles, role));
    paired.or((rules.allow_all || has_role || has(&rules.allowed, &sender.id)).then_some(Trust::Guest))
}

/// Whether someone who is a stranger elsewhere may speak in this group.
pub(crate) fn is_group_guest(rules: &AccessRules, inbound: &Inbound) -> bool {
    let is_listed = has(&rules.group_users, &inbound.sender.id) || is_in(&rules.open_groups, inbound);
    !inbound.direct && inbound.sender.verified && is_listed
}

pub(crate) fn is_served(rules: &AccessRules, inbound: &Inbound) -> bool {
    let is_chosen = rules.only_channels.is_empty() || is_in(&rules.only_channels, inbound);
    inbound.direct || (is_chosen && !is_in(&rules.ignored_channels, inbound))
}

/// Whether a message that mentions nobody is meant for the bot all the same.
pub(crate) fn needs_no_mention(rules: &AccessRules, inbound: &Inbound, text: &str) -> bool {
    inbound.direct
        || !rules.require_mention
        || is_in(&rules.free_response, inbound)
        || rules.mention_patterns.iter().any(|pattern| pattern.is_match(text))
}

pub(crate) fn is_thread(inbound: &Inbound) -> bool {
    inbound.chat.thread.is_some() || inbound.parent.is_some()
}

/// Owners may share a session. A guest never shares one, not even with a sender who only claims their id.
pub(crate) fn session_key(settings: &Settings, inbound: &Inbound, trust: Trust) -> String {
    let Inbound { chat, sender, .. } = inbound;
    let is_per_user =
        settings.group_sessions_per_user && (settings.thread_sessions_per_user || !is_thread(inbound));
    match trust {
        Trust::Owner if inbound.direct || !is_per_user => format!("owner {chat}"),
        Trust::Owner => format!("owner {chat} {}", sender.id),
        Trust::Guest | Trust::Outside if sender.verified => format!("guest {chat} {}", sender.id),
        Trust::Guest | Trust::Outside => format!("unverified {chat} {}", sender.id),
    }
}

/// Mail addresses come in any case.
fn has(list: &[String], id: &str) -> bool {
    list.iter()
        .any(|item| item == id || (id.find('@').is_some_and(|at| at > 0) && item.eq_ignore_ascii_case(id)))
}

fn is_in(list: &[String], Inbound { chat, parent, .. }: &Inbound) -> bool {
    let places = [Some(&chat.chat), chat.thread.as_ref(), parent.as_ref()];
    list.iter().any(|item| item == "*") || places.into_iter().flatten().any(|place| has(list, place))
}

/// Counts each sender's messages for a minute from their first.
#[derive(Default)]
pub(crate) struct RateLimit(HashMap<String, (i64, u32)>);

impl RateLimit {
    /// How many messages past `limit` this one is.
    pub fn excess(&mut self, sender: String, limit: u32, now_ms: i64) -> u32 {
        self.0.retain(|_, (since, _)| (0..MINUTE_MS).contains(&(now_ms - *since)));
        let (_, count) = self.0.entry(sender).or_insert((now_ms, 0));
        *count = count.saturating_add(1);
        count.saturating_sub(limit)
    }
}

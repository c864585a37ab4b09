//! Decides who a sender is, whether a message is meant for the bot, and which session it belongs to.
//!
//! Invariant: only a verified sender who is named by id is an owner.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use talaria_protocol::Trust;

use crate::adapter::{Inbound, Sender};
use crate::inbox::Arrival;
use crate::pairing::Pairing;
use crate::settings::{AccessRules, OpenPlatform, Settings};

/// What `sender` is anywhere on the platform, or `None` for a stranger.
pub(crate) fn standing(open: &OpenPlatform, sender: &Sender, pairing: &Pairing) -> Option<Trust> {
    let rules = &open.access;
    // Even where anyone may write: an answer would go to whoever's address was forged.
    if !sender.verified {
        return None;
    }
    // An owner who was paired, and then lists one friend, has not handed everything over.
    let is_presumed = has(rules.presumed_owner.as_slice(), &sender.id);
    if has(&rules.owners, &sender.id) || (is_presumed && pairing.has_owner(open.id) == Ok(false)) {
        return Some(Trust::Owner);
    }
    let paired = pairing.trust(open.id, &sender.id).inspect_err(|cause| tracing::error!("{cause}"));
    let has_role = sender.roles.iter().any(|role| has(&rules.roles, role));
    paired
        .unwrap_or_default()
        .or((rules.allow_all || has_role || has(&rules.allowed, &sender.id)).then_some(Trust::Guest))
}

/// Whether someone who is a stranger elsewhere may speak in this group.
pub(crate) fn is_group_guest(rules: &AccessRules, inbound: &Inbound) -> bool {
    let is_listed = has(&rules.group_users, &inbound.sender.id) || is_in(&rules.open_groups, inbound);
    !inbound.direct && inbound.sender.verified && is_listed
}

pub(crate) fn is_served(rules: &AccessRules, inbound: &Inbound) -> bool {
    let is_chosen = rules.only_channels.is_empty() || is_in(&rules.only_channels, inbound);
    match inbound.direct {
        true => rules.serves_direct,
        false => rules.serves_groups && is_chosen && !is_in(&rules.ignored_channels, inbound),
    }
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

/// Owners may share a session. A guest never shares one.
pub(crate) fn session_key(settings: &Settings, inbound: &Inbound, trust: Trust) -> String {
    let Inbound { chat, sender, .. } = inbound;
    let is_per_user =
        settings.group_sessions_per_user && (settings.thread_sessions_per_user || !is_thread(inbound));
    match trust {
        Trust::Owner if inbound.direct || !is_per_user => format!("owner {chat}"),
        Trust::Owner => format!("owner {chat} {}", sender.id),
        Trust::Guest | Trust::Outside => format!("guest {chat} {}", sender.id),
    }
}

/// Mail addresses come in any case, and phone numbers with their plus or without.
fn has(list: &[String], id: &str) -> bool {
    let digits = id.trim_start_matches('+');
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_mail = id.find('@').is_some_and(|at| at > 0);
    list.iter().any(|item| {
        item == id
            || (is_mail && item.eq_ignore_ascii_case(id))
            || (is_number && item.trim_start_matches('+') == digits)
    })
}

fn is_in(list: &[String], Inbound { chat, parent, .. }: &Inbound) -> bool {
    let places = [Some(&chat.chat), chat.thread.as_ref(), parent.as_ref()];
    list.iter().any(|item| item == "*") || places.into_iter().flatten().any(|place| has(list, place))
}

/// Adds up what each sender sends, for a window of time from their first.
pub(crate) struct RateLimit {
    window_ms: u64,
    sums: Mutex<HashMap<String, (i64, u64)>>,
}

impl RateLimit {
    pub fn new(window_ms: u64) -> Self {
        Self { window_ms, sums: Mutex::default() }
    }

    /// How far past `limit` the arrival's sender is with this `amount`.
    pub fn excess(&self, arrival: &Arrival, amount: u64, limit: u64) -> u64 {
        let Arrival { at_ms, inbound: Inbound { chat, sender, .. }, .. } = arrival;
        let mut sums = self.sums.lock().unwrap_or_else(PoisonError::into_inner);
        sums.retain(|_, (since, _)| at_ms.abs_diff(*since) < self.window_ms);
        let (_, sum) = sums.entry(format!("{} {}", chat.platform, sender.id)).or_insert((*at_ms, 0));
        *sum = sum.saturating_add(amount);
        sum.saturating_sub(limit)
    }
}

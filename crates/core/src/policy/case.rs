//! What a call's effects amount to, whatever the session: the rights that it needs and the rules that it matches.

use std::path::Path;

use talaria_protocol::{Access, Effect, Right};

use crate::rules::{Host, covers_chat, covers_tool, restricts_command};

/// A call, as the policy sees it.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub tool: &'a str,
    pub action: &'a str,
    pub effects: &'a [Effect],
}

impl Case<'_> {
    pub(super) fn exactly(&self, place: &str) -> Right {
        Right::Call(format!("{} {} @ {place}", self.tool, self.action))
    }

    /// Whether an ask or deny rule applies.
    pub(super) fn is_restricted_by(&self, rule: &Right, place: &str) -> bool {
        let applies = |effect: &Effect| match (effect, rule, path_of(effect)) {
            (_, Right::Read(root), Some((path, _)))
            | (_, Right::Write(root), Some((path, Access::Write))) => path.starts_with(root),
            (Effect::Run { command, parts, .. }, ..) => parts
                .lines
                .iter()
                .map(String::as_str)
                .chain([command.trim()])
                .any(|line| restricts_command(rule, line)),
            (Effect::Destroy { reason, .. }, Right::Harm(harm), _) => reason.eq_ignore_ascii_case(harm),
            (Effect::Fetch { url } | Effect::Send { url } | Effect::Browse { url, .. }, ..) => {
                Host::of_url(url).matches(rule)
            }
            (Effect::Deliver { to, .. }, ..) => covers_chat(rule, to),
            (Effect::Need { right, .. }, ..) => right == rule,
            _ => false,
        };
        *rule == self.exactly(place) || covers_tool(rule, self.tool) || self.effects.iter().any(applies)
    }

    /// What the call needs in order to do what it declared.
    pub fn rights(&self) -> Vec<Right> {
        self.effects.iter().filter_map(right_for).collect()
    }
}

pub(super) fn right_for(effect: &Effect) -> Option<Right> {
    match effect {
        Effect::Read { path } => Some(Right::Read(path.clone())),
        Effect::Write { path } => Some(Right::Write(path.clone())),
        Effect::Fetch { url } | Effect::Send { url } | Effect::Browse { url, .. } => {
            Some(Host::of_url(url).right())
        }
        Effect::Need { right, .. } => Some(right.clone()),
        Effect::Deliver { to, .. } => Some(Right::Send(to.clone())),
        Effect::Run { .. }
        | Effect::Destroy { .. }
        | Effect::Remember { .. }
        | Effect::Schedule { .. }
        | Effect::State { .. }
        | Effect::Ask { .. }
        | Effect::Confirm { .. }
        | Effect::Use { .. }
        | Effect::Conduct
        | Effect::Delegate => None,
    }
}

pub(super) fn path_of(effect: &Effect) -> Option<(&Path, Access)> {
    match effect {
        Effect::Read { path } | Effect::Need { right: Right::Read(path), .. } => Some((path, Access::Read)),
        Effect::Write { path } | Effect::Need { right: Right::Write(path), .. } => {
            Some((path, Access::Write))
        }
        _ => None,
    }
}

/// Whether the call may change something even within bounds that let it write nowhere.
pub(crate) fn changes_things(effects: &[Effect]) -> bool {
    let is_opaque = effects.iter().any(|effect| matches!(effect, Effect::Run { opaque: true, .. }));
    effects.iter().any(|effect| match effect {
        Effect::Write { .. } | Effect::Send { .. } | Effect::Destroy { .. } => true,
        Effect::Remember { .. } | Effect::Schedule { .. } | Effect::Deliver { .. } => true,
        Effect::Need { right: Right::Write(_), .. } => true,
        Effect::Need { right: Right::Host(_) | Right::Network | Right::Unconfined, .. } => is_opaque,
        Effect::Use { changes, .. } => *changes,
        Effect::Browse { deed, .. } => deed.acts(),
        // Input to a running command acts within the bounds that it was started with.
        Effect::State { .. } => is_opaque,
        Effect::Read { .. }
        | Effect::Run { .. }
        | Effect::Fetch { .. }
        | Effect::Need { .. }
        | Effect::Ask { .. }
        | Effect::Confirm { .. }
        | Effect::Conduct
        | Effect::Delegate => false,
    })
}

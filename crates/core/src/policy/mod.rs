//! Decides, from a call's effects and the session's origins alone, whether it may run and within what bounds.
//!
//! A deny rule comes first, then the ladder, then whatever needs the owner's yes.
//!
//! Invariant: not asking never widens anything. It waives only the care over destructive commands and `ask` rules.

mod case;
mod paths;
mod vault;

use std::path::Path;

use talaria_protocol::{Access, Effect, Parts, Paths, Permissions, Question, Right, Trust, Warrant, text};

use crate::outside::Outside;
use crate::rules::{Host, allows_command, covers_chat, covers_tool};
use crate::{Door, Rules};
pub(crate) use case::{Case, changes_things};
use case::{path_of, right_for};
pub use paths::PathMaps;
pub use vault::VaultRules;
pub(crate) use vault::keeps_to_ladder;

#[derive(Clone, Copy)]
pub(crate) struct Policy<'a> {
    pub rules: &'a Rules,
    pub door: &'a Door,
    pub yolo: bool,
    /// What the owner has allowed for this session.
    pub allowed: &'a [Right],
    pub outside: &'a Outside,
    /// Where the session's overlong output is kept.
    pub spill_dir: Option<&'a Path>,
    pub stance: &'a Stance,
}

/// How one call differs from a model's.
#[derive(Clone, Default)]
pub(crate) struct Stance {
    /// Whether it is a draft that the owner is applying.
    pub applying: bool,
    /// Whether outside text may have shaped it before any model has read that text.
    pub heeds: bool,
    /// The hosts and chats that its author wrote down for it.
    pub named: Vec<Right>,
}

pub(crate) static ORDINARY: Stance = Stance { applying: false, heeds: false, named: Vec::new() };

/// Each reason completes "This call …".
pub(crate) enum Verdict {
    Allow,
    Ask(Question),
    Draft(String),
    Deny(String),
}

/// Something that needs the owner's yes.
struct Concern {
    reason: String,
    /// What a lasting yes is remembered as, if not as exactly this call.
    grant: Option<Right>,
    /// Whether it goes beyond the bounds, so that only a real yes or a grant will do.
    widens: bool,
}

impl<'a> Policy<'a> {
    /// For a call that belongs to no session.
    pub fn alone(rules: &'a Rules, door: &'a Door, outside: &'a Outside) -> Self {
        Self { rules, door, yolo: door.yolo, allowed: &[], outside, spill_dir: None, stance: &ORDINARY }
    }

    pub fn level(&self) -> Permissions {
        self.at_most(Permissions::Write)
    }

    fn at_most(&self, cap: Permissions) -> Permissions {
        match self.rules.permissions.min(self.door.permissions.unwrap_or_default()).min(cap) {
            Permissions::Draft if self.stance.applying => Permissions::Write,
            level => level,
        }
    }

    /// Where the outside text came from that may be behind the call.
    pub fn influence(&self) -> Option<&'a str> {
        if self.stance.heeds { self.outside.source() } else { self.outside.influence() }
    }

    /// The owner's allow rules, the door's grants, and the session's.
    pub fn granted(&self) -> impl Iterator<Item = &'a Right> + use<'a> {
        self.rules.allow.iter().chain(&self.door.grants).chain(self.allowed)
    }

    pub fn judge(&self, case: Case<'_>) -> Verdict {
        if let Some(reason) = self.forbidden(case) {
            return Verdict::Deny(reason);
        }
        let concerns = self.concerns(case);
        let mut reasons: Vec<&str> = Vec::new();
        for Concern { reason, .. } in &concerns {
            reasons.extend((!reasons.contains(&reason.as_str())).then_some(reason.as_str()));
        }
        let reason = reasons.join(", and ");
        let stricter = case.effects.iter().find_map(|effect| match effect {
            Effect::Use { service, level, .. } if *level < self.level() => Some((*level, service)),
            _ => None,
        });
        match self.at_most(stricter.map_or(Permissions::Write, |(level, _)| level)) {
            Permissions::ReadOnly if changes_things(case.effects) => {
                let whose = stricter.map(|(_, service)| format!(" of {service}")).unwrap_or_default();
                return Verdict::Deny(format!(
                    "would change something, and the permission level{whose} is read-only"
                ));
            }
            Permissions::Draft if changes_things(case.effects) => return Verdict::Draft(reason),
            Permissions::ReadOnly | Permissions::Draft | Permissions::Write => {}
        }
        if let Some(doubt) = self.doubt(case).filter(|_| !self.stance.applying) {
            reasons.insert(0, &doubt);
            return Verdict::Draft(reasons.join(", and "));
        }
        if concerns.is_empty() || self.stance.applying {
            let asked = case.effects.iter().find_map(|effect| match effect {
                Effect::Ask { question, choices } => {
                    Some(Question::Clarify { text: question.clone(), choices: choices.clone() })
                }
                _ => None,
            });
            return asked.map_or(Verdict::Allow, Verdict::Ask);
        }
        let mut grants: Vec<Right> = Vec::new();
        for Concern { grant, .. } in concerns {
            let grant = grant.unwrap_or_else(|| case.exactly(&self.rules.place));
            grants.extend((!grants.contains(&grant)).then_some(grant));
        }
        Verdict::Ask(Question::Approval {
            tool: case.tool.to_owned(),
            action: case.action.to_owned(),
            reason,
            grants,
        })
    }

    /// Why the question cannot be put to anyone, if so.
    pub fn unaskable(&self, question: &Question, case: Case<'_>) -> Option<String> {
        let Question::Approval { reason, grants, .. } = question else {
            let advice = "nobody can be asked in this run; make the most reasonable choice and say which";
            return (!self.door.can_ask).then(|| advice.to_owned());
        };
        let insists = case.effects.iter().any(|effect| matches!(effect, Effect::Confirm { .. }));
        let can_wait = self.door.can_ask || (insists && self.door.park.is_some());
        let why = if self.never_asks() && !insists {
            "asking is switched off, which widens nothing"
        } else if !can_wait || self.door.origin.trust != Trust::Owner {
            "nobody can be asked in this run"
        } else {
            return None;
        };
        let flags: String = grants
            .iter()
            .map(|grant| format!(" --allow {:?}", text::preview(&grant.to_string(), 200)))
            .collect();
        Some(format!(
            "refused: this call {reason}, which needs the owner's approval, and {why}. Do not work around it; \
             tell the user, who can allow it in a chat or with{flags}"
        ))
    }

    fn never_asks(&self) -> bool {
        self.yolo || self.rules.never_ask
    }

    /// The secrets that the call gets without asking: those whose holders cover all that it runs or reaches.
    pub fn is_holder(&self, name: &str, effects: &[Effect]) -> bool {
        let Some(secret) = self.rules.secrets.iter().find(|secret| secret.name == name) else { return false };
        if self
            .rules
            .deny
            .iter()
            .chain(&self.rules.ask)
            .any(|rule| matches!(rule, Right::Secret(own) if own == name))
        {
            return false;
        }
        let held = |covers: &dyn Fn(&Right) -> bool| secret.holders.iter().any(covers);
        let mut uses = effects.iter().filter_map(|effect| match effect {
            Effect::Run { parts: Parts { lines, complete }, .. } => Some(
                *complete
                    && !lines.is_empty()
                    && lines.iter().all(|line| held(&|rule| allows_command(rule, line))),
            ),
            Effect::Fetch { url } | Effect::Send { url } | Effect::Browse { url, .. } => {
                Some(held(&|rule| Host::of_url(url).matches(rule)))
            }
            _ => None,
        });
        uses.next() == Some(true) && uses.all(|covered| covered)
    }

    /// Why a change to what is obeyed later is only a proposal, if it is.
    fn doubt(&self, case: Case<'_>) -> Option<String> {
        case.effects.iter().find_map(|effect| {
            let what = match effect {
                Effect::Remember { warrant: Warrant::Proposal(reason), .. } => return Some(reason.clone()),
                Effect::Remember { what, warrant: Warrant::Model } => what.clone(),
                Effect::Schedule { job } => format!("the job {job}"),
                _ => return None,
            };
            Some(format!("changes {what}, after outside text from {}", text::preview(self.influence()?, 100)))
        })
    }

    pub fn forbidden(&self, case: Case<'_>) -> Option<String> {
        if let Some(rule) = self.rules.deny.iter().find(|rule| case.is_restricted_by(rule, &self.rules.place))
        {
            return Some(format!("matches the owner's deny rule `{rule}`"));
        }
        let roots = &self.rules.write_roots;
        case.effects.iter().find_map(|effect| match (effect, path_of(effect)) {
            (_, Some((path, _))) if self.rules.sealed.iter().any(|sealed| path.starts_with(sealed)) => {
                Some(format!("would open {}, which holds Talaria's own secrets or records", path.display()))
            }
            (_, Some((path, Access::Write))) if !roots.is_empty() && !roots.iter().any(|root| path.starts_with(root)) => {
                let roots: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
                Some(format!("would write to {}, and the owner's HERMES_WRITE_SAFE_ROOT allows only {}", path.display(), roots.join(", ")))
            }
            (_, Some((path, wanted))) => self.rules.vault.as_ref()?.refusal(path, wanted, case.effects),
            (Effect::Need { right: Right::Secret(name), .. }, _) if !self.rules.secrets.iter().any(|secret| secret.name == *name) => {
                Some(format!("asks for the secret {name}, which the config does not list under `secrets`, or which has no value"))
            }
            _ => None,
        })
    }

    fn concerns(&self, case: Case<'_>) -> Vec<Concern> {
        let is_granted = |right: &Right| self.granted().any(|granted| granted == right);
        let (paths, any_use) =
            (self.paths(case.effects, &[]), self.granted().any(|rule| covers_tool(rule, case.tool)));
        let chosen = || self.granted().chain(&self.stance.named);
        let careful = |reason| Concern { reason, grant: None, widens: false };
        let asked_for = self.rules.ask.iter().filter(|rule| case.is_restricted_by(rule, &self.rules.place));
        let mut concerns: Vec<_> =
            asked_for.map(|rule| careful(format!("matches the owner's ask rule `{rule}`"))).collect();
        concerns.extend(case.effects.iter().filter_map(|effect| {
            let widening = |reason: String, grant| Some(Concern { reason, grant, widens: true });
            if let Some((path, wanted)) = path_of(effect) {
                let verb = if wanted == Access::Write { "writes to" } else { "reads" };
                let reason = || format!("{verb} {}, {}", path.display(), self.why_closed(path, &paths, case));
                // An action spells a path from the working folder, so only the path itself can be remembered.
                let grant = right_for(effect).filter(|_| !matches!(effect, Effect::Need { .. }));
                let is_open = paths.access(path) >= wanted || grant.as_ref().is_some_and(is_granted);
                return if is_open { None } else { widening(reason(), grant) };
            }
            match effect {
                Effect::Destroy { reason, by } => {
                    let by_rule =
                        by.as_ref().is_some_and(|line| self.granted().any(|rule| allows_command(rule, line)));
                    let waived = any_use || by_rule || is_granted(&Right::Harm(reason.to_lowercase()));
                    (!waived).then(|| careful(reason.clone()))
                }
                Effect::Need { right: Right::Secret(name), .. } if self.is_holder(name, case.effects) => None,
                Effect::Need { right, .. } if is_granted(right) => None,
                // A tool that is itself a way out of the bounds.
                Effect::Need { right, reason } if *right == Right::Tool(case.tool.to_owned()) => {
                    widening(reason.clone(), Some(right.clone())).filter(|_| !any_use)
                }
                Effect::Need { right, reason } => {
                    widening(reason.clone(), (*right == Right::Unconfined).then_some(Right::Unconfined))
                }
                Effect::Fetch { url } if self.outside.is_given(url) => None,
                Effect::Send { url } if self.outside.is_named(url) => None,
                Effect::Fetch { url } | Effect::Send { url } => {
                    let (host, source) = (Host::of_url(url), text::preview(self.influence()?, 100));
                    let deed = match effect {
                        Effect::Send { .. } => {
                            format!("sends to an address on {host} that the owner did not name")
                        }
                        _ => format!("fetches an address on {host} that the model composed"),
                    };
                    widening(format!("{deed}, after outside text from {source}"), Some(host.right()))
                        .filter(|_| !any_use && !chosen().any(|rule| host.matches(rule)))
                }
                Effect::Browse { url, deed } => {
                    let (host, source) = (Host::of_url(url), text::preview(self.influence()?, 100));
                    let deed = self.outside.browsing_concern(url, *deed)?;
                    widening(format!("{deed}, after outside text from {source}"), Some(host.right()))
                        .filter(|_| !any_use && !chosen().any(|rule| host.matches(rule)))
                }
                Effect::Deliver { to, own } => {
                    let source = text::preview(self.influence()?, 100);
                    let is_here = self.door.chat.as_ref().is_some_and(|chat| chat.to_string() == *to);
                    let is_open = *own || is_here || any_use || chosen().any(|rule| covers_chat(rule, to));
                    let reason = format!("sends a message to {to}, after outside text from {source}");
                    widening(reason, Some(Right::Send(to.clone()))).filter(|_| !is_open)
                }
                Effect::Confirm { reason } => widening(reason.clone(), None),
                Effect::Use { service, reaches_out: true, .. } if !any_use => {
                    let source = text::preview(self.influence()?, 100);
                    let reason =
                        format!("may pass things on through {service}, after outside text from {source}");
                    widening(reason, Some(Right::Tool(case.tool.to_lowercase())))
                }
                Effect::Use { .. }
                | Effect::Conduct
                | Effect::Delegate
                | Effect::Read { .. }
                | Effect::Write { .. }
                | Effect::Run { .. }
                | Effect::Remember { .. }
                | Effect::Schedule { .. }
                | Effect::State { .. }
                | Effect::Ask { .. } => None,
            }
        }));
        let is_this_call = is_granted(&case.exactly(&self.rules.place));
        concerns.retain(|concern| {
            (concern.widens || !self.never_asks()) && !(is_this_call && concern.grant.is_none())
        });
        concerns
    }

    fn why_closed(&self, path: &Path, paths: &Paths, case: Case<'_>) -> &'static str {
        let stance = &Stance { applying: true, ..Stance::default() };
        let clean = Policy { outside: &Outside::default(), stance, ..*self };
        let is_usually_open = clean.paths(case.effects, &[]).access(path) == Access::Write;
        match paths.access(path) {
            Access::Hidden => "which is kept private",
            _ if is_usually_open && self.level() < Permissions::Write => "as a draft",
            _ if is_usually_open => "which is obeyed later, after outside text",
            Access::Read | Access::Write => "outside the writable folders",
        }
    }
}

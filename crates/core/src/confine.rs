//! Turns the policy into one call's bounds, and answers for its connections while it runs.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use talaria_protocol::{
    Action, Bounds, Confinement, Door, Effect, Egress, Entry, Network, Parts, Passage, Permissions, Right,
    ToolCx, text,
};

use crate::Rules;
use crate::outside::{Outside, UNWATCHED};
use crate::policy::{Case, Policy, Stance, changes_things};
use crate::rules::Host;
use crate::session::Session;

/// How many of a call's refused connections it is told of.
const MAX_REFUSALS: usize = 5;

/// Stands at one call's way out. It goes by the rules and the session as they are at each connection.
pub(crate) struct Doorman {
    session: Weak<Session>,
    /// What this call was allowed.
    rights: Vec<Right>,
    is_command: bool,
    /// Whether it only fetches URLs that it was given, which may then redirect anywhere.
    follows_links: bool,
    stance: Stance,
    refusals: Mutex<Vec<String>>,
}

/// The bounds of a call that may run, or with no `case` those of any call. Without a session, nothing connects.
pub(crate) fn bounds(
    policy: Policy<'_>,
    case: Option<Case<'_>>,
    session: Option<&Session>,
) -> (Bounds, Arc<Doorman>) {
    let (rules, effects) = (policy.rules, case.map_or(&[][..], |case| case.effects));
    let rights = case.map(|case| case.rights()).unwrap_or_default();
    let paths = policy.paths(effects, &rights);
    let restricts_hosts = rules.deny.iter().chain(&rules.ask).any(|rule| matches!(rule, Right::Host(_)));
    let is_limited = policy.level() < Permissions::Write;
    let network = match policy.influence() {
        _ if rights.contains(&Right::Network) => Network::Direct,
        None if !restricts_hosts && !is_limited => Network::Open,
        _ => Network::Filtered,
    };
    // Only the sandbox can hold a command to a lower rung of the ladder.
    let confinement = match rules.sandboxed || is_limited {
        false => Confinement::Off,
        true if rights.contains(&Right::Unconfined) => Confinement::BestEffort,
        true => Confinement::Strict,
    };
    let is_command = effects.iter().any(|effect| matches!(effect, Effect::Run { .. }));
    let given = rules.secrets.iter().filter(|secret| {
        rights.contains(&Right::Secret(secret.name.clone()))
            || (is_command && policy.is_holder(&secret.name, effects))
    });
    let secrets = given.map(|secret| (secret.name.clone(), secret.value.clone())).collect();
    let is_link = |effect: &Effect| matches!(effect, Effect::Fetch { url } if policy.outside.is_given(url));
    // The model adds nothing to where such a page leads that the page may not know.
    let opens_freely = |effect: &Effect| match effect {
        Effect::Browse { url, deed } => policy.outside.browsing_concern(url, *deed).is_none(),
        _ => false,
    };
    let doorman = Arc::new(Doorman {
        session: session.map(Session::handle).unwrap_or_default(),
        rights,
        is_command,
        follows_links: (!effects.is_empty() && effects.iter().all(is_link))
            || effects.iter().any(opens_freely),
        stance: policy.stance.clone(),
        refusals: Mutex::default(),
    });
    (Bounds { paths, network, egress: doorman.clone(), secrets, confinement }, doorman)
}

/// The bounds of a command that runs with no session. Nobody watches it, so it is held as after outside text.
pub fn standing_bounds(rules: Arc<Rules>, door: &Door) -> Result<Bounds, String> {
    let run = Effect::Run { command: String::new(), opaque: true, parts: Parts::default() };
    let needs = door
        .grants
        .iter()
        .filter(|right| matches!(right, Right::Secret(_) | Right::Network | Right::Unconfined));
    let needs = needs.map(|right| Effect::Need { right: right.clone(), reason: String::new() });
    let effects: Vec<_> = needs.chain([run]).collect();
    let (case, outside) =
        (Case { tool: "", action: "", effects: &effects }, Outside::from("its own downloads"));
    let policy = Policy::alone(&rules, door, &outside);
    if let Some(reason) = policy.forbidden(case) {
        return Err(format!("the command {reason}"));
    }
    let (bounds, doorman) = bounds(policy, Some(case), None);
    Ok(Bounds { egress: Arc::new(Standing { doorman, rules, door: door.clone(), outside }), ..bounds })
}

/// What a worker's own rules leave of a call that the main node has cleared. Nobody can be asked there, so
/// what needs a yes counts as having it. An error completes "This call …".
pub fn workers_bounds(
    rules: Arc<Rules>,
    cx: &ToolCx,
    tool: &str,
    action: &dyn Action,
) -> Result<Bounds, String> {
    let door = Door { yolo: true, ..Door::new("worker", cx.workspace.clone()) };
    let (effects, summary, outside) = (action.effects(), action.summary(), Outside::default());
    let case = Case { tool, action: &summary, effects: &effects };
    let policy = Policy { spill_dir: Some(&cx.spill_dir), ..Policy::alone(&rules, &door, &outside) };
    if let Some(reason) = policy.forbidden(case) {
        return Err(reason);
    }
    if policy.level() < Permissions::Write && changes_things(&effects) {
        return Err(format!("would change something, and the permission level is {}", policy.level().name()));
    }
    let (bounds, doorman) = bounds(policy, Some(case), None);
    Ok(Bounds { egress: Arc::new(Standing { doorman, rules, door, outside }), ..bounds })
}

struct Standing {
    doorman: Arc<Doorman>,
    rules: Arc<Rules>,
    door: Door,
    outside: Outside,
}

impl Egress for Standing {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        let host = Host::new(host, port);
        let policy = Policy::alone(&self.rules, &self.door, &self.outside);
        let decided = self.doorman.decide(policy, &host, false);
        let refusal =
            |_| format!("{host} is blocked; it needs the grant `{}`, and no rule against it", host.right());
        decided.map(|(passage, _)| passage).map_err(refusal)
    }

    fn unwatched(&self, _: &str) {}
}

impl Doorman {
    pub fn refusals(&self) -> Vec<String> {
        self.refusals.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The passage, and whether what comes back is outside text. `is_link` says that the model did not choose the host.
    fn decide(&self, policy: Policy<'_>, host: &Host, is_link: bool) -> Result<(Passage, bool), String> {
        let rules = policy.rules;
        if let Some(rule) = rules.deny.iter().find(|rule| host.matches(rule)) {
            return Err(format!("the owner's deny rule `{rule}` blocks {host}"));
        }
        let for_this_call = self.rights.iter().any(|right| host.matches(right));
        let standing: Vec<&Right> = policy.granted().filter(|rule| host.matches(rule)).collect();
        let is_index = self.is_command && rules.package_hosts.iter().any(|rule| host.matches(rule));
        let obstacle = match policy.influence() {
            _ if for_this_call => None,
            _ if self.is_command && policy.level() < Permissions::Write => {
                Some(format!("the permission level is {}", policy.level().name()))
            }
            _ if rules.ask.iter().any(|rule| host.matches(rule)) => Some("an ask rule covers it".to_owned()),
            _ if policy.stance.named.iter().any(|right| host.matches(right)) => None,
            Some(source) if standing.is_empty() && !is_index && !is_link => {
                Some(format!("this session holds outside text, from {}", text::preview(source, 100)))
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            let cure = match self.is_command {
                true => format!("to ask the user, run it again with `access: [\"{}\"]`", host.right()),
                false => "to ask the user, request that address itself".to_owned(),
            };
            return Err(format!("{host} is blocked, as {obstacle}; {cure}"));
        }
        // The owner has seen a command's request for a host, but need not have seen a web tool's URL.
        let is_named =
            standing.iter().any(|rule| !rule.to_string().contains('*')) || (for_this_call && self.is_command);
        let private = rules.private_addresses || is_index || (is_named && host.is_address());
        Ok((Passage { private }, self.is_command && standing.is_empty() && !is_index))
    }
}

impl Doorman {
    fn answer(&self, host: &str, port: u16, is_link: bool) -> Result<Passage, String> {
        let host = Host::new(host, port);
        let session = self.session.upgrade().ok_or("the session that started this has been closed")?;
        let rules = session.rules()?;
        let decided = session.with_policy(&rules, &self.stance, |policy| self.decide(policy, &host, is_link));
        let (passage, is_outside) = decided.inspect_err(|reason| {
            let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
            if refusals.len() < MAX_REFUSALS && !refusals.contains(reason) {
                refusals.push(reason.clone());
            }
        })?;
        if is_outside {
            mark(&session, host.to_string())?;
        }
        Ok(passage)
    }
}

impl Egress for Doorman {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        self.answer(host, port, self.follows_links)
    }

    fn admit_for_page(&self, host: &str, port: u16) -> Result<Passage, String> {
        self.answer(host, port, true)
    }

    fn unwatched(&self, source: &str) {
        if let Some(Err(cause)) =
            self.session.upgrade().map(|session| mark(&session, format!("{UNWATCHED}{source}")))
        {
            tracing::error!("{cause}");
        }
    }
}

fn mark(session: &Session, source: String) -> Result<(), String> {
    if session.fold().outside.knows(&source) {
        return Ok(());
    }
    session
        .record(Some("tool"), Entry::Marked { source, links: Vec::new() })
        .map(drop)
        .map_err(|error| error.0)
}

//! Decides when a session gets a new prefix.
//!
//! Edits to its sources wait until the provider's cache is lost anyway. Only the contract's do not.

use talaria_protocol::{Correspondent, Entry, Level, ModelChoice, ModelInfo, Prefix, Setup, Trust};

use crate::prompt::{CONTRACT, contract_section};
use crate::session::Session;
use crate::{Listener, Toolbox, build_prefix};

/// Longer than providers keep a prompt, but for the few that keep it for a day.
const LONG_IDLE_MS: i64 = 6 * 3_600_000;

/// What the session should run with from now on, unless that is what it has.
pub(crate) fn renewed(
    session: &Session,
    model: &ModelInfo,
    tools: &Toolbox,
    choice: &ModelChoice,
    toolsets: &Option<Vec<String>>,
) -> Option<Setup> {
    let (agent, door, workspace) = (&session.agent, &session.door, &session.info.workspace);
    let (audience, mask) = (session.audience(tools), agent.rule_book.mask());
    let listener = Listener { audience: &audience, knowledge: &agent.knowledge };
    let for_guest = door.origin.trust != Trust::Owner;
    let has_contract = |setup: &Setup| {
        let own = setup.prefix.sections.iter().find(|section| section.name == CONTRACT);
        // Rules that cannot be read just now stay as they were.
        let Ok(rules) = listener.contract() else { return true };
        own.map(|section| &section.text)
            == rules.map(|rules| mask.hide(&contract_section(&rules)).into_owned()).as_ref()
    };
    let fits = |setup: &Setup| {
        (&setup.model, &setup.toolsets, setup.prefix.small) == (choice, toolsets, model.small)
            && (setup.permissions, &setup.role, setup.for_guest)
                == (door.permissions, &audience.role, for_guest)
            && !setup.prefix.sections.is_empty()
            && has_contract(setup)
    };
    {
        let fold = session.fold();
        let is_cached = fold.cached_at_ms.is_some_and(|at| session.now_ms() - at < LONG_IDLE_MS);
        let has_tools = || fold.tools.iter().eq(tools.sent());
        if (is_cached || fold.turn.is_some()) && has_tools() && fold.setup.as_ref().is_some_and(fits) {
            return None;
        }
    }
    let (mut prefix, warnings) = build_prefix((agent.sources)(workspace), workspace, model, tools, listener);
    for warning in warnings {
        match for_guest {
            true => tracing::warn!(session = %session.info.id, "{}", mask.hide(&warning)),
            false => session.notice(Level::Warning, warning),
        }
    }
    prefix.sections.iter_mut().for_each(|section| mask.hide_in(&mut section.text));
    Some(Setup {
        model: choice.clone(),
        toolsets: toolsets.clone(),
        permissions: door.permissions,
        role: audience.role.clone(),
        for_guest,
        correspondent: correspondent(session),
        prefix,
    })
}

/// It stays when the session goes on at another door.
fn correspondent(session: &Session) -> Option<Box<Correspondent>> {
    let first = session.fold().setup.as_ref().and_then(|setup| setup.correspondent.clone());
    first.or_else(|| session.door.correspondent.clone().map(Box::new))
}

/// A first setup with no prefix, which keeps the choices of a session that no model has seen.
pub(crate) fn bare(session: &Session, choice: &ModelChoice, toolsets: &Option<Vec<String>>) -> Option<Entry> {
    let door = &session.door;
    session.fold().setup.is_none().then(|| {
        Entry::Setup(Setup {
            model: choice.clone(),
            toolsets: toolsets.clone(),
            permissions: door.permissions,
            role: door.role.clone(),
            for_guest: door.origin.trust != Trust::Owner,
            correspondent: door.correspondent.clone().map(Box::new),
            prefix: Prefix::default(),
        })
    })
}

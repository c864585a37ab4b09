//! What is amiss in the gateway's settings.

use anyhow::Result;
use talaria_core::Toolsets;
use talaria_gateway::pairing::Pairing;
use talaria_gateway::settings::View;
use talaria_protocol::Trust;

use super::{export, view};
use crate::cli::webhook;
use crate::config::{self, Loaded};
use crate::features::{api, messaging, skills};
use crate::home::Home;
use crate::wiring;

/// Fails on a setting that the daemon could not start with. Otherwise gives the warnings.
pub fn check(loaded: &Loaded, toolsets: &Toolsets) -> Result<Vec<String>> {
    let view = view(loaded, None)?;
    messaging::routes(loaded, &view)?;
    export::configured(loaded)?;
    Ok([warnings(loaded, &view, toolsets), api::check(loaded, toolsets)?].concat())
}

/// Why the daemon could not start with the config as it is now written.
pub fn flaw(home: &Home) -> Option<String> {
    let checked = config::load(home).and_then(|loaded| check(&loaded, &wiring::toolsets(&loaded)?));
    checked.err().map(|error| format!("{error:#}"))
}

pub fn warnings(loaded: &Loaded, view: &View, toolsets: &Toolsets) -> Vec<String> {
    let mut warnings = view.warnings.clone();
    warnings.extend(view.broken.iter().map(|(id, cause)| format!("{id} cannot be used: {cause}")));
    let pairing = Pairing::new(&loaded.home.path, jiff::Timestamp::now().as_millisecond());
    let has_people = |id| !matches!(id, "webhook" | "homeassistant");
    for open in view.platforms.iter().filter(|open| has_people(open.id) && open.access.owners.is_empty()) {
        let (id, cure) = (open.id, format!("set `platforms.{}.allow_admin_from` to", open.id));
        warnings.extend(match (pairing.has_owner(id), &open.access.presumed_owner) {
            (Ok(false), None) => Some(format!("{id} has no owner, so whoever may write there is a guest; {cure} your id")),
            (Ok(true), Some(listed)) if pairing.trust(id, listed) != Ok(Some(Trust::Owner)) => Some(format!(
                "{listed} is a guest on {id}, since someone else was paired as its owner; to settle it, {cure} the owners' ids"
            )),
            (Ok(_), _) => None,
            (Err(cause), _) => Some(cause),
        });
    }
    warnings.extend(missing_skills(loaded, view));
    let of_platforms = view.platforms.iter().filter_map(|open| loaded.config.platform_toolsets.get(open.id));
    let of_channels =
        view.channels.iter().flat_map(|channel| channel.toolsets.iter().chain(&channel.guest_toolsets));
    let of_guests =
        [&view.settings.gateway.guest_toolsets].into_iter().filter(|_| !view.platforms.is_empty());
    let names = of_platforms.chain(of_channels).chain(of_guests).flatten();
    warnings.extend(names.filter_map(|name| Some(format!("config.yaml: {}", toolsets.check(name).err()?))));
    warnings
}

/// A session goes on without a skill that it cannot load, and nobody is there to be told.
fn missing_skills(loaded: &Loaded, view: &View) -> Vec<String> {
    let check = |user: String, names: &[String], door: &str| {
        Some(format!("{user} goes without a skill: {}", skills::check(loaded, names, door).err()?))
    };
    let routes = view.platform("webhook").and_then(|_| webhook::endpoint(loaded).ok()?.routes().ok());
    let of_routes = (routes.into_iter().flatten())
        .filter_map(|(name, route)| check(format!("the webhook `{name}`"), &route.ok()?.skills, "webhook"));
    let of_channels = view.channels.iter().filter_map(|channel| {
        let chat = channel.chats.first()?;
        check(format!("the chat {chat}"), &channel.role.skills, &chat.platform)
    });
    of_routes.chain(of_channels).collect()
}

//! The `ha_*` tools, for an owner who has given a token, and the entities that jobs may wait for.

use anyhow::Result;
use talaria_gateway::adapter::Setup;
use talaria_gateway::platforms::homeassistant::{self, PLATFORM};

use crate::config::Loaded;
use crate::models;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    match with_setup(loaded, homeassistant::tools) {
        Ok(tools) => kit.toolsets.tools.extend(tools),
        Err(cause) => tracing::warn!("Home Assistant's tools are left out: {cause}"),
    }
    Ok(())
}

/// `None` unless a job's webhook is `homeassistant:ENTITY`. An error says why it would never be called.
pub fn check_trigger(loaded: &Loaded, route: &str) -> Option<Result<(), String>> {
    let entity = route.strip_prefix(PLATFORM.id)?.strip_prefix(':')?;
    Some(match loaded.config.messaging.platforms.get(PLATFORM.id).and_then(|own| own.enabled) {
        Some(false) => Err("nothing is watched while `platforms.homeassistant.enabled` is false".to_owned()),
        _ => with_setup(loaded, |setup| homeassistant::check_watched(setup, entity)),
    })
}

fn with_setup<T>(Loaded { config, env, home, .. }: &Loaded, work: impl Fn(&Setup<'_>) -> T) -> T {
    let own = config.messaging.platforms.get(PLATFORM.id).cloned().unwrap_or_default();
    let (token, variable) = (own.token.as_deref(), &|name: &str| env.get(name));
    work(&Setup { token, extra: &own.extra, variable, http: &models::http(env), home: &home.path })
}

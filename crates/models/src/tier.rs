//! `service_tier: fast`. It is asked only of the models that have it, since others refuse the whole request.

use talaria_protocol::ServiceTier;

use crate::wire::claude_version;
use crate::{ApiMode, Endpoint};

const FAST_MODE: &str = "fast-mode-2026-02-01";

pub(crate) fn ask_for(endpoint: &mut Endpoint) {
    let Some((field, value)) = wanted(endpoint).flatten() else { return };
    let settings = &mut endpoint.settings;
    settings.extra_body.entry(field).or_insert(value.into());
    if field == "speed" {
        let betas = settings.extra_headers.entry("anthropic-beta".to_owned());
        betas.and_modify(|betas| *betas += &format!(",{FAST_MODE}")).or_insert(FAST_MODE.to_owned());
    }
}

pub(crate) fn is_wanted_in_vain(endpoint: &Endpoint) -> bool {
    wanted(endpoint) == Some(None)
}

/// If it is wanted: the field of the request and its value, if this model has one.
fn wanted(Endpoint { settings, info, mode, .. }: &Endpoint) -> Option<Option<(&'static str, &'static str)>> {
    settings.service_tier.filter(|tier| *tier == ServiceTier::Fast)?;
    let name = info.name.rsplit('/').next().unwrap_or_default().to_lowercase();
    let is_openais = ["gpt-", "o1", "o3", "o4"].iter().any(|start| name.starts_with(start));
    Some(match mode {
        ApiMode::ChatCompletions | ApiMode::Responses if is_openais && !name.starts_with("gpt-oss") => {
            Some(("service_tier", "priority"))
        }
        ApiMode::AnthropicMessages if name.contains("opus") && claude_version(&name) >= Some(46) => {
            Some(("speed", "fast"))
        }
        _ => None,
    })
}

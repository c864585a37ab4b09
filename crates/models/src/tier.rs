//! `service_tier: fast`. It is asked only of the models that have it, since others refuse the whole request.

use talaria_protocol::ServiceTier;

use crate::wire::claude_version;
use crate::{ApiMode, Endpoint};

const FAST_MODE: &str = "fast-mode-2026-02-01";
/// Claude's families, with the first version that still has it.
const FAST_FROM: [(&str, u32); 3] = [("opus", 50), ("fable", 52), ("mythos", 52)];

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
    let is_fast =
        |(family, first): &(&str, u32)| name.contains(family) && claude_version(&name) >= Some(*first);
    Some(match mode {
        ApiMode::ChatCompletions | ApiMode::Responses
            if is_openais && !name.starts_with("gpt-oss") && !name.contains("codex") =>
        {
            Some(("service_tier", "priority"))
        }
        ApiMode::AnthropicMessages if FAST_FROM.iter().any(is_fast) => Some(("speed", "fast")),
        _ => None,
    })
}

//! `computer_use`, for an owner who has switched it on.

use anyhow::Result;
use talaria_media::desktop;

use crate::config::Loaded;
use crate::wiring::Kit;

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let display = display(loaded).and_then(Result::ok);
    kit.toolsets.tools.extend(display.map(|name| desktop::tool(name, loaded.config.computer_use.max_side)));
    Ok(())
}

/// `None` while it is off. An error says why there is no display to work on.
pub fn display(Loaded { config, env, .. }: &Loaded) -> Option<Result<String, String>> {
    config.computer_use.enabled.then(|| config.computer_use.display(&|name| env.get(name)))
}

//! Resolves the gateway's settings against a home.

use std::path::PathBuf;

use anyhow::Result;
use talaria_gateway::settings::{Manners, Sources, View};
use talaria_protocol::files::expand_tilde;

use crate::config::Loaded;
use crate::{models, rules};

/// It touches no network. `earlier`'s adapters are kept where their settings are the same.
pub fn view(loaded: &Loaded, earlier: Option<&View>) -> Result<View> {
    let (env, workspace) = (&loaded.env, workspace(loaded));
    let mut names: Vec<String> = env.all().map(|(name, _)| name).collect();
    names.sort();
    names.dedup();
    let explain = |error| format!("{error:#}");
    let sources = Sources {
        variable: &|name| env.get(name),
        names: &names,
        http: &models::http(env),
        home: &loaded.home.path,
        path: &|path| rules::resolve(&workspace, path).map_err(explain),
        right: &|rule| rules::right(rule, &workspace).map_err(explain),
    };
    let view = View::new(&loaded.config.messaging, &sources, earlier).map_err(anyhow::Error::msg)?;
    let (display, seconds) = (&loaded.config.display, loaded.config.agent.gateway_timeout);
    let manners = Manners {
        busy_input: display.busy_input_mode,
        tool_progress: display.tool_progress,
        platforms: display.platforms.clone(),
        patience: (seconds > 0).then(|| std::time::Duration::from_secs(seconds.into())),
    };
    Ok(View { manners, ..view })
}

/// Where the owner's chats work. It may not exist yet.
pub fn workspace(Loaded { config, home, .. }: &Loaded) -> PathBuf {
    let named = config.terminal.named_folder().map(expand_tilde);
    let own = || home.path.join("workspace").join(named.unwrap_or_default()).components().collect();
    config.terminal.far_workspace().unwrap_or_else(own)
}

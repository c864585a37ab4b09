//! The options that leave the owner's own additions out of a run, to find which of them is at fault.

use anyhow::Result;
use talaria_core::{Agent, Sources};

use super::config::warn;
use crate::config::{self, Loaded};
use crate::dotenv::Env;
use crate::home::Home;

#[derive(clap::Args, Clone, Copy, Default, PartialEq)]
pub struct Plain {
    /// Use the default settings. `.env`, the rules and `local_only` still hold
    #[arg(long, hide_short_help = true)]
    ignore_user_config: bool,
    /// Leave SOUL.md, the project's instructions and memory out of the prompt
    #[arg(long, hide_short_help = true)]
    ignore_rules: bool,
    /// Both of those, and so with no plugins, hooks or MCP servers
    #[arg(long, hide_short_help = true)]
    safe_mode: bool,
}

impl Plain {
    pub fn or(self, other: Self) -> Self {
        Self {
            ignore_user_config: self.ignore_user_config || other.ignore_user_config,
            ignore_rules: self.ignore_rules || other.ignore_rules,
            safe_mode: self.safe_mode || other.safe_mode,
        }
    }

    /// Also gives these options with those that the variables ask for.
    pub fn load(self, home: &Home) -> Result<(Loaded, Self)> {
        let own = config::load(home);
        let env = match &own {
            Ok(own) => &own.env,
            Err(_) => &Env::load(home)?.0,
        };
        let safe_mode = self.safe_mode || env.is_on("SAFE_MODE");
        let plain = Self {
            ignore_user_config: safe_mode || self.ignore_user_config || env.is_on("IGNORE_USER_CONFIG"),
            ignore_rules: safe_mode || self.ignore_rules || env.is_on("IGNORE_RULES"),
            safe_mode,
        };
        let mut loaded = if plain.ignore_user_config {
            let mut defaults =
                Loaded { home: home.clone(), ..config::interpret(&home.config(), "", env.clone())? };
            match &own {
                Ok(Loaded { config, .. }) => {
                    (defaults.config.local_only, defaults.config.terminal) =
                        (config.local_only, config.terminal.clone());
                }
                // A config that cannot be read may still mean to keep every request on this machine.
                Err(_) => {
                    let text = std::fs::read(home.config()).unwrap_or_default();
                    defaults.config.local_only = String::from_utf8_lossy(&text).contains("local_only");
                }
            }
            defaults
        } else {
            own?
        };
        warn(&loaded);
        if plain.ignore_rules {
            let memory = &mut loaded.config.memory;
            (memory.memory_enabled, memory.user_profile_enabled, memory.provider) = (false, false, None);
        }
        Ok((loaded, plain))
    }

    pub fn adapt(self, agent: &mut Agent) {
        if self.ignore_rules {
            let read = std::mem::replace(&mut agent.sources, Box::new(|_| Sources::default()));
            agent.sources =
                Box::new(move |workspace| Sources { soul: None, project: None, ..read(workspace) });
        }
    }
}

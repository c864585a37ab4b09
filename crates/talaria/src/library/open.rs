//! Opens the session that a program asks for, whichever language it is written in.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use talaria_core::{Agent, UnknownToolset};
use talaria_models::{ApiMode, ModelSettings};
use talaria_protocol::files::expand_tilde;
use talaria_protocol::{Door, Entry, Link, ModelChoice, Permissions, Role, SessionInfo};

use super::tool::{TOOLSET, Tool};
use crate::config::{self, Config};
use crate::home::{Home, Root};
use crate::{backend, rules, wiring};

/// What is unset follows the resumed session, and then the config.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub home: Option<PathBuf>,
    pub workspace: Option<PathBuf>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub base_url: Option<String>,
    /// The variable that holds the key. There, unlike in an option, it is masked as other keys are.
    pub key_env: Option<String>,
    pub api_mode: Option<ApiMode>,
    pub max_tokens: Option<NonZeroU32>,
    pub max_turns: Option<NonZeroU32>,
    pub instructions: Option<String>,
    pub toolsets: Option<Vec<String>>,
    pub disabled_toolsets: Vec<String>,
    pub permissions: Option<Permissions>,
    pub allow: Vec<String>,
    pub resume: Option<String>,
    /// Whether the program answers requests for approval.
    pub approves: bool,
    /// Whether it answers the model's own questions.
    pub clarifies: bool,
}

pub struct Opened {
    pub agent: Arc<Agent>,
    pub link: Link,
    pub warnings: Vec<String>,
}

/// `door` labels the session.
pub async fn open(door: &str, options: Options, tools: Vec<Tool>) -> Result<Opened> {
    let home = options.home.as_deref().map_or_else(|| Root::find()?.home(None), Home::at)?;
    let mut loaded = config::load(&home)?;
    let model = options.choose_model(&mut loaded.config)?;
    let mut workspace = options.workspace(&loaded.config)?;
    let mut kit = wiring::kit(&loaded)?;
    let own_toolset = (!tools.is_empty()).then(|| TOOLSET.to_owned());
    tools.into_iter().try_for_each(|tool| tool.join(&mut kit.toolsets.tools))?;
    kit.toolsets.default.extend(own_toolset.clone());

    let plugins = Arc::clone(&kit.plugins);
    let agent = {
        // The first agent of a process installs its logger, which two must not do at once.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        wiring::agent(&loaded, kit)?
    };
    let mut warnings = loaded.warnings.clone();
    if !plugins.enabled().is_empty() {
        warnings.extend(plugins.prepare().await);
    }
    warnings.extend(wiring::toolset_warnings(&loaded, &agent.toolsets));
    for name in options.toolsets.iter().flatten().chain(&options.disabled_toolsets) {
        match agent.toolsets.check(name) {
            Ok(()) => {}
            Err(slip @ UnknownToolset::Misspelt { .. }) => bail!(slip),
            Err(empty) => warnings.push(empty.to_string()),
        }
    }

    let (mut toolsets, mut resume) = (options.toolsets, None);
    if let Some(name) = &options.resume {
        ensure!(!name.trim().is_empty(), "the session to resume has no name; give its id or title");
        let session = agent.journal.find(name)?;
        if options.workspace.is_some() && session.workspace != workspace {
            let (id, own) = (&session.id, session.workspace.display());
            warnings.push(format!("session {id} works in {own}, not in the workspace that was given"));
        }
        if toolsets.is_none() && own_toolset.is_some() {
            toolsets = toolsets_of(&agent, &session)?;
        }
        workspace.clone_from(&session.workspace);
        resume = Some(session);
    }
    if let Some(names) = toolsets.as_mut().filter(|names| names.iter().all(|name| name != TOOLSET)) {
        names.extend(own_toolset);
    }
    let mut withheld = options.disabled_toolsets;
    withheld.extend((!options.clarifies).then(|| "clarify".to_owned()));
    let link = agent.connect(Door {
        can_ask: options.approves || options.clarifies,
        permissions: options.permissions,
        grants: options.allow.iter().map(|rule| rules::right(rule, &workspace)).collect::<Result<_>>()?,
        model,
        toolsets,
        withheld,
        role: Role { prompt: options.instructions, ..Role::default() },
        resume,
        max_turns: options.max_turns,
        ..Door::new(door, workspace)
    })?;
    Ok(Opened { agent, link, warnings })
}

/// The toolsets that the session last chose for itself.
fn toolsets_of(agent: &Agent, session: &SessionInfo) -> Result<Option<Vec<String>>> {
    let mut toolsets = None;
    agent.journal.replay(&session.id, &mut |record| {
        if let Entry::Setup(setup) = record.entry {
            toolsets = setup.toolsets;
        }
    })?;
    Ok(toolsets)
}

impl Options {
    fn workspace(&self, config: &Config) -> Result<PathBuf> {
        let Some(given) = &self.workspace else { return backend::workspace(&config.terminal) };
        if config.terminal.far_workspace().is_some() {
            return Ok(given.clone());
        }
        let folder = expand_tilde(given).canonicalize().ok().filter(|path| Path::is_dir(path));
        folder.with_context(|| format!("the workspace {} is not a folder; create it first", given.display()))
    }

    /// The session's choice, after putting the program's own endpoint in place of the config's.
    fn choose_model(&self, config: &mut Config) -> Result<ModelChoice> {
        let (settings, mut provider) = (&mut config.model, self.provider.clone());
        let has_more = self.key_env.is_some() || self.api_mode.is_some() || self.max_tokens.is_some();
        // The config's key and headers are for the config's endpoint alone.
        if self.base_url.is_some() || (has_more && provider.is_some() && provider != settings.provider) {
            let (default, base_url) = (self.model.clone(), self.base_url.clone());
            *settings = ModelSettings { default, provider: provider.take(), base_url, ..Default::default() };
        }
        if self.key_env.is_some() {
            ensure!(
                settings.base_url.is_some() || settings.provider.as_ref().is_some_and(|id| id != "auto"),
                "nothing says whom the key is for; give `provider` or `base_url` with `api_key`"
            );
            (settings.api_key, settings.key_env) = (None, self.key_env.clone());
        }
        settings.api_mode = self.api_mode.or(settings.api_mode);
        settings.max_tokens = self.max_tokens.or(settings.max_tokens);
        Ok(ModelChoice { provider, model: self.model.clone(), ..Default::default() })
    }
}

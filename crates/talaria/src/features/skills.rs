//! Skills: their tools and their part of the prompt, and what commands are told of where they are.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use talaria_host::remote::Backend;
use talaria_knowledge::skills::{self, Setup, Skills, script};
use talaria_protocol::Right;
use talaria_protocol::files::expand_tilde;

use crate::config::Loaded;
use crate::rules::{keys, settings};
use crate::wiring::Kit;

/// Set for every command. It tells a `talaria skills run` among them that it is within bounds already,
/// and names the external folders, as the config is hidden there.
pub const FOLDERS_VARIABLE: &str = "TALARIA_SKILL_DIRS";

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let skills = Arc::new(open_with(loaded, Arc::clone(&kit.plugins)));
    let terminal = kit.toolsets.tools.iter().find(|tool| tool.spec().schema.name == "terminal");
    // No other backend has the skills' files.
    let terminal = terminal.filter(|_| loaded.config.terminal.backend == Backend::Local).cloned();
    kit.toolsets.tools.extend(skills::tools(&skills, terminal));
    kit.knowledge.push(skills.clone());
    super::workflows::add(kit, loaded, skills);
    Ok(())
}

pub fn open(loaded: &Loaded) -> Skills {
    open_with(loaded, super::plugins::open(loaded))
}

fn open_with(loaded: &Loaded, plugins: Arc<talaria_plugins::Plugins>) -> Skills {
    let mut settings = loaded.config.skills.clone();
    settings.external_dirs =
        external(loaded).iter().map(|path| path.to_string_lossy().into_owned()).collect();
    let (holders, own) = (holders(loaded), loaded.clone());
    let environment = LazyLock::new(move || keys::command_environment(&own));
    Skills::new(Setup {
        settings,
        secrets: Arc::new(move |skill| {
            let all = script::rule(skill);
            let is_for_one = |rule: &Right| matches!(rule, Right::Command(own) if own.starts_with(all.trim_end_matches('*')));
            held(&holders, |rule| is_for_one(rule) || talaria_core::allows_command(rule, &all))
        }),
        variable: Arc::new(move |name| {
            let (_, value) = environment.iter().rfind(|(own, _)| own == name)?;
            Some(value.to_string_lossy().into_owned())
        }),
        provided: Arc::new(move || super::plugins::skills(&plugins)),
        ..Setup::new(loaded.home.path.clone())
    })
}

/// Fails unless each name is that of a skill or bundle which the front door can load.
pub fn check(loaded: &Loaded, names: &[String], door: &str) -> Result<()> {
    match names {
        [] => Ok(()),
        _ => open(loaded).check_names(names, door).map_err(anyhow::Error::msg),
    }
}

/// Whether a request starts with `/name` of a skill or bundle. Any other, such as a path, is a message.
pub fn is_invoked_by(loaded: &Loaded, request: &str) -> bool {
    super::slash_name(request).is_some_and(|name| {
        let skills = open(loaded);
        skills.bundle(name).is_some() || skills.catalogue().find(name).is_some()
    })
}

/// The secrets that a script gets, as it would in a chat.
pub fn secrets_for(loaded: &Loaded, script: &skills::Script) -> Vec<String> {
    held(&holders(loaded), |rule| talaria_core::allows_command(rule, &script.line))
}

/// The secrets that have a value, each with its rules.
fn holders(Loaded { config, env, .. }: &Loaded) -> Vec<(String, Vec<Right>)> {
    let rules = |rules: &[String]| rules.iter().filter_map(|rule| settings::parse(rule).ok()).collect();
    let secrets = config.secrets.iter().filter(|(name, _)| env.get(name).is_some());
    secrets.map(|(name, holders)| (name.clone(), rules(holders))).collect()
}

fn held(holders: &[(String, Vec<Right>)], covers: impl Fn(&Right) -> bool) -> Vec<String> {
    holders.iter().filter(|(_, rules)| rules.iter().any(&covers)).map(|(name, _)| name.clone()).collect()
}

/// `skills.external_dirs`, as absolute paths.
pub fn external(Loaded { home, config, .. }: &Loaded) -> Vec<PathBuf> {
    let named =
        config.skills.external_dirs.iter().map(|folder| folder.trim()).filter(|folder| !folder.is_empty());
    named.map(|folder| home.path.join(expand_tilde(folder))).collect()
}

/// What every command has, so that a script finds its way however it was started.
pub fn command_variables(loaded: &Loaded) -> [(OsString, OsString); 3] {
    let home = loaded.home.path.as_os_str();
    let folders = std::env::join_paths(external(loaded)).unwrap_or_default();
    [("HERMES_HOME", home), ("TALARIA_HOME", home), (FOLDERS_VARIABLE, &folders)]
        .map(|(name, value)| (name.into(), value.to_owned()))
}

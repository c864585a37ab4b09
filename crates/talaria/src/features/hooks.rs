//! Hooks of every kind, the memory provider and the context engine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use talaria_plugins::Plugins;
use talaria_plugins::hooks::{Folders, Kind, PluginHooks, Provider, Shell, consent};

use crate::config::Loaded;
use crate::rules::{self, keys};
use crate::wiring::Kit;

/// Plugins' hooks come before shell hooks, as in Hermes.
pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let plugins = Arc::clone(&kit.plugins);
    kit.hooks
        .extend(plugins.enabled().iter().map(|plugin| Arc::new(PluginHooks::new(Arc::clone(plugin))) as _));
    if loaded.config.hooks.all().next().is_some() {
        kit.hooks.push(Arc::new(shell(loaded)));
    }
    for provider in providers(loaded, &plugins) {
        kit.toolsets.sources.push(provider.tools());
        kit.knowledge.extend(provider.knowledge());
        kit.hooks.push(provider);
    }
    if loaded.home.path.join("hooks").is_dir() {
        kit.hooks.push(Arc::new(Folders::new(plugins)));
    }
    Ok(())
}

pub fn shell(loaded: &Loaded) -> Shell {
    let variables =
        keys::owners_environment(loaded).into_iter().chain(super::skills::command_variables(loaded));
    let accepts_all = loaded.config.hooks_auto_accept || loaded.env.is_on("ACCEPT_HOOKS");
    Shell::new(
        &loaded.config.hooks,
        loaded.home.path.clone(),
        std::env::home_dir(),
        variables.collect(),
        accepts_all,
    )
}

pub fn providers(Loaded { config, .. }: &Loaded, plugins: &Arc<Plugins>) -> Vec<Arc<Provider>> {
    let named = [(Kind::Memory, &config.memory.provider), (Kind::Context, &config.context.engine)];
    named
        .iter()
        .filter_map(|(kind, name)| Provider::named(*kind, name.as_deref(), plugins, config.local_only))
        .collect()
}

/// What will be run outside the sandbox as a hook, or decides what is. A link counts beside what it leads to.
pub fn guarded(Loaded { config, home, .. }: &Loaded, workspace: &Path) -> Vec<PathBuf> {
    let (user, folder) = (std::env::home_dir(), home.path.join("hooks"));
    let scripts = config.hooks.all().flat_map(|(_, hook)| hook.scripts(workspace, user.as_deref()));
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let of_folders =
        entries(&folder).flat_map(|own| entries(&own).chain([own])).filter(|path| path.is_symlink());
    let providers = config.memory.provider.iter().chain(&config.context.engine).flat_map(|name| {
        ["", "memory", "context_engine"].map(|kind| home.path.join("plugins").join(kind).join(name.trim()))
    });
    let of_home =
        providers.chain([folder.clone(), consent::path(&home.path)]).filter(|path| path.is_symlink());
    let both = |path: PathBuf| {
        let link = path.parent().zip(path.file_name()).filter(|_| path.is_symlink());
        let link = link.and_then(|(parent, name)| Some(rules::resolve(workspace, parent).ok()?.join(name)));
        link.into_iter().chain(rules::resolve(workspace, &path).ok())
    };
    scripts.chain(of_folders).chain(of_home).flat_map(both).collect()
}

//! Python plugins: their tools, commands and skills, and the rights that their processes get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use talaria_core::closest;
use talaria_host::LocalProcesses;
use talaria_knowledge::skills::{Provided, ProvidedSkill};
use talaria_plugins::{Enclosure, Entry, Plugin, Plugins, Setup, Site, discovery, same_name};
use talaria_protocol::{Bounds, Door, Right};

use crate::cli::output;
use crate::config::Loaded;
use crate::rules::{self, keys};
use crate::wiring::{self, Kit};

const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// It comes after the features whose tools a plugin must not take the names of.
pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    let plugins = Arc::clone(&kit.plugins);
    if plugins.setup().debug {
        static SAID: std::sync::Once = std::sync::Once::new();
        let account = || discovery::discover(plugins.setup()).account;
        SAID.call_once(|| account().iter().for_each(|line| output::note(&format!("plugins: {line}"))));
    }
    let specs = kit.toolsets.tools.iter().map(|tool| tool.spec());
    let built_in = specs.flat_map(|spec| [spec.schema.name.clone(), spec.toolset.clone()]).collect();
    kit.toolsets.sources.extend(plugins.sources(built_in));
    if !loaded.config.plugins.enabled.is_empty() {
        kit.toolsets.tools.iter_mut().for_each(|tool| *tool = plugins.in_place_of(Arc::clone(tool)));
        kit.knowledge.push(plugins);
    }
    Ok(())
}

pub fn open(loaded: &Loaded) -> Arc<Plugins> {
    Plugins::new(Setup {
        home: loaded.home.path.clone(),
        profile: loaded.home.profile.clone(),
        settings: loaded.config.plugins.clone(),
        project: loaded.env.is_on("ENABLE_PROJECT_PLUGINS").then(std::env::current_dir).and_then(Result::ok),
        config: loaded.written.clone(),
        program: std::env::current_exe().ok().filter(|_| crate::HAS_COMMAND_LINE.load(Ordering::Relaxed)),
        debug: loaded.env.is_on("PLUGINS_DEBUG"),
        load_timeout: LOAD_TIMEOUT,
        site: Arc::new(ThisMachine(loaded.clone())),
    })
}

/// Loads the plugins that are new or edited before a chat, so that its prompt and commands have them.
pub async fn prepare_aloud(kit: &Kit, loaded: &Loaded) -> Result<()> {
    if !kit.plugins.enabled().is_empty() {
        loaded.home.create()?;
        let rule_book = Arc::new(rules::HomeRules::new(&loaded.home, loaded));
        drop(crate::logging::start(&loaded.home, &loaded.config.logging, rule_book)?);
        kit.plugins.prepare().await.iter().for_each(|problem| output::warning(problem));
    }
    Ok(())
}

/// The skills of the enabled plugins, as they were when each was last loaded.
pub fn skills(plugins: &Plugins) -> Provided {
    let mut all = Provided::default();
    for plugin in plugins.enabled().iter().filter(|plugin| plugin.failure().is_none()) {
        let (known, full) = (plugin.last_known(), |skill: &str| format!("{}:{skill}", plugin.name()));
        all.skills.extend(known.skills.iter().map(|skill| ProvidedSkill {
            name: full(&skill.name),
            description: skill.description.clone(),
            text: skill.text.clone(),
            folder: skill.folder.clone(),
        }));
        all.required.extend(known.tools.iter().filter_map(|tool| {
            let skill = tool.requires_skill.as_deref()?;
            let is_own = known.skills.iter().any(|own| own.name == skill);
            Some((tool.name.clone(), if is_own { full(skill) } else { skill.to_owned() }))
        }));
    }
    all
}

/// Whether a request starts with `/name` of a plugin's command.
pub fn is_invoked_by(plugins: &Plugins, request: &str) -> bool {
    let has = |plugin: &Arc<Plugin>, name| {
        plugin.last_known().commands.iter().any(|own| same_name(&own.name, name))
    };
    super::slash_name(request).is_some_and(|name| plugins.enabled().iter().any(|plugin| has(plugin, name)))
}

/// The folders that tools may read but must ask to write in, since they are run or obeyed later: the
/// plugins that are not hidden in the home, and the folders of plugins' skills.
pub fn guarded_folders(loaded: &Loaded) -> Vec<PathBuf> {
    if loaded.config.plugins.enabled.is_empty() {
        return Vec::new();
    }
    let (plugins, home) = (open(loaded), loaded.home.path.canonicalize().unwrap_or_default());
    let own = plugins.enabled().iter().filter_map(|plugin| plugin.found.folder.as_ref()?.canonicalize().ok());
    let of_skills = skills(&plugins).skills.into_iter().filter_map(|skill| skill.folder);
    own.filter(|folder| !folder.starts_with(&home)).chain(of_skills).collect()
}

/// Where a new folder would take an enabled plugin's place.
pub fn project_folders(loaded: &Loaded, workspace: &Path) -> Vec<PathBuf> {
    let named = discovery::PROJECT_FOLDERS.iter().filter(|_| loaded.env.is_on("ENABLE_PROJECT_PLUGINS"));
    named.filter_map(|folder| rules::resolve(workspace, Path::new(folder)).ok()).collect()
}

/// What of a plugin will not work, a sentence each.
pub fn flaws(loaded: &Loaded, plugins: &Plugins, plugin: &Plugin) -> Vec<String> {
    let known = plugin.last_known();
    let unset = plugin.found.names("requires_env").into_iter().filter(|name| loaded.env.get(name).is_none());
    let unset = unset.map(|name| format!("it needs {name}; run `talaria config set {name} VALUE`"));
    let mut hidden = BTreeMap::<&str, Vec<&str>>::new();
    for tool in &known.tools {
        tool.hindrance.iter().for_each(|why| hidden.entry(why).or_default().push(&tool.name));
    }
    let hidden =
        hidden.into_iter().map(|(why, tools)| format!("not offered, as {why}: {}", tools.join(", ")));
    let notes = known.notes.iter().cloned().chain(misspelt_narrowing(plugins, plugin));
    notes.chain(plugins.clashes(plugin)).chain(unset).chain(hidden).collect()
}

/// An entry that was meant to narrow this plugin, and names none.
fn misspelt_narrowing(plugins: &Plugins, plugin: &Plugin) -> Option<String> {
    let narrowing = plugins.setup().settings.entries.iter().filter(|(_, entry)| entry.is_narrowed());
    let near = closest(plugin.name(), narrowing.map(|(name, _)| name.as_str()))?;
    let is_astray = !plugin.entry.is_narrowed() && discovery::discover(plugins.setup()).named(near).is_none();
    is_astray.then(|| {
        format!("it is not narrowed, as `plugins.entries.{near}` names no plugin; write `{}`", plugin.name())
    })
}

/// Plugins run here, whatever `terminal.backend` is.
struct ThisMachine(Loaded);

impl Site for ThisMachine {
    fn variables(&self, entry: &Entry) -> BTreeMap<String, String> {
        let loaded = &self.0;
        let mut all = if entry.is_narrowed() {
            keys::command_environment(loaded)
        } else {
            keys::owners_environment(loaded)
        };
        all.extend(super::skills::command_variables(loaded));
        let all = all
            .into_iter()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let granted = entry.grants.iter().filter_map(|grant| match grant.parse() {
            Ok(Right::Secret(name)) => loaded.env.get(&name).map(|value| (name, value)),
            _ => None,
        });
        all.chain(granted).collect()
    }

    fn workspace(&self) -> Result<PathBuf, String> {
        let folder =
            self.0.config.terminal.far_workspace().unwrap_or_else(|| self.0.home.path.join("workspace"));
        if self.0.config.terminal.far_workspace().is_none() {
            std::fs::create_dir_all(&folder)
                .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        }
        Ok(folder)
    }

    fn enclose(&self, entry: &Entry, data: &Path) -> Result<Enclosure, String> {
        let plain = |error: anyhow::Error| format!("{error:#}");
        let mut variables = self.variables(entry);
        let (bounds, cwd) = if entry.is_narrowed() {
            variables.extend(
                ["HERMES_HOME", "TALARIA_HOME"].map(|name| (name.to_owned(), data.display().to_string())),
            );
            (self.narrow_bounds(entry, data).map_err(plain)?, data.to_owned())
        } else {
            (Bounds::none(), std::env::current_dir().unwrap_or_else(|_| self.0.home.path.clone()))
        };
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let processes = Arc::new(LocalProcesses::new(wiring::own_program().map_err(plain)?, variables));
        Ok(Enclosure { processes, bounds, cwd })
    }
}

impl ThisMachine {
    /// Those of a confined job's script, less what the owner has allowed every command.
    fn narrow_bounds(&self, entry: &Entry, data: &Path) -> Result<Bounds> {
        let mut loaded = self.0.clone();
        loaded.config.terminal = Default::default();
        let mut rules = rules::build(&loaded.home, &loaded, data)?;
        (rules.allow, rules.package_hosts, rules.secrets, rules.sandboxed) =
            (Vec::new(), Vec::new(), Vec::new(), true);
        let grants =
            entry.grants.iter().map(|grant| rules::right(grant, data)).collect::<Result<Vec<_>>>()?;
        // Those are in its environment, whether or not the config lists them under `secrets`.
        let grants = grants.into_iter().filter(|grant| !matches!(grant, Right::Secret(_))).collect();
        let door = Door { grants, ..Door::new("plugins", data.to_owned()) };
        talaria_core::standing_bounds(rules.into(), &door).map_err(anyhow::Error::msg)
    }
}

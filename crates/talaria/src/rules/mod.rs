//! Makes the owner's rules from the home's files, afresh whenever those have changed.

mod blocklist;
mod elsewhere;
pub mod keys;
mod packages;
mod places;
mod repository;
pub mod settings;
mod vault;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talaria_core::{Mask, RuleBook, Rules, Secret};
use talaria_host::LocalFiles;
use talaria_host::remote::TerminalSettings;
use talaria_protocol::Right;
use talaria_protocol::files::Files;

use crate::config::{self, Loaded, edit, file::File};
use crate::features::plugins;
use crate::home::{Home, read_text};
use settings::ApprovalMode;

pub struct HomeRules {
    home: Home,
    /// The tools keep the backend that they were built with, so their bounds must too.
    terminal: TerminalSettings,
    /// For a daemon: what stands while the files cannot be read.
    last_good: Option<Mutex<Loaded>>,
    /// MCP servers that the config does not name, whose programs and keys are guarded all the same.
    servers: BTreeMap<String, talaria_mcp::client::Settings>,
    known: Mutex<Known>,
}

struct Known {
    /// The text of `config.yaml` and `.env` that the rest was made from.
    texts: [Option<String>; 2],
    /// The same for the files of blocked sites.
    lists: Vec<(PathBuf, blocklist::Stamp)>,
    by_workspace: HashMap<PathBuf, Arc<Rules>>,
    mask: Arc<Mask>,
}

impl Known {
    fn is_current(&self, texts: &[Option<String>; 2]) -> bool {
        self.texts == *texts && self.lists.iter().all(|(file, stamp)| blocklist::stamp(file) == *stamp)
    }
}

impl HomeRules {
    pub fn new(home: &Home, loaded: &Loaded) -> Self {
        let known = Known {
            texts: [None, None],
            lists: Vec::new(),
            by_workspace: HashMap::new(),
            mask: keys::mask(home, loaded).into(),
        };
        let last_good = loaded.keeps_last_good.then(|| Mutex::new(loaded.clone()));
        Self {
            home: home.clone(),
            terminal: loaded.config.terminal.clone(),
            last_good,
            servers: BTreeMap::new(),
            known: Mutex::new(known),
        }
    }

    pub fn with_servers(self, servers: BTreeMap<String, talaria_mcp::client::Settings>) -> Self {
        Self { servers, ..self }
    }

    fn load(&self) -> Result<Loaded> {
        let loaded = config::load(&self.home);
        let Some(last_good) = &self.last_good else { return loaded };
        let mut last_good = last_good.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(loaded) = loaded {
            *last_good = loaded;
        }
        Ok(last_good.clone())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn current(&self, workspace: &Path) -> Result<Arc<Rules>> {
        let texts = [self.home.config(), self.home.env()]
            .map(|path| read_text(&path).unwrap_or_else(|error| Some(error.to_string())));
        {
            let known = self.known();
            if let Some(rules) = known.by_workspace.get(workspace).filter(|_| known.is_current(&texts)) {
                return Ok(Arc::clone(rules));
            }
        }
        let mut loaded = self.load()?;
        loaded.config.terminal = self.terminal.clone();
        loaded.config.mcp_servers.extend(self.servers.clone());
        let files = loaded.config.security.website_blocklist.files(&self.home);
        let lists: Vec<_> = files.iter().map(|file| (file.clone(), blocklist::stamp(file))).collect();
        let (rules, mask) =
            (Arc::new(build(&self.home, &loaded, workspace)?), keys::mask(&self.home, &loaded));
        let mut known = self.known();
        if known.texts != texts || known.lists != lists {
            *known = Known { texts, lists, by_workspace: HashMap::new(), mask: mask.into() };
        }
        known.by_workspace.insert(workspace.to_owned(), Arc::clone(&rules));
        Ok(rules)
    }
}

impl RuleBook for HomeRules {
    fn rules(&self, workspace: &Path) -> Result<Arc<Rules>, String> {
        self.current(workspace).map_err(|error| format!("{error:#}"))
    }

    fn mask(&self) -> Arc<Mask> {
        Arc::clone(&self.known().mask)
    }

    fn allow_always(&self, rights: &[Right]) -> Result<(), String> {
        let path = self.home.config();
        let added = self.home.update(&path, |text| {
            let mut rules = match File::parse(&path, text)?.settings.value["approvals"]["allow"].clone() {
                Value::Array(rules) => rules,
                Value::Null => Vec::new(),
                only => vec![only],
            };
            for right in rights.iter().map(|right| json!(right)) {
                ensure!(
                    !right.to_string().contains("${"),
                    "config.yaml would read its `${{…}}` as a variable"
                );
                rules.extend((!rules.contains(&right)).then_some(right));
            }
            edit::set(&path, text, "approvals.allow", Some(&rules.into()))
        });
        added.map_err(|error| format!("{error:#}"))
    }
}

pub fn build(home: &Home, loaded @ Loaded { config, env, .. }: &Loaded, workspace: &Path) -> Result<Rules> {
    let read = |rules: &[String]| rules.iter().map(|rule| right(rule, workspace)).collect::<Result<Vec<_>>>();
    let restricting = |rules| match config.terminal.far_workspace() {
        Some(_) => elsewhere::restrictions(rules),
        None => read(rules),
    };
    let mut allow = read(&config.approvals.allow)?;
    allow.extend(config.command_allowlist.iter().map(|entry| settings::from_allowlist(entry)));
    let mut secrets = Vec::new();
    for (name, holders) in &config.secrets {
        let holders = read(holders)?;
        secrets.extend(env.get(name).map(|value| Secret { name: name.clone(), value, holders }));
    }
    let mut places = elsewhere::places(home, &config.terminal, workspace)?;
    if config.terminal.far_workspace().is_none() {
        let folders = [crate::features::skills::external(loaded), plugins::guarded_folders(loaded)];
        places.add_skills(home, folders.concat(), workspace);
        places.obeyed.extend(plugins::project_folders(loaded, workspace));
        if let Some(key) = &config.cluster.key_file {
            places.sealed.push(resolve(workspace, &crate::features::cluster::settings::file(home, key))?);
        }
        for list in config.security.website_blocklist.files(home) {
            places.paths.lower(&resolve(workspace, &list)?, talaria_protocol::Access::Read);
        }
        // They run outside the sandbox.
        for path in crate::features::hooks::guarded(loaded, workspace) {
            places.paths.lower(&path, talaria_protocol::Access::Read);
        }
        for program in crate::features::mcp::programs(config) {
            let program = resolve(workspace, &std::path::absolute(program)?)?;
            places.paths.lower(&program, talaria_protocol::Access::Read);
        }
    }
    let top = crate::features::vault::folder(loaded).filter(|_| config.terminal.far_workspace().is_none());
    let vault = top.map(|top| vault::add(&mut places, &config.vault, &top, workspace));
    let places::Places { paths, sealed, obeyed } = places;
    Ok(Rules {
        place: crate::backend::label(&config.terminal, workspace),
        permissions: config.permissions,
        never_ask: config.approvals.mode == ApprovalMode::Off,
        patience: config.approvals.timeout.map(|seconds| Duration::from_secs(seconds.get())),
        allow,
        ask: restricting(&config.approvals.ask)?,
        deny: restricting(&config.approvals.deny)?
            .into_iter()
            .chain(config.security.website_blocklist.rules(home)?)
            .collect(),
        paths,
        write_roots: write_roots(loaded, workspace)?,
        sealed,
        obeyed,
        vault,
        package_hosts: packages::hosts(),
        private_addresses: config.security.allow_private_urls,
        sandboxed: config.sandbox.enabled,
        secrets,
        path_maps: Default::default(),
    })
}

fn write_roots(Loaded { config, env, .. }: &Loaded, workspace: &Path) -> Result<Vec<PathBuf>> {
    let listed = env.get("HERMES_WRITE_SAFE_ROOT").unwrap_or_default();
    let root = |written: &str| {
        if config.terminal.far_workspace().is_some() {
            ensure!(
                written.starts_with('/'),
                "`{written}` in HERMES_WRITE_SAFE_ROOT would not hold on this backend; give the full path on the other machine"
            );
            return Ok(PathBuf::from(written));
        }
        let real = resolve(workspace, Path::new(written))?;
        // The sandbox makes a missing place, and a final slash tells it to make a folder.
        Ok(if real.exists() { real } else { real.join("") })
    };
    listed.split(':').map(str::trim).filter(|written| !written.is_empty()).map(root).collect()
}

/// A rule as written, with its path resolved.
pub fn right(rule: &str, workspace: &Path) -> Result<Right> {
    Ok(match settings::parse(rule).map_err(anyhow::Error::msg)? {
        Right::Read(path) => Right::Read(resolve(workspace, &path)?),
        Right::Write(path) => {
            // The sandbox makes a missing place, and a final slash tells it to make a folder.
            let real = resolve(workspace, &path)?;
            let is_folder = !real.exists()
                && (rule.trim_end().ends_with('/')
                    || !path.file_name().unwrap_or_default().as_encoded_bytes().contains(&b'.'));
            Right::Write(if is_folder { real.join("") } else { real })
        }
        other => other,
    })
}

pub fn resolve(from: &Path, path: &Path) -> Result<PathBuf> {
    LocalFiles::new(std::env::home_dir())
        .resolve(from, path)
        .with_context(|| format!("cannot resolve {}", path.display()))
}

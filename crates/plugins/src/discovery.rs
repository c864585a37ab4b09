//! Finds plugins without starting Python: in the home, in the project, then in the environments that
//! `install` made. A later one replaces an earlier one of the same name.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use talaria_protocol::text;

use crate::{Settings, Setup, file_name, same_name};

/// In a project.
pub const PROJECT_FOLDERS: [&str; 2] = [".hermes/plugins", ".talaria/plugins"];
pub(crate) const ENTRY_POINTS: &str = "hermes_agent.plugins";
const MAX_MANIFEST_BYTES: u64 = 100_000;

#[derive(Debug, Clone)]
pub struct Found {
    pub name: String,
    /// Its path within the folder of plugins, or its package, by which it can be named too.
    pub alias: String,
    pub source: Source,
    /// The name of the Python host's way to load it.
    pub loader: String,
    /// `None` for an entry point.
    pub folder: Option<PathBuf>,
    /// Its virtual environment, if it has one.
    pub environment: Option<PathBuf>,
    /// An entry point's list of installed files, which changes with its version.
    pub record: Option<PathBuf>,
    pub manifest: Map<String, Value>,
    /// Why it cannot be loaded.
    pub flaw: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Home,
    Project,
    /// A package that `install` put into an environment of its own.
    Installed,
    /// A package of the owner's Python.
    Python,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::Home => "home",
            Source::Project => "project",
            Source::Installed => "package",
            Source::Python => "python",
        }
    }
}

impl Found {
    /// A plugin that the owner's Python may have.
    pub fn entry_point(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            alias: name.to_owned(),
            source: Source::Python,
            loader: "entry_point".to_owned(),
            folder: None,
            environment: None,
            record: None,
            manifest: Map::new(),
            flaw: None,
        }
    }

    /// The folder as a plugin, whether or not it has a manifest. `alias` is its name if that gives none.
    pub fn in_folder(setup: &Setup, folder: &Path, alias: &str) -> Self {
        let read = manifest_in(folder).map(|file| read_manifest(&file)).transpose();
        let mut found = Self {
            source: Source::Home,
            loader: "folder".to_owned(),
            folder: Some(folder.to_owned()),
            flaw: read.as_ref().err().cloned(),
            manifest: read.ok().flatten().unwrap_or_default(),
            ..Self::entry_point(alias)
        };
        match found.field("name") {
            name if is_name(&name) => found.name = name,
            name if name.is_empty() => {}
            name => found.flaw = Some(format!("its name `{}` {NAME_RULE}", text::preview(&name, 80))),
        }
        found.environment =
            Some(setup.environments().join(file_name(&found.name))).filter(|own| own.is_dir());
        found
    }

    /// A field of the manifest, as text.
    pub fn field(&self, name: &str) -> String {
        match self.manifest.get(name) {
            Some(Value::String(text)) => text.trim().to_owned(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        }
    }

    /// A list in the manifest whose items are names, or maps with a `name`.
    pub fn names(&self, list: &str) -> Vec<String> {
        let items = match self.manifest.get(list) {
            Some(Value::Array(items)) => items.as_slice(),
            other => other.map(std::slice::from_ref).unwrap_or_default(),
        };
        items.iter().filter_map(|item| Some(item.as_str().or(item["name"].as_str())?.to_owned())).collect()
    }

    pub fn is_named(&self, name: &str) -> bool {
        same_name(&self.name, name) || same_name(&self.alias, name)
    }

    pub fn is_enabled(&self, settings: &Settings) -> bool {
        let lists = |names: &[String]| names.iter().any(|name| self.is_named(name));
        lists(&settings.enabled) && !lists(&settings.disabled)
    }

    pub fn python(&self, settings: &Settings) -> PathBuf {
        self.environment.as_ref().map_or_else(|| settings.python().into(), |own| own.join("bin/python"))
    }
}

pub const NAME_RULE: &str =
    "must be up to 64 letters, digits, `_`, `-` and `.`, with no `.` or `-` at its start";

pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.chars().count())
        && !name.starts_with(['.', '-'])
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

#[derive(Default)]
pub struct Discovery {
    /// The enabled ones and the others.
    pub found: Vec<Found>,
    /// What was looked at and what came of it, a line each.
    pub account: Vec<String>,
}

pub fn discover(setup: &Setup) -> Discovery {
    let mut all = Discovery::default();
    all.search(setup, &setup.folder(), Source::Home);
    match &setup.project {
        Some(project) => {
            PROJECT_FOLDERS.iter().for_each(|own| all.search(setup, &project.join(own), Source::Project));
        }
        None => all.account.push("the project's plugins need HERMES_ENABLE_PROJECT_PLUGINS=1".to_owned()),
    }
    all.account.push(format!("looking for packages in {}", setup.packages().display()));
    folders(&setup.packages()).iter().flat_map(|own| packaged(own)).for_each(|found| all.add(found));
    for name in &setup.settings.enabled {
        if all.named(name).is_none() {
            all.account.push(format!("{name}: in no folder, so {} must have it", setup.settings.python()));
            all.found.push(Found::entry_point(name.trim()));
        }
    }
    let state = |found: &Found| match found.is_enabled(&setup.settings) {
        true => format!("{}: enabled", found.name),
        false => format!("{}: not loaded, as `plugins.enabled` lacks it or `disabled` has it", found.name),
    };
    all.account.extend(all.found.iter().map(state));
    all
}

impl Discovery {
    pub fn named(&self, name: &str) -> Option<&Found> {
        let exact = self.found.iter().find(|found| same_name(&found.name, name));
        exact.or_else(|| self.found.iter().find(|found| found.is_named(name)))
    }

    fn search(&mut self, setup: &Setup, root: &Path, source: Source) {
        self.account.push(format!("looking in {}", root.display()));
        for top in folders(root) {
            let is_plugin = |folder: &PathBuf| manifest_in(folder).is_some();
            let mut plugins = if is_plugin(&top) { vec![top.clone()] } else { folders(&top) };
            plugins.retain(is_plugin);
            if plugins.is_empty() {
                self.account.push(format!("{}: skipped, as it has no plugin.yaml", top.display()));
            }
            for folder in plugins {
                let alias = folder.strip_prefix(root).unwrap_or(&folder).to_string_lossy();
                self.add(Found { source, ..Found::in_folder(setup, &folder, &alias) });
            }
        }
    }

    fn add(&mut self, found: Found) {
        let count = self.found.len();
        self.found.retain(|earlier| !same_name(&earlier.name, &found.name));
        let place = found.folder.as_ref().or(found.environment.as_ref()).cloned().unwrap_or_default();
        let replacing = if self.found.len() < count { ", in place of the one before" } else { "" };
        self.account.push(format!("{}: found in {}{replacing}", found.name, place.display()));
        self.found.push(found);
    }
}

/// The entry points of the package after which a virtual environment is named.
pub fn packaged(environment: &Path) -> Vec<Found> {
    let wanted = environment.file_name().unwrap_or_default().to_string_lossy();
    let sites = folders(&environment.join("lib")).into_iter().map(|python| python.join("site-packages"));
    let mut all = sites.flat_map(|site| in_site(&site)).collect::<Vec<_>>();
    all.retain(|found| same_name(&found.alias.replace('.', "-"), &wanted));
    let own = |found| Found { source: Source::Installed, environment: Some(environment.to_owned()), ..found };
    all.into_iter().map(own).collect()
}

/// The entry points of all the packages in a folder of Python's search path.
pub fn in_site(site: &Path) -> Vec<Found> {
    let mut all = Vec::new();
    for about in
        folders(site).iter().filter(|folder| folder.extension().is_some_and(|end| end == "dist-info"))
    {
        let read = |name| std::fs::read_to_string(about.join(name)).unwrap_or_default();
        let listed = read("entry_points.txt");
        let group = listed.lines().map(str::trim).skip_while(|line| *line != format!("[{ENTRY_POINTS}]"));
        for (name, _) in
            group.skip(1).take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='))
        {
            let metadata = read("METADATA");
            let header = |key| metadata.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("").trim();
            let manifest = [("version", header("Version:")), ("description", header("Summary:"))];
            all.push(Found {
                alias: header("Name:").to_owned(),
                record: Some(about.join("RECORD")),
                manifest: manifest.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect(),
                ..Found::entry_point(name.trim())
            });
        }
    }
    all
}

pub(crate) fn folders(within: &Path) -> Vec<PathBuf> {
    let entries = within.read_dir().into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut folders: Vec<_> = shown.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}

pub fn manifest_in(folder: &Path) -> Option<PathBuf> {
    ["plugin.yaml", "plugin.yml"].map(|name| folder.join(name)).into_iter().find(|file| file.is_file())
}

pub(crate) fn read_manifest(file: &Path) -> Result<Map<String, Value>, String> {
    let flaw = |cause: &str| format!("{} cannot be read: {}", file.display(), text::preview(cause, 300));
    if file.metadata().is_ok_and(|about| about.len() > MAX_MANIFEST_BYTES) {
        return Err(flaw("it is larger than 100 kB"));
    }
    let written = std::fs::read_to_string(file).map_err(|error| flaw(&error.to_string()))?;
    match serde_saphyr::from_str::<Option<Value>>(written.trim_start_matches('\u{feff}')) {
        Ok(Some(Value::Object(fields))) => Ok(fields),
        Ok(None | Some(Value::Null)) => Ok(Map::new()),
        Ok(_) => Err(flaw("it must hold lines such as `name: my-plugin`")),
        Err(error) => Err(flaw(&error.to_string())),
    }
}

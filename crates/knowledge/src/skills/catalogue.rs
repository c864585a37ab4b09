//! Finds the skills: the home's, then those of the external folders, then the bundled ones and those of plugins.
//!
//! The first of a name wins. A skill that cannot be read is reported by its path, and affects no other.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::contents::{self, MAIN};
use super::skill::read_main;
use super::{Provided, Setup, Skill, Source, bundled, slug};
use crate::files;

const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 50_000;

#[derive(Debug, Default)]
pub struct Catalogue {
    /// By slug.
    skills: BTreeMap<String, Arc<Skill>>,
    /// By the name of a tool, the skills that ask to be read before it.
    required: HashMap<String, Vec<Arc<Skill>>>,
    pub(super) provided: Provided,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: PathBuf,
    pub cause: String,
}

impl Catalogue {
    /// In the order of their names.
    pub fn skills(&self) -> impl Iterator<Item = &Skill> {
        self.skills.values().map(Arc::as_ref)
    }

    /// By its name in any spelling, by that of its folder, or by `category/name`.
    pub fn find(&self, name: &str) -> Option<&Skill> {
        let wanted = slug(name);
        let in_folder = |skill: &&Skill| {
            let own = skill.folder.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
            let path = |name: &str| slug(&format!("{}/{name}", skill.category));
            !wanted.is_empty() && [slug(&own), path(&own), path(&skill.name)].contains(&wanted)
        };
        self.skills.get(&wanted).map(Arc::as_ref).or_else(|| self.skills().find(in_folder))
    }

    pub fn required_by(&self, tool: &str) -> impl Iterator<Item = &Skill> {
        self.required.get(tool).into_iter().flatten().map(Arc::as_ref)
    }

    /// The skills at or below any folder.
    pub fn of_folder(folder: &Path) -> Self {
        let mut scan = Scan::default();
        scan.root(folder, Source::External);
        scan.found
    }

    pub(super) fn scan(setup: &Setup, earlier: Option<&Catalogue>) -> Self {
        let known = earlier.into_iter().flat_map(|earlier| earlier.skills.values());
        let known = known.filter(|skill| skill.source != Source::Plugin);
        let known = known.filter_map(|skill| Some((skill.folder.as_deref()?, skill))).collect();
        let mut scan = Scan { known, ..Scan::default() };
        let own = setup.home.join("skills");
        if own.exists() {
            scan.note_sources(&own);
            scan.root(&own, Source::Home);
        }
        for folder in &setup.settings.external_dirs {
            scan.root(Path::new(folder), Source::External);
        }
        let mut found = scan.found;
        if !setup.home.join(super::NO_BUILT_IN).exists() {
            for skill in bundled::all() {
                found.skills.entry(skill.slug.clone()).or_insert_with(|| skill.clone());
            }
        }
        found.add_provided((setup.provided)());
        for skill in found.skills.values() {
            for tool in &skill.conditions.required_by {
                found.required.entry(tool.clone()).or_default().push(skill.clone());
            }
        }
        found
    }

    fn add_provided(&mut self, provided: Provided) {
        let mut report = |name: &str, cause| self.problems.push(Problem { path: name.into(), cause });
        for own in &provided.skills {
            match own.skill() {
                Ok(skill) => drop(self.skills.insert(skill.slug.clone(), skill.into())),
                Err(cause) => report(&own.name, cause),
            }
        }
        for (tool, name) in &provided.required {
            match self.skills.get(&slug(name)) {
                Some(skill) => self.required.entry(tool.clone()).or_default().push(skill.clone()),
                None => report(name, format!("the tool {tool} requires it, but there is no such skill")),
            }
        }
        self.provided = provided;
    }
}

#[derive(Default)]
struct Scan<'a> {
    found: Catalogue,
    known: HashMap<&'a Path, &'a Arc<Skill>>,
    /// The home's skills that came from elsewhere, by slug.
    sources: HashMap<String, Source>,
    /// Links may lead to one folder twice, or in a circle.
    seen: HashSet<(u64, u64)>,
}

impl Scan<'_> {
    fn note_sources(&mut self, own: &Path) {
        let manifest = std::fs::read_to_string(own.join(".bundled_manifest")).unwrap_or_default();
        let seeded = manifest.lines().filter_map(|line| line.split(':').next());
        self.sources.extend(seeded.map(|name| (slug(name), Source::Bundled)));
        let lock = own.join(".hub/lock.json");
        match files::read_json(&lock) {
            Ok(lock) => {
                let installed = lock.get("installed").and_then(|all| all.as_object()).into_iter().flatten();
                self.sources.extend(installed.map(|(name, _)| (slug(name), Source::Installed)));
            }
            Err(cause) => self.report(lock, cause),
        }
    }

    fn root(&mut self, root: &Path, source: Source) {
        self.visit(root, root, source);
        if self.seen.len() > MAX_FOLDERS {
            let cause = format!("only {MAX_FOLDERS} folders are searched for skills; name a smaller one");
            self.report(root.to_owned(), cause);
        }
    }

    fn visit(&mut self, root: &Path, folder: &Path, source: Source) {
        let below = folder.strip_prefix(root).unwrap_or(folder);
        let is_skill = |main: &'static str| Some((main, folder.join(main).metadata().ok()?));
        // A stray file at the top of the home's skills must not hide all below it.
        let may_be_skill = folder != root || source != Source::Home;
        if let Some((main, about)) =
            [MAIN, "skill.md"].into_iter().filter(|_| may_be_skill).find_map(is_skill)
        {
            let category = below.parent().unwrap_or(below).to_string_lossy();
            return self.add(folder, main, &about, &category, source);
        }
        let entries = match folder.metadata().and_then(|about| Ok((about, folder.read_dir()?))) {
            Ok((about, entries)) if self.seen.insert((about.dev(), about.ino())) => entries,
            Ok(_) => return,
            Err(error) => return self.report(folder.to_owned(), error.to_string()),
        };
        if below.components().count() >= MAX_DEPTH || self.seen.len() > MAX_FOLDERS {
            return;
        }
        let is_folder = |entry: &std::fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()))
        };
        let wanted =
            entries.flatten().filter(|entry| !contents::is_litter(&entry.file_name()) && is_folder(entry));
        let mut folders: Vec<PathBuf> = wanted.map(|entry| entry.path()).collect();
        folders.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        folders.iter().for_each(|folder| self.visit(root, folder, source));
    }

    fn add(&mut self, folder: &Path, main: &'static str, about: &Metadata, category: &str, source: Source) {
        let stamp = (about.ino(), about.len(), about.ctime(), about.ctime_nsec());
        let read = || {
            let fallback = folder.file_name().unwrap_or_default().to_string_lossy();
            let skill = Skill::parse(&read_main(&folder.join(main))?, &fallback)?;
            let (folder, category) = (Some(folder.to_owned()), category.to_owned());
            Ok(Arc::new(Skill { folder, category, main, stamp, ..skill }))
        };
        let unchanged = self.known.get(folder).filter(|skill| skill.stamp == stamp);
        let mut skill = match unchanged.map_or_else(read, |skill| Ok(Arc::clone(skill))) {
            Ok(skill) => skill,
            Err(cause) => return self.report(folder.join(main), cause),
        };
        let source =
            self.sources.get(&skill.slug).copied().filter(|_| source == Source::Home).unwrap_or(source);
        if skill.source != source {
            Arc::make_mut(&mut skill).source = source;
        }
        match self.found.skills.get(&skill.slug) {
            None => drop(self.found.skills.insert(skill.slug.clone(), skill)),
            // The same file by another way, or the home's own version of an external skill.
            Some(first)
                if first.stamp == stamp
                    || (first.source == Source::External) != (source == Source::External) => {}
            Some(first) => {
                let cause = format!("{} has the name `{}` too; rename one", first.place(), skill.name);
                self.report(folder.join(main), cause);
            }
        }
    }

    fn report(&mut self, path: PathBuf, cause: String) {
        self.found.problems.push(Problem { path, cause });
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} was skipped: {}", self.path.display(), self.cause)
    }
}

//! Finds the saved workflows: the home's, then those of skills, then the bundled ones.
//!
//! The first of a name wins, and one that is broken is listed with its problems and affects no other.
//!
//! Every message is matched against them. So a folder is listed and a file is parsed again only when its stamp
//! changes, and until then each costs one `stat`.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use talaria_protocol::text;

use crate::language::{MAX_BYTES, Step, check_name, cure};
use crate::{Problem, Workflow};

/// The folder of workflows, in the home and in a skill.
pub const FOLDER: &str = "workflows";
/// The coarsest tick of a disk's clock. Two changes within one can leave the same stamp.
const TICK: Duration = Duration::from_secs(2);

/// A workflow that is part of the program.
#[derive(Debug, Clone, Copy)]
pub struct Bundled {
    pub name: &'static str,
    pub text: &'static str,
}

/// A skill's folder.
pub struct Shelf {
    pub folder: PathBuf,
    /// Asked only if it has workflows: whether the owner put it there, not a stranger or the agent.
    pub by_owner: Box<dyn FnOnce() -> bool>,
}

/// Gives the skills' folders: afresh, or as they were last seen.
pub type Shelves = Box<dyn Fn(bool) -> Vec<Shelf> + Send + Sync>;

pub struct Saved {
    pub name: String,
    /// `None` if it is bundled.
    pub path: Option<PathBuf>,
    pub text: String,
    pub workflow: Result<Arc<Workflow>, Vec<Problem>>,
    /// Only then does its `match` hold, and the gate take its word on destinations.
    pub by_owner: bool,
}

impl Saved {
    fn new(stem: &str, path: Option<PathBuf>, text: Result<String, String>, by_owner: bool) -> Self {
        let (mut workflow, mut problems) = match &text {
            Ok(text) => Workflow::read(text),
            Err(cause) => (Workflow::default(), vec![Problem::new(1, cause)]),
        };
        if workflow.name.is_empty() {
            stem.clone_into(&mut workflow.name);
            problems
                .extend(check_name(stem).err().map(|cause| Problem::new(1, cause + "; give it a `name`")));
        }
        let name = workflow.name.clone();
        let workflow = if problems.is_empty() { Ok(Arc::new(workflow)) } else { Err(problems) };
        Self { name, path, text: text.unwrap_or_default(), workflow, by_owner }
    }

    pub fn valid(&self) -> Result<Arc<Workflow>, String> {
        self.workflow.clone().map_err(|problems| self.refusal(&problems))
    }

    pub(crate) fn refusal(&self, problems: &[Problem]) -> String {
        let place = self.path.as_ref().map(|path| format!(" in {}", path.display())).unwrap_or_default();
        let lines: String = problems.iter().take(20).map(|problem| format!("\n{problem}")).collect();
        format!("the workflow `{}`{place} cannot run:{lines}", self.name)
    }
}

type Stamp = (u64, u64, [i64; 3]);

#[derive(Default)]
pub struct Library {
    folder: PathBuf,
    shelves: Option<Shelves>,
    bundled: Vec<(Bundled, OnceLock<Arc<Saved>>)>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The files in each folder that had been left alone for a tick when it was listed.
    listings: HashMap<PathBuf, (Stamp, Vec<PathBuf>)>,
    files: HashMap<PathBuf, (Option<Stamp>, Arc<Saved>)>,
    all: Option<Vec<Arc<Saved>>>,
}

impl Library {
    /// Reads nothing yet.
    pub fn new(home: &Path, shelves: Option<Shelves>, bundled: Vec<Bundled>) -> Self {
        let bundled = bundled.into_iter().map(|bundled| (bundled, OnceLock::new())).collect();
        Self { folder: home.join(FOLDER), shelves, bundled, seen: Mutex::default() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// By name, the broken ones too.
    pub fn list(&self) -> Vec<Arc<Saved>> {
        self.scan(true)
    }

    pub fn find(&self, name: &str) -> Result<Arc<Saved>, String> {
        // A `foreach` may ask thousands of times, so one that is unchanged costs a stat.
        let known = self.last_seen().into_iter().find(|saved| same_name(&saved.name, name));
        let is_current = |path: &PathBuf| {
            path.starts_with(&self.folder)
                && self.seen().files.get(path).is_some_and(|it| it.0 == stamp(path))
        };
        if let Some(saved) = known.filter(|saved| saved.path.as_ref().is_some_and(is_current)) {
            return Ok(saved);
        }
        let all = self.list();
        all.iter().find(|saved| same_name(&saved.name, name)).cloned().ok_or_else(|| {
            let cure = match all.is_empty() {
                true => format!("put one in {}", self.folder.display()),
                false => cure(name, all.iter().map(|saved| saved.name.as_str())),
            };
            format!("there is no workflow `{}`; {cure}", text::preview(name, 60))
        })
    }

    /// Whether it has an `approve` step, or runs a workflow that has.
    pub(crate) fn asks(&self, name: &str) -> bool {
        let (mut open, mut seen) = (vec![name.to_owned()], HashSet::new());
        while let Some(name) = open.pop() {
            let Ok(workflow) = self.find(&name).and_then(|saved| saved.valid()) else { continue };
            if workflow.steps.iter().any(Step::approves) {
                return true;
            }
            let inner = workflow.steps.iter().flat_map(Step::workflows).map(str::to_owned);
            open.extend(inner.filter(|name| seen.insert(name.clone())));
        }
        false
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn last_seen(&self) -> Vec<Arc<Saved>> {
        let known = self.seen().all.clone();
        known.unwrap_or_else(|| self.scan(false))
    }

    pub(crate) fn scan(&self, new_skills_too: bool) -> Vec<Arc<Saved>> {
        let mut folders = vec![(self.files_in(&self.folder), true)];
        for Shelf { folder, by_owner } in self.shelves.iter().flat_map(|shelves| shelves(new_skills_too)) {
            let paths = self.files_in(&folder.join(FOLDER));
            folders.extend((!paths.is_empty()).then(|| (paths, by_owner())));
        }
        let (mut seen, mut all) = (self.seen(), Vec::<Arc<Saved>>::new());
        let mut earlier = std::mem::take(&mut seen.files);
        for (paths, by_owner) in folders {
            let shadowing = all.len();
            for path in paths {
                let stamp = stamp(&path);
                let known =
                    earlier.remove(&path).filter(|(old, saved)| *old == stamp && saved.by_owner == by_owner);
                let saved = known.map_or_else(|| load(&path, by_owner), |(_, saved)| saved);
                match all.iter().position(|other| same_name(&other.name, &saved.name)) {
                    Some(other) if other < shadowing => {}
                    Some(other) => all.push(twin(&saved, &all[other])),
                    None => all.push(Arc::clone(&saved)),
                }
                seen.files.insert(path, (stamp, saved));
            }
        }
        for (Bundled { name, text }, parsed) in &self.bundled {
            if !all.iter().any(|other| same_name(&other.name, name)) {
                all.push(
                    parsed
                        .get_or_init(|| Saved::new(name, None, Ok((*text).to_owned()), true).into())
                        .clone(),
                );
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        seen.all.insert(all).clone()
    }

    fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        let Ok(about) = folder.metadata() else { return Vec::new() };
        let now = stamp_of(&about);
        if let Some((_, paths)) = self.seen().listings.get(folder).filter(|(then, _)| *then == now) {
            return paths.clone();
        }
        let is_settled = about.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > TICK));
        let Ok(paths) = list_folder(folder) else { return Vec::new() };
        if is_settled {
            self.seen().listings.insert(folder.to_owned(), (now, paths.clone()));
        }
        paths
    }
}

/// Letter case does not count, and `_` is `-`, since some chat platforms allow only that in a command.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    let plain = |c: char| if c == '_' { '-' } else { c }.to_lowercase();
    a.trim().chars().flat_map(plain).eq(b.trim().chars().flat_map(plain))
}

fn list_folder(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let is_workflow = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let entries = folder.read_dir()?.flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_workflow).collect();
    paths.sort();
    Ok(paths)
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(stamp_of)
}

fn stamp_of(about: &Metadata) -> Stamp {
    (about.ino(), about.len(), [about.mtime(), about.ctime(), about.ctime_nsec()])
}

fn load(path: &Path, by_owner: bool) -> Arc<Saved> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    Saved::new(&stem, Some(path.to_owned()), read(path), by_owner).into()
}

/// A file's text: UTF-8, or UTF-16 with its mark. What is too long is cut just past the limit.
pub fn read(path: &Path) -> Result<String, String> {
    let (failed, mut bytes) = (|error| format!("the file cannot be read: {error}"), Vec::new());
    if !path.metadata().map_err(failed)?.is_file() {
        return Err("it is not a plain file".to_owned());
    }
    let file = std::fs::File::open(path).map_err(failed)?;
    let is_cut = file.take(MAX_BYTES as u64 * 2 + 8).read_to_end(&mut bytes).map_err(failed)? > MAX_BYTES * 2;
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) if !is_cut => Err("the file is not UTF-8; save it as that".to_owned()),
        (text, ..) => Ok(text.into_owned()),
    }
}

/// The second file of a folder to claim a name.
fn twin(saved: &Saved, first: &Saved) -> Arc<Saved> {
    let other = first.path.as_deref().unwrap_or(Path::new("")).display();
    let workflow =
        Err(vec![Problem::new(1, format!("{other} already has the name `{}`; change one", saved.name))]);
    Arc::new(Saved {
        name: saved.name.clone(),
        path: saved.path.clone(),
        text: saved.text.clone(),
        workflow,
        ..*saved
    })
}

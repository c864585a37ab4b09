//! `patch`: edits to existing files, by one replacement or by a V4A patch.
//!
//! A whole call is worked out in memory first, so a mistake in any file leaves all untouched.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use talaria_protocol::files::{Files, Kind};
use talaria_protocol::{Effect, Output, ToolError};

use super::change::{self, Diff, Lint};
use super::document::{self, Document, Edit, MAX_BYTES};
use super::hunk::Fuzz;
use super::replace::Replace;
use super::v4a::{self, Operation};
use super::{Job, Result, Site};
use crate::fit;

const MAX_FILES: usize = 100;
/// The model wrote the change, so it needs only enough of the diff to see where it landed.
const MAX_ECHO: usize = 4000;

/// Edit files: replace old_string with new_string in path, or apply a V4A patch to several files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    mode: Option<Mode>,
    path: Option<String>,
    /// Text that occurs once, without line numbers
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    /// `*** Update File: PATH` (or Add, Delete), then hunks: `@@` and lines that start with space, - or +
    patch: Option<String>,
    #[serde(default, rename = "cross_profile")]
    #[schemars(skip)]
    _cross_profile: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Replace,
    Patch,
}

pub(super) enum Patch {
    Replace(PathBuf, Replace),
    V4a(Vec<Operation<PathBuf>>),
}

impl Job for Patch {
    type Arguments = Arguments;

    fn new(arguments: Arguments, site: &Site) -> Result<Self> {
        let Arguments { mode, path, old_string, new_string, replace_all, patch, .. } = arguments;
        // Some models fill every parameter, the unused ones with nothing.
        let [path, old, patch] = [path, old_string, patch].map(|text| text.filter(|text| !text.is_empty()));
        let refuse = |why: &str| Err(ToolError::new(why));
        match (mode, path, old, new_string, patch) {
            (_, _, Some(_), _, Some(_)) => refuse("give either `old_string` or `patch`, not both"),
            (Some(Mode::Patch) | None, _, _, _, Some(_)) if replace_all => {
                refuse("`replace_all` goes with `old_string`; in a patch, give a hunk for each place")
            }
            (Some(Mode::Patch) | None, path, _, _, Some(patch)) => Self::v4a(&patch, path, site),
            (Some(Mode::Patch), ..) => {
                refuse("mode `patch` needs `patch`; `old_string` goes with mode `replace`")
            }
            (_, Some(path), Some(old), Some(new), None) => {
                let [old, new] = [old, new].map(|text| text.replace("\r\n", "\n"));
                if old == new {
                    return refuse("`old_string` and `new_string` are the same, so nothing would change");
                }
                Ok(Self::Replace(site.resolve(&path)?, Replace { old, new, all: replace_all }))
            }
            _ => refuse(
                "mode `replace` needs `path`, a non-empty `old_string`, and `new_string` (empty to delete); \
                 `patch` goes with mode `patch`; to create a file, use write_file",
            ),
        }
    }

    fn effects(&self) -> Vec<Effect> {
        self.paths().into_iter().map(|path| Effect::Write { path: path.to_owned() }).collect()
    }

    fn summary(&self, site: &Site) -> String {
        self.paths().into_iter().map(|path| site.show(path)).collect::<Vec<_>>().join(", ")
    }

    fn run(&self, site: &Site) -> Result<Output> {
        let mut plan = Plan::new(site);
        match self {
            Patch::Replace(path, replace) => {
                let count = plan.edit(path, path, |text| replace.edits(text, &site.stop))?;
                let mut output = plan.carry_out()?;
                if replace.all {
                    output.content["replacements"] = count.into();
                }
                Ok(output)
            }
            Patch::V4a(operations) => {
                let planned = operations.iter().try_for_each(|operation| plan.add(operation));
                planned.map_err(|error| ToolError::new(format!("no file was changed: {error}")))?;
                plan.carry_out()
            }
        }
    }
}

impl Patch {
    fn v4a(patch: &str, path: Option<String>, site: &Site) -> Result<Self> {
        let parsed = match (v4a::parse(patch), path) {
            // Bare hunks are for the file in `path`.
            (Err(_), Some(path)) if !patch.contains("File:") => {
                v4a::parse(&format!("*** Update File: {path}\n{patch}"))
            }
            (parsed, _) => parsed,
        };
        let operations = parsed.map_err(ToolError::new)?;
        if operations.len() > MAX_FILES {
            return Err(ToolError::new(format!("a patch may change {MAX_FILES} files; split this one")));
        }
        let resolved = operations.into_iter().map(|operation| {
            Ok(match operation {
                Operation::Add { path, content } => {
                    Operation::Add { path: site.resolve_file(&path)?, content }
                }
                Operation::Update { path, hunks } => Operation::Update { path: site.resolve(&path)?, hunks },
                Operation::Delete { path } => Operation::Delete { path: site.resolve_name(&path)? },
                Operation::Move { path, to, hunks } => {
                    Operation::Move { path: site.resolve_name(&path)?, to: site.resolve_file(&to)?, hunks }
                }
            })
        });
        let patch = Self::V4a(resolved.collect::<Result<_>>()?);
        if let Some(pair) = patch.paths().windows(2).find(|pair| pair[1].starts_with(pair[0])) {
            return Err(ToolError::new(format!(
                "the patch uses {} as a file and as a folder",
                site.show(pair[0])
            )));
        }
        Ok(patch)
    }

    /// Sorted, and each once.
    fn paths(&self) -> Vec<&Path> {
        let operations = match self {
            Patch::Replace(path, _) => return vec![path],
            Patch::V4a(operations) => operations,
        };
        let paths = operations.iter().flat_map(|operation| match operation {
            Operation::Add { path, .. } | Operation::Delete { path } | Operation::Update { path, .. } => {
                [path, path]
            }
            Operation::Move { path, to, .. } => [path, to],
        });
        paths.map(PathBuf::as_path).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The steps that a call will take, and the files as those steps leave them.
struct Plan<'a> {
    site: &'a Site,
    steps: Vec<(&'a Path, Step<'a>)>,
    /// `None` for a file that is gone.
    planned: HashMap<&'a Path, Option<Content<'a>>>,
    diff: Diff,
    lint: Lint,
    fuzz: Fuzz,
}

enum Step<'a> {
    Write(Rc<[u8]>),
    Remove,
    MoveFrom(&'a Path),
}

#[derive(Clone)]
enum Content<'a> {
    /// What is on disk at this path now.
    Disk(&'a Path),
    Written(Rc<[u8]>),
}

impl<'a> Plan<'a> {
    fn new(site: &'a Site) -> Self {
        let (diff, lint) = Default::default();
        Self { site, steps: Vec::new(), planned: HashMap::new(), diff, lint, fuzz: Fuzz::Exact }
    }

    fn add(&mut self, operation: &'a Operation<PathBuf>) -> Result<()> {
        let site = self.site;
        match operation {
            Operation::Add { path, content } => {
                self.check_free(path)?;
                document::check_size(content.len()).map_err(|why| document::refusal(site, path, why))?;
                self.diff.add((None, Some(&site.show(path))), b"", content.as_bytes());
                self.lint.check(path, content.as_bytes());
                self.push(path, Step::Write(content.as_bytes().into()));
            }
            Operation::Delete { path } => {
                let is_link = site.stat(path)?.is_some_and(|stat| stat.kind == Kind::Symlink);
                let old = if is_link && !self.planned.contains_key(path.as_path()) {
                    Vec::new()
                } else {
                    self.load(path)?
                };
                site.check_writable(path)?;
                // A binary or huge file can be deleted too; its diff is then only a header.
                let old = Document::parse(&old).map(|old| old.text).unwrap_or_default();
                self.diff.add((Some(&site.show(path)), None), &old, b"");
                self.push(path, Step::Remove);
            }
            Operation::Move { path, to, hunks } if path != to => {
                self.check_free(to)?;
                self.content(path)?;
                site.check_writable(path)?;
                self.push(to, Step::MoveFrom(path));
                if hunks.is_empty() {
                    self.diff.add((Some(&site.show(path)), Some(&site.show(to))), b"", b"");
                } else {
                    self.edit(path, to, |text| v4a::edits(text, hunks, &site.stop))?;
                }
            }
            Operation::Update { path, hunks } | Operation::Move { path, hunks, .. } => {
                self.edit(path, path, |text| v4a::edits(text, hunks, &site.stop))?;
            }
        }
        Ok(())
    }

    /// Plans edits to the file that was at `from` and is by then at `path`, and counts them.
    fn edit(
        &mut self,
        from: &Path,
        path: &'a Path,
        find: impl FnOnce(&[u8]) -> std::result::Result<(Vec<Edit>, Fuzz), String>,
    ) -> Result<usize> {
        let site = self.site;
        let refusal = |why| document::refusal(site, from, why);
        let old = Document::parse(&self.load(path)?).map_err(refusal)?;
        site.check_writable(path)?;
        let found = find(&old.text);
        site.check_stop()?;
        let (edits, fuzz) = found.map_err(refusal)?;
        let bytes = old.apply(&edits).map_err(refusal)?;
        let new = Document::parse(&bytes).map_err(|why| refusal(format!("after the edit, {why}")))?;
        self.diff.add((Some(&site.show(from)), Some(&site.show(path))), &old.text, &new.text);
        self.lint.check(path, &new.text);
        self.fuzz = self.fuzz.max(fuzz);
        self.push(path, Step::Write(bytes.into()));
        Ok(edits.len())
    }

    fn push(&mut self, path: &'a Path, step: Step<'a>) {
        let content = match &step {
            Step::Write(bytes) => Some(Content::Written(bytes.clone())),
            Step::Remove => None,
            Step::MoveFrom(from) => self.planned.insert(from, None).unwrap_or(Some(Content::Disk(from))),
        };
        self.planned.insert(path, content);
        self.steps.push((path, step));
    }

    /// What a regular file at `path` holds by now.
    fn content(&self, path: &'a Path) -> Result<Content<'a>> {
        match self.planned.get(path) {
            None => self.site.file_size(path).map(|_| Content::Disk(path)),
            Some(None) => {
                Err(ToolError::new(format!("{} is removed earlier in the patch", self.site.show(path))))
            }
            Some(Some(content)) => Ok(content.clone()),
        }
    }

    fn load(&self, path: &'a Path) -> Result<Vec<u8>> {
        match self.content(path)? {
            Content::Disk(path) => document::read_start(self.site, path, MAX_BYTES + 1),
            Content::Written(bytes) => Ok(bytes.to_vec()),
        }
    }

    fn check_free(&self, path: &Path) -> Result<()> {
        let taken = match self.planned.get(path) {
            Some(content) => content.is_some(),
            None => self.site.stat(path)?.is_some(),
        };
        if taken {
            let path = self.site.show(path);
            return Err(ToolError::new(format!("{path} already exists; update it, or delete it first")));
        }
        self.site.check_writable(path)
    }

    /// Once begun, this is not stopped: half a patch is worse than a late one.
    fn carry_out(self) -> Result<Output> {
        let site = self.site;
        site.check_stop()?;
        let mut changed: Vec<String> = Vec::new();
        for (path, step) in &self.steps {
            let (result, from) = match step {
                Step::Write(bytes) => (site.files.write(path, bytes), None),
                Step::Remove => (site.files.remove(path), None),
                Step::MoveFrom(from) => (site.files.rename(from, path), Some(*from)),
            };
            result.map_err(|error| {
                let done = if changed.is_empty() { "nothing".to_owned() } else { changed.join(", ") };
                ToolError::new(format!("{}. Already changed: {done}", site.failed("change", path, error)))
            })?;
            for name in from.into_iter().chain([*path]).map(|path| site.show(path)) {
                if !changed.contains(&name) {
                    changed.push(name);
                }
            }
        }

        let (count, mut used) = (changed.len(), 0);
        changed.retain(|name| {
            used += json!(name).to_string().len() + 1;
            used <= site.limit / 2
        });
        let mut content =
            json!({ "success": true, "diff": "", "files_modified": changed, "lint": self.lint.to_json() });
        if changed.len() < count {
            content["files_not_listed"] = (count - changed.len()).into();
        }
        if let Some(note) = self.fuzz.note() {
            content["note"] = note.into();
        }
        let detail = self.diff.tally();
        let diff = self.diff.into_text();
        let whole = diff.as_deref().unwrap_or_default();
        let echo = fit::head(whole, site.limit.saturating_sub(content.to_string().len() + 100).min(MAX_ECHO));
        content["diff"] = match echo.rfind('\n') {
            _ if echo.len() == whole.len() => whole.into(),
            end => format!("{}{}", &echo[..end.map_or(0, |end| end + 1)], change::CUT).into(),
        };
        Ok(Output { content, detail, diff, ..Output::default() })
    }
}

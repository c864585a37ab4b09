//! Works a whole `patch` call out in memory first, so that a mistake in any file leaves all untouched.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::json;
use talaria_protocol::files::{Files, Kind};
use talaria_protocol::{Output, ToolError};

use super::change::{self, Diff, Lint};
use super::document::{self, Document, Edit, MAX_BYTES};
use super::hunk::Fuzz;
use super::v4a::{self, Operation};
use super::{Result, Site};
use crate::fit;

/// The model wrote the change, so it needs only enough of the diff to see where it landed.
const MAX_ECHO: usize = 4000;

/// The steps that a call will take, and the files as those steps leave them.
pub(super) struct Plan<'a> {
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
    pub fn new(site: &'a Site) -> Self {
        let (diff, lint) = Default::default();
        Self { site, steps: Vec::new(), planned: HashMap::new(), diff, lint, fuzz: Fuzz::Exact }
    }

    pub fn add(&mut self, operation: &'a Operation<PathBuf>) -> Result<()> {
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
    pub fn edit(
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
    pub fn carry_out(self) -> Result<Output> {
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

//! `search_files`: lines by regular expression, or files by name.
//!
//! The order is the same on every call, so pages join up. Only one page is held in memory, and
//! files that could not be searched whole are reported.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use grep_regex::RegexMatcher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_protocol::files::{Files, Kind};
use talaria_protocol::{Effect, Output, ToolError, text};

use super::glob::Glob;
use super::grep::{self, Grep};
use super::{Job, Result, Site};
use crate::fit;

const MAX_CONTEXT: usize = 20;
const MAX_PAGE: usize = 2000;
/// Bytes shown of a long line.
const MAX_WIDTH: usize = 400;

/// Search file contents by regex, or list files by glob, newest first. Honours .gitignore.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// A regex; for target=files, a glob such as *.pdf
    pattern: String,
    #[serde(default)]
    target: Target,
    /// Folder or file
    #[serde(default = "here")]
    path: String,
    /// Search only these files
    file_glob: Option<String>,
    #[serde(default = "page_size")]
    limit: usize,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    output_mode: Mode,
    /// Lines around each match
    #[serde(default)]
    context: usize,
}

fn here() -> String {
    ".".to_owned()
}

fn page_size() -> usize {
    50
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Target {
    #[default]
    Content,
    Files,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Content,
    FilesOnly,
    Count,
}

pub(super) struct Search {
    pattern: String,
    root: PathBuf,
    /// `None` to list the files that the globs match.
    regex: Option<RegexMatcher>,
    globs: Vec<Glob>,
    page: Range<usize>,
    mode: Mode,
    context: usize,
}

#[derive(Default)]
struct Results {
    /// The page, before it is cut to the output limit.
    items: Vec<Value>,
    /// Of all pages.
    total_items: usize,
    total_count: usize,
    binary: Skipped,
    overlong: Skipped,
    unreadable: Skipped,
}

/// How often something happened, and the first time.
#[derive(Default)]
struct Skipped {
    count: usize,
    first: String,
}

impl Skipped {
    fn add(&mut self, what: String) {
        if self.count == 0 {
            self.first = fit::head(&what, 160).to_owned();
        }
        self.count += 1;
    }

    fn note(&self, what: &str) -> Option<String> {
        let more = if self.count > 1 { format!(" and {} more", self.count - 1) } else { String::new() };
        (self.count > 0).then(|| format!("{what}: {}{more}.", self.first))
    }
}

impl Job for Search {
    type Arguments = Arguments;

    fn new(arguments: Arguments, site: &Site) -> Result<Self> {
        let Arguments { pattern, target, path, file_glob, limit, offset, output_mode, context } = arguments;
        if context > MAX_CONTEXT {
            return Err(ToolError::new(format!(
                "`context` may be {MAX_CONTEXT} at most; for more, use read_file"
            )));
        }
        let file_glob = file_glob.filter(|glob| !glob.is_empty());
        let mut globs = Vec::from_iter(file_glob.map(|glob| Glob::new(&glob, "file_glob")).transpose()?);
        let regex = match target {
            Target::Content => Some(grep::compile(&pattern)?),
            Target::Files => {
                globs.push(Glob::new(if pattern.is_empty() { "*" } else { &pattern }, "pattern")?);
                None
            }
        };
        let root = site.resolve(if path.is_empty() { "." } else { &path })?;
        let offset = offset.min(usize::MAX / 2);
        let page = offset..offset + limit.clamp(1, MAX_PAGE);
        Ok(Self { pattern, root, regex, globs, page, mode: output_mode, context })
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Read { path: self.root.clone() }]
    }

    fn summary(&self, site: &Site) -> String {
        format!("{} in {}", text::preview(&self.pattern, 200), site.show(&self.root))
    }

    fn run(&self, site: &Site) -> Result<Output> {
        let base = match site.stat(&self.root)?.ok_or_else(|| site.missing(&self.root))?.kind {
            Kind::Folder => &self.root,
            Kind::File | Kind::Symlink | Kind::Special => {
                site.file_size(&self.root)?;
                self.root.parent().unwrap_or(&self.root)
            }
        };
        let results = match &self.regex {
            Some(regex) => self.by_content(regex, base, site),
            None => self.by_name(base, site),
        };
        let detail = format!("{} found", results.total_count);
        Ok(Output { content: self.report(results, site), detail, ..Output::default() })
    }
}

impl Search {
    /// Visits each file and symlink that the globs match, until the call is stopped.
    fn walk(&self, base: &Path, site: &Site, mut visit: impl FnMut(PathBuf, Kind, &mut Results)) -> Results {
        let mut results = Results::default();
        for entry in site.files.walk(&self.root).take_while(|_| !site.stop.is_cancelled()) {
            match entry {
                Ok((path, kind @ (Kind::File | Kind::Symlink))) => {
                    if self.globs.iter().all(|glob| glob.matches(&path, [base, &site.cwd])) {
                        visit(path, kind, &mut results);
                    }
                }
                Ok((_, Kind::Folder | Kind::Special)) => {}
                Err(error) => results.unreadable.add(error.to_string()),
            }
        }
        results
    }

    fn by_name(&self, base: &Path, site: &Site) -> Results {
        let mut newest = BinaryHeap::new();
        let mut results = self.walk(base, site, |path, _, results| match site.files.stat(&path) {
            Ok(stat) => {
                results.total_items += 1;
                newest.push((Reverse(stat.modified), path));
                if newest.len() > self.page.end {
                    newest.pop();
                }
            }
            Err(error) => results.unreadable.add(format!("{}: {error}", site.show(&path))),
        });
        let page = newest.into_sorted_vec().into_iter().skip(self.page.start);
        results.items = page.map(|(_, path)| site.show(&path).into()).collect();
        results.total_count = results.total_items;
        results
    }

    fn by_content(&self, regex: &RegexMatcher, base: &Path, site: &Site) -> Results {
        let width = MAX_WIDTH.min(site.limit / 20).min(site.settings.max_line_length).max(4);
        let mut grep = Grep::new(regex, self.context, width);
        self.walk(base, site, |path, kind, results| {
            // A link may lead outside the path that the call declared.
            if kind == Kind::Symlink {
                return;
            }
            let (name, seen) = (site.show(&path), results.total_items);
            let wanted = match self.mode {
                Mode::Content => self.page.start.saturating_sub(seen)..self.page.end.saturating_sub(seen),
                Mode::FilesOnly | Mode::Count => 0..0,
            };
            let found = match site.open_text(&path).and_then(|file| grep.search(file, wanted)) {
                Ok(found) if found.binary => return results.binary.add(name),
                Ok(found) => found,
                Err(error) => return results.unreadable.add(format!("{name}: {error}")),
            };
            if found.overlong {
                results.overlong.add(name.clone());
            }
            let any = usize::from(found.count > 0);
            let (items, count) = match self.mode {
                Mode::Content => (found.count, found.count),
                Mode::FilesOnly => (any, any),
                Mode::Count => (any, found.count),
            };
            results.total_items += items;
            results.total_count += count;
            match self.mode {
                Mode::Content => {
                    let matches = found.matches.into_iter();
                    results.items.extend(matches.map(|found| found.into_json(&name, site.limit / 2)));
                }
                _ if any == 0 || !self.page.contains(&seen) => {}
                Mode::FilesOnly => results.items.push(name.into()),
                Mode::Count => results.items.push(json!([name, found.count])),
            }
        })
    }

    fn report(&self, results: Results, site: &Site) -> Value {
        let Results { mut items, total_items, total_count, .. } = results;
        let notes = [
            site.stop.is_cancelled().then(|| "Stopped early, so there may be more.".to_owned()),
            (total_items == 0)
                .then(|| "Files that .gitignore names are searched only when given as `path`.".into()),
            (total_items > 0 && items.is_empty())
                .then(|| format!("`offset` is past the {total_items} results.")),
            results.binary.note("Skipped as binary"),
            results.overlong.note(&format!("Lines searched only to {} MB", grep::MAX_LINE / 1_000_000)),
            results.unreadable.note("Could not be searched"),
        ];
        let mut notes: Vec<String> = notes.into_iter().flatten().collect();

        let mut used = json!(notes).to_string().len() + 160;
        let fitting = items.iter().take_while(|item| {
            used += item.to_string().len() + 1;
            used <= site.limit
        });
        items.truncate(fitting.count().max(1));
        let next = self.page.start + items.len();
        if next < total_items {
            notes.insert(0, format!("Continue with offset={next}."));
        }

        let (key, items) = match (&self.regex, self.mode) {
            (None, _) | (Some(_), Mode::FilesOnly) => ("files", items.into()),
            (Some(_), Mode::Content) => ("matches", items.into()),
            (Some(_), Mode::Count) => {
                let pairs = items.iter().map(|pair| (pair[0].as_str().unwrap_or_default(), pair[1].clone()));
                ("counts", Value::from_iter(pairs))
            }
        };
        let mut content = json!({ "total_count": total_count, key: items });
        if next < total_items || site.stop.is_cancelled() {
            content["truncated"] = true.into();
        }
        if !notes.is_empty() {
            content["hint"] = notes.join(" ").into();
        }
        content
    }
}

//! `patch`: edits to existing files, by one replacement or by a V4A patch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use talaria_protocol::{Effect, Output, ToolError};

use super::plan::Plan;
use super::replace::Replace;
use super::v4a::{self, Operation};
use super::{Job, Result, Site};

const MAX_FILES: usize = 100;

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

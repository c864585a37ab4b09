//! Works out what a request to change a skill would do, and changes nothing.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use talaria_protocol::text;

use super::contents::{self, MAIN, SUPPORT};
use super::{Catalogue, Skill, Skills, Source, standard};
use crate::files::{self, MAX_TEXT_BYTES, failure};

const MAX_MAIN_CHARS: usize = 100_000;

/// Save a procedure as a skill, or change one. Changes to skills that you did not write wait for the user.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// `edit` replaces SKILL.md whole; prefer `patch`. `delete` archives.
    pub action: Deed,
    /// In lower case, with hyphens.
    pub name: String,
    /// create, edit: SKILL.md. Its frontmatter has a `description`: when to use it, when not, what it takes and produces.
    pub content: Option<String>,
    /// patch: the exact text to replace.
    pub old_string: Option<String>,
    pub new_string: Option<String>,
    pub replace_all: Option<bool>,
    /// create: a folder to group it in.
    pub category: Option<String>,
    /// Under references/, templates/, scripts/ or assets/. For patch, SKILL.md if left out.
    pub file_path: Option<String>,
    /// write_file: the whole file.
    pub file_content: Option<String>,
    /// delete: the skill that has taken over its content.
    pub absorbed_into: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Create,
    Patch,
    Edit,
    Delete,
    WriteFile,
    RemoveFile,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub deed: Deed,
    pub name: String,
    pub folder: PathBuf,
    pub summary: String,
    /// Whether the skill is new, or the agent's own.
    pub is_agents: bool,
    /// In the folder. For a deletion, it only shows what goes.
    pub file: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Plan {
    pub fn diff(&self) -> String {
        let name = format!("skills/{}/{}", self.name, self.file.display());
        let [old, new] = [&self.before, &self.after].map(|side| side.as_deref().unwrap_or_default());
        let side = |text: &Option<String>| if text.is_some() { name.as_str() } else { "/dev/null" };
        let diff = similar::TextDiff::from_lines(old, new);
        diff.unified_diff().header(side(&self.before), side(&self.after)).to_string()
    }
}

impl Skills {
    pub(super) fn plan(&self, request: &Request) -> Result<Plan, String> {
        let catalogue = self.catalogue();
        if request.action == Deed::Create {
            return self.creation(&catalogue, request);
        }
        let skill =
            catalogue.find(&request.name).ok_or_else(|| self.missing(&catalogue, &request.name, ""))?;
        let (name, is_agents) = (skill.name.clone(), self.agent_wrote(skill));
        if skill.source == Source::Plugin {
            return Err(format!("`{name}` belongs to a plugin, and this tool leaves it alone"));
        }
        if skill.source == Source::External {
            return Err(format!(
                "`{name}` is in an external folder, which this tool leaves alone: {}",
                skill.place()
            ));
        }
        let file = target(skill, request)?;
        let is_main = file == Path::new(skill.main);
        let (folder, before) = match &skill.folder {
            Some(folder) => (folder.clone(), exact_text(folder, &file)?),
            // The changed copy takes the place of the one that is built in.
            None if is_main => (self.new_folder(&name, None)?, Some(skill.content()?)),
            None => {
                return Err(format!("`{name}` is built in; change its SKILL.md first, which makes a copy"));
            }
        };
        let present = || before.as_deref().ok_or_else(|| format!("`{name}` has no file {}", file.display()));
        let (verb, after) = match request.action {
            Deed::Patch => ("patch", Some(patched(skill, present()?, request)?)),
            Deed::Create | Deed::Edit => ("rewrite", Some(needed(&request.content, "content")?.to_owned())),
            Deed::WriteFile => ("write", Some(needed(&request.file_content, "file_content")?.to_owned())),
            Deed::RemoveFile => ("remove", present().map(|_| None)?),
            Deed::Delete => ("archive", self.check_deletion(&catalogue, skill, request).map(|()| None)?),
        };
        let after = match after {
            Some(content) if is_main && is_agents => {
                Some(checked(standard::conformed(&content, &name)?, skill)?)
            }
            Some(content) if is_main => Some(checked(content, skill)?),
            Some(content) if content.len() as u64 > MAX_TEXT_BYTES || content.contains('\0') => {
                return Err("a skill's file must be text, of 1 MiB at most".to_owned());
            }
            other => other,
        };
        if after == before {
            return Err("that would change nothing".to_owned());
        }
        let summary = match &request.absorbed_into {
            Some(heir) if request.action == Deed::Delete => {
                format!("{verb} the skill {name}, now part of {heir}")
            }
            _ if is_main => format!("{verb} the skill {name}"),
            _ => format!("{verb} {} of the skill {name}", file.display()),
        };
        Ok(Plan { deed: request.action, name, folder, summary, is_agents, file, before, after })
    }

    fn creation(&self, catalogue: &Catalogue, request: &Request) -> Result<Plan, String> {
        let name = super::slug(&request.name);
        standard::check_name(&name)?;
        if catalogue.find(&name).is_some() || self.bundle(&name).is_some() {
            return Err(format!(
                "there is a skill or bundle `{name}` already; patch it, or choose another name"
            ));
        }
        let content = standard::conformed(needed(&request.content, "content")?, &name)?;
        let content = checked(content.clone(), &Skill::parse(&content, &name)?)?;
        Ok(Plan {
            deed: Deed::Create,
            folder: self.new_folder(&name, request.category.as_deref())?,
            summary: format!("create the skill {name}"),
            name,
            is_agents: true,
            file: MAIN.into(),
            before: None,
            after: Some(content),
        })
    }

    fn check_deletion(&self, catalogue: &Catalogue, skill: &Skill, request: &Request) -> Result<(), String> {
        let name = &skill.name;
        if self.usage.of(name)?.pinned {
            return Err(format!("`{name}` is pinned; the owner can run `talaria curator unpin {name}`"));
        }
        if skill.folder.is_none() || skill.source == Source::Installed {
            let cure = "list it in `skills.disabled`, or use `talaria skills uninstall` on an installed one";
            return Err(format!("`{name}` is {}; the owner can {cure}", skill.source.name()));
        }
        match request.absorbed_into.as_deref().map(|heir| catalogue.find(heir)) {
            Some(None) => Err("`absorbed_into` names no skill; write that one first".to_owned()),
            Some(Some(heir)) if heir.slug == skill.slug => {
                Err("`absorbed_into` must name another skill".to_owned())
            }
            Some(Some(_)) | None => Ok(()),
        }
    }
}

fn patched(skill: &Skill, content: &str, request: &Request) -> Result<String, String> {
    let (old, new) = (needed(&request.old_string, "old_string")?, needed(&request.new_string, "new_string")?);
    // The model was shown the folder in place of its variable, and writes no carriage returns.
    let variable =
        ["${HERMES_SKILL_DIR}", "${TALARIA_SKILL_DIR}"].into_iter().find(|name| content.contains(name));
    let as_in_file = |text: &str| {
        let text = variable.map_or(text.to_owned(), |variable| text.replace(&skill.place(), variable));
        if content.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
    };
    let old = if content.contains(old) { old.to_owned() } else { as_in_file(old) };
    match content.matches(&old).count() {
        _ if old.is_empty() => Err("`old_string` is empty; quote the text to replace".to_owned()),
        0 => Err("`old_string` is not there; read it with skill_view, and quote it exactly".to_owned()),
        count @ 2.. if request.replace_all != Some(true) => {
            Err(format!("`old_string` is there {count} times; quote more, or set `replace_all`"))
        }
        count if count.saturating_mul(new.len()) as u64 > MAX_TEXT_BYTES => {
            Err("the result would pass 1 MiB".to_owned())
        }
        _ => Ok(content.replace(&old, &as_in_file(new))),
    }
}

/// The file that a request is about, in the skill's folder.
fn target(skill: &Skill, request: &Request) -> Result<PathBuf, String> {
    let named = request.file_path.as_deref().map(|file| skill.own_path(file)).transpose()?;
    let named = named.filter(|file| file != Path::new(MAIN));
    let is_support = |file: &Path| {
        SUPPORT.iter().any(|folder| file.parent().is_some_and(|parent| parent.starts_with(folder)))
            && !file.iter().any(contents::is_litter)
    };
    match (request.action, named) {
        (Deed::Patch | Deed::Edit, None) | (Deed::Create | Deed::Delete, _) => Ok(skill.main.into()),
        (Deed::Edit, Some(_)) => Err("`edit` is for SKILL.md; use `write_file` for other files".to_owned()),
        (_, Some(file)) if is_support(&file) => Ok(file),
        _ => Err(format!("`file_path` must be a file under {}", SUPPORT.join(", "))),
    }
}

/// With its byte-order mark, so that a patch changes nothing else.
fn exact_text(folder: &Path, file: &Path) -> Result<Option<String>, String> {
    let path = contents::within(folder, file)?;
    if !path.exists() {
        return Ok(None);
    }
    files::read_text(&path).map_err(|cause| failure("change", file, cause))?;
    std::fs::read_to_string(&path).map(Some).map_err(|error| failure("change", file, error))
}

/// A new `SKILL.md` must load, as the same skill.
fn checked(content: String, skill: &Skill) -> Result<String, String> {
    let fallback = skill.folder.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
    let new = Skill::parse(&content, &fallback.unwrap_or(skill.name.as_str().into()))?;
    if new.name != skill.name {
        return Err(format!("its `name` must stay `{}`, not `{}`", skill.name, text::preview(&new.name, 80)));
    }
    if super::frontmatter::parse(&content)?.1.is_empty() {
        return Err("it has no text below the frontmatter; write the steps there".to_owned());
    }
    match content.chars().count() > MAX_MAIN_CHARS || content.contains('\0') {
        true => Err(format!(
            "SKILL.md must be text of {MAX_MAIN_CHARS} characters at most; move some to references/"
        )),
        false => Ok(content),
    }
}

fn needed<'a>(value: &'a Option<String>, name: &str) -> Result<&'a str, String> {
    value.as_deref().ok_or_else(|| format!("this action needs `{name}`"))
}

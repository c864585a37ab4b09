//! Plans moves: of one file, of a folder, of all notes with a tag, or to the trash.

use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Deserialize;

use super::plan::{Plan, Rewrite, TRASH};
use super::relink::Relinker;
use super::{Desk, edit};
use crate::ladder::{Rung, names};
use crate::names::{file_name, is_note, is_under, key, without_md};
use crate::note::{self, Note};

const MAX_MOVES: usize = 500;
const MAX_RELINKED: usize = 5000;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// A note, attachment or folder
    #[serde(default, alias = "from")]
    pub path: Option<String>,
    /// Moves the notes with this tag, from the folder in `path` or from anywhere
    pub tag: Option<String>,
    /// The new path, or a folder that ends with /
    pub to: String,
}

impl Desk<'_> {
    pub(super) fn plan_moves(&self, wanted: &[Move]) -> Result<Plan, String> {
        let too_many = || format!("one batch may move {MAX_MOVES} files; split it, as by folder");
        let (files, mut moves) = (self.files()?, BTreeMap::new());
        let mut taken: HashMap<String, String> = files.iter().map(|file| (key(file), file.clone())).collect();
        if wanted.len() > MAX_MOVES {
            return Err(too_many());
        }
        for wanted in wanted {
            for (from, to) in self.pairs(wanted, &files)? {
                // A note with two of the tags goes by the first.
                if moves.contains_key(from) {
                    continue;
                }
                let to = self.new_path(&to, &files)?;
                if taken.insert(key(&to), from.to_owned()).is_some_and(|holder| holder != from) {
                    return Err(format!("nothing was moved: {from} cannot go to {to}, which is taken"));
                }
                moves.insert(from, to);
                if moves.len() > MAX_MOVES {
                    return Err(too_many());
                }
            }
        }
        moves.retain(|from, to| from != to);
        let mut plan = self.relinked(&files, &moves)?;
        plan.moves = moves.into_iter().map(|(from, to)| (from.to_owned(), to)).collect();
        Ok(plan)
    }

    pub(super) fn plan_deletion(&self, given: &str) -> Result<Plan, String> {
        if !self.terms.settings.delete {
            return Err("deleting is off; the user can switch on `vault.delete`".to_owned());
        }
        let (path, files) = (self.tidy(given)?, self.files()?);
        self.check_open(&path)?;
        let from = self.find(&path, &files, true)?.ok_or_else(|| missing(&path))?;
        let (name, extension) = split_extension(file_name(from));
        let mut numbered = (1..1000).map(|number| match number {
            1 => format!("{TRASH}{name}{extension}"),
            _ => format!("{TRASH}{name} {number}{extension}"),
        });
        let to = numbered.find(|to| matches!(self.read(to), Ok(None)));
        let to = to.ok_or("the vault's .trash cannot take it; ask the user to look there")?;
        Ok(Plan { moves: vec![(from.to_owned(), to)], ..Plan::default() })
    }

    /// The files that one entry means, each with its new path.
    fn pairs<'a>(&self, wanted: &Move, files: &'a [String]) -> Result<Vec<(&'a str, String)>, String> {
        let (path, to) = (self.tidy(wanted.path.as_deref().unwrap_or_default())?, self.tidy(&wanted.to)?);
        let into = |name: &str| [to.trim_end_matches('/'), name].join("/").trim_start_matches('/').to_owned();
        let folder = names(&path);
        let inside = files.iter().map(String::as_str).filter(|file| {
            let own = names(file);
            own.len() > folder.len() && own.starts_with(&folder) && self.shows(file)
        });
        if let Some(tag) = wanted
            .tag
            .as_deref()
            .map(|tag| key(tag.trim().trim_start_matches('#')))
            .filter(|tag| !tag.is_empty())
        {
            let fits = |own: &String| is_under(&key(own), &tag);
            let has_tag = |file: &&str| {
                self.vault.text(file).is_ok_and(|text| Note::parse(&text).all_tags().iter().any(fits))
            };
            // One that is in a subfolder of its destination is filed already.
            let unfiled = inside
                .filter(|file| is_note(file) && (to.is_empty() || !names(file).starts_with(&names(&to))));
            return Ok(unfiled.filter(has_tag).map(|file| (file, into(file_name(file)))).collect());
        }
        if path.is_empty() {
            return Err("each move needs a `path` or a `tag`".to_owned());
        }
        self.check_open(path.trim_end_matches('/'))?;
        let destination = |from: &str| {
            let (above, name) = to.split_at(to.len() - file_name(&to).len());
            let extension = if is_note(from) { ".md" } else { split_extension(file_name(from)).1 };
            match () {
                () if name.is_empty() || self.subfolder(above, name, files).is_some() => {
                    into(file_name(from))
                }
                () if key(name).ends_with(&key(extension)) => to.clone(),
                () => format!("{to}{extension}"),
            }
        };
        let whole = if path.ends_with('/') { None } else { self.find(&path, files, false)? };
        let below = |file: &'a str| (file, into(file.splitn(folder.len() + 1, '/').last().unwrap_or(file)));
        let held: Vec<_> = if whole.is_none() { inside.map(below).collect() } else { Vec::new() };
        if !held.is_empty() {
            return Ok(held);
        }
        match whole.map_or_else(|| self.find(&path, files, true), |whole| Ok(Some(whole)))? {
            Some(from) => Ok(vec![(from, destination(from))]),
            None => {
                // A batch that a crash cut short is asked for again.
                let arrived = [to.clone(), into(file_name(&path))];
                let is_done = arrived.iter().any(|to| matches!(self.find(to, files, false), Ok(Some(_))));
                if is_done { Ok(Vec::new()) } else { Err(missing(&path)) }
            }
        }
    }

    /// The rewrites that keep links working. It reads every note, as an index could be a moment behind.
    fn relinked(&self, files: &[String], moves: &BTreeMap<&str, String>) -> Result<Plan, String> {
        let (relinker, mut plan) = (Relinker::new(files, moves)?, Plan::default());
        let has_links = |file: &&String| (is_note(file) || file.ends_with(".canvas")) && self.shows(file);
        for path in files.iter().filter(has_links).filter(|_| !moves.is_empty()) {
            let Ok(Some(old)) = self.read(path) else {
                plan.left.push(path.clone());
                continue;
            };
            let Some(text) = note::decode(old.clone()) else { continue };
            let relinked =
                relinker.relink(path, &text).map_err(|cause| format!("nothing was moved: {cause}"))?;
            let mut new = match relinked {
                Some(new) if text.as_bytes() == old => new.into_bytes(),
                unfit => {
                    plan.left.extend(unfit.map(|_| path.clone()));
                    old.clone()
                }
            };
            if let Some(to) = moves.get(path.as_str()).filter(|_| is_note(path)) {
                let note = Note::parse(&text);
                self.check_contract((to, &note), Some((path, &note)))
                    .map_err(|cause| format!("nothing was moved: {path} cannot go to {to}, as {cause}"))?;
                // Filing a clipping must not make it the owner's own words.
                if self.vault.is_clipping(path) && !self.vault.is_clipping(to) {
                    new = edit::marked(new);
                }
            }
            if new != old {
                let (path, old, template) = (path.clone(), Some(old), String::new());
                plan.rewrites.push(Rewrite { path, old, new, needs: Rung::Update, marks: false, template });
            }
            if plan.rewrites.len() > MAX_RELINKED {
                return Err(format!("links in over {MAX_RELINKED} notes would change; move it in Obsidian"));
            }
        }
        match moves.values().find(|to| (self.terms.holds_secret)(without_md(to))) {
            Some(_) => Err("nothing was moved: a new name holds a secret".to_owned()),
            None => Ok(plan),
        }
    }
}

fn missing(path: &str) -> String {
    format!("there is no {path} in the vault; find it with vault_search or vault_list")
}

/// The extension keeps its dot.
fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').unwrap_or(name.len()))
}

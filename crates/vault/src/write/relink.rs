//! Rewrites a note's links so that each means, after some moves, the file that it meant before.
//!
//! Only a link's target changes, and keeps its manner: by name, from the top or relative, with `.md` or not.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::names::{choose, file_name, folder_of, is_note, joined, key, stem, without_md};
use crate::note::{Link, Note, Style};

static CANVAS_FILE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"("file"\s*:\s*)("(?:[^"\\]|\\.)*")"#).ok());

/// Files by their stem.
pub(crate) struct ByName<'a>(HashMap<String, Vec<&'a str>>);

impl<'a> ByName<'a> {
    pub fn new(files: impl Iterator<Item = &'a str>) -> Self {
        let mut named: HashMap<_, Vec<_>> = HashMap::new();
        files.for_each(|file| named.entry(stem(file)).or_default().push(file));
        Self(named)
    }

    fn alike(&self, target: &str) -> impl Iterator<Item = &'a str> {
        self.0.get(&stem(target)).into_iter().flatten().copied()
    }

    pub fn resolve(&self, target: &str, from: &str) -> Option<&'a str> {
        choose(target, from, self.alike(target))
    }

    fn is_ambiguous(&self, target: &str, from: &str) -> bool {
        self.alike(target).filter(|file| choose(target, from, [*file]).is_some()).nth(1).is_some()
    }
}

pub(super) struct Relinker<'a> {
    before: ByName<'a>,
    after: ByName<'a>,
    moves: &'a BTreeMap<&'a str, String>,
    /// Finds the old and new stems, and what may be one percent-encoded.
    mention: Regex,
}

impl<'a> Relinker<'a> {
    pub fn new(files: &'a [String], moves: &'a BTreeMap<&'a str, String>) -> Result<Self, String> {
        let stems =
            moves.iter().flat_map(|(from, to)| [stem(from), stem(to)]).map(|stem| regex::escape(&stem));
        let pattern = stems.chain([r"%[0-9a-f]{2}|\\[()]".to_owned()]).collect::<Vec<_>>().join("|");
        Ok(Self {
            before: ByName::new(files.iter().map(String::as_str)),
            after: ByName::new(files.iter().map(|file| moves.get(file.as_str()).unwrap_or(file).as_str())),
            moves,
            mention: Regex::new(&pattern).map_err(|_| "the batch has too many long names; split it")?,
        })
    }

    fn moved<'b>(&'b self, path: &'b str) -> &'b str {
        self.moves.get(path).map_or(path, String::as_str)
    }

    /// The new text of the note or canvas that is at `path` before the moves, if it changes.
    pub fn relink(&self, path: &str, text: &str) -> Result<Option<String>, String> {
        let new = match is_note(path) {
            true if self.moves.contains_key(path) || self.mention.is_match(&key(text)) => {
                self.in_note(path, text)?
            }
            true => return Ok(None),
            false => self.in_canvas(text),
        };
        Ok((new != text).then_some(new))
    }

    fn in_note(&self, path: &str, text: &str) -> Result<String, String> {
        let (note, mut new, mut done) = (Note::parse(text), String::new(), 0);
        let meant: Vec<_> = note.links.iter().map(|link| self.before.resolve(&link.target, path)).collect();
        for (link, file) in note.links.iter().zip(&meant) {
            let respelt = file.and_then(|file| self.respell(link, path, file));
            if let Some(target) = respelt.filter(|_| done <= link.target_range.start) {
                new += &text[done..link.target_range.start];
                new += &written(&target, link, text);
                done = link.target_range.end;
            }
        }
        if done == 0 {
            return Ok(text.to_owned());
        }
        new += &text[done..];
        let after = Note::parse(&new);
        let leads_there = |(link, file): (&Link, &Option<&str>)| {
            file.is_none_or(|file| {
                self.after.resolve(&link.target, self.moved(path)) == Some(self.moved(file))
            })
        };
        let is_sound = after.links.len() == meant.len()
            && after.links.iter().zip(&meant).all(leads_there)
            && super::flaw(&after).is_some() == super::flaw(&note).is_some();
        is_sound
            .then_some(new)
            .ok_or_else(|| format!("a link in {path} cannot hold the new name; choose a plainer one"))
    }

    /// The target that a link in the note at `path` to `file` needs, if its own will not do.
    fn respell(&self, link: &Link, path: &str, file: &str) -> Option<String> {
        let (target, here, there) = (link.target.as_str(), self.moved(path), self.moved(file));
        let leads_there = |target: &str| self.after.resolve(target, here) == Some(there);
        let spells = |folder: &str, file: &str| {
            joined(folder, target).is_some_and(|whole| key(without_md(&whole)) == key(without_md(file)))
        };
        // Other programs read a Markdown link from its note's folder, and know no other way.
        let is_relative = target.starts_with("./")
            || target.starts_with("../")
            || (link.style == Style::Markdown && !target.starts_with('/') && spells(folder_of(path), file));
        let is_exact = if is_relative { spells(folder_of(here), there) } else { spells("", there) };
        let is_in_doubt = || self.after.is_ambiguous(target, here) && !self.before.is_ambiguous(target, path);
        if leads_there(target) && (is_exact || !(is_relative || is_in_doubt())) {
            return None;
        }
        let whole = if is_note(target) { there } else { without_md(there) };
        let (name, relative) = (file_name(whole), relative(folder_of(here), whole));
        // A name that means another file now would mislead a second try after a crash.
        let is_unique =
            !self.after.is_ambiguous(name, here) && self.before.alike(name).all(|other| other == file);
        let preferred = match () {
            () if is_relative && link.style == Style::Markdown && leads_there(&relative) => relative,
            () if is_relative && relative.starts_with("../") => relative,
            () if is_relative => format!("./{relative}"),
            () if target.starts_with('/') => format!("/{whole}"),
            () if !target.contains('/') && is_unique => name.to_owned(),
            () => whole.to_owned(),
        };
        Some(if leads_there(&preferred) { preferred } else { there.to_owned() })
    }

    fn in_canvas(&self, text: &str) -> String {
        let card = |found: &Captures<'_>| {
            let to =
                serde_json::from_str::<String>(&found[2]).ok().and_then(|file| self.moves.get(file.as_str()));
            to.map_or(found[0].to_owned(), |to| format!("{}{}", &found[1], serde_json::json!(to)))
        };
        CANVAS_FILE.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, card)).into_owned()
    }
}

fn relative(folder: &str, path: &str) -> String {
    let above: Vec<_> = folder.split('/').filter(|name| !name.is_empty()).collect();
    let shared = above.iter().zip(folder_of(path).split('/')).take_while(|(a, b)| *a == b).count();
    "../".repeat(above.len() - shared) + path.splitn(shared + 1, '/').last().unwrap_or(path)
}

/// As it must stand in this link. Letters of any script stay readable.
fn written(target: &str, link: &Link, text: &str) -> String {
    let special = match link.style {
        Style::Wiki => "",
        Style::Markdown if text[..link.target_range.start].ends_with('<') => "%#<>",
        Style::Markdown => "%#<> ():",
    };
    target
        .chars()
        .map(|c| if special.contains(c) { format!("%{:02X}", u32::from(c)) } else { c.into() })
        .collect()
}

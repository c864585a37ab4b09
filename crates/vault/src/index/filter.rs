//! Picks notes by folder, tag and frontmatter.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Entry, Index};
use crate::ladder::names;
use crate::names::{is_note, is_under, key, unlinked};
use crate::note::{Note, scalars};

pub(super) const ALIAS: &str = "@";
const TAG: &str = "#";
const OPEN_TASK: &str = "[";

/// A note must pass all of it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// With the folders below it.
    pub folder: Option<String>,
    /// With the tags nested in it.
    pub tag: Option<String>,
    /// What each field must be, or hold if it is a list: a value, one of a list of values, `*` for any,
    /// null for none, or a value after `!`, `<`, `<=`, `>` or `>=`.
    pub fields: Map<String, Value>,
    pub has_open_tasks: bool,
}

/// A filter, with what it needs of the index.
pub(crate) struct Sieve {
    folder: Vec<String>,
    /// For each condition, some notes, and whether to be among them is to pass.
    sets: Vec<(HashSet<i64>, bool)>,
}

impl Sieve {
    pub fn may_pass(&self, id: i64) -> bool {
        self.sets.iter().all(|(notes, wanted)| notes.contains(&id) == *wanted)
    }

    pub fn passes(&self, file: &Entry) -> bool {
        self.may_pass(file.id) && (self.folder.is_empty() || names(&file.path).starts_with(&self.folder))
    }
}

impl Index {
    /// The notes that pass, by path.
    pub fn select(&self, filter: &Filter) -> Result<Vec<Entry>, String> {
        let sieve = self.sieve(filter)?;
        Ok(self.files()?.into_iter().filter(|file| is_note(&file.path) && sieve.passes(file)).collect())
    }

    /// Each tag of each note, in lower case.
    pub(crate) fn tags(&self) -> Result<Vec<(i64, String)>, String> {
        self.labelled(TAG)
    }

    pub(crate) fn sieve(&self, filter: &Filter) -> Result<Sieve, String> {
        let having = |name: &str, fits: &dyn Fn(&str) -> bool| -> Result<HashSet<i64>, String> {
            Ok(self.labelled(name)?.into_iter().filter(|(_, value)| fits(value)).map(|(id, _)| id).collect())
        };
        let mut sets = Vec::new();
        if let Some(tag) = filter.tag.as_deref().map(|tag| key(tag.trim().trim_matches(['#', '/']))) {
            sets.push((having(TAG, &|own| is_under(own, &tag))?, true));
        }
        if filter.has_open_tasks {
            sets.push((having(OPEN_TASK, &|_| true)?, true));
        }
        for (field, condition) in &filter.fields {
            let (name, wanted) = (format!(".{}", key(field.trim())), scalars(condition));
            let (unwanted, any): (Vec<_>, Vec<_>) = wanted.iter().partition(|value| value.starts_with('!'));
            let (limits, any): (Vec<_>, Vec<_>) =
                any.into_iter().partition(|value| value.starts_with(['<', '>']));
            let any: Vec<_> = any.into_iter().map(|value| plain(value)).collect();
            if wanted.is_empty() {
                sets.push((having(&name, &|_| true)?, false));
            }
            if !any.is_empty() {
                sets.push((
                    having(&name, &|own| any.iter().any(|value| value == own || value == "*"))?,
                    true,
                ));
            }
            if !limits.is_empty() {
                sets.push((having(&name, &|own| limits.iter().all(|limit| is_within(own, limit)))?, true));
            }
            for value in unwanted.into_iter().map(|value| plain(value[1..].trim_start_matches('='))) {
                sets.push((having(&name, &|own| value == own || value == "*")?, false));
            }
        }
        Ok(Sieve { folder: filter.folder.as_deref().map(names).unwrap_or_default(), sets })
    }

    fn labelled(&self, name: &str) -> Result<Vec<(i64, String)>, String> {
        self.rows("SELECT file, value FROM labels WHERE name = ?1", [name], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })
    }
}

/// The rows of the table `labels`.
pub(super) fn labels(note: &Note) -> Vec<(String, String)> {
    let mut labels: Vec<_> = note.all_tags().iter().map(|tag| (TAG.to_owned(), key(tag))).collect();
    labels.extend(note.aliases().iter().map(|alias| (ALIAS.to_owned(), key(alias))));
    labels
        .extend(note.tasks.iter().any(|task| task.is_open()).then(|| (OPEN_TASK.to_owned(), String::new())));
    for (field, value) in note.frontmatter.iter().flat_map(|frontmatter| &frontmatter.fields) {
        labels.extend(scalars(value).iter().map(|value| (format!(".{}", key(field)), plain(value))));
    }
    labels
}

/// A value as it is compared. A link counts as its target.
fn plain(value: &str) -> String {
    key(unlinked(value))
}

/// Numbers compare as numbers. A time on a day is neither before nor after that day.
fn is_within(own: &str, limit: &str) -> bool {
    let bound = plain(limit[1..].trim_start_matches('='));
    let order = match (own.parse::<f64>(), bound.parse::<f64>()) {
        (Ok(own), Ok(bound)) => own.total_cmp(&bound),
        _ if own.starts_with(&bound) => Ordering::Equal,
        // `someday` is no date.
        _ if own.starts_with(|c: char| c.is_ascii_digit())
            != bound.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            return false;
        }
        _ => own.cmp(&bound),
    };
    match order {
        Ordering::Less => limit.starts_with('<'),
        Ordering::Equal => limit[1..].starts_with('='),
        Ordering::Greater => limit.starts_with('>'),
    }
}

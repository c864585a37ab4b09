//! Works out what a list of operations does to the entries as they are now.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use talaria_protocol::{Asker, text};

use super::file::{Edit, Shelf, entries_in};
use super::{Memory, vouch};
use crate::unseen;

const MAX_OPERATIONS: usize = 100;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verb {
    Add,
    Replace,
    Remove,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Operation {
    pub action: Verb,
    pub content: Option<String>,
    pub old_text: Option<String>,
}

pub(super) struct Plan {
    pub before: Vec<String>,
    pub edit: Edit,
    /// Whether it adds only the owner's own sentences, and drops only what they supersede.
    pub is_owners: bool,
}

impl Memory {
    pub(super) fn plan(&self, shelf: Shelf, operations: &[Operation], asker: &Asker) -> Result<Plan, String> {
        if operations.len() > MAX_OPERATIONS {
            return Err(format!("give at most {MAX_OPERATIONS} operations"));
        }
        let before = shelf.read(&self.folder)?;
        let mut after = before.clone();
        for Operation { action, content, old_text } in operations {
            let new = (*action != Verb::Remove).then(|| entry(content.as_deref())).transpose()?;
            if *action != Verb::Add {
                let part = old_text.as_deref().unwrap_or_default().trim();
                let old = after.remove(pick(&after, part)?);
                let is_known =
                    asker.accepted || old == part || !before.contains(&old) || self.has_written(&old)?;
                after.extend(if is_known { None } else { unseen_rest(&old, part, &asker.prompt)? });
            }
            after.extend(new.filter(|new| !after.contains(new)));
        }
        let only_in = |these: &[String], those: &[String]| -> Vec<String> {
            these.iter().filter(|entry| !those.contains(entry)).cloned().collect()
        };
        let (removed, mut added) = (only_in(&before, &after), only_in(&after, &before));
        let may_vouch = asker.after_outside_text && !asker.accepted && !self.settings.write_approval;
        let said: Option<BTreeSet<String>> =
            added.iter().map(|entry| vouch::in_owners_words(entry, &asker.said)).collect();
        let supersedes = |said: &BTreeSet<String>| {
            removed.len() <= said.len()
                && removed.iter().all(|old| said.iter().any(|new| vouch::is_related(old, new)))
        };
        let said = said.filter(|said| may_vouch && supersedes(said));
        let is_owners = said.is_some();
        if let Some(said) = said {
            added = only_in(&Vec::from_iter(said), &before);
        }
        let limit = Some(self.limit(shelf.target));
        Ok(Plan { before, edit: Edit { shelf, removed, added, reason: String::new(), limit }, is_owners })
    }

    fn has_written(&self, entry: &String) -> Result<bool, String> {
        Ok(self.log().changes()?.iter().any(|change| change.edit.added.contains(entry)))
    }
}

pub(super) fn entry(content: Option<&str>) -> Result<String, String> {
    match &entries_in(content.unwrap_or_default())[..] {
        [] => Err("give the entry's `content`".to_owned()),
        [only] => unseen::refuse("content", only).map(|()| only.clone()),
        _ => Err("`content` has a line with only §, which separates entries; add them one by one".to_owned()),
    }
}

fn pick(entries: &[String], part: &str) -> Result<usize, String> {
    let holders: Vec<usize> = (0..entries.len()).filter(|at| entries[*at].contains(part)).collect();
    match (entries.iter().position(|entry| entry == part), &holders[..]) {
        _ if part.is_empty() => Err("give `old_text`, a part of the entry that is meant".to_owned()),
        (Some(at), _) | (None, &[at]) => Ok(at),
        (None, []) => {
            Err(format!("no entry has `{}`; quote one of the current entries", text::preview(part, 80)))
        }
        (None, _) => Err(format!("several entries have `{}`; quote more", text::preview(part, 80))),
    }
}

/// What a hand has appended to an entry since the prompt was made. It must outlive the entry.
fn unseen_rest(entry: &str, part: &str, prompt: &str) -> Result<Option<String>, String> {
    let seen = entries_in(prompt);
    if seen.iter().any(|seen| seen == entry) {
        return Ok(None);
    }
    let rests = seen.iter().filter(|seen| seen.contains(part)).filter_map(|seen| entry.strip_prefix(seen));
    let mut own_lines = rests.filter(|rest| rest.starts_with(|c: char| c == '\n' || c.is_alphanumeric()));
    own_lines.next().map(|rest| Some(rest.trim().to_owned())).ok_or_else(|| {
        "the user has edited that entry since you saw it; keep what they wrote, and give all of it as `old_text`".to_owned()
    })
}

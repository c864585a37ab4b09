//! The curator's changes to skills, and the archive. Each is put on the pass's trail before it is made.

use std::path::{Path, PathBuf};

use talaria_protocol::text;

use super::merge::Pair;
use super::pass::BUSY;
use super::rollback::{Step, Trail};
use super::{Curator, no_such_skill};
use crate::files;
use crate::skills::{ARCHIVE, Act, Edit, Skill, State, contents, slug};

impl Curator {
    /// At the owner's word, within the same limits as a pass.
    pub fn archive(&self, name: &str) -> Result<String, String> {
        let _turn = self.take_turn()?.ok_or(BUSY)?;
        let wanted = self.skills.catalogue().find(name).map(|skill| skill.slug.clone());
        let found = self.survey()?.into_iter().find(|one| Some(&one.skill.slug) == wanted.as_ref());
        let found = found.ok_or_else(|| no_such_skill(name))?;
        if let Some(why) = found.spared {
            return Err(format!(
                "the curator leaves {} alone, as {why}; to hide it, add it to `skills.disabled`",
                found.skill.name
            ));
        }
        self.put_away(&found.skill, "the owner asked", &mut self.new_trail())?;
        Ok(format!("Archived {0}. `talaria curator restore {0}` brings it back.", found.skill.name))
    }

    /// The names of their folders, in order.
    pub fn archived(&self) -> Vec<String> {
        let entries = self.skills.folder().join(ARCHIVE).read_dir().into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.path().is_dir());
        let mut names: Vec<String> =
            folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// To the folder that it came from, if that is known.
    pub fn restore(&self, name: &str) -> Result<String, String> {
        let _turn = self.take_turn()?.ok_or(BUSY)?;
        let kept = self.archived().into_iter().find(|kept| slug(kept) == slug(name)).ok_or_else(|| {
            format!(
                "`{}` is not archived; `talaria curator list-archived` shows what is",
                text::preview(name, 80)
            )
        })?;
        let from = self.origin_of(&kept).unwrap_or_else(|| PathBuf::from(&kept));
        self.bring_back(&kept, &from)
    }

    pub(super) fn mark(&self, name: &str, state: State, trail: &mut Trail) -> Result<(), String> {
        if state == State::Stale {
            trail.add(Step::Stale { name: name.to_owned() })?;
        }
        self.skills.usage().update(name, |record, now| {
            (record.state, record.archived_at) = (state, None);
            record.created_at.get_or_insert(now);
        })
    }

    pub(super) fn put_away(&self, skill: &Skill, reason: &str, trail: &mut Trail) -> Result<(), String> {
        let folder = skill.folder.clone().unwrap_or_default();
        let place = self.skills.archive_place(&skill.slug);
        let kept = place.file_name().unwrap_or_default().to_string_lossy().into_owned();
        trail.add(Step::Archived { from: self.below(&folder), kept })?;
        self.relocate(&skill.name, &folder, &place, &format!("archived: {reason}"))
    }

    /// Its days without use start again, or the next pass would put it back.
    pub(super) fn bring_back(&self, kept: &str, to: &Path) -> Result<String, String> {
        let (folder, to) = (self.skills.folder().join(ARCHIVE).join(kept), self.skills.folder().join(to));
        let content = files::read_text(&folder.join(contents::MAIN)).unwrap_or_default();
        let fallback = to.file_name().unwrap_or_default().to_string_lossy();
        let name =
            Skill::parse(&content, &fallback).map_or_else(|_| fallback.to_string(), |skill| skill.name);
        let namesake = self.skills.catalogue().find(&name).and_then(|skill| skill.folder.clone());
        if let Some(other) = namesake.or_else(|| to.symlink_metadata().is_ok().then(|| to.clone())) {
            return Err(format!(
                "{name} stays archived, as {} is in its way; rename or move that",
                other.display()
            ));
        }
        self.relocate(&name, &folder, &to, "restored from the archive")?;
        Ok(format!("Restored {name}."))
    }

    /// The other skill is archived last, so that a crash leaves both usable.
    pub(super) fn fold(
        &self,
        pair: &Pair<'_>,
        content: &str,
        reason: &str,
        trail: &mut Trail,
    ) -> Result<(), String> {
        let Pair { into, from } = pair;
        let (name, usage) = (&into.skill.name, self.skills.usage());
        let copied: Vec<PathBuf> =
            from.files.iter().filter(|file| !into.folder.join(file).exists()).cloned().collect();
        trail.add(Step::Merged {
            name: name.clone(),
            folder: self.below(&into.folder),
            before: into.content.clone(),
            after: content.to_owned(),
            source: from.skill.name.clone(),
            copied: copied
                .iter()
                .map(|file| Ok((file.clone(), hash(&from.folder.join(file))?)))
                .collect::<Result<_, String>>()?,
        })?;
        for file in &copied {
            let to = into.folder.join(file);
            let copy = std::fs::create_dir_all(to.parent().unwrap_or(&to))
                .and_then(|()| std::fs::copy(from.folder.join(file), &to));
            copy.map_err(|error| files::failure("write", &to, error))?;
        }
        self.rewrite(name, &into.folder, content, &format!("merged {} into it: {reason}", from.skill.name))?;
        self.skills.claim(name, &into.folder)?;
        // It is as fresh as the fresher of the two, and no fresher.
        let other = usage.of(&from.skill.name)?;
        usage.update(name, |record, _| {
            record.last_viewed_at = record.last_viewed_at.max(other.last_activity());
            record.state = if other.state == State::Active { other.state } else { record.state };
        })?;
        self.put_away(&from.skill, &format!("merged into {name}"), trail)
    }

    /// The history of skills also brings the record of use up to date.
    fn relocate(&self, name: &str, from: &Path, to: &Path, summary: &str) -> Result<(), String> {
        self.commit(name, summary, Act::Move { from: from.to_owned(), to: to.to_owned() })
    }

    pub(super) fn rewrite(
        &self,
        name: &str,
        folder: &Path,
        content: &str,
        summary: &str,
    ) -> Result<(), String> {
        let path = folder.join(contents::MAIN);
        let before = std::fs::read_to_string(&path).map_err(|error| files::failure("read", &path, error))?;
        self.commit(name, summary, Act::Text { path, before: Some(before), after: Some(content.to_owned()) })
    }

    fn commit(&self, name: &str, summary: &str, act: Act) -> Result<(), String> {
        let (_lock, edit) = (self.skills.lock()?, Edit { skill: name.to_owned(), act });
        self.skills.log().make_as("curator", &edit, &format!("{name}: {summary}"), None)
    }

    /// Where the archive's `kept` was before.
    fn origin_of(&self, kept: &str) -> Option<PathBuf> {
        self.skills.log().changes().ok()?.into_iter().rev().find_map(|change| match change.edit.act {
            Act::Move { from, to } if to == Path::new(ARCHIVE).join(kept) => Some(from),
            Act::Move { .. } | Act::Text { .. } => None,
        })
    }

    fn below(&self, folder: &Path) -> PathBuf {
        folder.strip_prefix(self.skills.folder()).unwrap_or(folder).to_owned()
    }
}

pub(super) fn hash(path: &Path) -> Result<String, String> {
    use sha2::Digest;
    let bytes = std::fs::read(path).map_err(|error| files::failure("read", path, error))?;
    Ok(format!("{:x}", sha2::Sha256::digest(bytes)))
}

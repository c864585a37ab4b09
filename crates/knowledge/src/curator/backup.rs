//! Copies of the home's skills, made at the owner's word. A rollback puts one back.

use std::path::Path;

use super::Curator;
use super::pass::BUSY;
use super::rollback::{Step, Trail};
use crate::files;
use crate::skills::{Problem, contents, hub};

impl Curator {
    /// Says what it did, a line each. Older copies than `curator.backup.keep` are deleted.
    pub fn back_up(&self, reason: &str) -> Result<Vec<String>, String> {
        let (_turn, _lock) = (self.take_turn()?.ok_or(BUSY)?, self.skills.lock()?);
        let (mut trail, root, catalogue) = (self.new_trail(), self.skills.folder(), self.skills.catalogue());
        let (mut folders, mut lines) = (Vec::new(), Vec::new());
        for skill in catalogue.skills() {
            let Some(Ok(folder)) = skill.folder.as_deref().map(|folder| folder.strip_prefix(&root)) else {
                continue;
            };
            // A copy would not bring back the pin or the link.
            if self.skills.pin_of(skill)?.is_some() || root.join(folder).is_symlink() {
                lines.push(format!("{} is left out: it is installed or linked from elsewhere.", skill.name));
                continue;
            }
            match hub::copy(skill, &trail.copies().join(folder)) {
                Ok(()) => folders.push(folder.to_owned()),
                Err(cause) => lines.push(format!("{} is left out: {cause}.", skill.name)),
            }
        }
        for Problem { path, cause } in
            catalogue.problems.iter().filter(|problem| problem.path.starts_with(&root))
        {
            lines.push(format!("{} is left out: {cause}", path.display()));
        }
        lines.push(format!(
            "Skills copied: {}. `talaria curator rollback --id {}` puts them back.",
            folders.len(),
            trail.id
        ));
        trail.add(Step::Copied { reason: reason.to_owned(), folders })?;
        let backups = self.trails()?.into_iter().filter(Trail::is_backup);
        backups.skip(self.settings.backup.keep.get()).try_for_each(Trail::delete)?;
        Ok(lines)
    }

    /// `None` if the skill is as its copy. Otherwise what is there now goes to the archive.
    pub(super) fn put_back(&self, copies: &Path, folder: &Path) -> Result<Option<String>, String> {
        let (copy, root, name) = (
            copies.join(folder),
            self.skills.folder(),
            folder.file_name().unwrap_or_default().to_string_lossy(),
        );
        // It may have been moved to another category since.
        let moved = self.skills.catalogue().find(&name).and_then(|skill| skill.folder.clone());
        let moved = moved.filter(|moved| moved.starts_with(&root) && !root.join(folder).exists());
        let place = moved.unwrap_or_else(|| root.join(folder));
        if contents::digest_of(&place).ok() == Some(contents::digest_of(&copy)?) {
            return Ok(None);
        }
        let (_lock, mut line) = (self.skills.lock()?, format!("{name} is as it was."));
        let staging =
            tempfile::tempdir_in(copies).map_err(|error| files::failure("write to", copies, error))?;
        hub::copy_folder(&copy, &staging.path().join("skill"))?;
        if place.symlink_metadata().is_ok() {
            let archived = self.skills.archive_place(&name);
            files::relocate(&place, &archived)?;
            line += &format!(" The later one is in {}.", archived.display());
        }
        files::relocate(&staging.path().join("skill"), &place).map(|()| Some(line))
    }
}

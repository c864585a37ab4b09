//! The trail that each pass leaves in `skills/.curator_backups/`, and taking a pass back by it.
//!
//! A step is written before it is made, so taking back one that was never made changes nothing.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::text;

use super::Curator;
use super::archive::hash;
use super::pass::BUSY;
use crate::files;
use crate::skills::{ARCHIVE, State};

const FOLDER: &str = ".curator_backups";

#[derive(Serialize, Deserialize)]
pub struct Trail {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    path: PathBuf,
    steps: Vec<Step>,
    rolled_back: bool,
}

/// Folders are relative to that of the skills.
#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    Stale {
        name: String,
    },
    /// `kept` is its name in the archive.
    Archived {
        from: PathBuf,
        kept: String,
    },
    /// `before` and `after` are its `SKILL.md`. `copied` came from `source`, each with its hash.
    Merged {
        name: String,
        folder: PathBuf,
        before: String,
        after: String,
        source: String,
        copied: Vec<(PathBuf, String)>,
    },
    /// A backup, which changed nothing.
    Copied {
        reason: String,
        folders: Vec<PathBuf>,
    },
}

impl Trail {
    pub fn add(&mut self, step: Step) -> Result<(), String> {
        self.steps.push(step);
        self.save()
    }

    /// The folder of a backup's skills.
    pub fn copies(&self) -> PathBuf {
        self.path.with_extension("skills")
    }

    pub fn is_backup(&self) -> bool {
        matches!(self.steps[..], [Step::Copied { .. }])
    }

    pub fn delete(self) -> Result<(), String> {
        std::fs::remove_file(&self.path).map_err(|error| files::failure("remove", &self.path, error))?;
        let copies = Some(self.copies()).filter(|copies| copies.exists());
        copies.map_or(Ok(()), |copies| {
            std::fs::remove_dir_all(&copies).map_err(|error| files::failure("remove", &copies, error))
        })
    }

    fn save(&self) -> Result<(), String> {
        let json =
            serde_json::to_vec_pretty(self).map_err(|error| files::failure("write", &self.path, error))?;
        files::replace(&self.path, &json)
    }

    fn read(path: PathBuf) -> Result<Self, String> {
        let trail = Self::deserialize(json!(files::read_json(&path)?))
            .map_err(|error| files::failure("read", &path, error))?;
        Ok(Self { id: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path, ..trail })
    }
}

impl Curator {
    /// A line for each pass that changed something and still stands, the latest first. It starts with the id.
    pub fn passes(&self) -> Result<Vec<String>, String> {
        let told = |step: &Step| match step {
            Step::Stale { name } => format!("marked {name} stale"),
            Step::Archived { kept, .. } => format!("archived {kept}"),
            Step::Merged { name, source, .. } => format!("merged {source} into {name}"),
            Step::Copied { reason, folders } => {
                format!("a backup ({reason}); skills in it: {}", folders.len())
            }
        };
        let line = |trail: Trail| {
            format!("{}  {}", trail.id, trail.steps.iter().map(told).collect::<Vec<_>>().join(", "))
        };
        Ok(self.trails()?.into_iter().filter(|trail| !trail.rolled_back).map(line).collect())
    }

    /// Takes back a pass, by default the latest that stands. What was changed since is left, and named.
    pub fn rollback(&self, id: Option<&str>) -> Result<Vec<String>, String> {
        let _turn = self.take_turn()?.ok_or(BUSY)?;
        let is_meant =
            |trail: &Trail| !trail.rolled_back && id.map_or(!trail.is_backup(), |id| id.trim() == trail.id);
        let mut trail = self.trails()?.into_iter().find(is_meant).ok_or_else(|| {
            let named = id.map(|id| format!(" `{}`", text::preview(id, 40))).unwrap_or_default();
            format!("there is no pass{named} to take back; `talaria curator rollback --list` shows those there are")
        })?;
        // A backup can be put back any number of times.
        if let [Step::Copied { folders, .. }] = &trail.steps[..] {
            let lines =
                folders.iter().filter_map(|folder| self.put_back(&trail.copies(), folder).transpose());
            return [Ok(format!("Put back the backup {}.", trail.id))].into_iter().chain(lines).collect();
        }
        let mut lines = vec![format!("Took back the pass {}.", trail.id)];
        for step in trail.steps.iter().rev() {
            lines.extend(self.take_back(step)?);
        }
        trail.rolled_back = true;
        trail.save().map(|()| lines)
    }

    fn take_back(&self, step: &Step) -> Result<Option<String>, String> {
        let (root, usage) = (self.skills.folder(), self.skills.usage());
        match step {
            Step::Stale { name } if usage.of(name)?.state == State::Stale => {
                usage.update(name, |record, now| {
                    (record.state, record.last_viewed_at) = (State::Active, Some(now))
                })?;
                Ok(Some(format!("Marked {name} active.")))
            }
            Step::Archived { from, kept } if root.join(ARCHIVE).join(kept).exists() => {
                Ok(Some(self.bring_back(kept, from).unwrap_or_else(|obstacle| obstacle)))
            }
            Step::Stale { .. } | Step::Archived { .. } | Step::Copied { .. } => Ok(None),
            Step::Merged { name, folder, before, after, copied, .. } => {
                let folder = root.join(folder);
                let Some(skill) = self
                    .skills
                    .catalogue()
                    .find(name)
                    .filter(|skill| skill.folder.as_ref() == Some(&folder))
                    .cloned()
                else {
                    return Err(format!(
                        "{name} is no longer in {}; restore it, then try again",
                        folder.display()
                    ));
                };
                if ![before, after].contains(&&skill.content()?) {
                    return Ok(Some(format!("{name} has changed since the merge, and was left as it is.")));
                }
                let was_agents = self.skills.agent_wrote(&skill);
                self.rewrite(name, &folder, before, "a merge was rolled back")?;
                // They are copies: the skill that they came from still has them.
                for (file, _) in
                    copied.iter().filter(|(file, then)| hash(&folder.join(file)).as_ref() == Ok(then))
                {
                    std::fs::remove_file(folder.join(file))
                        .map_err(|error| files::failure("remove", &folder.join(file), error))?;
                }
                if was_agents {
                    self.skills.claim(name, &folder)?;
                }
                Ok(Some(format!("{name} is as it was before the merge.")))
            }
        }
    }

    /// It is on disk from its first step on.
    pub(super) fn new_trail(&self) -> Trail {
        let (time, folder) =
            (self.now().strftime("%Y%m%d-%H%M%S").to_string(), self.skills.folder().join(FOLDER));
        let path = |id: &str| folder.join(format!("{id}.json"));
        let mut ids = std::iter::once(time.clone()).chain((2..).map(|number| format!("{time}-{number:02}")));
        let id = ids.find(|id| !path(id).exists()).unwrap_or_default();
        Trail { path: path(&id), id, steps: Vec::new(), rolled_back: false }
    }

    /// The latest first. Hermes' own backups there are folders, and are passed over.
    pub(super) fn trails(&self) -> Result<Vec<Trail>, String> {
        let entries = self.skills.folder().join(FOLDER).read_dir().into_iter().flatten().flatten();
        let is_trail = |path: &Path| path.extension().is_some_and(|end| end == "json");
        let mut trails: Vec<Trail> = entries
            .map(|entry| entry.path())
            .filter(|path| is_trail(path))
            .map(Trail::read)
            .collect::<Result<_, _>>()?;
        trails.sort_by(|a, b| b.id.cmp(&a.id));
        Ok(trails)
    }
}

//! What both programs keep in the same files: the persona, skills, plugins, hooks, scripts and jobs' output.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use talaria_protocol::text;

use super::Import;
use super::ledger::{Item, Verdict};
use super::records::{PINS, USAGE};
use crate::home::read_text;
use crate::rules;

/// Each with its row in the report.
pub const COPIED: [(&str, &str); 10] = [
    ("SOUL.md", "persona"),
    ("skills", "skills' files"),
    ("skill-bundles", "skills' files"),
    (".no-bundled-skills", "skills' files"),
    ("plugins", "plugins' files"),
    ("hooks", "hooks' files"),
    ("shell-hooks-allowlist.json", "hooks' files"),
    ("scripts", "scripts"),
    ("cron/output", "jobs' results"),
    ("profile.yaml", "files"),
];
/// A folder with one of these is one thing, whose files are not mixed with those of the owner's version.
const MANIFESTS: [&str; 4] = ["SKILL.md", "plugin.yaml", "plugin.yml", "HOOK.yaml"];
const CACHES: [&str; 2] = ["skills/.hub/index-cache", "skills/.hub/quarantine"];
const BACKUPS: &str = "skills/.curator_backups";
const MAX_DEPTH: usize = 64;

impl Import {
    pub(super) fn carry_files(&mut self) {
        for (name, part) in COPIED {
            let is_new = self.carry_path(part, Path::new(name)) == Some(Verdict::Add);
            let is_seeded = |text: String| text.starts_with("You are Hermes Agent");
            if is_new
                && name == "SOUL.md"
                && read_text(&self.from.join(name)).ok().flatten().is_some_and(is_seeded)
            {
                self.report
                    .to_do
                    .push("SOUL.md tells the agent that it is Hermes; edit or delete it".to_owned());
            }
        }
    }

    /// Carries a file, or a folder with all in it. Says what became of a file.
    pub(super) fn carry_path(&mut self, part: &'static str, name: &Path) -> Option<Verdict> {
        let from = self.from.join(name);
        let last = name.file_name().unwrap_or_default().to_string_lossy();
        let is_litter = last == "__pycache__" || (last.starts_with('.') && last.ends_with(".lock"));
        if is_litter || [USAGE, PINS].iter().chain(&CACHES).any(|other| name == Path::new(other)) {
            return None;
        }
        // A link in the place of one of the home's own folders is followed. Those within them stay links.
        let is_top = COPIED.iter().any(|(top, _)| name == Path::new(top));
        let about = match if is_top { from.metadata() } else { from.symlink_metadata() } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            about => about,
        };
        let label = name.display().to_string();
        let carried = self.attempt(&label, |import| {
            let kind = about?.file_type();
            if name == Path::new(BACKUPS) {
                import
                    .report
                    .left
                    .push(format!("{label}: the curator's backups, which only Hermes restores"));
            } else if kind.is_dir() {
                import.carry_folder(part, name)?;
            } else if kind.is_file() || kind.is_symlink() {
                return import.carry_file(part, name, kind.is_symlink()).map(Some);
            } else {
                import.report.left.push(format!("{label}: it is neither a file nor a folder"));
            }
            Ok(None)
        });
        carried.flatten()
    }

    fn carry_folder(&mut self, part: &'static str, name: &Path) -> Result<()> {
        ensure!(name.components().count() <= MAX_DEPTH, "it is more than {MAX_DEPTH} folders deep");
        let from = self.from.join(name);
        let manifest = MANIFESTS.into_iter().find(|manifest| from.join(manifest).is_file());
        if let Some(manifest) = manifest.map(|manifest| name.join(manifest)) {
            let was_carried = self.recall(&manifest.display().to_string())?.is_some();
            let is_gone = !self.home.path.join(&manifest).exists();
            match self.carry_path(part, &manifest) {
                Some(Verdict::Clash) if is_gone || !was_carried => return Ok(()),
                Some(Verdict::Stays) if is_gone => return Ok(()),
                _ => {}
            }
        }
        let mut inside: Vec<_> =
            fs::read_dir(&from)?.map(|entry| Ok(entry?.file_name())).collect::<Result<_>>()?;
        inside.sort();
        for inner in inside.into_iter().filter(|inner| manifest.is_none_or(|manifest| inner != manifest)) {
            self.carry_path(part, &name.join(inner));
        }
        Ok(())
    }

    fn carry_file(&mut self, part: &'static str, name: &Path, is_link: bool) -> Result<Verdict> {
        let (from, to) = (self.from.join(name), self.home.path.join(name));
        let target = is_link.then(|| self.link_target(name)).transpose()?;
        let theirs = target.as_deref().map_or_else(|| content(&from), |target| Ok(link(target)))?;
        let ours = match (to.symlink_metadata(), to.read_link()) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => None,
            (_, Ok(target)) if is_link || !to.is_file() => Some(link(&target)),
            _ if !to.is_file() => Some(Value::Null),
            _ => Some(content(&to).with_context(|| format!("cannot read {}", to.display()))?),
        };
        // The file itself is replaced, so only the way to it must not lead into Hermes' home.
        let (folder, is_dry) = (self.place(name.parent().unwrap_or(name)), self.is_dry);
        let item = Item { part, name: &name.display().to_string(), theirs: &theirs, ours: ours.as_ref() };
        let verdict = self.carry(item, || {
            let folder = folder?;
            if is_dry {
                return Ok(());
            }
            make_parent(&to)?;
            copy(&from, target.as_deref(), &folder, &to)
                .with_context(|| format!("cannot write {}", to.display()))
        })?;
        if !is_link {
            // The one that will run is the one to look at.
            let is_theirs = verdict.writes() || verdict == Verdict::Same;
            self.look_for_old_paths_in(name, if is_theirs { &from } else { &to });
        }
        Ok(verdict)
    }

    /// A link leads to the copy of what it led to, or to the same place if that is not copied.
    fn link_target(&self, name: &Path) -> Result<PathBuf> {
        let from = self.from.join(name);
        let written = from.read_link()?;
        let Ok(real) = rules::resolve(from.parent().unwrap_or(&from), &written) else { return Ok(written) };
        let inner = real.strip_prefix(&self.from).ok();
        Ok(match inner.filter(|inner| COPIED.iter().any(|(top, _)| inner.starts_with(top))) {
            Some(inner) => name.components().skip(1).map(|_| Path::new("..")).chain([inner]).collect(),
            None if written.is_absolute() => written,
            None => real,
        })
    }
}

/// All or nothing. The time is kept, since the curator and `context_from` go by it.
fn copy(from: &Path, target: Option<&Path>, folder: &Path, to: &Path) -> io::Result<()> {
    // One name, so that an import that was killed leaves nothing that the next does not clear away.
    let draft = folder.join(".importing");
    match fs::remove_file(&draft) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    if let Some(target) = target {
        symlink(target, &draft)?;
    } else {
        let (mut source, mut file) = (File::open(from)?, File::create_new(&draft)?);
        let about = source.metadata()?;
        file.set_permissions(Permissions::from_mode(about.permissions().mode() & 0o777 | 0o600))?;
        io::copy(&mut source, &mut file)?;
        file.set_modified(about.modified()?)?;
        file.sync_all()?;
    }
    fs::rename(draft, to)
}

pub fn make_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot create {}", folder.display()))
}

fn link(target: &Path) -> Value {
    json!({ "link": target.to_string_lossy() })
}

fn content(path: &Path) -> io::Result<Value> {
    let mut hash = Sha256::new();
    hash_into(&mut hash, path).map(|()| text::hex(&hash.finalize()).into())
}

pub fn hash_into(hash: &mut Sha256, path: &Path) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    while let chunk @ [_, ..] = file.fill_buf()? {
        let length = chunk.len();
        hash.update(chunk);
        file.consume(length);
    }
    Ok(())
}

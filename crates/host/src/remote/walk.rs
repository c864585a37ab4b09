//! Walks a tree on the far side a level at a time, so that an ignored folder is never entered.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use talaria_protocol::files::{Files, Kind, Stat};

use super::files::FarFiles;
use crate::files::VERSION_CONTROL;

/// From the weakest up.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const MAX_ENTRIES: usize = 100_000;
/// Of folders in one request, which the far side puts in one command line.
const MAX_FOLDERS: usize = 200;

struct Walk<'a> {
    files: &'a FarFiles,
    rules: HashMap<PathBuf, Gitignore>,
    seen: BTreeMap<PathBuf, Stat>,
    errors: Vec<io::Error>,
}

/// `root` and all below it, and what could not be read.
pub fn walk(files: &FarFiles, root: &Path) -> (BTreeMap<PathBuf, Stat>, Vec<io::Error>) {
    let mut walk = Walk { files, rules: HashMap::new(), seen: BTreeMap::new(), errors: Vec::new() };
    if let Err(error) = walk.descend(root) {
        walk.errors.push(io::Error::new(error.kind(), format!("{}: {error}", root.display())));
    }
    (walk.seen, walk.errors)
}

impl Walk<'_> {
    fn descend(&mut self, root: &Path) -> io::Result<()> {
        let stat = self.files.stat(root)?;
        self.seen.insert(root.to_owned(), stat);
        if stat.kind != Kind::Folder {
            return Ok(());
        }
        // In a repository, rules from above its top must not apply; outside one, any count.
        let top = root.ancestors().position(|folder| self.files.stat(&folder.join(".git")).is_ok());
        self.read_rules(root.ancestors().take(top.map_or(usize::MAX, |top| top + 1)).skip(1).collect())?;
        let mut waiting = vec![root.to_owned()];
        while !waiting.is_empty() {
            if self.seen.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "it has over {MAX_ENTRIES} entries; name a smaller folder"
                )));
            }
            let folders: Vec<_> = waiting.drain(..waiting.len().min(MAX_FOLDERS)).collect();
            let (entries, complaint) = self.files.entries(&folders)?;
            self.errors.extend(complaint.iter().flat_map(|lines| lines.lines()).map(io::Error::other));
            let is_named = |path: &Path, names: &[&str]| names.iter().any(|name| path.ends_with(name));
            let ruling =
                entries.iter().filter(|(path, _)| is_named(path, &[".git", ".gitignore", ".ignore"]));
            self.read_rules(ruling.filter_map(|(path, _)| path.parent()).collect())?;
            for (path, stat) in entries {
                if !is_named(&path, &VERSION_CONTROL) && !self.ignores(&path, stat.kind == Kind::Folder) {
                    waiting.extend((stat.kind == Kind::Folder).then(|| path.clone()));
                    self.seen.insert(path, stat);
                }
            }
        }
        Ok(())
    }

    fn read_rules(&mut self, mut folders: Vec<&Path>) -> io::Result<()> {
        folders.dedup();
        if folders.is_empty() {
            return Ok(());
        }
        let paths: Vec<_> =
            folders.iter().flat_map(|folder| IGNORE_FILES.map(|name| folder.join(name))).collect();
        let answers = self.files.beginnings(&Vec::from_iter(paths.iter().map(PathBuf::as_path)))?;
        for (folder, answers) in folders.into_iter().zip(answers.chunks(IGNORE_FILES.len())) {
            let mut rules = GitignoreBuilder::new(folder);
            for answer in answers {
                for line in String::from_utf8_lossy(&answer.output).trim_start_matches('\u{feff}').lines() {
                    // Git also passes over a line that is no pattern.
                    let _ = rules.add_line(None, line);
                }
            }
            self.rules.insert(folder.to_owned(), rules.build().map_err(io::Error::other)?);
        }
        Ok(())
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let rules = path.ancestors().skip(1).filter_map(|folder| self.rules.get(folder));
        let mut verdicts = rules.map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

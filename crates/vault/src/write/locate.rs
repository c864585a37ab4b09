//! Which file a change means, spelled as on the disk, and which paths no change may name.

use std::path::Path;

use talaria_protocol::text::preview;

use super::{Desk, Edit};
use crate::is_dotted;
use crate::names::{choose, folder_of, is_note, key, stem, unlinked};

/// They break a link, or a vault that is synced to Windows or a phone.
const FORBIDDEN: &str = "*\"\\<>:|?#^[]";
const MAX_NAME_BYTES: usize = 240;
const MAX_PATH_BYTES: usize = 900;

impl Desk<'_> {
    /// The note that `given` names, or the path at which `edit` would make it.
    pub(super) fn locate(&self, given: &str, edit: &Edit) -> Result<String, String> {
        let by_name = !matches!(edit, Edit::Create { .. }) && !given.contains('/');
        let given = self.tidy(given)?;
        if given.is_empty() || given.ends_with('/') {
            return Err("give the note's name too, as in Inbox/Idea".to_owned());
        }
        let path = if is_note(&given) { given } else { format!("{given}.md") };
        self.check_open(&path)?;
        if self.read(&path)?.is_some() {
            return Ok(path);
        }
        let files = self.files()?;
        match self.find(&path, &files, by_name)? {
            Some(found) => Ok(found.to_owned()),
            None => self.new_path(&path, &files),
        }
    }

    /// Every file of the vault, the closed ones too, in order.
    pub(super) fn files(&self) -> Result<Vec<String>, String> {
        let listing =
            self.vault.storage().list("").map_err(|error| format!("cannot list the vault: {error}"))?;
        let mut files: Vec<_> = listing.files.into_iter().map(|(path, _)| path).collect();
        files.sort();
        Ok(files)
    }

    /// As a path from the top. It may have been given as a link or a full path. A final `/` stays.
    pub(super) fn tidy(&self, given: &str) -> Result<String, String> {
        let given = unlinked(given).replace('\\', "/");
        let path = self.vault.path_of(Path::new(&given)).unwrap_or(&given);
        let names: Vec<_> = path.split('/').map(str::trim).filter(|name| !["", "."].contains(name)).collect();
        // `/Inbox/Idea` is from the top of the vault, but `/home/…` is somewhere else.
        let is_elsewhere = path.starts_with("~/")
            || (path.starts_with('/')
                && names.len() > 2
                && Path::new("/").join(names[..2].join("/")).is_dir());
        if names.contains(&"..") || is_elsewhere || path.len() > MAX_PATH_BYTES {
            return Err(format!(
                "`{}` is not a path from the top of the vault, such as Inbox/Idea",
                preview(path, 80)
            ));
        }
        Ok(names.join("/") + if given.ends_with('/') && !names.is_empty() { "/" } else { "" })
    }

    /// Not even a draft reaches what fails this.
    pub(super) fn check_open(&self, path: &str) -> Result<(), String> {
        match () {
            () if is_dotted(path) => {
                Err(format!("{path} is hidden, as `.obsidian` and `.git` are, so it is never changed"))
            }
            () if !self.shows(path) => Err(format!("{path} is closed to the agent; do not work around that")),
            () => Ok(()),
        }
    }

    /// The file with that path in any letter case or, `by_name`, the only one that a link to it can mean.
    pub(super) fn find<'a>(
        &self,
        path: &str,
        files: &'a [String],
        by_name: bool,
    ) -> Result<Option<&'a str>, String> {
        let wanted = stem(path);
        let mut named: Vec<&str> =
            files.iter().map(String::as_str).filter(|file| stem(file) == wanted).collect();
        named.retain(|file| self.shows(file) && choose(path, "", [*file]).is_some());
        let whole = choose(&format!("/{path}"), "", named.iter().copied());
        match named[..] {
            _ if whole.is_some() || !by_name => Ok(whole),
            [] | [_] => Ok(named.pop()),
            [first, second, ..] => {
                Err(format!("several notes have that name, as {first} and {second}; give the path"))
            }
        }
    }

    /// `path`, with the folders that exist spelled as they are. What is new in it must be fit for a name.
    pub(super) fn new_path(&self, path: &str, files: &[String]) -> Result<String, String> {
        let (mut spelled, mut names) = (String::new(), path.split('/').peekable());
        while let Some(name) = names.next() {
            let known = names.peek().and_then(|_| self.subfolder(&spelled, name, files));
            if known.is_none() {
                check_name(name)?;
            }
            spelled.extend([known.as_deref().unwrap_or(name), if names.peek().is_some() { "/" } else { "" }]);
        }
        self.check_open(&spelled).map(|()| spelled)
    }

    /// How the folder `name` is spelled in `above`, which is empty or ends with `/`.
    pub(super) fn subfolder(&self, above: &str, name: &str, files: &[String]) -> Option<String> {
        let below = files[files.partition_point(|file| file.as_str() < above)..].iter();
        let mut folders: Vec<String> = match self.vault.place(folder_of(above)) {
            // A listing lacks the empty ones.
            Some(place) => {
                let entries = place.read_dir().ok()?.flatten();
                let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
                names.filter(|own| key(own) == key(name) && place.join(own).is_dir()).collect()
            }
            None => {
                let rests = below.map_while(|file| file.strip_prefix(above));
                rests.filter_map(|rest| Some(rest.split_once('/')?.0.to_owned())).collect()
            }
        };
        folders.dedup();
        folders.into_iter().filter(|folder| key(folder) == key(name)).max_by_key(|folder| folder == name)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let refuse = |why: String| Err(format!("`{}` cannot be a name in the vault: {why}", preview(name, 80)));
    match name.chars().find(|c| FORBIDDEN.contains(*c) || c.is_control()) {
        Some(bad) => refuse(format!("it holds {bad:?}; use none of {FORBIDDEN}")),
        None if name.len() > MAX_NAME_BYTES => refuse(format!("it is longer than {MAX_NAME_BYTES} bytes")),
        None if name.trim() != name => refuse("it begins or ends with a space".to_owned()),
        None => Ok(()),
    }
}

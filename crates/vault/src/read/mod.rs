//! Searching, reading, listing and walking the vault, for the tools and the command line.
//!
//! Invariants: no answer or error tells of a path that [`Reader::shows`] refuses, and an answer with
//! so much as the name of an outside note says so.

mod file_tools;
mod links;
mod list;
mod meaning;
mod page;
mod search;
mod tools;

use std::sync::Arc;

pub use file_tools::marking_outside;
pub use links::Links;
pub use list::{List, Show};
pub use page::Read;
pub use search::Search;
use serde_json::{Map, Value};
use talaria_protocol::{Paths, text};
pub use tools::{TOOLSET, tools};

use crate::index::{Entry, Filter, Index};
use crate::{Vault, names};

/// Who reads, and how much they can take.
#[derive(Clone)]
pub struct Reader {
    pub vault: Arc<Vault>,
    pub bounds: Paths,
    pub max_bytes: usize,
    /// Whether a cloud model may not see the query.
    pub local_only: bool,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub content: Value,
    /// For a person, such as `3 passages`.
    pub tally: String,
    /// The first note in it that strangers may have written.
    pub outside: Option<String>,
}

impl Reader {
    fn shows(&self, path: &str) -> bool {
        self.vault.shows(path, &self.bounds)
    }

    fn is_outside(&self, file: &Entry) -> bool {
        file.is_marked || self.vault.is_clipping(&file.path)
    }

    /// The first of `paths` that is an outside note.
    fn first_outside<'a>(
        &self,
        index: &Index,
        paths: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<String>, String> {
        for path in paths {
            if index.entry(path)?.is_some_and(|file| self.is_outside(&file)) {
                return Ok(Some(path.to_owned()));
            }
        }
        Ok(None)
    }

    /// Does `work` with the index, up to date, on a thread that may block.
    async fn with_index<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Index) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let reader = self.clone();
        self.vault.off_thread(move |vault| work(&reader, &*vault.index()?)).await
    }

    /// The path and anchor that a name, a path or a wikilink means; with none, the note that is open.
    fn locate(&self, index: &Index, name: Option<&str>) -> Result<(String, Option<String>), String> {
        let name = name.unwrap_or_default().trim();
        let name =
            names::unlinked(name.strip_prefix('!').filter(|embed| embed.starts_with("[[")).unwrap_or(name));
        let name = self.vault.path_of(name.as_ref()).unwrap_or(name);
        let find = |name: &str| index.find(name, "", &|path| self.shows(path));
        // A file that was named outside Obsidian may have a `#` in its name.
        for end in name.match_indices('#').map(|(at, _)| at).chain([name.len()]).take(8) {
            let (target, anchor) =
                (name[..end].trim(), name.get(end + 1..).filter(|it| !it.trim().is_empty()));
            let found = if target.is_empty() { Some(self.open_note()?) } else { find(target)? };
            if let Some(path) = found {
                return Ok((path, anchor.map(str::to_owned)));
            }
        }
        Err(self.no_such_note(index, name.split('#').next().unwrap_or(name))?)
    }

    fn open_note(&self) -> Result<String, String> {
        let rest = self.vault.rest().ok_or(
            "name a note; which one is open in Obsidian is known only through its plugin, with `vault.rest.url` set",
        )?;
        let open = rest.active().map_err(|error| error.to_string())?.filter(|path| self.shows(path));
        open.ok_or_else(|| "no note that may be read is open in Obsidian; name one".to_owned())
    }

    fn no_such_note(&self, index: &Index, name: &str) -> Result<String, String> {
        let wanted = names::stem(text::head(name, 300));
        let likeness = |file: Entry| (strsim::jaro_winkler(&wanted, &names::stem(&file.path)), file);
        let mut near: Vec<_> =
            index.files()?.into_iter().map(likeness).filter(|(score, _)| *score > 0.85).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        // An error cannot be marked as outside text.
        let near =
            near.iter().map(|(_, file)| file).filter(|file| self.shows(&file.path) && !self.is_outside(file));
        let near: Vec<_> = near.take(3).map(|file| names::citation(&file.path, None)).collect();
        let cure = if near.is_empty() {
            "search for it".to_owned()
        } else {
            format!("did you mean {}?", near.join(" or "))
        };
        Ok(format!("no note `{}` can be read in the vault; {cure}", text::preview(name, 200)))
    }

    fn filter(
        &self,
        folder: Option<String>,
        tag: Option<String>,
        fields: Option<Map<String, Value>>,
    ) -> Filter {
        let folder = folder.map(|folder| self.vault.path_of(folder.as_ref()).unwrap_or(&folder).to_owned());
        let tag = tag.filter(|tag| !tag.trim().is_empty());
        Filter { folder, tag, fields: fields.unwrap_or_default(), has_open_tasks: false }
    }
}

/// How many of the first items fit in `room` bytes of JSON; at least one, if there is one.
fn fitting(items: &[Value], room: usize) -> usize {
    let mut used = 0;
    let fit = items.iter().take_while(|item| {
        used += item.to_string().len() + 1;
        used <= room
    });
    fit.count().max(1).min(items.len())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

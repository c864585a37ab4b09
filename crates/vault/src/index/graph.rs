//! Names and links. A link is resolved when it is asked about, so a new file mends it with no more work.

use std::collections::{BTreeSet, HashMap};

use super::filter::ALIAS;
use super::{Entry, Index};
use crate::names::{self, choose};

impl Index {
    /// The files that a link to `target` could mean: those with its last name. See [`choose`].
    pub fn named(&self, target: &str) -> Result<Vec<String>, String> {
        self.rows("SELECT path FROM files WHERE stem = ?1 ORDER BY path", [names::stem(target)], |row| {
            row.get(0)
        })
    }

    /// The file that Obsidian opens for a link to `target` in the note `from`. It knows no aliases.
    pub fn resolve(&self, target: &str, from: &str) -> Result<Option<String>, String> {
        if target.is_empty() {
            return Ok(Some(from.to_owned()));
        }
        Ok(choose(target, from, self.named(target)?.iter().map(String::as_str)).map(str::to_owned))
    }

    /// The same among the files that `shows` lets be known, and failing that, a note with this alias.
    pub fn find(
        &self,
        name: &str,
        from: &str,
        shows: &dyn Fn(&str) -> bool,
    ) -> Result<Option<String>, String> {
        let named = self.named(name)?;
        let shown = named.iter().map(String::as_str).filter(|path| shows(path));
        if let Some(path) = choose(name, from, shown) {
            return Ok(Some(path.to_owned()));
        }
        let aliased = "JOIN labels l ON l.file = f.id WHERE l.name = ?1 AND l.value = ?2 ORDER BY f.path";
        let notes = self.entries(aliased, [ALIAS, &names::key(name.trim())])?;
        Ok(notes.into_iter().map(|note| note.path).find(|path| shows(path)))
    }

    /// The notes with a link that [`Index::resolve`] leads to `path`, in order; itself too, if it names
    /// itself. A note that the ladder closes is never among them, since its text is not read.
    pub fn backlinks(&self, path: &str) -> Result<Vec<String>, String> {
        let named = self.named(path)?;
        let leads_here = |(from, target): &(String, String)| {
            choose(target, from, named.iter().map(String::as_str)) == Some(path)
        };
        let links = self.links_with_stem(&names::stem(path))?.into_iter().filter(leads_here);
        Ok(links.map(|(from, _)| from).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The other notes with a link that [`Index::find`] leads to `path`, in order.
    pub(crate) fn referrers(&self, path: &str, shows: &dyn Fn(&str) -> bool) -> Result<Vec<String>, String> {
        let aliases =
            "SELECT value FROM labels WHERE file = (SELECT id FROM files WHERE path = ?1) AND name = ?2";
        let mut found = BTreeSet::from_iter(self.backlinks(path)?);
        for alias in self.rows(aliases, [path, ALIAS], |row| row.get::<_, String>(0))? {
            for (from, target) in self.links_with_stem(&names::stem(&alias))? {
                found.extend((self.find(&target, &from, shows)?.as_deref() == Some(path)).then_some(from));
            }
        }
        Ok(found.into_iter().filter(|from| from != path && shows(from)).collect())
    }

    /// What a note's links name, each once.
    pub(crate) fn targets(&self, path: &str) -> Result<Vec<String>, String> {
        let select = "SELECT target FROM links WHERE file = (SELECT id FROM files WHERE path = ?1)";
        self.rows(select, [path], |row| row.get(0))
    }

    /// The ids of the files that a note links to.
    pub(crate) fn linked_from(&self, note: &Entry) -> Result<Vec<i64>, String> {
        let select =
            "SELECT l.target, f.path, f.id FROM links l JOIN files f ON f.stem = l.stem WHERE l.file = ?1";
        let mut candidates: HashMap<String, HashMap<String, i64>> = HashMap::new();
        for (target, path, id) in
            self.rows(select, [note.id], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?
        {
            candidates.entry(target).or_default().insert(path, id);
        }
        let chosen = |(target, files): (&String, &HashMap<String, i64>)| {
            files.get(choose(target, &note.path, files.keys().map(String::as_str))?).copied()
        };
        Ok(candidates.iter().filter_map(chosen).collect())
    }

    /// Each note that has such a link, with the link's target.
    fn links_with_stem(&self, stem: &str) -> Result<Vec<(String, String)>, String> {
        let select = "SELECT f.path, l.target FROM links l JOIN files f ON f.id = l.file WHERE l.stem = ?1";
        self.rows(select, [stem], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

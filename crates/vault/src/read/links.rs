//! A note's place in the graph: its tags, links, backlinks and neighbours.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::text;

use super::{Answer, Reader, counted, fitting};
use crate::index::Index;
use crate::names::{citation, stem};
use crate::note::Note;

/// Of each list.
const MAX_SHOWN: usize = 100;
const MAX_NEIGHBOURS: usize = 20;

/// Show a note's tags, links and backlinks, and the neighbours that are two links away.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Links {
    /// Its name, path or alias.
    pub note: Option<String>,
}

impl Reader {
    pub async fn links(&self, request: Links) -> Result<Answer, String> {
        self.with_index(move |reader, index| reader.graph(index, request.note.as_deref())).await
    }

    fn graph(&self, index: &Index, name: Option<&str>) -> Result<Answer, String> {
        let (path, _) = self.locate(index, name)?;
        let note = Note::parse(&index.text(&path)?.unwrap_or_default());
        let (links, unresolved) = self.targets(index, &path)?;
        let backlinks = index.referrers(&path, &|path| self.shows(path))?;
        let near: BTreeSet<&String> = links.iter().chain(&backlinks).collect();
        let neighbours = self.neighbours(index, &path, &near)?;

        let cited =
            |paths: &[String]| paths.iter().take(MAX_SHOWN).map(|path| citation(path, None).into()).collect();
        let mentions = backlinks.iter().take(MAX_SHOWN).map(|from| mention(index, from, &path, &note));
        let tags: BTreeSet<_> = note.all_tags().iter().map(|tag| format!("#{tag}")).collect();
        let plain = |texts: Vec<String>| texts.iter().map(|it| text::preview(it, 200).into()).collect();
        let lists: [(&str, usize, Vec<Value>, &[String]); 5] = [
            ("tags", tags.len(), plain(tags.into_iter().collect()), &[]),
            ("links", links.len(), cited(&links), &links),
            ("unresolved", unresolved.len(), plain(unresolved), &[]),
            ("backlinks", backlinks.len(), mentions.collect::<Result<_, _>>()?, &backlinks),
            ("neighbours", neighbours.len(), cited(&neighbours), &neighbours),
        ];
        let (mut content, mut shown) = (json!({ "note": citation(&path, None) }), vec![path.as_str()]);
        for (name, total, mut items, paths) in lists.into_iter().filter(|(_, total, ..)| *total > 0) {
            items.truncate(fitting(
                &items,
                self.max_bytes.saturating_sub(content.to_string().len() + 200) / 2,
            ));
            shown.extend(paths.iter().take(items.len()).map(String::as_str));
            if items.len() < total {
                content[format!("more_{name}")] = (total - items.len()).into();
            }
            content[name] = items.into();
        }
        let tally = format!("{}, {}", counted(links.len(), "link"), counted(backlinks.len(), "backlink"));
        Ok(Answer { content, tally, outside: self.first_outside(index, shown)? })
    }

    /// The other files that a note links to, and the targets that lead to none which may be shown.
    fn targets(&self, index: &Index, path: &str) -> Result<(Vec<String>, Vec<String>), String> {
        let (mut found, mut unresolved) = (BTreeSet::new(), Vec::new());
        for target in index.targets(path)? {
            match index.find(&target, path, &|path| self.shows(path))? {
                Some(file) => found.extend((file != path).then_some(file)),
                None => unresolved.push(target),
            }
        }
        Ok((found.into_iter().collect(), unresolved))
    }

    /// Those that the most of `near` lead to come first.
    fn neighbours(&self, index: &Index, path: &str, near: &BTreeSet<&String>) -> Result<Vec<String>, String> {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for between in near.iter().take(MAX_SHOWN) {
            let mut beyond = BTreeSet::from_iter(self.targets(index, between)?.0);
            beyond.extend(index.referrers(between, &|path| self.shows(path))?);
            let beyond = beyond.into_iter().filter(|other| other != path && !near.contains(other));
            beyond.for_each(|other| *counts.entry(other).or_default() += 1);
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(*count));
        Ok(counts.into_iter().take(MAX_NEIGHBOURS).map(|(other, _)| other).collect())
    }
}

/// Where `from` first names the note at `path`, and what it says there.
fn mention(index: &Index, from: &str, path: &str, named: &Note) -> Result<Value, String> {
    let text = index.text(from)?.unwrap_or_default();
    let note = Note::parse(&text);
    let stems: Vec<_> = named.aliases().iter().map(|alias| stem(alias)).chain([stem(path)]).collect();
    let at =
        note.links.iter().find(|link| stems.contains(&stem(&link.target))).map_or(0, |link| link.range.start);
    let before = text::tail(&text[..at], 120).rsplit('\n').next().unwrap_or_default();
    let line = text[at - before.len()..].lines().next().unwrap_or_default();
    let anchor = note.heading_over(at).map(|place| note.anchors().swap_remove(place));
    Ok(json!({ "cite": citation(from, anchor.as_deref()), "text": text::preview(line, 240) }))
}

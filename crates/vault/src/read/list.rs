//! Lists a folder, or the notes, tags or open tasks that pass a filter.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_protocol::text;

use super::{Answer, Reader, counted, fitting};
use crate::index::{Entry, Filter, Index};
use crate::ladder::names;
use crate::names::{citation, folder_of};
use crate::note::Note;

const PAGE: usize = 200;

/// List a folder of the vault, or the notes, tags or open tasks that pass the filters.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// `notes` by default. `recent` puts the last changed first.
    pub show: Option<Show>,
    pub folder: Option<String>,
    /// Nested tags count too.
    pub tag: Option<String>,
    /// Frontmatter to match, as in {"status": "!done", "due": "<2026-03-01"}. "*" is any value, null is none.
    pub fields: Option<Map<String, Value>>,
    pub offset: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    Notes,
    Recent,
    Tags,
    Tasks,
}

/// What is shown, and the outside note that it tells of.
type Item = (Value, Option<String>);

impl Reader {
    pub async fn list(&self, request: List) -> Result<Answer, String> {
        let List { show, folder, tag, fields, offset } = request;
        let (show, offset) = (show.unwrap_or(Show::Notes), offset.unwrap_or(0));
        let filter = Filter { has_open_tasks: show == Show::Tasks, ..self.filter(folder, tag, fields) };
        self.with_index(move |reader, index| reader.listing(index, show, &filter, offset)).await
    }

    fn listing(&self, index: &Index, show: Show, filter: &Filter, offset: usize) -> Result<Answer, String> {
        let is_folder = show == Show::Notes && filter.tag.is_none() && filter.fields.is_empty();
        let sieve = index.sieve(filter)?;
        let mut files = if is_folder { index.files()? } else { index.select(filter)? };
        files.retain(|file| sieve.passes(file) && self.shows(&file.path));
        if show == Show::Recent {
            files.sort_by_key(|file| Reverse(file.modified_ms));
        }
        let page = |all: Vec<Item>| (all.len(), all.into_iter().skip(offset).take(PAGE).collect());
        let (noun, (total, items)): (_, (_, Vec<Item>)) = match show {
            _ if is_folder => {
                ("item", page(self.children(&files, filter.folder.as_deref().unwrap_or_default())))
            }
            Show::Tags => ("tag", page(self.tags(index, &files)?)),
            Show::Tasks => ("task", page(self.tasks(index, &files)?)),
            Show::Notes | Show::Recent => {
                let items = files
                    .iter()
                    .skip(offset)
                    .take(PAGE)
                    .map(|file| self.described(index, file, show, filter));
                ("note", (files.len(), items.collect::<Result<_, _>>()?))
            }
        };
        let (mut values, origins): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        values.truncate(fitting(&values, self.max_bytes.saturating_sub(100)));
        let (next, outside) =
            (offset + values.len(), origins.into_iter().take(values.len()).flatten().next());
        let mut content = json!({ "total": total, format!("{noun}s"): values });
        if next < total {
            content["next_offset"] = next.into();
        }
        if is_folder && total == 0 {
            content["remarks"] =
                json!(["no such folder has a file that can be read; give its path from the top"]);
        }
        Ok(Answer { content, tally: counted(total, noun), outside })
    }

    fn origin(&self, file: &Entry) -> Option<String> {
        self.is_outside(file).then(|| file.path.clone())
    }

    /// The folders directly in `folder`, each with its count of files, and then the files.
    fn children(&self, files: &[Entry], folder: &str) -> Vec<Item> {
        let (depth, mut folders, mut own) = (names(folder).len(), BTreeMap::<&str, usize>::new(), Vec::new());
        for file in files {
            match file.path.match_indices('/').nth(depth) {
                Some((end, _)) => *folders.entry(&file.path[..end]).or_default() += 1,
                None => own.push((file.path.as_str().into(), self.origin(file))),
            }
        }
        let item = |(path, count): (&str, usize)| {
            let origin = self.vault.is_clipping(folder_of(path)).then(|| path.to_owned());
            (format!("{path}/ ({})", counted(count, "file")).into(), origin)
        };
        folders.into_iter().map(item).chain(own).collect()
    }

    /// With the fields that were asked about.
    fn described(&self, index: &Index, file: &Entry, show: Show, filter: &Filter) -> Result<Item, String> {
        let mut item = json!({ "path": file.path });
        if let (Show::Recent, Ok(at)) = (show, jiff::Timestamp::from_second(file.modified_ms / 1000)) {
            item["changed"] = at.to_string().into();
        }
        if !filter.fields.is_empty() {
            let note = Note::parse(&index.text(&file.path)?.unwrap_or_default());
            let field = |name: &String| {
                Some((name.clone(), note.field(name).filter(|it| it.to_string().len() < 500)?.clone()))
            };
            item["fields"] = filter.fields.keys().filter_map(field).collect();
        }
        Ok((item, self.origin(file)))
    }

    /// The commonest first. One that the owner uses too is no outside text.
    fn tags(&self, index: &Index, files: &[Entry]) -> Result<Vec<Item>, String> {
        let files: HashMap<_, _> = files.iter().map(|file| (file.id, file)).collect();
        let mut tags: BTreeMap<String, (usize, Option<String>)> = BTreeMap::new();
        for (tag, file) in index.tags()?.into_iter().filter_map(|(id, tag)| Some((tag, *files.get(&id)?))) {
            let (count, origin) = tags.entry(tag).or_insert_with(|| (0, self.origin(file)));
            *count += 1;
            origin.take_if(|_| !self.is_outside(file));
        }
        let mut tags: Vec<_> = tags.into_iter().collect();
        tags.sort_by_key(|(_, (count, _))| Reverse(*count));
        Ok(tags
            .into_iter()
            .map(|(tag, (count, origin))| (format!("#{tag} ({count})").into(), origin))
            .collect())
    }

    fn tasks(&self, index: &Index, files: &[Entry]) -> Result<Vec<Item>, String> {
        let mut items = Vec::new();
        for file in files {
            let text = index.text(&file.path)?.unwrap_or_default();
            let note = Note::parse(&text);
            let anchors = note.anchors();
            for task in note.tasks.iter().filter(|task| task.is_open()) {
                let anchor = note.heading_over(task.text.start).map(|at| anchors[at].as_str());
                let line = format!("[{}] {}", task.status, text::preview(&text[task.text.clone()], 300));
                items
                    .push((json!({ "task": line, "cite": citation(&file.path, anchor) }), self.origin(file)));
            }
        }
        Ok(items)
    }
}

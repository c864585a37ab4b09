//! Reads a note, a section or a block, a page at a time, with what it embeds.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use talaria_protocol::{fit, text};

use super::{Answer, Reader, fitting};
use crate::index::Index;
use crate::names::{citation, is_note};
use crate::note::Note;

const MAX_EMBEDS: usize = 20;

/// Read a note of the vault, or one heading or block of it, with what it embeds.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Read {
    /// As in a wikilink: `Plan`, `Projects/Plan#Budget`, `Plan#^id`, or an alias. Leave it out for the note that is open in Obsidian.
    pub note: Option<String>,
    /// The `next_offset` of the page before.
    pub offset: Option<usize>,
}

/// A file, and the anchor of a part of it.
type Place = (String, Option<String>);

impl Reader {
    pub async fn read(&self, request: Read) -> Result<Answer, String> {
        self.with_index(move |reader, index| reader.page(index, &request)).await
    }

    fn page(&self, index: &Index, request: &Read) -> Result<Answer, String> {
        let (path, anchor) = self.locate(index, request.note.as_deref())?;
        let text = self.vault.text(&path)?;
        let (note, is_outside) = (Note::parse(&text), self.vault.is_outside(&path, &text));
        let part = match &anchor {
            Some(anchor) => {
                note.anchored(anchor).ok_or_else(|| no_such_part(&path, anchor, &note, is_outside))?
            }
            None => note.frontmatter.as_ref().map_or(note.body.start, |it| it.range.start)..text.len(),
        };
        let offset = request.offset.unwrap_or(0);
        if offset > part.len() {
            return Err(format!("`offset` is past the end, which is at {}", part.len()));
        }
        let (start, room) = (
            text.ceil_char_boundary(part.start + offset),
            self.max_bytes.saturating_sub(200 + 2 * path.len()),
        );
        let is_long = head(&text[start..part.end], room).len() < part.end - start;
        let shown =
            start..start + head(&text[start..part.end], if is_long { room / 5 * 4 } else { room }).len();

        let cite = citation(&path, anchor.as_deref());
        let mut content = json!({ "cite": cite, "path": path, "text": text[shown.clone()] });
        let mut outside = is_outside.then(|| path.clone());
        if is_long {
            content["next_offset"] = (shown.end - part.start).into();
            let headings: Vec<Value> =
                note.anchors().iter().map(|name| text::preview(name, 100).into()).collect();
            content["headings"] = headings[..fitting(&headings, room / 10)].into();
        }
        let waiting = self.embedded_in(index, &path, &note, &shown)?;
        let room = room.saturating_sub(content.to_string().len());
        let embeds = self.embeds(index, waiting, (path, anchor), room, &mut outside)?;
        if !embeds.is_empty() {
            content["embeds"] = embeds.into();
        }
        Ok(Answer { content, tally: cite, outside })
    }

    /// What is embedded in `part` of a note, and may be shown.
    fn embedded_in(
        &self,
        index: &Index,
        path: &str,
        note: &Note,
        part: &Range<usize>,
    ) -> Result<VecDeque<Place>, String> {
        let links = note.links.iter().filter(|link| link.is_embed && part.contains(&link.range.start));
        let mut places = VecDeque::new();
        for link in links.filter(|link| !note.is_commented(link.range.start)).take(MAX_EMBEDS) {
            let target = match link.target.as_str() {
                "" => Some(path.to_owned()),
                target => index.find(target, path, &|path| self.shows(path))?,
            };
            places.extend(target.map(|target| (target, link.anchor.clone())));
        }
        Ok(places)
    }

    /// Those that are waiting, and then those that they embed, each once.
    fn embeds(
        &self,
        index: &Index,
        mut waiting: VecDeque<Place>,
        from: Place,
        mut room: usize,
        outside: &mut Option<String>,
    ) -> Result<Vec<Value>, String> {
        let (mut embeds, mut seen) = (Vec::new(), HashSet::from([from]));
        while let Some((path, anchor)) = waiting.pop_front().filter(|_| embeds.len() < MAX_EMBEDS) {
            if !seen.insert((path.clone(), anchor.clone())) {
                continue;
            }
            let mut embed = json!({ "cite": citation(&path, anchor.as_deref()) });
            let Some(left) = room.checked_sub(embed.to_string().len() + 100) else { break };
            if let Some(text) = index.text(&path)? {
                let note = Note::parse(&text);
                match anchor.map_or(Some(note.body.clone()), |anchor| note.anchored(&anchor)) {
                    Some(part) => {
                        let shown = head(&text[part.clone()], left / waiting.len().saturating_add(1).min(3));
                        embed["text"] = shown.trim().into();
                        if shown.len() < part.len() {
                            embed["truncated"] = true.into();
                        }
                        waiting.extend(self.embedded_in(
                            index,
                            &path,
                            &note,
                            &(part.start..part.start + shown.len()),
                        )?);
                    }
                    None => embed["error"] = "the note has no such heading or block".into(),
                }
            } else if let Some(place) = self.vault.place(&path).filter(|_| !is_note(&path)) {
                embed["file"] = place.to_string_lossy().into();
            }
            *outside = outside.take().or(self.first_outside(index, [path.as_str()])?);
            room = room.saturating_sub(embed.to_string().len() + 1);
            embeds.push(embed);
        }
        Ok(embeds)
    }
}

/// The longest start that fits in `room` bytes as JSON, in whole lines if it can be. It is never nothing.
fn head(text: &str, room: usize) -> &str {
    let end = fit::head(text, room).len().max(text.ceil_char_boundary(1));
    if end == text.len() {
        return text;
    }
    &text[..text[..end].rfind('\n').map(|at| at + 1).filter(|line| *line > end / 2).unwrap_or(end)]
}

fn no_such_part(path: &str, anchor: &str, note: &Note, is_outside: bool) -> String {
    let blocks = note.blocks.iter().map(|block| format!("^{}", block.id));
    let parts: Vec<_> = note.anchors().into_iter().chain(blocks).collect();
    let anchor = text::preview(anchor, 100);
    // An error cannot be marked as outside text.
    match is_outside {
        true => format!("that note has no heading or block `{anchor}`; read all of it"),
        false if parts.is_empty() => format!("{path} has no headings or blocks; read all of it"),
        false => format!("{path} has no `{anchor}`; it has: {}", text::preview(&parts.join("; "), 1000)),
    }
}

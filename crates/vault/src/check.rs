//! Finds what is amiss in the vault, with no model: missing fields, broken frontmatter and broken links.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;
use talaria_protocol::Paths;
use talaria_protocol::text::preview;

use crate::Vault;
use crate::ladder::names;
use crate::names::is_note;
use crate::note::Note;
use crate::write::relink::ByName;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub path: String,
    pub line: usize,
    pub problem: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}: {}", self.path, self.line, self.problem)
    }
}

impl Vault {
    /// What is amiss in the notes below `folder` that a call with these bounds may read, in order. Blocks.
    pub fn check(&self, folder: &str, bounds: &Paths) -> Result<Vec<Finding>, String> {
        let listing = self.storage().list("").map_err(|error| format!("cannot list the vault: {error}"))?;
        let (files, above) = (listing.files.iter().map(|(path, _)| path.as_str()), names(folder));
        let by_name = ByName::new(files.clone());
        let is_below = |path: &&str| above.is_empty() || names(path).starts_with(&above);
        let chosen: Vec<_> = files.filter(is_below).filter(|path| self.shows(path, bounds)).collect();
        if chosen.is_empty() && !above.is_empty() {
            return Err(format!(
                "there is nothing to check in `{}`; give a folder of the vault",
                preview(folder, 80)
            ));
        }
        let (mut findings, mut anchored) = (Vec::new(), HashMap::<&str, Vec<(String, Finding)>>::new());
        for path in chosen.into_iter().filter(|path| is_note(path)) {
            let at = |line, problem| Finding { path: path.to_owned(), line, problem };
            let text = match self.text(path) {
                Ok(text) => text,
                Err(cause) => {
                    findings.push(at(1, cause));
                    continue;
                }
            };
            let note = Note::parse(&text);
            findings.extend(note.frontmatter.iter().filter_map(|head| Some(at(1, head.flaw.clone()?))));
            let missing = self.settings.contracts.missing(path, &note);
            findings.extend(
                (!missing.is_empty()).then(|| at(1, format!("missing fields: {}", missing.join(", ")))),
            );
            let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
            for link in &note.links {
                let line = breaks.partition_point(|end| *end < link.range.start) + 1;
                let broken =
                    |what| at(line, format!("no such {what}: {}", preview(&text[link.range.clone()], 120)));
                let file =
                    if link.target.is_empty() { Some(path) } else { by_name.resolve(&link.target, path) };
                match (file, &link.anchor) {
                    (None, _) => findings.push(broken("note or file")),
                    (Some(file), Some(anchor)) if is_note(file) && self.shows(file, bounds) => {
                        let what = if anchor.starts_with('^') { "block" } else { "heading" };
                        anchored.entry(file).or_default().push((anchor.clone(), broken(what)));
                    }
                    (Some(_), _) => {}
                }
            }
        }
        for (file, links) in anchored {
            let Ok(note) = self.text(file).map(|text| Note::parse(&text)) else { continue };
            let broken = links.into_iter().filter(|(anchor, _)| note.anchored(anchor).is_none());
            findings.extend(broken.map(|(_, finding)| finding));
        }
        findings.sort();
        Ok(findings)
    }
}

//! `write_file`: a whole file at once. One that exists keeps its BOM and line ends, which the model
//! was never shown.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use talaria_protocol::files::Files;
use talaria_protocol::{Effect, Output, text};

use super::change::{Diff, Lint};
use super::document::{self, Document, MAX_BYTES, SNIFF};
use super::{Job, Result, Site};

/// Create or overwrite a whole file, and its folders. To change part of one, use patch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    content: String,
    #[serde(default, rename = "cross_profile")]
    #[schemars(skip)]
    _cross_profile: bool,
}

pub(super) struct Write {
    path: PathBuf,
    content: String,
}

impl Job for Write {
    type Arguments = Arguments;

    fn new(arguments: Arguments, site: &Site) -> Result<Self> {
        let path = site.resolve_file(&arguments.path)?;
        document::check_size(arguments.content.len()).map_err(|why| document::refusal(site, &path, why))?;
        Ok(Self { path, content: arguments.content })
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Write { path: self.path.clone() }]
    }

    fn summary(&self, site: &Site) -> String {
        site.show(&self.path)
    }

    fn run(&self, site: &Site) -> Result<Output> {
        let (path, name) = (&self.path, site.show(&self.path));
        let (mut diff, mut note) = (Diff::default(), None);
        let mut bytes = self.content.clone().into_bytes();
        let plain = self.content.trim_start_matches('\u{feff}');
        if site.stat(path)?.is_none() {
            diff.add((None, Some(&name)), b"", plain.as_bytes());
        } else {
            site.file_size(path)?;
            let old = document::read_start(site, path, MAX_BYTES + 1)?;
            if let Ok(old) = Document::parse(&old) {
                if !old.is_utf8() && self.content.contains(char::REPLACEMENT_CHARACTER) {
                    let why = "it is not UTF-8, and writing \u{fffd} back would destroy the bytes that it stands \
                               for; use patch, or convert the file first, as with iconv";
                    return Err(document::refusal(site, path, why.to_owned()));
                }
                note = (!old.is_utf8() && !self.content.is_ascii())
                    .then_some("The file was not UTF-8; now it is.");
                bytes = old.overwrite(&self.content);
                diff.add((Some(&name), Some(&name)), &old.text, plain.replace("\r\n", "\n").as_bytes());
            } else {
                note = Some("The old content was binary or too large to compare, so there is no diff.");
                if let Ok(start) = Document::parse(&old[..old.len().min(SNIFF)]) {
                    bytes = start.overwrite(&self.content);
                }
            }
        }
        let dirs_created = path.parent().is_some_and(|folder| site.files.stat(folder).is_err());
        site.check_stop()?;
        site.files.write(path, &bytes).map_err(|error| site.failed("write", path, error))?;

        let mut lint = Lint::default();
        lint.check(path, plain.as_bytes());
        let mut content = json!({
            "bytes_written": bytes.len(),
            "dirs_created": dirs_created,
            "lint": lint.to_json(),
            "resolved_path": path.to_string_lossy(),
            "files_modified": [name],
        });
        if let Some(note) = note {
            content["note"] = note.into();
        }
        let detail = format!("wrote {}", text::size(bytes.len() as u64));
        Ok(Output { content, detail, diff: diff.into_text(), ..Output::default() })
    }
}

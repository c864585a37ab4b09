//! Describes what an edit did: a unified diff, bounded in size and in time, and a syntax check.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};
use talaria_protocol::text;

use super::document::DIFF_TIME;

const MAX_DIFF: usize = 20_000;
const MAX_DIFF_LINE: usize = 500;
pub(super) const CUT: &str = "… (diff cut)\n";

/// The changes of one call, to any number of files.
#[derive(Default)]
pub(super) struct Diff {
    text: String,
    cut: bool,
    added: usize,
    removed: usize,
    deadline: Option<Instant>,
}

impl Diff {
    /// A name is `None` on the side where the file does not exist.
    pub fn add(&mut self, names: (Option<&str>, Option<&str>), old: &[u8], new: &[u8]) {
        let label = |side: &str, name: Option<&str>| match name {
            Some(name) => format!("{side}/{}", name.trim_start_matches('/')),
            None => "/dev/null".to_owned(),
        };
        if old == new && names.0 == names.1 {
            return;
        }
        self.push(&format!("--- {}\n+++ {}\n", label("a", names.0), label("b", names.1)));
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + DIFF_TIME);
        let diff = TextDiff::configure().deadline(deadline).diff_lines(old.as_ref(), new.as_ref());
        for hunk in diff.unified_diff().iter_hunks() {
            self.push(&format!("{}\n", hunk.header()));
            for change in hunk.iter_changes() {
                self.added += usize::from(change.tag() == ChangeTag::Insert);
                self.removed += usize::from(change.tag() == ChangeTag::Delete);
                if !self.cut {
                    let line = change.value().trim_end_matches(['\r', '\n']);
                    let cut = if line.len() > MAX_DIFF_LINE { "…" } else { "" };
                    let end = if change.missing_newline() { "\n\\ No newline at end of file" } else { "" };
                    self.push(&format!("{}{}{cut}{end}\n", change.tag(), text::head(line, MAX_DIFF_LINE)));
                }
            }
        }
    }

    fn push(&mut self, lines: &str) {
        if !self.cut {
            self.cut = self.text.len() + lines.len() + CUT.len() > MAX_DIFF;
            self.text += if self.cut { CUT } else { lines };
        }
    }

    /// Such as `+3 -1`.
    pub fn tally(&self) -> String {
        format!("+{} -{}", self.added, self.removed)
    }

    pub fn into_text(self) -> Option<String> {
        Some(self.text).filter(|text| !text.is_empty())
    }
}

/// The worst verdict on the files of one call. Only JSON is checked, as that needs no other program.
#[derive(Default)]
pub(super) enum Lint {
    #[default]
    Skipped,
    Passed,
    Failed(String),
}

impl Lint {
    pub fn check(&mut self, path: &Path, text: &[u8]) {
        if matches!(self, Lint::Failed(_))
            || !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
        {
            return;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        *self = match serde_json::from_slice::<serde::de::IgnoredAny>(text) {
            Ok(_) => Lint::Passed,
            Err(error) => Lint::Failed(format!("{} is not strict JSON: {error}", text::preview(&name, 60))),
        };
    }

    pub fn to_json(&self) -> Value {
        match self {
            Lint::Skipped => json!({ "status": "skipped" }),
            Lint::Passed => json!({ "status": "ok" }),
            Lint::Failed(output) => json!({ "status": "error", "output": output }),
        }
    }
}

//! A precedent as Markdown, in the form that the agent writes and in those that people do.

use serde::Serialize;
use talaria_protocol::text;

/// The most characters in each part of one that the agent saves, and that the model is shown of any.
pub const MAX_PART: usize = 600;
const MAX_NAME: usize = 48;
/// What each part may be called, in lower case.
const LABELS: [&[&str]; 3] = [
    &["situation", "case", "context", "情况", "情況", "情境", "情形", "场景", "場景"],
    &["decision", "ruling", "决定", "決定", "决策", "決策", "做法"],
    &["reason", "reasons", "rationale", "why", "理由", "原因"],
];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Precedent {
    /// Its file's name, without `.md`.
    pub name: String,
    pub situation: String,
    pub decision: String,
    pub reason: String,
}

impl Precedent {
    /// A part starts at a heading such as `## Situation`, or at a label such as `**Situation:**` or `情况：`.
    pub fn parse(name: &str, markdown: &str) -> Result<Self, String> {
        let mut parts: [Option<String>; 3] = Default::default();
        let mut current = None;
        for line in markdown.split(['\n', '\r']) {
            match labelled(line).filter(|(part, _)| parts[*part].is_none()) {
                Some((part, rest)) => (current, parts[part]) = (Some(part), Some(rest.to_owned())),
                None if line.starts_with("# ") || line.starts_with("## ") => current = None,
                None => {
                    if let Some(part) = current.and_then(|part| parts[part].as_mut()) {
                        part.extend([" ", line]);
                    }
                }
            }
        }
        let [situation, decision, reason] =
            parts.map(|part| text::preview(&part.unwrap_or_default(), MAX_PART));
        match [("Situation", &situation), ("Decision", &decision)].iter().find(|(_, part)| part.is_empty()) {
            Some((label, _)) => Err(format!("it has no `## {label}` with text below it; add one")),
            None => Ok(Self { name: name.to_owned(), situation, decision, reason }),
        }
    }

    pub fn markdown(&self) -> String {
        // A part is one line, which must not pass for a heading or a label.
        let [situation, decision, reason] = [&self.situation, &self.decision, &self.reason].map(|part| {
            if part.starts_with('#') || labelled(part).is_some() { format!("\\{part}") } else { part.clone() }
        });
        format!("## Situation\n{situation}\n\n## Decision\n{decision}\n\n## Reason\n{reason}\n")
    }

    /// As a line of the contract.
    pub fn rule(&self) -> String {
        format!("{}: {}", self.situation.trim_end_matches(['.', '。', '?', '？', ':', '：']), self.decision)
    }
}

/// The part that `line` opens, and the text after its label.
fn labelled(line: &str) -> Option<(usize, &str)> {
    let is_markup = |c: char| c.is_whitespace() || "#*_-".contains(c);
    let (label, rest) = line.split_once([':', '：']).unwrap_or((line, ""));
    let label = label.trim_matches(is_markup).to_lowercase();
    let part = LABELS.iter().position(|names| names.contains(&label.as_str()))?;
    Some((part, rest.trim_start_matches(['*', '_'])))
}

/// A file's name from the first words of `situation`.
pub fn name_for(situation: &str) -> String {
    let lower = situation.to_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let whole = words.join("-");
    let cut = text::head(&whole, MAX_NAME);
    let name = cut
        .rsplit_once('-')
        .filter(|_| cut.len() < whole.len() && cut.is_ascii())
        .map_or(cut, |(name, _)| name);
    if name.is_empty() { "precedent".to_owned() } else { name.trim_end_matches('-').to_owned() }
}

//! The YAML at the head of a note.

use std::ops::Range;

use serde_json::{Map, Value};
use talaria_protocol::text;

const MAX_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, PartialEq)]
pub struct Frontmatter {
    /// With both `---` lines and the last line ending.
    pub range: Range<usize>,
    /// The lines between them.
    pub yaml: Range<usize>,
    /// If it is broken, those that can be read by themselves.
    pub fields: Map<String, Value>,
    /// Why it is broken.
    pub flaw: Option<String>,
}

impl Frontmatter {
    /// As in Obsidian, it must be on the first line, and is plain text if it is never closed.
    pub(super) fn parse(text: &str, start: usize) -> Option<Self> {
        let mut lines = text[start..].split_inclusive('\n');
        let first = start + lines.next().filter(|line| line.trim_end() == "---")?.len();
        let mut yaml = first..first;
        let closing = loop {
            match lines.next()? {
                line if line.trim_end() == "---" => break line,
                line => yaml.end += line.len(),
            }
        };
        let (fields, flaw) = match &text[yaml.clone()] {
            source if source.len() > MAX_BYTES => {
                (Map::new(), Some(format!("its frontmatter is longer than {} KiB", MAX_BYTES >> 10)))
            }
            source => read(source).map_or_else(|flaw| (salvage(source), Some(flaw)), |fields| (fields, None)),
        };
        Some(Self { range: start..yaml.end + closing.len(), yaml, fields, flaw })
    }
}

fn read(yaml: &str) -> Result<Map<String, Value>, String> {
    let mut options = serde_saphyr::Options::default();
    (options.strict_booleans, options.leading_zero_numbers_as_strings) = (true, true);
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    match serde_saphyr::from_str_with_options(yaml, options) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) if yaml.contains('：') => Err("its frontmatter has a full-width colon; use `: `".to_owned()),
        Ok(_) => Err("its frontmatter must be lines such as `status: open`".to_owned()),
        Err(error) => {
            let line = error.location().map_or(1, |location| location.line()) + 1;
            let cause = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = text::preview(cause.split(" at line ").next().unwrap_or_default(), 200);
            Err(format!("its frontmatter is not valid YAML, near line {line}: {cause}"))
        }
    }
}

/// Reads each top-level entry by itself, so that one bad line does not cost a note its tags.
fn salvage(yaml: &str) -> Map<String, Value> {
    let lines: Vec<&str> = yaml.lines().collect();
    let entries = lines.chunk_by(|_, next| next.is_empty() || next.starts_with([' ', '\t', '-']));
    entries.take(200).filter_map(|lines| read(&lines.join("\n").replace('\t', "  ")).ok()).flatten().collect()
}

/// A value as text, or each item of a list. An empty one gives nothing.
pub fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) if text.trim().is_empty() => Vec::new(),
        Value::String(text) => vec![text.trim().to_owned()],
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Bool(_) | Value::Number(_) | Value::Object(_) => vec![value.to_string()],
    }
}

//! Reads the YAML at the head of a `SKILL.md`, as people really write it.
//!
//! Valid YAML means what it says. Otherwise the values that should have been quoted are, and it is
//! read again.

use serde_json::{Map, Value};
use talaria_protocol::text;

const MAX_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Frontmatter {
    pub fields: Map<String, Value>,
    /// Whether it is not valid YAML as it stands.
    pub mended: bool,
}

/// The frontmatter, which is empty if there is none, and the text after it.
pub fn parse(content: &str) -> Result<(Frontmatter, String), String> {
    let content = content.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut start = content.trim_start().lines().map(str::trim_end);
    if start.next().is_some_and(|line| line.starts_with("```")) && start.next() == Some("---") {
        return Err("it is inside Markdown's code fence; remove the first and last lines".to_owned());
    }
    let mut lines = content.trim_start().split_inclusive('\n');
    if lines.next().is_none_or(|line| line.trim_end() != "---") {
        return Ok((Frontmatter::default(), content.trim().to_owned()));
    }
    // In place of the first line, so that errors carry the file's own line numbers.
    let mut yaml = "\n".to_owned();
    loop {
        match lines.next() {
            None => return Err("the frontmatter is never closed; end it with a line of `---`".to_owned()),
            Some(line) if line.trim_end() == "---" => break,
            Some(line) => yaml.push_str(line),
        }
    }
    Ok((fields(&yaml)?, lines.collect::<String>().trim_start_matches('\n').trim_end().to_owned()))
}

/// Of YAML by itself.
pub fn fields(yaml: &str) -> Result<Frontmatter, String> {
    if yaml.len() > MAX_BYTES {
        return Err(format!("its YAML is longer than {} KiB; shorten it", MAX_BYTES >> 10));
    }
    match read(yaml) {
        Ok(fields) => Ok(Frontmatter { fields, mended: false }),
        Err(cause) => Ok(Frontmatter { fields: read(&mend(yaml)).map_err(|_| cause)?, mended: true }),
    }
}

fn read(yaml: &str) -> Result<Map<String, Value>, String> {
    let mut options = serde_saphyr::Options::default();
    // A skill may well be named `off`, `007` or `nan`.
    (options.strict_booleans, options.leading_zero_numbers_as_strings) = (true, true);
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    match serde_saphyr::from_str_with_options(yaml, options) {
        Ok(Value::Object(fields)) if fields.keys().any(|key| key.contains('：')) => {
            Err("a key has a full-width colon; use `: `".to_owned())
        }
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::Null) => Ok(Map::new()),
        Ok(_) => Err("its YAML must be lines such as `name: NAME`".to_owned()),
        Err(error) => {
            let line = error.location().map_or(1, |location| location.line());
            let cause = error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = cause.split(" at line ").next().unwrap_or_default();
            Err(format!("its YAML is not valid, near line {line}: {}", text::preview(cause, 200)))
        }
    }
}

/// Rewrites each top-level entry that cannot be read by itself.
fn mend(yaml: &str) -> String {
    let lines: Vec<&str> = yaml.lines().collect();
    let continues = |_: &&str, next: &&str| next.is_empty() || next.starts_with([' ', '\t', '-']);
    let mended = lines.chunk_by(continues).map(|lines| {
        let entry = lines.join("\n");
        let untabbed = entry.replace('\t', "  ");
        let readable = [&entry, &untabbed].into_iter().find(|entry| read(entry).is_ok()).cloned();
        readable.or_else(|| quote_whole(&entry)).unwrap_or_else(|| {
            let line = |line: &str| quote_whole(line).filter(|_| read(line.trim_start()).is_err());
            untabbed.lines().map(|old| line(old).unwrap_or_else(|| old.to_owned()) + "\n").collect()
        })
    });
    mended.map(|entry| entry + "\n").collect()
}

/// `key: "all the rest"`, unless the rest is an unfinished list or quotation, or starts on the next line.
fn quote_whole(entry: &str) -> Option<String> {
    let (key, value) = entry.split_once([':', '：'])?;
    let name = key.trim_start_matches([' ', '-']).trim_end();
    let is_key = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_key || value.lines().next()?.trim().is_empty() {
        return None;
    }
    let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
    let pairs = [('[', ']'), ('{', '}'), ('"', '"'), ('\'', '\'')];
    let is_open =
        |(open, close): &(char, char)| value.strip_prefix(*open).is_some_and(|rest| !rest.contains(*close));
    let quoted = ['"', '\''].iter().find_map(|mark| value.strip_prefix(*mark)?.strip_suffix(*mark));
    (!pairs.iter().any(is_open)).then(|| format!("{key}: {}", Value::from(quoted.unwrap_or(&value))))
}

impl Frontmatter {
    /// A field, wherever it is kept: the standard allows only a few at the top, and the rest in `metadata`.
    pub fn get(&self, key: &str) -> &Value {
        let metadata = self.fields.get("metadata").unwrap_or(&Value::Null);
        let top = self.fields.get(key).unwrap_or(&Value::Null);
        let places = [top, &metadata["talaria"][key], &metadata["hermes"][key], &metadata[key]];
        places.into_iter().find(|value| !value.is_null()).unwrap_or(&Value::Null)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let in_any_case = || self.fields.iter().find(|(own, _)| own.eq_ignore_ascii_case(key));
        scalar(self.fields.get(key).or_else(|| Some(in_any_case()?.1))?)
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        words(self.get(key))
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The items of a list, which may also be written as one text with commas or spaces.
pub fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().filter_map(scalar).collect(),
        Value::String(text) => {
            let words = text.split([',', '，', '、', ' ']).filter(|word| !word.is_empty());
            words.map(str::to_owned).collect()
        }
        other => Vec::from_iter(scalar(other)),
    }
}

//! The text of `config.yaml`, parsed, with the way back from any setting to its line.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use serde_saphyr::UserMessageFormatter;
use talaria_protocol::slips;
use yaml_edit::{YamlFile, YamlNode};

use super::key::Key;
use super::spellings::Respelt;
use super::{Config, braces, conform};
use crate::dotenv::Env;

pub struct File<'a> {
    path: &'a Path,
    text: &'a str,
    /// In the file's own spellings.
    pub raw: Value,
    pub settings: Respelt,
}

pub struct Read {
    pub config: Config,
    /// One for all in the file that has no effect, but for `of_hermes`.
    pub warnings: Vec<String>,
    pub of_hermes: Vec<(Key, String)>,
}

/// A setting whose value cannot be used.
#[derive(Debug)]
pub struct Invalid {
    place: String,
    pub key: Key,
    /// Names the key, and says what it must be.
    pub problem: String,
}

impl<'a> File<'a> {
    /// `text` is the content of the file at `path`.
    pub fn parse(path: &'a Path, text: &'a str) -> Result<Self> {
        if let Some((line, slip)) = slips::in_yaml(text) {
            bail!("{}:{line}: {slip}; mend it with `talaria config edit`", path.display());
        }
        let raw = braces::parse(text).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            let cause = match error.without_snippet() {
                serde_saphyr::Error::DuplicateMappingKey { key: Some(key), .. } => {
                    format!("`{key}` is there twice, so merge the two")
                }
                other => format!("not valid YAML: {}", other.render_with_formatter(&UserMessageFormatter)),
            };
            anyhow!("{}:{line}: {cause}; mend it with `talaria config edit`", path.display())
        })?;
        let raw = match raw {
            Value::Null => json!({}),
            Value::Object(_) => raw,
            _ => bail!(
                "{}:1: expected settings such as `model: NAME`, with a space after the colon",
                path.display()
            ),
        };
        let settings = Respelt::of_file(&raw, &|key| literal(text, key));
        Ok(Self { path, text, raw, settings })
    }

    pub fn config(&self, env: &Env) -> Result<Read, Invalid> {
        let (value, findings) = conform::conform(self.settings.value.clone(), env);
        let config = serde_path_to_error::deserialize(&value).map_err(|error| {
            let name = |segment: &Segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            };
            let around: Key = error.path().iter().map_while(name).collect();
            let key = conform::misfit(&value, &around).unwrap_or(around);
            self.invalid(&key, &conform::expectation(&key).unwrap_or_else(|| error.inner().to_string()))
        })?;

        let ignored = self.settings.ignored.iter().map(|(written, cause)| {
            format!("{}: `{}` has no effect: {cause}", self.place(written), written.join("."))
        });
        let problems = findings
            .problems
            .iter()
            .map(|(key, problem)| format!("{}: {problem}", self.place(&self.settings.origin(key))));
        let mut warnings: Vec<String> = ignored.chain(problems).collect();
        if !findings.unused.is_empty() {
            let keys: Vec<_> =
                findings.unused.iter().map(|key| self.settings.origin(key).join(".")).collect();
            warnings.push(format!(
                "{}: unknown keys have no effect: {}; `talaria config show` lists the known ones",
                self.path.display(),
                talaria_protocol::text::preview(&keys.join(", "), 1000)
            ));
        }
        let written = |key: Key| (key.clone(), self.settings.origin(&key).join("."));
        Ok(Read { config, warnings, of_hermes: findings.of_hermes.into_iter().map(written).collect() })
    }

    /// `cause` follows the key's name.
    pub fn invalid(&self, key: &[String], cause: &str) -> Invalid {
        let written = self.settings.origin(key);
        let problem = format!("`{}` {cause}", written.join("."));
        Invalid { place: self.place(&written), key: key.to_vec(), problem }
    }

    /// The file, and the line of a written key or of the nearest one above it.
    fn place(&self, written: &[String]) -> String {
        let text = braces::hide(self.text);
        let offset = trail(&text, written).last().map(|(offset, _)| *offset);
        match offset.and_then(|offset| text.get(..offset)) {
            Some(before) => format!("{}:{}", self.path.display(), before.matches('\n').count() + 1),
            None => self.path.display().to_string(),
        }
    }
}

/// The scalar at `key` in YAML `text`, exactly as it stands there.
pub fn literal(text: &str, key: &[String]) -> Option<String> {
    let trail = trail(&braces::hide(text), key);
    let (_, node) = trail.last().filter(|_| trail.len() == key.len())?;
    Some(node.as_scalar()?.as_string())
}

/// The offset and the value of each step of `key` that `text` has.
fn trail(text: &str, key: &[String]) -> Vec<(usize, YamlNode)> {
    let document = YamlFile::from_str(text).ok().and_then(|file| file.document());
    let root = document.and_then(|document| {
        document
            .as_mapping()
            .map(YamlNode::Mapping)
            .or_else(|| document.as_sequence().map(YamlNode::Sequence))
    });
    let step = |node: &mut Option<YamlNode>, name: &String| {
        let (marker, value) = match node.take()? {
            YamlNode::Mapping(fields) => {
                fields.iter().find(|(key, _)| key.as_scalar().is_some_and(|key| key.as_string() == *name))?
            }
            other => other.get_item(name.parse().ok()?).map(|item| (item.clone(), item))?,
        };
        *node = Some(value.clone());
        Some((marker.byte_range().start as usize, value))
    };
    key.iter().scan(root, step).collect()
}

impl fmt::Display for Invalid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}; mend it with `talaria config edit`", self.place, self.problem)
    }
}

impl std::error::Error for Invalid {}

//! The variables that Talaria reads: the home's `.env` over the process's own.
//!
//! The syntax is python-dotenv's, which Hermes' files are written in. The Rust dotenv crates
//! expand a bare `$` and refuse unquoted spaces, which would change such files' values.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use talaria_protocol::slips;

use crate::home::{Home, read_text};

#[derive(Clone, Default)]
pub struct Env(HashMap<String, String>);

struct Assignment<'a> {
    name: &'a str,
    value: String,
    /// Whether `${NAME}` in it is just text.
    literal: bool,
    /// Where the value stands, with its quotes.
    written: Range<usize>,
    line: Range<usize>,
}

impl Env {
    /// The variables, and a warning for each line that is left out.
    pub fn load(home: &Home) -> Result<(Self, Vec<String>)> {
        Ok(Self::of(&read_text(&home.env())?.unwrap_or_default(), &home.env()))
    }

    /// The same for `text`, the content of the file at `path`.
    pub fn of(text: &str, path: &Path) -> (Self, Vec<String>) {
        let (mut env, mut warnings) = (Self::default(), Vec::new());
        for assignment in parse(text) {
            match assignment {
                Ok(Assignment { name, value, literal, .. }) => {
                    let value = if literal { value } else { env.expand(&value).0 };
                    env.0.insert(name.to_owned(), value);
                }
                Err((at, problem)) => {
                    let line = text[..at].matches('\n').count() + 1;
                    warnings.push(format!("{}:{line}: {problem}, so the line is left out", path.display()));
                }
            }
        }
        (env, warnings)
    }

    /// Whether the file has the variable, and not only the process.
    pub fn is_own(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<String> {
        let own = || std::env::var(name).ok();
        self.0.get(name).cloned().or_else(own).filter(|value| !value.is_empty())
    }

    /// Whether `TALARIA_<switch>`, or else `HERMES_<switch>`, says yes.
    pub fn is_on(&self, switch: &str) -> bool {
        let value = ["TALARIA", "HERMES"].iter().find_map(|prefix| self.get(&format!("{prefix}_{switch}")));
        value.is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()))
    }

    /// Those of the file and of the process, the overridden ones too.
    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        let own = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        self.0.clone().into_iter().chain(own)
    }

    /// For this copy only.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    /// `text` with each `${NAME}` or `${NAME:-default}` filled in, and the names that have no value.
    pub fn expand(&self, text: &str) -> (String, Vec<String>) {
        let (mut expanded, mut missing, mut rest) = (String::new(), Vec::new(), text);
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inner, after)) = after.split_once('}')
        {
            let (name, default) =
                inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
            expanded.push_str(before);
            // As editors write it in the settings of MCP servers.
            let name = name.strip_prefix("env:").unwrap_or(name);
            match self.get(name).as_deref().or(default) {
                Some(value) => expanded.push_str(value),
                None => missing.push(name.to_owned()),
            }
            rest = after;
        }
        (expanded + rest, missing)
    }
}

/// Whether `name` is spelt like a variable and not like a config key.
pub fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// `text` with `name` set to `value`, or taken out, and all else as it was.
pub fn edit(text: &str, name: &str, value: Option<&str>) -> Result<String> {
    let mut edited = text.to_owned();
    let mut found = parse(text).into_iter().flatten().filter(|assignment| assignment.name == name).rev();
    let Some(value) = value else {
        found.for_each(|assignment| edited.replace_range(assignment.line, ""));
        return Ok(edited);
    };
    let plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@+,=".contains(c));
    let written = if plain {
        value.to_owned()
    } else {
        format!("'{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
    };
    match found.next() {
        Some(last) => edited.replace_range(last.written, &written),
        None => {
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let separator = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
            edited.push_str(&format!("{separator}{name}={written}{newline}"));
        }
    }
    let reads_back = parse(&edited).into_iter().flatten().rfind(|assignment| assignment.name == name);
    ensure!(
        reads_back
            .ok_or_else(|| anyhow!("an unclosed quote in .env would swallow the new line; close it first"))?
            .value
            == value,
        "the line for {name} in .env cannot be changed safely; edit it by hand"
    );
    Ok(edited)
}

/// Each variable's name, its value before any `${NAME}` is filled in, and the line that has the last word on it.
pub fn lines(text: &str) -> Vec<(&str, String, &str)> {
    let mut lines: Vec<(&str, String, &str)> = Vec::new();
    for Assignment { name, value, line, .. } in parse(text).into_iter().flatten() {
        lines.retain(|(earlier, ..)| *earlier != name);
        lines.push((name, value, &text[line]));
    }
    lines
}

/// `text` with `line`, one of another file's [`lines`], in the place of the one for `name`.
pub fn with_line(text: &str, name: &str, line: &str) -> Result<String> {
    let mut edited = edit(text, name, Some("-"))?;
    let own = parse(&edited).into_iter().flatten().rfind(|assignment| assignment.name == name);
    let place = own.map_or(edited.len()..edited.len(), |own| own.line);
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    edited.replace_range(place, &[line.trim_end(), newline].concat());
    Ok(edited)
}

/// Each assignment, or where a line is wrong and how.
fn parse(text: &str) -> Vec<Result<Assignment<'_>, (usize, &'static str)>> {
    let line_end = |from: usize| match text[from..].find(['\r', '\n']).map(|at| from + at) {
        Some(at) if text[at..].starts_with("\r\n") => at + 2,
        Some(at) => at + 1,
        None => text.len(),
    };
    let (mut parsed, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let mut end = line_end(start);
        let line = text[start..end].trim_matches(is_blank);
        if !line.is_empty() && !line.starts_with('#') {
            let assignment = assignment(text, start..end).map_err(|problem| (start, problem));
            parsed.push(assignment.map(|assignment| {
                end = line_end(assignment.written.end);
                Assignment { line: start..end, ..assignment }
            }));
        }
        start = end;
    }
    parsed
}

/// Also what cannot be seen in a key copied from a page, and the mark at the seam of two joined files.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}')
}

fn assignment(text: &str, line: Range<usize>) -> Result<Assignment<'_>, &'static str> {
    let whole = &text[line.clone()];
    let lack = if whole.contains('＝') { "its `＝` is full-width and not `=`" } else { "there is no `=`" };
    let (name, rest) = whole.split_once('=').ok_or(lack)?;
    let name = name.trim_matches(is_blank);
    let name = name
        .strip_prefix("export")
        .filter(|rest| rest.starts_with([' ', '\t']))
        .map_or(name, str::trim_start);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
        return Err("what stands before `=` is not a variable's name");
    }
    let from = line.end - rest.trim_start_matches(|c: char| is_blank(c) && c != '\r' && c != '\n').len();
    let Some(quote) = text[from..].chars().next().filter(|c| ['"', '\''].contains(c)) else {
        let comment = [" #", "\t#"].into_iter().filter_map(|mark| rest.find(mark)).min();
        let value = rest[..comment.unwrap_or(rest.len())].trim_matches(is_blank);
        if slips::is_in_curly_quotes(value) {
            return Err("its quotes are curly and not straight");
        }
        let from = if value.is_empty() { line.end - rest.len() } else { from };
        return Ok(Assignment {
            name,
            value: value.to_owned(),
            literal: false,
            written: from..from + value.len(),
            line,
        });
    };
    let mut value = String::new();
    let mut chars = text[from + 1..].char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            _ if c == quote => {
                let end = from + at + 2;
                let after = text[end..].split(['\r', '\n']).next().unwrap_or_default().trim_matches(is_blank);
                if !after.is_empty() && !after.starts_with('#') {
                    break;
                }
                return Ok(Assignment { name, value, literal: quote == '\'', written: from..end, line });
            }
            '\\' => match chars.next().map(|(_, escaped)| escaped) {
                Some('n') if quote == '"' => value.push('\n'),
                Some('t') if quote == '"' => value.push('\t'),
                Some(escaped) if escaped == quote || escaped == '\\' => value.push(escaped),
                other => value.extend(['\\'].into_iter().chain(other)),
            },
            _ => value.push(c),
        }
    }
    Err("its quotes do not enclose the whole value")
}

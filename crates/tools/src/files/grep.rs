//! Searches one file for a regular expression, in bounded memory whatever the length of its lines.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use serde::Serialize;
use serde_json::{Value, json};
use talaria_protocol::{ToolError, text};

use super::Result;

/// How much of one line is searched.
pub(super) const MAX_LINE: usize = 4_000_000;
/// Only context made of several overlong lines reaches this.
const MAX_BUFFER: usize = 24_000_000;

pub(super) fn compile(pattern: &str) -> Result<RegexMatcher> {
    let explain = |error: grep_regex::Error| {
        let cause = error.to_string();
        let cause = cause.rsplit_once("error: ").map_or(cause.as_str(), |(_, cause)| cause);
        let cure = if pattern.starts_with('*') {
            r#"to find files by name, set target="files""#
        } else if pattern.contains('\n') || pattern.contains("\\n") {
            "a match cannot span lines"
        } else {
            r"the syntax is ripgrep's; put \ before any of ()[]{}*+?|. that is meant literally"
        };
        ToolError::new(format!("`pattern` is not a usable regex: {}; {cure}", text::preview(cause, 200)))
    };
    RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(pattern)
        .map_err(explain)
}

#[derive(Serialize)]
pub(super) struct Match {
    path: String,
    line: u64,
    content: String,
    /// Where `content` starts, if the line was cut; `read_file` takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    context_cut: bool,
}

impl Match {
    /// The context gives way, from the outside in, until the match fits in `room`.
    pub fn into_json(mut self, path: &str, room: usize) -> Value {
        path.clone_into(&mut self.path);
        loop {
            let value = json!(self);
            match (self.before.len(), self.after.len()) {
                (0, 0) => return value,
                _ if value.to_string().len() <= room => return value,
                (before, after) if before > after => _ = self.before.remove(0),
                _ => _ = self.after.pop(),
            }
            self.context_cut = true;
        }
    }
}

/// What one file held.
#[derive(Default)]
pub(super) struct Found {
    pub count: usize,
    pub matches: Vec<Match>,
    pub binary: bool,
    /// A line was longer than [`MAX_LINE`].
    pub overlong: bool,
}

pub(super) struct Grep<'a> {
    searcher: Searcher,
    style: Style<'a>,
}

#[derive(Clone, Copy)]
struct Style<'a> {
    regex: &'a RegexMatcher,
    context: usize,
    /// Bytes shown of a line.
    width: usize,
}

impl<'a> Grep<'a> {
    pub fn new(regex: &'a RegexMatcher, context: usize, width: usize) -> Self {
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .bom_sniffing(false)
            .heap_limit(Some(MAX_BUFFER))
            .before_context(context)
            .after_context(context)
            .build();
        Self { searcher, style: Style { regex, context, width } }
    }

    /// Counts the matching lines, and keeps those whose index among them is in `wanted`.
    pub fn search(&mut self, file: impl BufRead, wanted: Range<usize>) -> io::Result<Found> {
        let mut file = ShortLines { file, length: 0, cut: false };
        let mut sink =
            Collector { style: self.style, wanted, recent: VecDeque::new(), found: Found::default() };
        self.searcher.search_reader(self.style.regex, &mut file, &mut sink)?;
        Ok(Found { overlong: file.cut, ..sink.found })
    }
}

struct Collector<'a> {
    style: Style<'a>,
    wanted: Range<usize>,
    /// The last `context` lines. The searcher reports all those above a match, so they are its context.
    recent: VecDeque<String>,
    found: Found,
}

impl Collector<'_> {
    fn line(&mut self, number: u64, line: &[u8], matched: bool) -> io::Result<bool> {
        let Style { regex, context, width } = self.style;
        let index = self.found.count;
        self.found.count += usize::from(matched);
        if self.wanted.is_empty() || index + context < self.wanted.start || index > self.wanted.end + context
        {
            return Ok(true);
        }
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        let long = line.len() > width;
        let hit = if matched && long { regex.find(line).map_err(io::Error::other)? } else { None };
        let (start, content) = excerpt(line, hit.map_or(0, |hit| hit.start()), width);

        let open =
            self.found.matches.iter_mut().rev().take_while(|above| number - above.line <= context as u64);
        open.for_each(|above| above.after.push(content.clone()));
        if matched && self.wanted.contains(&index) {
            self.found.matches.push(Match {
                path: String::new(),
                line: number,
                content: content.clone(),
                column: long.then_some(start + 1),
                before: self.recent.iter().cloned().collect(),
                after: Vec::new(),
                context_cut: false,
            });
        }
        self.recent.push_back(content);
        if self.recent.len() > context {
            self.recent.pop_front();
        }
        Ok(true)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.line(line.line_number().unwrap_or_default(), line.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.line(line.line_number().unwrap_or_default(), line.bytes(), false)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.found.binary = true;
        Ok(false)
    }
}

/// About `width` bytes of `line` around the byte `at`, with `…` for what is cut, and where they start.
fn excerpt(line: &[u8], at: usize, width: usize) -> (usize, String) {
    let starts_character = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
    let start = at.saturating_sub(width / 3).min(line.len().saturating_sub(width));
    let start = (start..start + 4).find(|at| *at == 0 || starts_character(at)).unwrap_or(start);
    let end = (start + width).min(line.len());
    let end = (start..=end).rev().take(4).find(starts_character).unwrap_or(end);
    let dots = |cut| if cut { "…" } else { "" };
    (
        start,
        format!(
            "{}{}{}",
            dots(start > 0),
            String::from_utf8_lossy(&line[start..end]),
            dots(end < line.len())
        ),
    )
}

/// Drops what lies past [`MAX_LINE`] in each line, so that the lines after it are still searched.
struct ShortLines<R> {
    file: R,
    /// Of the current line, so far.
    length: usize,
    cut: bool,
}

impl<R: BufRead> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.length == MAX_LINE && !buffer.is_empty() {
            self.cut |= self.file.skip_until(b'\n')? > 1;
            self.length = 0;
            buffer[0] = b'\n';
            return Ok(1);
        }
        let room = buffer.len().min(MAX_LINE - self.length);
        let count = self.file.read(&mut buffer[..room])?;
        self.length =
            memchr::memrchr(b'\n', &buffer[..count]).map_or(self.length + count, |end| count - end - 1);
        Ok(count)
    }
}

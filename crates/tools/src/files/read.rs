//! `read_file`: one page of numbered lines.
//!
//! The file is streamed, so memory depends on the page and not on the file or its longest line.
//! Following the hints reaches every byte.

use std::io::{self, BufRead, Cursor, Read as _};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use talaria_protocol::{Effect, Output, ToolError, text};

use super::document::{SNIFF, is_binary};
use super::{Job, Result, Site};
use crate::fit;

/// Kept for a result's other keys and its hint.
const ENVELOPE: usize = 400;
/// Kept for a line's number and the mark of a cut.
const LINE_EXTRAS: usize = 120;

/// Read a text file or PDF as NUMBER|LINE rows, a page at a time, or see an image.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    /// First line
    #[serde(default = "first_line")]
    offset: u64,
    /// Most lines
    #[serde(default = "page_lines")]
    limit: usize,
    /// Byte at which to resume a cut line
    column: Option<u64>,
}

fn first_line() -> u64 {
    1
}

fn page_lines() -> usize {
    500
}

pub(super) struct Read {
    path: PathBuf,
    offset: u64,
    limit: usize,
    column: Option<u64>,
}

#[derive(Default)]
struct Page {
    content: String,
    lines: u64,
    total_lines: u64,
    cut: bool,
    lossy: bool,
}

impl Job for Read {
    type Arguments = Arguments;

    fn new(arguments: Arguments, site: &Site) -> Result<Self> {
        Ok(Self {
            path: site.resolve(&arguments.path)?,
            offset: arguments.offset.max(1),
            limit: arguments.limit.min(site.settings.max_lines).max(1),
            column: arguments.column,
        })
    }

    fn effects(&self) -> Vec<Effect> {
        vec![Effect::Read { path: self.path.clone() }]
    }

    fn summary(&self, site: &Site) -> String {
        site.show(&self.path)
    }

    fn run(&self, site: &Site) -> Result<Output> {
        let size = site.file_size(&self.path)?;
        let failed = |error| site.failed("read", &self.path, error);
        let mut file = site.open_text(&self.path).map_err(failed)?;
        let mut start = Vec::new();
        file.by_ref().take(SNIFF as u64).read_to_end(&mut start).map_err(failed)?;

        if let Some(media_type) = talaria_protocol::image_type(&start) {
            return super::picture::show(site, &self.path, media_type);
        }
        let image = is_image(&start);
        let is_pdf = start.starts_with(b"%PDF-");
        let pdfs = site.settings.pdfs.as_ref().filter(|_| is_pdf);
        let binary = pdfs.is_none() && (image || is_pdf || is_binary(&start));
        let page = match pdfs {
            Some(pdfs) => self.page(&mut pdfs.text(&self.path, site)?.as_bytes(), site).map_err(failed)?,
            None if binary => Page::default(),
            None => self.page(&mut Cursor::new(start).chain(file), site).map_err(failed)?,
        };
        if !binary && self.offset > page.total_lines.max(1) {
            let (path, last) = (site.show(&self.path), page.total_lines);
            return Err(ToolError::new(format!(
                "offset {} is past the end: {path} has {last} lines",
                self.offset
            )));
        }

        let next = self.offset + page.lines;
        let more = next <= page.total_lines;
        let hints = [
            binary.then(|| "Not text, so not shown; inspect or convert it with a command.".to_owned()),
            page.lossy.then(|| "Not valid UTF-8: other bytes are shown as \u{fffd}.".to_owned()),
            more.then(|| format!("Continue with offset={next}.")),
        ];
        let mut content = json!({
            "content": page.content,
            "total_lines": page.total_lines,
            "file_size": size,
            "truncated": more || page.cut,
            "is_binary": binary,
            "is_image": image,
        });
        let hints: Vec<String> = hints.into_iter().flatten().collect();
        if !hints.is_empty() {
            content["hint"] = hints.join(" ").into();
        }
        let detail = match page.lines {
            _ if binary => format!("{}, {}", if image { "image" } else { "binary" }, text::size(size)),
            0 => "empty".to_owned(),
            _ => format!("lines {}-{} of {}", self.offset, next - 1, page.total_lines),
        };
        let outside = pdfs.map(|_| format!("the PDF {}", site.show(&self.path)));
        Ok(Output { content, detail, outside, ..Output::default() })
    }
}

impl Read {
    fn page(&self, file: &mut impl BufRead, site: &Site) -> io::Result<Page> {
        let mut page = Page { total_lines: skip_lines(file, self.offset - 1)?, ..Page::default() };
        let mut room = site.limit.saturating_sub(ENVELOPE).min(site.settings.max_chars).max(2 * LINE_EXTRAS);
        while page.lines < self.limit as u64 {
            let first = page.lines == 0;
            // A line that was asked for by column may fill the page.
            let (skip, max_chars) = match self.column {
                Some(column) if first => (column.saturating_sub(1), usize::MAX),
                _ => (0, site.settings.max_line_length.max(1)),
            };
            let keep = max_chars.saturating_mul(4).min(room) + 8;
            let Some((bytes, length)) = next_line(file, skip, keep)? else { break };
            page.total_lines += 1;
            let number = page.total_lines;
            if skip > length {
                return Err(io::Error::other(format!(
                    "line {number} has only {length} bytes; lower `column`"
                )));
            }
            // A column inside a character moves on to the next one.
            let inside = bytes.iter().take(3).take_while(|byte| skip > 0 && **byte & 0xc0 == 0x80).count();
            let shown =
                decode(&bytes[inside..], max_chars, if first { room - LINE_EXTRAS } else { usize::MAX });
            let end = skip + (inside + shown.bytes) as u64;

            let mut row = format!("{}{number}|{}", if first { "" } else { "\n" }, shown.text);
            if end < length {
                row += &format!("…[{} more bytes: offset={number} column={}]", length - end, end + 1);
            }
            let Some(left) = room.checked_sub(row.chars().map(fit::cost).sum()) else { break };
            room = left;
            page.content += &row;
            page.lines += 1;
            page.cut |= end < length;
            page.lossy |= shown.lossy;
        }
        page.total_lines += skip_lines(file, u64::MAX)?;
        Ok(page)
    }
}

#[derive(Default)]
struct Shown {
    text: String,
    /// How much of the input `text` stands for.
    bytes: usize,
    lossy: bool,
}

/// The start of `bytes` as text of at most `max_chars` that takes at most `room` in JSON.
fn decode(bytes: &[u8], max_chars: usize, mut room: usize) -> Shown {
    let chars = bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = chunk.invalid().len();
        let valid = chunk.valid().chars().map(|c| (c, c.len_utf8(), false));
        valid.chain((invalid > 0).then_some((char::REPLACEMENT_CHARACTER, invalid, true)))
    });
    let mut shown = Shown::default();
    for (c, length, lossy) in chars.take(max_chars) {
        let Some(left) = room.checked_sub(fit::cost(c)) else { break };
        room = left;
        shown.text.push(c);
        shown.bytes += length;
        shown.lossy |= lossy;
    }
    shown
}

/// Consumes a line. Gives up to `keep` of its bytes after the first `skip`, and its length without its end.
fn next_line(file: &mut impl BufRead, skip: u64, keep: usize) -> io::Result<Option<(Vec<u8>, u64)>> {
    let (mut kept, mut length, mut last) = (Vec::new(), 0, None);
    loop {
        let buffer = file.fill_buf()?;
        if buffer.is_empty() {
            return Ok((length > 0).then_some((kept, length)));
        }
        let end = memchr::memchr(b'\n', buffer);
        let part = &buffer[..end.unwrap_or(buffer.len())];
        let wanted = &part[skip.saturating_sub(length).min(part.len() as u64) as usize..];
        kept.extend_from_slice(&wanted[..wanted.len().min(keep - kept.len())]);
        length += part.len() as u64;
        last = part.last().copied().or(last);
        let used = part.len() + usize::from(end.is_some());
        file.consume(used);
        if end.is_some() {
            length -= u64::from(last == Some(b'\r'));
            kept.truncate(length.saturating_sub(skip).min(keep as u64) as usize);
            return Ok(Some((kept, length)));
        }
    }
}

/// Consumes up to `wanted` lines, and says how many there were.
fn skip_lines(file: &mut impl BufRead, wanted: u64) -> io::Result<u64> {
    let (mut skipped, mut unfinished) = (0, false);
    while skipped < wanted {
        let buffer = file.fill_buf()?;
        let Some(&last) = buffer.last() else { return Ok(skipped + u64::from(unfinished)) };
        let here = (memchr::memchr_iter(b'\n', buffer).count() as u64).min(wanted - skipped);
        skipped += here;
        unfinished = last != b'\n';
        let end = (skipped == wanted).then(|| memchr::memchr_iter(b'\n', buffer).nth(here as usize - 1));
        let used = end.flatten().map_or(buffer.len(), |end| end + 1);
        file.consume(used);
    }
    Ok(skipped)
}

fn is_image(start: &[u8]) -> bool {
    let has = |at: usize, magic: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let certain: [&[u8]; 7] =
        [b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*", b"\0\0\x01\0"];
    certain.iter().any(|magic| has(0, magic))
        || (is_binary(start)
            && (has(0, b"BM") || has(8, b"WEBP") || has(4, b"ftypavif") || has(4, b"ftypheic")))
}

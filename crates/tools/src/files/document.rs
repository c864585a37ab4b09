//! A file held for editing.
//!
//! Edits are made against [`Document::text`], which has no BOM and only `\n` line ends, as the
//! model saw it. Every byte outside an edit is written back as it was, whatever its encoding.

use std::hash::Hash;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};
use talaria_protocol::ToolError;
use talaria_protocol::files::Files;

use super::{Result, Site};

pub(super) const MAX_BYTES: usize = 10_000_000;
const MAX_LINES: usize = 500_000;
/// How much of a file's start decides whether it is text.
pub(super) const SNIFF: usize = 8192;
/// After this, a comparison settles for a correct answer that is not the shortest.
pub(super) const DIFF_TIME: Duration = Duration::from_millis(300);

pub(super) struct Document {
    pub text: Vec<u8>,
    /// The positions in `text` of each `\n` that follows a CR in the file.
    crlf: Vec<usize>,
    line_ends: usize,
    mark: Mark,
}

/// Puts `with` in place of a range of [`Document::text`].
pub(super) struct Edit {
    pub range: Range<usize>,
    pub with: Vec<u8>,
}

/// What a file's byte order mark says.
#[derive(Clone, Copy)]
enum Mark {
    None,
    Utf8,
    Utf16Le,
    Utf16Be,
}

pub(super) fn is_binary(text: &[u8]) -> bool {
    text[..text.len().min(SNIFF)].contains(&0)
}

/// A regular file's first `max_bytes`.
pub(super) fn read_start(site: &Site, path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = site.files.open(path).and_then(|file| file.take(max_bytes as u64).read_to_end(&mut bytes));
    read.map_err(|error| site.failed("read", path, error))?;
    Ok(bytes)
}

/// Refuses a size that edits do not handle. The reason completes "cannot edit FILE: …".
pub(super) fn check_size(bytes: usize) -> std::result::Result<(), String> {
    match bytes {
        0..=MAX_BYTES => Ok(()),
        _ => Err(format!("edits are limited to files of {} MB; use a command", MAX_BYTES / 1_000_000)),
    }
}

pub(super) fn refusal(site: &Site, path: &Path, why: String) -> ToolError {
    ToolError::new(format!("cannot edit {}: {why}", site.show(path)))
}

impl Document {
    pub fn parse(bytes: &[u8]) -> std::result::Result<Self, String> {
        check_size(bytes.len())?;
        let utf16 = |encoding: &'static encoding_rs::Encoding, rest| {
            let text = encoding.decode_without_bom_handling_and_without_replacement(rest);
            text.map(|text| text.into_owned().into_bytes()).ok_or("it is damaged UTF-16; use a command")
        };
        let (mark, body) = match bytes {
            [0xef, 0xbb, 0xbf, rest @ ..] => (Mark::Utf8, rest.to_vec()),
            [0xff, 0xfe, rest @ ..] => (Mark::Utf16Le, utf16(encoding_rs::UTF_16LE, rest)?),
            [0xfe, 0xff, rest @ ..] => (Mark::Utf16Be, utf16(encoding_rs::UTF_16BE, rest)?),
            _ => (Mark::None, bytes.to_vec()),
        };
        if is_binary(&body) {
            return Err("it is binary; use a command".to_owned());
        }
        let line_ends = memchr::memchr_iter(b'\n', &body).count();
        if line_ends > MAX_LINES {
            return Err(format!("edits are limited to files of {MAX_LINES} lines; use a command"));
        }
        let (mut text, mut crlf, mut from) = (Vec::with_capacity(body.len()), Vec::new(), 0);
        for cr in memchr::memmem::find_iter(&body, b"\r\n") {
            text.extend_from_slice(&body[from..cr]);
            crlf.push(text.len());
            from = cr + 1;
        }
        text.extend_from_slice(&body[from..]);
        Ok(Self { text, crlf, line_ends, mark })
    }

    pub fn is_utf8(&self) -> bool {
        str::from_utf8(&self.text).is_ok()
    }

    /// The file's bytes after `edits`, which are in order and do not overlap.
    pub fn apply(&self, edits: &[Edit]) -> std::result::Result<Vec<u8>, String> {
        if !self.is_utf8() && edits.iter().any(|edit| adds_non_ascii(edit, &self.text)) {
            return Err(
                "it is not UTF-8, so only ASCII can be put in it; convert it first, as with iconv".into()
            );
        }
        let bytes = self.splice(edits);
        check_size(bytes.len()).map(|()| bytes)
    }

    /// `content` with this file's BOM and line ends.
    pub fn overwrite(&self, content: &str) -> Vec<u8> {
        let content = match self.mark {
            Mark::None => content,
            Mark::Utf8 | Mark::Utf16Le | Mark::Utf16Be => content.strip_prefix('\u{feff}').unwrap_or(content),
        };
        // A file with no line end has no style to keep.
        let with = if self.line_ends == 0 { content.to_owned() } else { content.replace("\r\n", "\n") };
        self.splice(&[Edit { range: 0..self.text.len(), with: with.into_bytes() }])
    }

    fn splice(&self, edits: &[Edit]) -> Vec<u8> {
        let mixed = !self.crlf.is_empty() && self.crlf.len() < self.line_ends;
        let deadline = Instant::now() + DIFF_TIME;
        let (mut body, mut from) = (Vec::with_capacity(self.text.len()), 0);
        let mut put = |range: Range<usize>, with: &[u8]| {
            self.copy(from..range.start, &mut body);
            self.insert(range.start, range.end, with, &mut body);
            from = range.end;
        };
        for Edit { range, with } in edits {
            if !mixed || !with.contains(&b'\n') {
                put(range.clone(), with);
                continue;
            }
            // Lines that an edit only repeats must keep their own ends.
            let (old, new) = (lines(&self.text[range.clone()]), lines(with));
            let mut at = range.start;
            for (tag, old_lines, new_lines) in compare(&old, &new, deadline).iter().map(DiffOp::as_tag_tuple)
            {
                let end = at + old[old_lines].iter().map(|line| line.len()).sum::<usize>();
                if tag != DiffTag::Equal {
                    put(at..end, &new[new_lines].concat());
                }
                at = end;
            }
        }
        self.copy(from..self.text.len(), &mut body);

        let utf16 = |order: fn(u16) -> [u8; 2]| {
            [0xfeff]
                .into_iter()
                .chain(String::from_utf8_lossy(&body).encode_utf16())
                .flat_map(order)
                .collect()
        };
        match self.mark {
            Mark::None => body,
            Mark::Utf8 => ["\u{feff}".as_bytes(), &body].concat(),
            Mark::Utf16Le => utf16(u16::to_le_bytes),
            Mark::Utf16Be => utf16(u16::to_be_bytes),
        }
    }

    fn copy(&self, range: Range<usize>, body: &mut Vec<u8>) {
        let mut from = range.start;
        let first = self.crlf.partition_point(|&at| at < range.start);
        for &at in self.crlf[first..].iter().take_while(|&&at| at < range.end) {
            body.extend_from_slice(&self.text[from..at]);
            body.push(b'\r');
            from = at;
        }
        body.extend_from_slice(&self.text[from..range.end]);
    }

    /// Each new line ends as the one that it replaces did, and further lines as their neighbour does.
    fn insert(&self, start: usize, end: usize, with: &[u8], body: &mut Vec<u8>) {
        if self.crlf.is_empty() || !with.contains(&b'\n') {
            return body.extend_from_slice(with);
        }
        let mut replaced = memchr::memchr_iter(b'\n', &self.text[start..end]).map(|at| start + at);
        let mut model = memchr::memchr(b'\n', &self.text[start..])
            .map(|at| start + at)
            .or_else(|| memchr::memrchr(b'\n', &self.text));
        for line in lines(with) {
            let Some(line) = line.strip_suffix(b"\n") else { return body.extend_from_slice(line) };
            model = replaced.next().or(model);
            let crlf = model.is_some_and(|at| self.crlf.binary_search(&at).is_ok());
            body.extend_from_slice(line);
            body.extend_from_slice(if crlf { b"\r\n" } else { b"\n" });
        }
    }
}

/// Whether the edit brings bytes beyond ASCII, other than in lines that it repeats.
fn adds_non_ascii(edit: &Edit, text: &[u8]) -> bool {
    let replaced = &text[edit.range.clone()];
    edit.with
        .split(|&byte| byte == b'\n')
        .any(|line| !line.is_ascii() && memchr::memmem::find(replaced, line).is_none())
}

/// Lines, each with its end.
pub(super) fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

pub(super) fn compare<T: Hash + Ord>(old: &[T], new: &[T], deadline: Instant) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

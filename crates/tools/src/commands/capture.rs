//! Keeps a command's output in bounded memory.
//!
//! The head and the true tail stay in memory. Output that outgrows them also goes to a file, up to
//! [`MAX_SAVED`]. Escape sequences are removed on the way in, so no reader ever meets one.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;

use anstream::adapter::StripBytes;
use serde_json::{Map, Value};
use talaria_protocol::{ToolCx, text};

use crate::fit;

const MAX_SAVED: u64 = 100_000_000;
const ESCAPE: u8 = 0x1b;

pub struct Capture {
    /// How much of each end is held.
    keep: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    bytes: u64,
    newlines: u64,
    /// Present from an escape to the end of its line. So an unfinished sequence cannot swallow the
    /// rest, and plain text is only copied.
    strip: Option<StripBytes>,
    spill_dir: PathBuf,
    spill: Option<io::Result<Spill>>,
}

struct Spill {
    file: File,
    path: PathBuf,
    bytes: u64,
}

impl Capture {
    pub fn new(cx: &ToolCx) -> Self {
        let (keep, spill_dir) = (cx.output_limit.max(4096), cx.spill_dir.clone());
        Self {
            keep,
            head: Vec::new(),
            tail: Vec::new(),
            bytes: 0,
            newlines: 0,
            strip: None,
            spill_dir,
            spill: None,
        }
    }

    /// Takes more output, and returns it as it was kept.
    pub fn push(&mut self, raw: Vec<u8>) -> Vec<u8> {
        let bytes = self.clean(raw);
        if self.bytes + bytes.len() as u64 > self.keep as u64 {
            self.start_spill();
        }
        if let Some(Ok(spill)) = &mut self.spill
            && let Err(error) = spill.append(&bytes)
        {
            self.spill = Some(Err(error));
        }
        self.bytes += bytes.len() as u64;
        self.newlines += memchr::memchr_iter(b'\n', &bytes).count() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(self.keep - self.head.len())]);
        self.tail.extend_from_slice(&bytes);
        if self.tail.len() > self.keep.saturating_mul(2) {
            self.tail.drain(..self.tail.len() - self.keep);
        }
        bytes
    }

    fn clean(&mut self, raw: Vec<u8>) -> Vec<u8> {
        if self.strip.is_none() && memchr::memchr(ESCAPE, &raw).is_none() {
            return raw;
        }
        let mut clean = Vec::with_capacity(raw.len());
        let mut rest = raw.as_slice();
        while !rest.is_empty() {
            let end = memchr::memchr(if self.strip.is_some() { b'\n' } else { ESCAPE }, rest);
            let (part, after) = rest.split_at(end.unwrap_or(rest.len()));
            match &mut self.strip {
                // After a broken character, the library lets an escape through.
                Some(strip) => clean.extend(strip.strip_next(part).flatten().filter(|byte| **byte != ESCAPE)),
                None => clean.extend_from_slice(part),
            }
            if end.is_some() {
                self.strip = self.strip.take().xor(Some(StripBytes::new()));
            }
            rest = after;
        }
        clean
    }

    /// Until this is first called, `head` holds everything.
    fn start_spill(&mut self) {
        self.spill.get_or_insert_with(|| {
            let (file, path) = crate::spill::create(&self.spill_dir, "output-")?;
            let mut spill = Spill { file, path, bytes: 0 };
            spill.append(&self.head)?;
            Ok(spill)
        });
    }

    pub fn lines(&self) -> u64 {
        self.newlines + u64::from(self.tail.last().is_some_and(|last| *last != b'\n'))
    }

    /// The last `count` lines, or as much of them as `room` bytes of JSON can hold.
    pub fn last_lines(&self, count: usize, room: usize) -> String {
        let tail = self.tail.strip_suffix(b"\n").unwrap_or(&self.tail);
        let start =
            memchr::memrchr_iter(b'\n', tail).nth(count.saturating_sub(1)).map_or(0, |newline| newline + 1);
        let start = start.max(tail.len().saturating_sub(room.saturating_add(4)));
        fit_tail(&decode_tail(&tail[start..], start > 0), room).to_owned()
    }

    /// A few lines for a person.
    pub fn detail(&self) -> String {
        let lines = self.last_lines(5, 1000);
        let shown = lines.lines().map(|line| line.trim_end().rsplit('\r').next().unwrap_or_default());
        shown
            .collect::<Vec<_>>()
            .join("\n")
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
    }

    /// Adds `output` to a result: whole if the result then fits in `limit`, else its head and tail.
    pub fn add_to(&mut self, result: &mut Map<String, Value>, limit: usize) {
        result.insert("output".to_owned(), "".into());
        if self.bytes <= self.keep as u64 {
            let whole = String::from_utf8_lossy(&self.head);
            let whole = whole.trim_end_matches('\n');
            if fit::head(whole, room(result, limit)).len() == whole.len() {
                result.insert("output".to_owned(), whole.into());
                return;
            }
        }
        self.start_spill();
        result.insert("truncated".to_owned(), true.into());
        self.name_file(result);
        let saved = match &self.spill {
            Some(Ok(spill)) if spill.bytes < self.bytes => {
                format!("the first {} are in output_file", text::size(spill.bytes))
            }
            Some(Err(error)) => format!("the rest could not be saved: {error}"),
            _ => "use read_file or search_files on output_file".to_owned(),
        };
        let gap = format!("\n[… cut from {} lines, {}; {saved} …]\n", self.lines(), text::size(self.bytes));
        result.insert("output".to_owned(), gap.as_str().into());
        let room = room(result, limit);
        // Errors and summaries come last, so the tail gets more.
        let (head, tail) =
            (String::from_utf8_lossy(&self.head), self.last_lines(usize::MAX, room - room * 2 / 5));
        let head = fit::head(&head, room * 2 / 5);
        let head =
            head.rsplit_once('\n').filter(|(_, part)| part.len() < 200).map_or(head, |(lines, _)| lines);
        let tail =
            tail.split_once('\n').filter(|(part, _)| part.len() < 200).map_or(&*tail, |(_, lines)| lines);
        result.insert("output".to_owned(), format!("{head}{gap}{tail}").into());
    }

    pub fn name_file(&self, result: &mut Map<String, Value>) {
        if let Some(Ok(spill)) = &self.spill {
            result.insert("output_file".to_owned(), spill.path.to_string_lossy().into());
        }
    }

    /// The output so far, from its start and up to the cap.
    pub fn reader(&self) -> io::Result<Box<dyn BufRead + Send>> {
        match &self.spill {
            None => Ok(Box::new(io::Cursor::new(self.head.clone()))),
            Some(Ok(spill)) => Ok(Box::new(BufReader::new(File::open(&spill.path)?.take(spill.bytes)))),
            Some(Err(error)) => Err(io::Error::other(format!("it could not be saved: {error}"))),
        }
    }
}

impl Spill {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = (bytes.len() as u64).min(MAX_SAVED - self.bytes);
        self.bytes += length;
        self.file.write_all(&bytes[..length as usize])
    }
}

/// How many more bytes of JSON the result can take.
pub fn room(result: &Map<String, Value>, limit: usize) -> usize {
    limit.saturating_sub(Value::Object(result.clone()).to_string().len())
}

/// The longest end of `text` that takes at most `room` bytes in a JSON string.
fn fit_tail(text: &str, room: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().rfind(|&(_, c)| {
        used += fit::cost(c);
        used > room
    });
    over.map_or(text, |(at, c)| &text[at + c.len_utf8()..])
}

/// Decodes bytes that, if `cut`, may begin in the middle of a character.
fn decode_tail(bytes: &[u8], cut: bool) -> std::borrow::Cow<'_, str> {
    let stray = bytes.iter().take(3).take_while(|byte| cut && **byte & 0xc0 == 0x80).count();
    String::from_utf8_lossy(&bytes[stray..])
}

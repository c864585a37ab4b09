//! Reads a file of prompts, a line at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;
use talaria_protocol::{MAX_INPUT_BYTES, text};

/// JSON may spell one byte of a prompt with six.
const MAX_LINE_BYTES: u64 = 6 * MAX_INPUT_BYTES as u64;

pub struct Prompt {
    pub text: String,
    pub cwd: Option<PathBuf>,
    pub names_an_image: bool,
}

/// A line that is not blank: its number, from 1, and its prompt or what is wrong with it.
pub type Line = (usize, Result<Prompt, String>);

pub struct Dataset {
    path: PathBuf,
    reader: Box<dyn BufRead>,
    number: usize,
}

impl Dataset {
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}; give a JSONL file with --dataset-file", path.display());
        let is_file = path.metadata().with_context(unreadable)?.is_file();
        ensure!(
            is_file,
            "{} is not a plain file, which could be read again; save the prompts as one",
            path.display()
        );
        let file = File::open(path).with_context(unreadable)?;
        let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut start = Vec::new();
        decoded.by_ref().take(100).read_to_end(&mut start).with_context(unreadable)?;
        ensure!(
            !start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"[{"),
            "{} is one JSON array; put each prompt on a line of its own, as `jq -c '.[]'` does",
            path.display()
        );
        Ok(Self {
            path: path.to_owned(),
            reader: Box::new(BufReader::new(Cursor::new(start).chain(decoded))),
            number: 0,
        })
    }

    fn read(&mut self) -> std::io::Result<Option<Line>> {
        loop {
            let mut line = Vec::new();
            let length = self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            self.number += 1;
            if length == 0 {
                return Ok(None);
            }
            if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
                return Ok(Some((
                    self.number,
                    Err(format!("it is longer than {}", text::size(MAX_LINE_BYTES))),
                )));
            }
            // Files that were joined have a byte order mark at each seam.
            match str::from_utf8(&line).map(|line| line.trim_start_matches('\u{feff}').trim()) {
                Ok("") => {}
                Ok(line) => return Ok(Some((self.number, parse(line)))),
                Err(_) => {
                    return Ok(Some((
                        self.number,
                        Err("it is not UTF-8; convert the file, as with iconv".to_owned()),
                    )));
                }
            }
        }
    }
}

impl Iterator for Dataset {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().with_context(|| format!("cannot read {}", self.path.display())).transpose()
    }
}

fn parse(line: &str) -> Result<Prompt, String> {
    let entry: Value = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        format!(
            "it is not JSON ({cause}, at column {}); write {{\"prompt\": \"…\"}} on one line",
            error.column()
        )
    })?;
    let text = entry["prompt"].as_str().ok_or("it has no \"prompt\" that is text")?;
    if text.trim().is_empty() {
        return Err("its prompt is empty".to_owned());
    }
    if text.len() > MAX_INPUT_BYTES {
        return Err(format!("its prompt is longer than {}", text::size(MAX_INPUT_BYTES as u64)));
    }
    let cwd = match &entry["cwd"] {
        Value::Null => None,
        Value::String(folder) => Some(PathBuf::from(folder)),
        _ => return Err("its \"cwd\" is not text".to_owned()),
    };
    let names_an_image = !(entry["image"].is_null() && entry["docker_image"].is_null());
    Ok(Prompt { text: text.to_owned(), cwd, names_an_image })
}

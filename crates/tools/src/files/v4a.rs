//! Reads V4A patches and places their hunks.
//!
//! Slips of form are forgiven: CRLF, a code fence, missing markers or prefixes, unified-diff hunk
//! headers. Doubt about where a hunk belongs is an error.

use talaria_protocol::{CancellationToken, text};

use super::document::Edit;
use super::hunk::{self, Fuzz, Lines, Row};

const HEADERS: &str = "`*** Update File: PATH`, `*** Add File: PATH` or `*** Delete File: PATH`";

/// What a patch does to one file, whose path is a `P`.
pub(super) enum Operation<P> {
    Add { path: P, content: String },
    Delete { path: P },
    Update { path: P, hunks: Vec<Hunk> },
    Move { path: P, to: P, hunks: Vec<Hunk> },
}

#[derive(Default)]
pub(super) struct Hunk {
    /// Lines to find first, each below the last.
    anchors: Vec<String>,
    /// The old line number from a unified-diff header.
    near: Option<usize>,
    /// As written, with their prefixes.
    lines: Vec<String>,
    at_end: bool,
}

type Numbered<'a> = (usize, &'a str);

pub(super) fn parse(patch: &str) -> Result<Vec<Operation<String>>, String> {
    let mut lines: Vec<Numbered> = (1..).zip(patch.trim_start_matches('\u{feff}').lines()).collect();
    let is = |line: &str, name: &str| marker(line).is_some_and(|(found, _)| found == name);
    // Whatever surrounds the patch, such as a code fence or a here-document, is not part of it.
    if let Some(end) = lines.iter().rposition(|(_, line)| is(line, "end patch")) {
        lines.truncate(end);
    } else if patch.trim_start().starts_with("```")
        && let Some(end) = lines.iter().rposition(|(_, line)| line.trim_end() == "```")
    {
        lines.truncate(end);
    }
    lines.retain(|(_, line)| !is(line, "begin patch") && !is(line, "end patch"));

    let starts_file =
        |line: &str| marker(line).is_some_and(|(name, _)| name.ends_with(" file") && name != "end of file");
    let mut operations = Vec::new();
    for section in lines.chunk_by(|_, (_, line)| !starts_file(line)) {
        match section {
            [header, body @ ..] if starts_file(header.1) => operations.push(operation(*header, body)?),
            _ if section.iter().any(|(_, line)| line.starts_with("@@")) => {
                return Err(format!("a hunk comes before any file; start with {HEADERS}"));
            }
            _ => {}
        }
    }
    if operations.is_empty() {
        return Err(format!("the patch names no file; start each with {HEADERS}"));
    }
    Ok(operations)
}

/// Splits `*** Name: value` into its lower-case name and its value.
fn marker(line: &str) -> Option<(String, &str)> {
    let rest = line.strip_prefix("***")?;
    let (name, value) = rest.split_once(':').unwrap_or((rest, ""));
    let name = name.trim_matches([' ', '\t', '\r', '*']).to_lowercase();
    let known = ["begin patch", "end patch", "end of file", "move to"].contains(&name.as_str());
    (known || (name.ends_with(" file") && !value.is_empty())).then(|| (name, unquote(value)))
}

fn unquote(path: &str) -> &str {
    path.trim().trim_end_matches(" ***").trim_matches(['`', '"'])
}

fn operation((number, header): Numbered, body: &[Numbered]) -> Result<Operation<String>, String> {
    let (name, path) = marker(header).unwrap_or_default();
    let fault =
        |what: &str| Err(format!("line {number} of the patch, `{}`, {what}", text::preview(header, 120)));
    match name.as_str() {
        "add file" | "create file" => Ok(Operation::Add { path: path.to_owned(), content: added(body)? }),
        "delete file" | "remove file" if body.iter().any(|(_, line)| line.starts_with('+')) => {
            fault("is followed by added lines; put an Add File header before them")
        }
        "delete file" | "remove file" => Ok(Operation::Delete { path: path.to_owned() }),
        "move file" | "rename file" => match path.split_once("->") {
            Some((path, to)) => Ok(Operation::Move {
                path: unquote(path).into(),
                to: unquote(to).into(),
                hunks: hunks(body)?.0,
            }),
            None => fault("needs `OLD -> NEW`"),
        },
        "update file" => match hunks(body)? {
            (hunks, Some(to)) => Ok(Operation::Move { path: path.to_owned(), to, hunks }),
            (hunks, None) if hunks.is_empty() => fault("has no `-` or `+` line after it"),
            (hunks, None) => Ok(Operation::Update { path: path.to_owned(), hunks }),
        },
        _ => fault(&format!("is not one of {HEADERS}")),
    }
}

fn added(body: &[Numbered]) -> Result<String, String> {
    let mut lines: Vec<_> = body.iter().filter(|(_, line)| marker(line).is_none()).collect();
    while lines.pop_if(|(_, line)| line.is_empty()).is_some() {}
    let lines = match lines.as_slice() {
        [(_, first), rest @ ..] if first.starts_with("@@") => rest,
        lines => lines,
    };
    // With no `+` on its first line, the content was given bare.
    let bare =
        lines.iter().find(|(_, line)| !line.is_empty()).is_some_and(|(_, line)| !line.starts_with('+'));
    let content = lines.iter().map(|(number, line)| match line.strip_prefix('+') {
        _ if bare || line.trim().is_empty() => Ok(format!("{line}\n")),
        Some(line) => Ok(format!("{line}\n")),
        None if line.starts_with("\\ No newline") => Ok(String::new()),
        None => Err(format!("line {number} of the patch is in an added file, so it must start with `+`")),
    });
    content.collect()
}

/// The hunks of one file, and where it moves to.
fn hunks(body: &[Numbered]) -> Result<(Vec<Hunk>, Option<String>), String> {
    let (mut hunks, mut hunk, mut to) = (Vec::new(), Hunk::default(), None);
    let body = match body {
        [(_, old), (_, new), rest @ ..] if old.starts_with("--- ") && new.starts_with("+++ ") => rest,
        body => body,
    };
    for &(number, line) in body {
        match (marker(line), line.strip_prefix("@@")) {
            (Some((name, path)), _) if name == "move to" && to.is_some() => {
                return Err(format!("line {number} of the patch moves a file a second time, to {path}"));
            }
            (Some((name, path)), _) if name == "move to" => to = Some(path.to_owned()),
            (Some(_), _) => hunk.at_end = true,
            (None, Some(header)) => {
                if !hunk.lines.is_empty() {
                    hunks.push(std::mem::take(&mut hunk));
                }
                hunk.read_header(header.trim());
            }
            (None, None)
                if line.starts_with("\\ No newline") || (line.is_empty() && hunk.lines.is_empty()) => {}
            (None, None) => hunk.lines.push(line.to_owned()),
        }
    }
    hunks.push(hunk);
    for hunk in &mut hunks {
        while hunk.lines.pop_if(|line| line.is_empty()).is_some() {}
    }
    // A hunk of context alone only moves the search on.
    while hunks.pop_if(|hunk| !hunk.lines.iter().any(|line| line.starts_with(['+', '-']))).is_some() {}
    Ok((hunks, to))
}

impl Hunk {
    fn read_header(&mut self, header: &str) {
        let number = header.strip_prefix('-').and_then(|rest| rest.split([',', ' ']).next()?.parse().ok());
        let anchor = header.trim_end_matches("@@").trim();
        match number {
            Some(number) if header.contains(" +") => self.near = Some(number),
            _ if anchor.is_empty() => {}
            _ => self.anchors.push(anchor.to_owned()),
        }
    }

    /// `prefixed` is false to read context as if its leading space had been forgotten.
    fn rows(&self, prefixed: bool) -> Vec<Row<'_>> {
        let rows = self.lines.iter().map(|line| match line.split_at_checked(1) {
            Some(("+", rest)) => Row::Add(rest),
            Some(("-", rest)) => Row::Remove(rest),
            Some((" ", rest)) if prefixed => Row::Keep(rest),
            _ => Row::Keep(line),
        });
        rows.collect()
    }

    /// The index of the line that the anchors lead to, if there are any and all are found.
    fn anchor(&self, lines: &[&[u8]], from: usize) -> Option<usize> {
        let find = |anchor: &String, from: usize| {
            let (below, anchor) = (lines.get(from..)?, anchor.as_bytes());
            let whole = below.iter().position(|line| line.trim_ascii() == anchor);
            let found =
                whole.or_else(|| below.iter().position(|line| memchr::memmem::find(line, anchor).is_some()));
            found.map(|index| from + index)
        };
        let (first, rest) = self.anchors.split_first()?;
        let start = find(first, from).or_else(|| find(first, 0))?;
        rest.iter().try_fold(start, |above, anchor| find(anchor, above + 1))
    }

    /// The index of the hunk's first line. `twins` counts the hunks from here on that quote the same lines.
    fn place(
        &self,
        file: &Lines,
        cursor: usize,
        twins: usize,
        stop: &CancellationToken,
    ) -> Result<(usize, Vec<Row<'_>>, Fuzz), String> {
        let anchor = self.anchor(&file.lines, cursor);
        let rows = self.rows(true);
        let quote = hunk::quoted(&rows);
        if quote.is_empty() {
            let at = match (anchor, self.anchors.last(), self.near) {
                _ if self.at_end => file.lines.len(),
                (Some(anchor), _, _) => anchor + 1,
                (None, Some(anchor), _) => {
                    return Err(format!("follows `{anchor}`, which is not in the file"));
                }
                (None, None, near) => near.unwrap_or(usize::MAX).min(file.lines.len()),
            };
            return Ok((at, rows, Fuzz::Exact));
        }
        let readings = [
            (true, Fuzz::Exact),
            (false, Fuzz::Exact),
            (true, Fuzz::TrailingSpace),
            (true, Fuzz::Typography),
            (false, Fuzz::Typography),
            (true, Fuzz::Indentation),
        ];
        // Hunks may be out of order, but one never moves above its anchor.
        let starts = anchor.map_or(vec![cursor, 0], |anchor| vec![anchor]);
        for (from, (prefixed, fuzz)) in starts.into_iter().flat_map(|from| readings.map(|way| (from, way))) {
            let rows = self.rows(prefixed);
            let mut found = file.find(&hunk::quoted(&rows), fuzz, stop);
            // Context that starts above its anchor and runs into it still belongs to it.
            found.retain(|first| first + anchor.map_or(0, |_| quote.len() - 1) >= from);
            let (Some(&first), Some(&last)) = (found.first(), found.last()) else { continue };
            let ends_file = file.lines[last + quote.len()..].iter().all(|line| line.trim_ascii().is_empty());
            let at = match self.near {
                _ if self.at_end && ends_file => last,
                Some(near) => found.into_iter().min_by_key(|at| (at + 1).abs_diff(near)).unwrap_or(first),
                None if anchor.is_some() || found.len() <= twins => first,
                None => {
                    let places = hunk::places(&found);
                    return Err(format!(
                        "matches {places}; add context lines, or a line above it after `@@`"
                    ));
                }
            };
            return Ok((at, rows, fuzz));
        }
        let place = anchor.map(|index| format!(" below its `@@` line ({})", index + 1)).unwrap_or_default();
        Err(format!("does not match{place}. {}", file.nearest(&quote)))
    }
}

/// The edits that `hunks` make to `text`, in order, and the loosest match that one needed.
pub(super) fn edits(
    text: &[u8],
    hunks: &[Hunk],
    stop: &CancellationToken,
) -> Result<(Vec<Edit>, Fuzz), String> {
    let file = Lines::new(text);
    let quotes: Vec<_> = hunks.iter().map(|hunk| hunk::quoted(&hunk.rows(true))).collect();
    let (mut edits, mut cursor, mut loosest) = (Vec::new(), 0, Fuzz::Exact);
    for (index, (hunk, quote)) in hunks.iter().zip(&quotes).enumerate() {
        let fault = |why| format!("hunk {} {why}", index + 1);
        let twins = quotes[index..].iter().filter(|other| *other == quote).count();
        let (first, rows, fuzz) = hunk.place(&file, cursor, twins, stop).map_err(fault)?;
        let mut with =
            file.rewrite(first, &rows, fuzz).map_err(|why| fault(format!("does not match: {why}")))?;
        loosest = loosest.max(fuzz);

        // Neighbouring hunks may share context, so the edit covers only what lies within it.
        let is_kept = |row: &&Row| matches!(row, Row::Keep(_));
        let before = rows.iter().take_while(is_kept).count();
        let after = rows[before..].iter().rev().take_while(is_kept).count();
        let length = |lines: &[&[u8]]| lines.iter().map(|line| line.len() + 1).sum::<usize>();
        let end = first + quote.len();
        with.truncate(with.len() - length(&file.lines[end - after..end]));
        with.drain(..length(&file.lines[first..first + before]));
        let range = file.span(first + before, quote.len() - before - after);
        cursor = end - after;

        // A file that ends without a line end stays so.
        if range.end == text.len()
            && text.last().is_some_and(|&last| last != b'\n')
            && with.pop().is_some()
            && range.is_empty()
        {
            with.insert(0, b'\n');
        }
        if before < rows.len() {
            edits.push(Edit { range, with });
        }
    }
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    match edits.windows(2).find(|pair| pair[0].range.end > pair[1].range.start) {
        Some(pair) => {
            Err(format!("two hunks change line {}; join them", file.index_of(pair[1].range.start) + 1))
        }
        None => Ok((edits, loosest)),
    }
}

//! Lays out a table within a width, wrapping its cells and never dropping their text.

use pulldown_cmark::{Alignment, Event, Tag, TagEnd};

use super::inline::{Look, parse, prepare};
use crate::line::{Line, Style};
use crate::wrap::Break;

const SEPARATOR_WIDTH: usize = 3;
/// Rather than squeeze a column further, the table is shown as a list of records.
const NARROWEST: usize = 8;

/// Whether these are the first two lines of a table.
pub fn begins(header: &str, next: &str) -> bool {
    matches!(parse(&format!("{header}\n{next}")).next(), Some(Event::Start(Tag::Table(_))))
}

pub fn render(source: &str, width: usize, look: Look) -> Vec<Line> {
    let source = prepare(source);
    let mut events = parse(&source).into_offset_iter();
    let mut alignments = Vec::new();
    let (mut rows, mut row, mut cells_end) = (Vec::new(), Vec::new(), 0);
    while let Some((event, range)) = events.next() {
        match event {
            Event::Start(Tag::Table(columns)) => alignments = columns,
            Event::Start(Tag::TableCell) => {
                let base = if rows.is_empty() { look.base | Style::BOLD } else { look.base };
                let content = events.by_ref().map(|(event, _)| event);
                row.push(
                    Look { base, ..look }
                        .line(content.take_while(|event| *event != Event::End(TagEnd::TableCell))),
                );
                cells_end = range.end;
            }
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                // The parser drops cells that the header lacks, as when one has a shell pipe in it.
                let excess =
                    source.get(cells_end..range.end).unwrap_or_default().trim_end_matches(['|', ' ', '\n']);
                if let Some(last) = row.last_mut().filter(|_| !excess.is_empty()) {
                    last.push(&format!(" {excess}"), look.base);
                }
                rows.push(std::mem::take(&mut row));
            }
            Event::End(TagEnd::Table) => break,
            _ => {}
        }
    }
    let mut lines = match column_widths(&rows, alignments.len(), width) {
        Some(widths) => grid(&rows, &widths, &alignments),
        None => records(&rows, width),
    };
    // A line with a bar in it can still end the table, by opening a list or a heading.
    let rest = source.lines().skip(rows.len() + 1);
    lines.extend(rest.flat_map(|line| look.fragment(line).wrap(width, Break::Words)));
    lines
}

/// The widest columns give way first.
fn column_widths(rows: &[Vec<Line>], columns: usize, width: usize) -> Option<Vec<usize>> {
    let room = width.checked_sub(SEPARATOR_WIDTH * columns.saturating_sub(1))?;
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).fold(1, usize::max);
    let natural: Vec<usize> = (0..columns).map(widest).collect();
    let limits = (NARROWEST..=room.min(natural.iter().sum()).max(NARROWEST)).rev();
    let mut candidates =
        limits.map(|limit| natural.iter().map(|width| limit.min(*width)).collect::<Vec<_>>());
    candidates.find(|widths| widths.iter().sum::<usize>() <= room)
}

fn grid(rows: &[Vec<Line>], widths: &[usize], alignments: &[Alignment]) -> Vec<Line> {
    let dashes: Vec<String> = widths.iter().map(|width| "─".repeat(*width)).collect();
    let rule = Line::new(&dashes.join("─┼─"), Style::DIM);
    let wrap = |row: &Vec<Line>| {
        row.iter().zip(widths).map(|(cell, width)| cell.wrap(*width, Break::Words)).collect()
    };
    let rows: Vec<Vec<Vec<Line>>> = rows.iter().map(wrap).collect();
    // Once cells wrap, only a rule shows where a row ends.
    let ruled = rows.iter().skip(1).flatten().any(|cell| cell.len() > 1);
    let mut lines = Vec::new();
    for (index, cells) in rows.iter().enumerate() {
        if index == 1 || (index > 1 && ruled) {
            lines.push(rule.clone());
        }
        for level in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = Line::default();
            for (column, ((cell, width), alignment)) in cells.iter().zip(widths).zip(alignments).enumerate() {
                let text = cell.get(level).cloned().unwrap_or_default();
                let spare = width.saturating_sub(text.width());
                let left = match alignment {
                    Alignment::None | Alignment::Left => 0,
                    Alignment::Center => spare / 2,
                    Alignment::Right => spare,
                };
                line.push(if column > 0 { " │ " } else { "" }, Style::DIM);
                line.push(&" ".repeat(left), Style::PLAIN);
                line = line.join(&text).with(&" ".repeat(spare - left), Style::PLAIN);
            }
            lines.push(line.trim_end());
        }
    }
    lines
}

fn records(rows: &[Vec<Line>], width: usize) -> Vec<Line> {
    let Some((header, body)) = rows.split_first() else { return Vec::new() };
    if body.is_empty() {
        return header.iter().flat_map(|name| name.wrap(width, Break::Words)).collect();
    }
    let field = |(name, value): (&Line, &Line)| {
        name.clone().with(": ", Style::DIM).join(value).wrap(width, Break::Words)
    };
    let records: Vec<Vec<Line>> =
        body.iter().map(|row| header.iter().zip(row).flat_map(field).collect()).collect();
    records.join(&Line::default())
}

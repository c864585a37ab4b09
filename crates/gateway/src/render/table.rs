//! Lays a table out for a font of fixed width, in which a Chinese character takes two places.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

/// A longer cell sticks out, so that it does not pad every other row.
const WIDEST_COLUMN: usize = 40;

pub struct Table {
    alignments: Vec<Alignment>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, rows: Vec::new() }
    }

    pub fn begin_row(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn begin_cell(&mut self) {
        self.rows.last_mut().into_iter().for_each(|row| row.push(String::new()));
    }

    pub fn write(&mut self, text: &str) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut()) {
            cell.push_str(&text.replace(['\t', '\n'], " "));
        }
    }

    pub fn aligned(self) -> String {
        let mut widths = vec![1; self.alignments.len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, WIDEST_COLUMN);
            }
        }
        let mut lines: Vec<String> = self.rows.iter().map(|row| self.line(row, &widths)).collect();
        let rule: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
        lines.insert(lines.len().min(1), rule.join("-+-"));
        lines.join("\n")
    }

    fn line(&self, row: &[String], widths: &[usize]) -> String {
        let filled = row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let cells = row[..filled].iter().enumerate().map(|(column, cell)| {
            let slack = widths.get(column).map_or(0, |width| width.saturating_sub(cell.width()));
            let before = match self.alignments.get(column) {
                Some(Alignment::Right) => slack,
                Some(Alignment::Center) => slack / 2,
                Some(Alignment::Left | Alignment::None) | None => 0,
            };
            format!("{}{cell}{}", " ".repeat(before), " ".repeat(slack - before))
        });
        cells.collect::<Vec<_>>().join(" | ").trim_end().to_owned()
    }
}

//! How finished things look in the scrollback. Whatever is cut short says how much is missing.

use std::time::Duration;

use talaria_protocol::text::{head, preview};
use talaria_protocol::{Level, ToolStatus};

use crate::line::{Line, Style};
use crate::wrap::Break;

const MESSAGE_ROWS: usize = 20;
const DETAIL_ROWS: usize = 12;
const DIFF_ROWS: usize = 120;
const SUMMARY_CHARS: usize = 300;
/// No more of one line of a message, detail or diff is laid out.
const LINE_BYTES: usize = 4000;

/// What the user said, or what `source` put in as if they had.
pub fn message(text: &str, steering: bool, source: Option<&str>, width: usize) -> Vec<Line> {
    let (lead, style) = match source {
        Some(source) => {
            (Line::new(&format!("◆ {}: ", preview(source, 12)), Style::DIM).clip(width / 2), Style::DIM)
        }
        None if steering => (Line::new("↳ steering: ", Style::CYAN).clip(width / 2), Style::BOLD),
        None => (Line::new("› ", Style::BOLD | Style::CYAN), Style::BOLD),
    };
    excerpt(&lead, text, MESSAGE_ROWS, width, Break::Words, |_| style)
}

pub fn notice(level: Level, text: &str, width: usize) -> Vec<Line> {
    let (mark, style) = match level {
        Level::Info => ("· ", Style::DIM),
        Level::Warning => ("! ", Style::YELLOW),
        Level::Error => ("✗ ", Style::RED),
    };
    marked(&Line::new(mark, style), text, style, width, Break::Words)
}

/// All of `text`, beside `lead`.
pub fn marked(lead: &Line, text: &str, style: Style, width: usize, mode: Break) -> Vec<Line> {
    let indent = Line::new(&" ".repeat(lead.width()), Style::PLAIN);
    let leads = std::iter::once(lead).chain(std::iter::repeat(&indent));
    text.lines().zip(leads).flat_map(|(line, lead)| Line::new(line, style).hang(lead, width, mode)).collect()
}

/// A call's name and what it was asked to do.
pub fn call(tool: &str, summary: &str) -> Line {
    Line::new(tool, Style::BOLD)
        .with(" ", Style::PLAIN)
        .with(&preview(summary, SUMMARY_CHARS), Style::PLAIN)
        .trim_end()
}

pub fn finished(call: Line, status: ToolStatus, duration_ms: u64, detail: &str, width: usize) -> Vec<Line> {
    let (mark, style, outcome) = match status {
        ToolStatus::Ok => ("✓ ", Style::GREEN, ""),
        ToolStatus::Failed => ("✗ ", Style::RED, " · failed"),
        ToolStatus::TimedOut => ("✗ ", Style::RED, " · timed out"),
        ToolStatus::Denied => ("✗ ", Style::YELLOW, " · denied"),
        ToolStatus::Drafted => ("✎ ", Style::YELLOW, " · draft"),
        ToolStatus::Interrupted => ("■ ", Style::YELLOW, " · stopped"),
        ToolStatus::Unknown => ("? ", Style::YELLOW, " · outcome unknown"),
    };
    let mut title = call.with(outcome, style);
    if duration_ms >= 1000 {
        title.push(&format!(" · {}", elapsed(Duration::from_millis(duration_ms))), Style::DIM);
    }
    let mut rows = title.hang(&Line::new(mark, style), width, Break::Words);
    rows.extend(excerpt(&Line::new("  └ ", Style::DIM), detail, DETAIL_ROWS, width, Break::Words, |_| {
        Style::DIM
    }));
    rows
}

pub fn diff(diff: &str, width: usize) -> Vec<Line> {
    excerpt(&Line::new("    ", Style::PLAIN), diff, DIFF_ROWS, width, Break::Anywhere, diff_style)
}

pub fn diff_style(line: &str) -> Style {
    let names_file = ["--- a/", "+++ b/", "--- /", "+++ /"].iter().any(|start| line.starts_with(start));
    match line.as_bytes().first() {
        _ if names_file => Style::BOLD,
        Some(b'+') => Style::GREEN,
        Some(b'-') => Style::RED,
        Some(b'@') => Style::CYAN,
        _ => Style::DIM,
    }
}

pub fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `count` of `noun`, such as `1 line` or `3 lines`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `max_rows` rows of `text`, beside `lead`.
fn excerpt(
    lead: &Line,
    text: &str,
    max_rows: usize,
    width: usize,
    mode: Break,
    style: impl Fn(&str) -> Style,
) -> Vec<Line> {
    let indent = Line::new(&" ".repeat(lead.width()), Style::PLAIN);
    let mut rows = Vec::new();
    let mut lines = text.trim_end().lines();
    while let Some(line) = lines.next() {
        let start = head(line, LINE_BYTES);
        let shown =
            Line::new(start, style(line)).with(if start.len() < line.len() { "…" } else { "" }, Style::DIM);
        rows.extend(shown.hang(if rows.is_empty() { lead } else { &indent }, width, mode));
        if rows.len() > max_rows {
            rows.truncate(max_rows);
            let more = counted(lines.count() + 1, "more line");
            rows.push(indent.with(&format!("… {more}"), Style::DIM).clip(width));
            break;
        }
    }
    rows
}

//! Lays out the live region: the unfinished end of the reply, what is running, the editor and
//! the status line. It never outgrows the screen, and the editor is the last to give way.

use std::time::Instant;

use talaria_protocol::MAX_INPUT_BYTES;
use talaria_protocol::text::{dollars, preview, size};

use super::{Block, Chat, Download};
use crate::blocks::{counted, elapsed};
use crate::line::{Line, Style};
use crate::screen::Live;

const SPINNER: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
const EDITOR_ROWS: usize = 10;
const MENU_ROWS: usize = 8;
const CALLS: usize = 6;
const BAR_COLUMNS: usize = 24;

impl Chat {
    pub(super) fn live(&self, now: Instant) -> Live {
        let (editor, (caret_row, caret_column), hidden) = self.editor_rows();
        let mut footer = self.menu_rows();
        if footer.is_empty() {
            footer.push(self.status(hidden));
        }
        footer.truncate(self.height.saturating_sub(editor.len()));
        let room = self.height.saturating_sub(editor.len() + footer.len());

        let mut rows = self.unfinished();
        let activity = self.activity(now);
        for block in [self.work.held.clone(), activity] {
            if !block.is_empty() {
                rows.push(Line::default());
                rows.extend(block);
            }
        }
        if let Some(open) = &self.work.question {
            let choices = open.choices(self.editor.text(), self.width, room.saturating_sub(2).max(1));
            rows.extend((!choices.is_empty()).then(Line::default));
            rows.extend(choices);
        }
        if !rows.is_empty() || self.last_block.is_some() {
            rows.push(Line::default());
        }
        rows.drain(..rows.len().saturating_sub(room));

        let caret = (rows.len() + caret_row, caret_column);
        let rows = rows.into_iter().chain(editor).chain(footer);
        Live { rows: rows.map(|row| row.clip(self.width)).collect(), caret }
    }

    /// How the end of the reply would look if nothing more came.
    fn unfinished(&self) -> Vec<Line> {
        let stream = self.work.reply.as_ref().or(self.work.reasoning.as_ref());
        let mut rows = stream.map(|stream| stream.clone().finish()).unwrap_or_default();
        if !rows.is_empty() && self.last_block.is_some_and(|last| last != Block::Stream) {
            rows.insert(0, Line::default());
        }
        rows
    }

    fn activity(&self, now: Instant) -> Vec<Line> {
        let work = &self.work;
        let queued = |text: &String| Line::new("↳ queued: ", Style::CYAN).with(text, Style::DIM);
        let mut rows: Vec<Line> = work.unacknowledged.iter().map(queued).collect();
        let Some(since) = work.since.filter(|_| self.animating()) else { return rows };
        let busy_for = now.saturating_duration_since(since);
        let spinner = SPINNER[(busy_for.as_millis() / 100 % 10) as usize];
        for call in work.calls.iter().take(CALLS) {
            let time =
                Line::new(&format!(" · {}", elapsed(now.saturating_duration_since(call.since))), Style::DIM);
            let title = Line::new(spinner, Style::CYAN).join(&call.title);
            rows.push(title.clip(self.width.saturating_sub(time.width())).join(&time));
            if !call.output.is_empty() {
                rows.push(Line::new("  └ ", Style::DIM).with(&call.output, Style::DIM));
            }
        }
        if work.calls.len() > CALLS {
            rows.push(Line::new(
                &format!("  and {}", counted(work.calls.len() - CALLS, "more call")),
                Style::DIM,
            ));
        }
        let label = match &work.download {
            _ if work.stopping => "Stopping".to_owned(),
            Some(download) => format!("Downloading {}", download.name),
            None if work.thinking && work.reply.is_none() => "Thinking".to_owned(),
            None => "Working".to_owned(),
        };
        let way_out = if work.stopping { "Ctrl-D leaves" } else { "Esc stops" };
        let note = format!(" · {} · {way_out}", elapsed(busy_for));
        rows.push(Line::new(spinner, Style::MAGENTA).with(&label, Style::PLAIN).with(&note, Style::DIM));
        rows.extend(work.download.as_ref().map(|download| progress(download, self.width)));
        rows
    }

    /// The visible rows, the caret among them, and whether there are more.
    fn editor_rows(&self) -> (Vec<Line>, (usize, usize), bool) {
        let (ranges, (row, column)) = self.editor.layout(self.editor_width());
        let count = ranges.len().min(EDITOR_ROWS).min(self.height.div_ceil(3));
        let first = row.saturating_sub(count / 2).min(ranges.len() - count);
        let text = self.editor.text();
        let leads = std::iter::once("› ").chain(std::iter::repeat("  "));
        let mut rows: Vec<Line> = (ranges[first..first + count].iter().zip(leads))
            .map(|(range, lead)| {
                Line::new(lead, Style::BOLD | Style::CYAN).with(&text[range.clone()], Style::PLAIN)
            })
            .collect();
        if text.is_empty() && self.work.question.is_none() {
            let invitation =
                if self.work.since.is_some() { "Type to steer" } else { "Ask anything, or / for commands" };
            rows[0].push(invitation, Style::DIM);
        }
        (rows, (row - first, column + 2), count < ranges.len())
    }

    fn menu_rows(&self) -> Vec<Line> {
        let menu = self.menu();
        let usages: Vec<String> =
            menu.iter().map(|command| format!("/{} {}", command.name, command.arguments)).collect();
        let column = usages.iter().map(String::len).max().unwrap_or(0);
        let selected = self.menu_row.unwrap_or(0);
        let count = MENU_ROWS.min(self.height / 2).max(1);
        let visible =
            menu.iter().zip(&usages).enumerate().skip((selected + 1).saturating_sub(count)).take(count);
        let mut rows = Vec::new();
        for (index, (command, usage)) in visible {
            let (mark, name, about) = match index == selected {
                true => ('❯', Style::BOLD | Style::CYAN, Style::CYAN),
                false => (' ', Style::PLAIN, Style::DIM),
            };
            rows.push(Line::new(&format!("{mark} {usage:column$}  "), name).with(&command.about, about));
        }
        if menu.len() > count {
            rows.push(Line::new(&format!("  {} of {} · ↑↓ for more", selected + 1, menu.len()), Style::DIM));
        }
        rows
    }

    fn status(&self, editor_scrolls: bool) -> Line {
        let typed = self.editor.text();
        let (text, style) = if self.quit_armed {
            ("Press Ctrl-C again to leave".to_owned(), Style::YELLOW)
        } else if let Some(open) = &self.work.question {
            (open.hint(typed).to_owned(), Style::YELLOW)
        } else if editor_scrolls {
            let amount = format!("{} · {}", counted(typed.lines().count(), "line"), size(typed.len() as u64));
            match typed.len() > MAX_INPUT_BYTES {
                true => {
                    (format!("{amount} · over the limit of {}", size(MAX_INPUT_BYTES as u64)), Style::RED)
                }
                false => (amount, Style::DIM),
            }
        } else {
            return self.summary();
        };
        Line::new("  ", style).with(&text, style)
    }

    /// Model, title, tokens, cost and waiting images. The names are cut before the figures are.
    fn summary(&self) -> Line {
        let model = self.model.as_ref();
        let title = self.session.title.as_deref().map(|title| preview(title, 40));
        let names: Vec<String> = model.map(|model| model.name.clone()).into_iter().chain(title).collect();
        let usage = match (self.session.tokens, model.and_then(|model| model.context_length)) {
            (0, _) => String::new(),
            (used, Some(limit)) => format!("{} / {} tokens", tokens(used), tokens(limit.into())),
            (used, None) => format!("{} tokens", tokens(used)),
        };
        let unknown = if self.session.has_unpriced_turn { " + unknown" } else { "" };
        let cost = (self.session.cost > 0.0).then(|| dollars(self.session.cost) + unknown);
        let images = (!self.images.is_empty()).then(|| counted(self.images.len(), "image") + " attached");
        let figures: Vec<String> =
            [Some(usage).filter(|usage| !usage.is_empty()), cost, images].into_iter().flatten().collect();
        let usage = figures.join(" · ");
        let separator = if names.is_empty() || usage.is_empty() { "" } else { " · " };
        let usage = Line::new(separator, Style::DIM).with(&usage, Style::DIM);
        let names = Line::new("  ", Style::DIM).with(&names.join(" · "), Style::DIM);
        names.clip(self.width.saturating_sub(usage.width()).max(self.width / 2)).join(&usage)
    }
}

fn progress(&Download { done, total, .. }: &Download, width: usize) -> Line {
    if total < done {
        return Line::new(&format!("  {}", size(done)), Style::DIM);
    }
    let share = done as f64 / total as f64;
    let figures = format!(" {:3.0}% · {} of {}", (share * 100.0).floor(), size(done), size(total));
    let columns = BAR_COLUMNS.min(width.saturating_sub(figures.len() + 2));
    let full = (share * columns as f64) as usize;
    Line::new("  ", Style::PLAIN)
        .with(&"█".repeat(full), Style::CYAN)
        .with(&"░".repeat(columns - full), Style::DIM)
        .with(&figures, Style::DIM)
}

fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..100_000 => format!("{:.1}k", count as f64 / 1e3),
        100_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

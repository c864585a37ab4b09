//! Folds the agent's events into the chat.

use std::path::Path;
use std::time::Instant;

use talaria_protocol::text::{preview, size};
use talaria_protocol::{EndReason, Ending, Event, EventKind, Level, ToolStatus, Usage};

use super::{Block, Call, Chat, Download, Session, Work};
use crate::blocks;
use crate::commands::{Commands, HELP};
use crate::line::{Line, Style, sanitize};
use crate::markdown::Markdown;
use crate::question::{self, Open};
use crate::wrap::Break;

impl Chat {
    pub fn event(&mut self, event: Event, now: Instant) {
        // Counted here, since a replay shows only the last turns.
        if let EventKind::Ended { usage, cost_usd, .. } = &event.kind {
            self.session.cost += cost_usd.unwrap_or_default();
            self.session.has_unpriced_turn |= cost_usd.is_none() && *usage != Usage::default();
        }
        if event.replayed {
            return self.replay.add(event.kind);
        }
        for kind in self.replay.take(&self.program, &self.session.id) {
            self.apply(kind, now);
        }
        self.apply(event.kind, now);
    }

    fn apply(&mut self, kind: EventKind, now: Instant) {
        let width = self.width;
        match kind {
            EventKind::Hello { commands, .. } => self.commands = Commands::new(commands),
            EventKind::Session { id, title, workspace, resumed } => self.open(id, title, &workspace, resumed),
            EventKind::Titled { title } => self.session.title = Some(title),
            EventKind::Model { info } => self.model = Some(info),
            EventKind::Busy => _ = self.work.since.get_or_insert(now),
            EventKind::Idle => {
                self.end_streams();
                self.work = Work::default();
            }
            EventKind::Input { text, steering, source } => {
                self.resumable = Some(self.session.id.clone());
                if source.is_none() {
                    self.work.unacknowledged.pop_front();
                }
                if self.echoed.take().is_some_and(|line| line == text) {
                    return;
                }
                let rows = blocks::message(&text, steering, source.as_deref(), width);
                if self.work.reply.is_some() || self.work.reasoning.is_some() {
                    self.work.held.extend(rows);
                } else {
                    self.print(Block::Apart, rows);
                }
            }
            EventKind::TextDelta { .. } if self.waits_for_reply => self.work.thinking = false,
            EventKind::TextDelta { text } => self.write(&text),
            EventKind::ThinkingDelta { text } => self.think(&text),
            EventKind::Restart => self.restart(),
            EventKind::Reply { text, usage } => {
                if self.work.reply.is_none() {
                    self.write(&text);
                }
                self.end_streams();
                if !text.trim().is_empty() {
                    self.session.answer = text;
                }
                if usage.input_tokens > 0 {
                    self.session.tokens = usage.input_tokens.saturating_add(usage.output_tokens);
                }
            }
            EventKind::ToolStarted { call, tool, summary } => {
                self.work.calls.retain(|running| running.id != call);
                let title = blocks::call(&tool, &summary);
                self.work.calls.push(Call { id: call, title, since: now, output: String::new() });
            }
            EventKind::ToolOutput { call, line } => {
                if let Some(running) = self.work.calls.iter_mut().find(|running| running.id == call) {
                    running.output = preview(&sanitize(&line), 500);
                }
            }
            EventKind::ToolFinished { call, tool, summary, status, detail, diff, duration_ms } => {
                self.work.calls.retain(|running| running.id != call);
                self.work.question.take_if(|open| open.call == call);
                if !self.work.relayed.shows(&call, status) {
                    return;
                }
                let last = self.work.last_tool.replace(tool.clone());
                if status == ToolStatus::Ok && !self.tool_progress.shows(&tool, last.as_deref()) {
                    return;
                }
                if let Some(rest) = self.work.relayed.rest_of(&call) {
                    self.print(Block::Call, Line::new(&rest, Style::DIM).wrap(width, Break::Words));
                }
                let title = blocks::call(&tool, &summary);
                self.print(Block::Call, blocks::finished(title, status, duration_ms, &detail, width));
                if let Some(diff) = diff {
                    self.print(Block::Call, blocks::diff(&diff, width));
                    self.end_block();
                }
            }
            EventKind::Asked { call, question } => {
                let open = Open::new(call, question, !self.editor.text().is_empty());
                self.end_block();
                self.print(Block::Question, open.statement(width));
                self.work.question = Some(open);
            }
            EventKind::Answered { call, answer } => {
                self.work.question.take_if(|open| open.call == call);
                self.print(Block::Question, question::answered(&answer, width));
                self.end_block();
            }
            // A report follows.
            EventKind::Undone { .. } | EventKind::Redone { .. } => {}
            EventKind::Rewound => self.notice(Level::Info, "The last turn is taken back."),
            EventKind::Ended { ending, .. } => self.end_turn(&ending),
            EventKind::Report { markdown } => {
                self.print(Block::Apart, Markdown::render(&markdown, width, self.color));
                if std::mem::take(&mut self.help_asked) {
                    self.print(Block::Apart, Markdown::render(HELP, width, self.color));
                }
            }
            EventKind::Notice { level, text } => self.notice(level, &text),
            EventKind::Download { name, done, total } if done == total => {
                self.work.download = None;
                let line = Line::new(&format!("Downloaded {name} ({})", size(total)), Style::DIM);
                self.print(Block::Call, line.hang(&Line::new("✓ ", Style::GREEN), width, Break::Words));
            }
            EventKind::Download { name, done, total } => {
                self.work.download = Some(Download { name, done, total })
            }
            EventKind::Learnt { text } => self.notice(Level::Info, &text),
            // A draft's call or review has named it, and /approvals has it in full.
            EventKind::Drafted { .. }
            | EventKind::Marked { .. }
            | EventKind::Step(_)
            | EventKind::Unknown => {}
        }
    }

    fn open(&mut self, id: String, title: Option<String>, workspace: &Path, resumed: bool) {
        if resumed {
            self.resumable = Some(id.clone());
        }
        let heading = match (resumed, self.session.id.is_empty()) {
            (true, _) => format!(" · resumed {}", title.as_deref().unwrap_or(&id)),
            (false, true) => String::new(),
            (false, false) => " · new session".to_owned(),
        };
        let banner = Line::new("Talaria", Style::BOLD | Style::MAGENTA)
            .with(&heading, Style::PLAIN)
            .with(&format!(" · {}", workspace.display()), Style::DIM);
        self.print(Block::Apart, banner.wrap(self.width, Break::Words));
        self.session = Session { id, title, ..Session::default() };
    }

    fn think(&mut self, text: &str) {
        self.work.thinking = true;
        // Reasoning that comes after the reply has begun would land in the middle of it.
        if self.show_reasoning && self.work.reply.is_none() {
            let new = || Markdown::new(self.width, self.color, Style::DIM | Style::ITALIC);
            let rows = self.work.reasoning.get_or_insert_with(new).push(text);
            self.print(Block::Stream, rows);
        }
    }

    fn write(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        if self.work.reply.is_none() {
            self.end_streams();
        }
        let new = || Markdown::new(self.width, self.color, Style::PLAIN);
        let rows = self.work.reply.get_or_insert_with(new).push(text);
        self.print(Block::Stream, rows);
    }

    fn restart(&mut self) {
        let streams = [self.work.reasoning.take(), self.work.reply.take()];
        // The scrollback cannot be taken back, only disowned.
        if streams.iter().flatten().any(Markdown::started) {
            self.notice(Level::Warning, "The reply above was dropped; the model is trying again.");
        }
        self.end_streams();
    }

    pub(super) fn end_streams(&mut self) {
        self.work.thinking = false;
        for stream in [self.work.reasoning.take(), self.work.reply.take()].into_iter().flatten() {
            self.print(Block::Stream, stream.finish());
            self.end_block();
        }
        let held = std::mem::take(&mut self.work.held);
        self.print(Block::Apart, held);
    }

    fn end_turn(&mut self, ending: &Ending) {
        self.end_streams();
        // Another turn may follow at once, without an `Idle` between.
        self.work = Work { unacknowledged: std::mem::take(&mut self.work.unacknowledged), ..Work::default() };
        let (mark, style) = match ending.reason {
            EndReason::Answered => return,
            EndReason::Interrupted
            | EndReason::MaxTurns
            | EndReason::TimeLimit
            | EndReason::Budget
            | EndReason::CutOff => ("■ ", Style::YELLOW),
            EndReason::RepeatedFailure | EndReason::Failed => ("✗ ", Style::RED),
        };
        let message = if ending.message.is_empty() { ending.reason.name() } else { &ending.message };
        self.print(
            Block::Apart,
            blocks::marked(&Line::new(mark, style), message, style, self.width, Break::Words),
        );
    }
}

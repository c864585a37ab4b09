//! Shows a call's subagents in one message, which is edited as they work.

use talaria_protocol::{EventKind, ToolStatus, text};

use super::{Chat, Done};
use crate::pairing::fingerprint;
use crate::render::literal;

/// What the core calls relayed work for a subagent.
const AGENT: &str = "agent";
const MAX_LINES: usize = 10;

/// The subagents of one of the model's calls.
#[derive(Default)]
pub(super) struct Board {
    lines: Vec<Line>,
    /// How many have finished and made room for others.
    earlier: usize,
}

struct Line {
    call: String,
    goal: String,
    state: String,
    is_over: bool,
}

impl Board {
    fn text(&self) -> String {
        let line = |Line { goal, state, .. }: &Line| format!("\n- {}: {}", literal(goal), literal(state));
        let lines: String = self.lines.iter().take(MAX_LINES).map(line).collect();
        match self.earlier + self.lines.len().saturating_sub(MAX_LINES) {
            0 => format!("Subagents:\n{lines}"),
            more => format!("Subagents:\n{lines}\n- and {more} more"),
        }
    }

    fn add(&mut self, call: &str, goal: &str) {
        self.lines.retain(|line| line.call != call);
        if let Some(done) = self.lines.iter().position(|line| line.is_over && self.lines.len() >= MAX_LINES) {
            self.lines.remove(done);
            self.earlier += 1;
        }
        let (call, goal) = (call.to_owned(), text::preview(goal, 80));
        self.lines.push(Line { call, goal, state: "starting".to_owned(), is_over: false });
    }
}

impl Chat<'_> {
    /// Where messages cannot be edited, as in mail, nothing is shown.
    pub(super) async fn show_subagents(&mut self, event: &EventKind, replayed: bool) -> Done {
        let (EventKind::ToolStarted { call, .. }
        | EventKind::ToolOutput { call, .. }
        | EventKind::ToolFinished { call, .. }) = event
        else {
            return Ok(());
        };
        let (outbox, outer) = (&self.gateway.ground.outbox, call.split('/').next().unwrap_or_default());
        let can_edit = outbox.traits(&self.state.chat.platform).is_some_and(|traits| traits.edits);
        let key = format!("{}:subagents:{}", self.answer_key()?, fingerprint(outer));
        let link = self.open()?;
        if let EventKind::ToolStarted { tool, summary, .. } = event
            && tool == AGENT
            && call != outer
            && can_edit
            && !link.door.background
        {
            link.boards.entry(outer.to_owned()).or_default().add(call, summary);
        }
        let Some(board) = link.boards.get_mut(outer) else { return Ok(()) };
        match (event, board.lines.iter_mut().find(|line| line.call == *call)) {
            (EventKind::ToolFinished { .. }, _) if call == outer => {
                let text = board.text();
                link.boards.remove(outer);
                return self.say(key, &text).await;
            }
            (EventKind::ToolFinished { status, detail, .. }, Some(line)) => {
                let outcome = text::preview(detail, 80);
                line.state = if *status == ToolStatus::Ok {
                    format!("✓ {outcome}")
                } else {
                    format!("✗ {outcome}")
                };
                line.is_over = true;
            }
            (EventKind::ToolOutput { line: latest, .. }, Some(line)) => {
                line.state = text::preview(latest, 80)
            }
            (_, Some(_)) => {}
            (_, None) => return Ok(()),
        }
        if !replayed {
            // The outbox paces the edits, and keeps only the newest text.
            let text = board.text();
            self.gateway.ground.outbox.stream(self.reply(key, &text));
        }
        Ok(())
    }
}

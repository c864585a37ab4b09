//! Reports a turn's phases, to the front door and to the event log.

use std::time::Duration;

use talaria_protocol::{EventKind, Phase, Seq, Step, text};

use crate::session::Session;

const SUMMARY_CHARS: usize = 200;

/// A step is named after the entry that it concerns, so names stay unique across a restart.
pub(crate) struct StepReport<'a> {
    pub phase: Phase,
    /// The turn's first entry.
    pub turn: Seq,
    pub id: String,
    pub parent: Option<Seq>,
    pub tool: Option<&'a str>,
    pub status: &'a str,
    pub took: Duration,
    pub input: &'a str,
    pub output: &'a str,
}

impl StepReport<'_> {
    pub fn new(phase: Phase, turn: Seq, id: impl ToString, parent: Option<Seq>) -> Self {
        Self {
            phase,
            turn,
            id: id.to_string(),
            parent,
            tool: None,
            status: "ok",
            took: Duration::ZERO,
            input: "",
            output: "",
        }
    }

    pub fn send(self, session: &Session) {
        // Masked before it is cut, since half a secret is no longer recognised.
        let mask = session.agent.rule_book.mask();
        let summary =
            |whole: &str| text::preview(&mask.hide(text::head(whole, 20 * SUMMARY_CHARS)), SUMMARY_CHARS);
        let step = Step {
            ts: format!("{:.3}", (session.agent.clock)().timestamp()),
            session_id: session.info.id.clone(),
            task_id: format!("{}:{}", session.info.id, self.turn),
            step_id: self.id,
            parent_step_id: self.parent.map(|seq| seq.to_string()),
            phase: self.phase,
            tool: self.tool.map(|tool| text::preview(tool, 64)),
            status: self.status.to_owned(),
            duration_ms: millis(self.took),
            input_summary: summary(self.input),
            output_summary: summary(self.output),
        };
        (session.agent.log_step)(&step);
        session.emit(EventKind::Step(step));
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

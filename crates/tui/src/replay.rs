//! Keeps the end of a resumed session's history, so that a long one opens at once.

use std::collections::VecDeque;

use talaria_protocol::{EventKind, Level};

use crate::blocks::counted;

const TURNS: usize = 3;
/// Of a turn with more, the message and the last ones are shown.
const STEPS: usize = 30;

#[derive(Default)]
pub struct Replay {
    turns: VecDeque<Turn>,
    earlier: usize,
    /// For each undo, those of its turns that were held here.
    undone: Vec<VecDeque<Turn>>,
}

struct Turn {
    opening: EventKind,
    skipped: usize,
    steps: VecDeque<EventKind>,
}

impl Replay {
    pub fn add(&mut self, event: EventKind) {
        match event {
            EventKind::Input { steering: false, .. } => {
                self.turns.push_back(Turn { opening: event, skipped: 0, steps: VecDeque::new() });
                if self.turns.len() > TURNS {
                    self.turns.pop_front();
                    self.earlier += 1;
                }
            }
            EventKind::Rewound if self.turns.is_empty() => self.earlier = self.earlier.saturating_sub(1),
            EventKind::Rewound => drop(self.turns.pop_back()),
            EventKind::Undone { turns } => {
                let held = self.turns.split_off(self.turns.len().saturating_sub(turns));
                self.earlier = self.earlier.saturating_sub(turns - held.len());
                self.undone.push(held);
            }
            EventKind::Redone { turns } => {
                let held = self.undone.pop().unwrap_or_default();
                self.earlier += turns.saturating_sub(held.len());
                self.turns.extend(held);
            }
            EventKind::Input { .. }
            | EventKind::Reply { .. }
            | EventKind::ToolFinished { .. }
            | EventKind::Ended { .. } => {
                let Some(turn) = self.turns.back_mut() else { return };
                turn.steps.push_back(event);
                if turn.steps.len() > STEPS {
                    turn.steps.pop_front();
                    turn.skipped += 1;
                }
            }
            // The rest were only true at the time, such as that a call is running or a question is open.
            _ => {}
        }
    }

    /// What to show, with a notice wherever something is left out.
    pub fn take(&mut self, program: &str, session: &str) -> Vec<EventKind> {
        let omitted = |count, noun| {
            let text =
                format!("{} not shown; `{program} sessions show {session}` prints all", counted(count, noun));
            (count > 0).then_some(EventKind::Notice { level: Level::Info, text })
        };
        let mut events = Vec::from_iter(omitted(std::mem::take(&mut self.earlier), "earlier turn"));
        for turn in self.turns.drain(..) {
            events.push(turn.opening);
            events.extend(omitted(turn.skipped, "step"));
            events.extend(turn.steps);
        }
        events
    }
}

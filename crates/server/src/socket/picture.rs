//! How a session stands, beyond what its journal has: what a client that comes in the middle must be told.

use std::collections::VecDeque;

use talaria_protocol::{Event, EventKind, Seq};

use super::stands_for_an_entry;

/// How many reports and notices are kept for a client that is away.
const MAX_UNTOLD: usize = 100;

#[derive(Default)]
pub struct Picture {
    pub session: String,
    /// The newest entry whose event has passed.
    pub seq: Seq,
    /// Whether it has said that it is idle, and has begun nothing since.
    pub is_idle: bool,
    /// `Hello` and `Session`.
    opening: Vec<EventKind>,
    model: Option<EventKind>,
    /// The reply that is being written.
    draft: String,
    question: Option<EventKind>,
    untold: VecDeque<EventKind>,
}

impl Picture {
    /// `was_told` says whether a client has been sent it.
    pub fn take(&mut self, Event { seq, replayed, kind }: Event, was_told: bool) {
        if stands_for_an_entry(&kind) {
            self.seq = seq;
        }
        match kind {
            _ if replayed => {}
            EventKind::Hello { .. } => self.opening = vec![kind],
            EventKind::Session { ref id, .. } => {
                (self.session, self.seq, self.question) = (id.clone(), 0, None);
                self.opening.truncate(1);
                self.opening.push(kind);
            }
            EventKind::Titled { title: new } => {
                if let Some(EventKind::Session { title, .. }) = self.opening.last_mut() {
                    *title = Some(new);
                }
            }
            EventKind::Model { .. } => self.model = Some(kind),
            EventKind::Busy | EventKind::Input { .. } => self.is_idle = false,
            EventKind::Idle => (self.is_idle, self.question, self.draft) = (true, None, String::new()),
            EventKind::TextDelta { text } => self.draft.push_str(&text),
            EventKind::Restart | EventKind::Reply { .. } => self.draft.clear(),
            EventKind::Asked { .. } => self.question = Some(kind),
            EventKind::Answered { call: done, .. } | EventKind::ToolFinished { call: done, .. } => {
                self.question.take_if(|open| matches!(open, EventKind::Asked { call, .. } if *call == done));
            }
            EventKind::Drafted { .. }
            | EventKind::Learnt { .. }
            | EventKind::Report { .. }
            | EventKind::Notice { .. }
                if !was_told =>
            {
                self.untold.push_back(kind);
                if self.untold.len() > MAX_UNTOLD {
                    self.untold.pop_front();
                }
            }
            _ => {}
        }
    }

    /// Whether it goes on by itself.
    pub fn is_working(&self) -> bool {
        !self.is_idle && self.question.is_none()
    }

    /// All that a new client is sent first. `stored` may reach beyond the events that have passed.
    pub fn welcome(&mut self, stored: Vec<Event>) -> Vec<Event> {
        let live = |seq| move |kind| Event { seq, replayed: false, kind };
        let mut events: Vec<_> = self.opening.iter().cloned().map(live(0)).collect();
        events.extend(stored.into_iter().take_while(|event| event.seq <= self.seq));
        let draft = (!self.draft.is_empty()).then(|| EventKind::TextDelta { text: self.draft.clone() });
        let state = if self.is_idle { EventKind::Idle } else { EventKind::Busy };
        let now = [Some(state), draft, self.question.clone()].into_iter().flatten();
        events.extend(
            self.model.clone().into_iter().chain(self.untold.drain(..)).chain(now).map(live(self.seq)),
        );
        events
    }
}

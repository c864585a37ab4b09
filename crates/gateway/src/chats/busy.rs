//! What a message does to the running turn, by `display.busy_input_mode`.
//!
//! A message that waits simply stays in the inbox, so a kill cannot lose it.

use talaria_protocol::BusyInput;

use super::{Chat, Done, Line};
use crate::adapter::Body;
use crate::inbox::Arrival;

/// Beyond this the oldest steers the turn, so that a `/stop` behind them is still seen.
const MAX_HELD: u32 = 20;
const HELD: &str = "I will read that when this turn has ended. /stop ends it now.";

pub(super) enum Next {
    Take(Box<Arrival>),
    /// There are only messages that wait for the turn's end.
    Held,
    Nothing,
}

impl Chat<'_> {
    /// The oldest arrival that can be dealt with now. Commands and answers pass the messages that are held.
    pub(super) async fn next_arrival(&mut self) -> Done<Next> {
        let holds = self.is_busy() && self.gateway.served().view.manners.busy_input == BusyInput::Queue;
        let mut waiting = self.waiting(if holds { MAX_HELD + 1 } else { 1 })?;
        if waiting.is_empty() {
            return Ok(Next::Nothing);
        }
        let passing = waiting.iter().position(|arrival| !(holds && self.is_message(arrival)));
        if let Some(index) = passing.or((waiting.len() > MAX_HELD as usize).then_some(0)) {
            return Ok(Next::Take(Box::new(waiting.swap_remove(index))));
        }
        for arrival in &waiting {
            self.say(format!("{}:held", arrival.key), HELD).await?;
        }
        Ok(Next::Held)
    }

    /// Stops the running turn for a new message, if that is the mode.
    pub(super) async fn make_way(&mut self) -> Done {
        if !self.is_busy() {
            return self.note_background();
        }
        // An interrupt would also end earlier turns' subagents in the background, which only `/stop` should.
        if self.gateway.served().view.manners.busy_input == BusyInput::Interrupt
            && !self.open()?.had_background
        {
            self.interrupt().await?;
        }
        Ok(())
    }

    /// Only between turns, since any running call also looks like work in the background.
    pub(super) fn note_background(&mut self) -> Done {
        let link = self.open()?;
        link.had_background = (link.served.has_background)(&link.session);
        Ok(())
    }

    /// As against a command, an answer or a press.
    fn is_message(&self, arrival: &Arrival) -> bool {
        match &arrival.inbound.body {
            Body::Message { text, .. } => {
                Line::of(text).is_none() && self.typed_answer(arrival, text).is_none()
            }
            Body::Press { .. } | Body::Hook { .. } => false,
        }
    }

    /// The arrival that may have been with the session when the daemon died.
    pub(super) fn in_doubt(&self) -> Done<Option<Arrival>> {
        let mut waiting = self.waiting(MAX_HELD + 1)?;
        let is_begun =
            |arrival: &Arrival| self.state.begun.as_ref().is_some_and(|(key, _)| *key == arrival.key);
        let index = waiting.iter().position(is_begun).unwrap_or(0);
        Ok((!waiting.is_empty()).then(|| waiting.swap_remove(index)))
    }
}

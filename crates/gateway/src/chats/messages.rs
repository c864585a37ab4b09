//! Hands a person's message to the session, with what the model must know beside it.

use std::collections::HashMap;

use talaria_protocol::{
    Address, EventKind, Level, MAX_INPUT_BYTES, Op, Row, RowFilter, RowWrite, Rows, text,
};

use super::{Chat, Done};
use crate::adapter::Body;
use crate::inbox::Arrival;
use crate::outbox::NOTES;
use crate::settings::{ChannelKind, ReplyTo, ResetMode};

/// How many of the letters delivered since the last message the session is told of.
const MAX_NOTES: usize = 10;
const MAX_QUOTED_BYTES: usize = 20_000;

impl Chat<'_> {
    pub(super) async fn message(&mut self, arrival: &Arrival) -> Done {
        let Body::Message { id, text, quoted, attachments, .. } = &arrival.inbound.body else {
            return self.finish(arrival);
        };
        let (served, key) = (self.gateway.served(), &arrival.key);
        if text.len() > MAX_INPUT_BYTES / 2 {
            let limit = text::size(MAX_INPUT_BYTES as u64 / 2);
            return self
                .conclude(arrival, &format!("That message is longer than {limit}. Send it as a file."))
                .await;
        }
        if text.trim().is_empty() && attachments.is_empty() && quoted.is_none() {
            return self.conclude(arrival, "I found no text or file in that message.").await;
        }
        self.settle_handoff(true).await?;
        self.reset_if_due(arrival).await?;
        if self.channel(&served).kind == ChannelKind::Engine {
            self.say(format!("{key}:taken"), "I am on it, and will report here.").await?;
        }
        if !self.connect().await? {
            return Ok(());
        }
        self.make_way().await?;
        let (files, images) = self.receive(arrival, attachments).await?;
        let notes = self.notes()?;
        for Row { key, value, .. } in &notes {
            let (text, outside) = (value["text"].as_str().unwrap_or_default(), value["outside"].as_str());
            self.send(Op::Note {
                key: format!("note:{key}"),
                text: text.to_owned(),
                outside: outside.map(str::to_owned),
            })?;
        }
        self.quote(arrival)?;
        let parts: Vec<&str> = [text.trim(), &files].into_iter().filter(|part| !part.is_empty()).collect();
        let text = if parts.is_empty() {
            "[Only the quoted message was sent.]".to_owned()
        } else {
            parts.join("\n\n")
        };
        let points =
            served.view.platform(&self.state.chat.platform).is_some_and(|open| open.reply_to != ReplyTo::Off);
        (self.state.reply_to, self.state.active_ms) = (points.then(|| id.clone()), self.gateway.now_ms());
        self.save(&[])?;
        self.open()?.was_spoken_to = attachments.iter().any(|attachment| attachment.voice);
        self.react_to(id)?;
        self.send(Op::Input { key: key.clone(), text, images })?;
        let (mut was_refused, mut is_stored) = (false, false);
        self.show_until(|event| {
            was_refused |= matches!(event, EventKind::Notice { level: Level::Error, .. });
            is_stored = matches!(event, EventKind::Input { source: None, .. });
            is_stored || (was_refused && *event == EventKind::Idle)
        })
        .await?;
        self.open()?.last_error = None;
        if self.open()?.question.as_ref().is_some_and(|asked| asked.at_ms < arrival.at_ms) {
            self.say(format!("{key}:later"), "I will read that once you have answered: /approve or /deny.")
                .await?;
        }
        let told: Vec<_> =
            notes.iter().filter(|_| is_stored).map(|note| RowWrite::Delete(NOTES, &note.key)).collect();
        self.save(&told)?;
        self.finish(arrival)
    }

    /// Tells the session, as outside text, what the message quotes or forwards.
    pub(super) fn quote(&mut self, arrival: &Arrival) -> Done {
        let Body::Message { quoted: Some(quoted), .. } = &arrival.inbound.body else { return Ok(()) };
        let quoted = text::head(quoted, MAX_QUOTED_BYTES);
        let text = format!("The user's message replies to this, or forwards it:\n{quoted}");
        let outside = Some(format!("a message quoted on {}", self.state.chat.platform));
        self.send(Op::Note { key: format!("quoted:{}", arrival.key), text, outside })
    }

    /// The letters that were delivered here, or to the chat that this thread is in.
    fn notes(&self) -> Done<Vec<Row>> {
        let (state, mut notes) = (&self.state, Vec::new());
        // In a group they are left for the owner.
        if !(self.is_owner() || state.direct) {
            return Ok(notes);
        }
        let whole = state.parent.as_ref().or(state.chat.thread.as_ref().map(|_| &state.chat.chat));
        let whole = whole.map(|chat| Address { chat: chat.clone(), thread: None, ..state.chat.clone() });
        for address in whole.iter().chain([&state.chat]).map(Address::to_string) {
            let filter = RowFilter { group: Some(&address), only_open: true, ..RowFilter::default() };
            let mut found = self.gateway.ground.rows.rows(NOTES, filter)?;
            let stale: Vec<Row> = found.drain(..found.len().saturating_sub(MAX_NOTES)).collect();
            delete_notes(&*self.gateway.ground.rows, &stale)?;
            notes.extend(found);
        }
        Ok(notes)
    }

    async fn reset_if_due(&mut self, arrival: &Arrival) -> Done {
        let policy = self.gateway.served().view.settings.session_reset.clone();
        let (then, now) = (self.state.active_ms, arrival.at_ms);
        let is_idle =
            u64::try_from(now - then).is_ok_and(|silence| silence / 60_000 >= policy.idle_minutes.get());
        // The day changes at the hour of the reset, by the wall clock.
        let day = |at_ms| {
            let time = self.gateway.local_time(at_ms);
            if i16::from(time.hour()) < i16::from(policy.at_hour) {
                time.date().yesterday().ok()
            } else {
                Some(time.date())
            }
        };
        let is_due = match policy.mode {
            ResetMode::None => false,
            ResetMode::Idle => is_idle,
            ResetMode::Daily => day(then) < day(now),
            ResetMode::Both => is_idle || day(then) < day(now),
        };
        let Some(old) = self.state.session.clone().filter(|_| is_due && !self.is_busy()) else {
            return Ok(());
        };
        // A session that the terminal holds is simply left to it.
        drop(self.try_connect().await?);
        self.close().await?;
        if policy.notify {
            let back = if self.is_owner() {
                format!(" `/resume {old}` goes back to the last one.")
            } else {
                String::new()
            };
            self.say(format!("{}:reset", arrival.key), &format!("This begins a new session.{back}")).await?;
        }
        self.save(&[])
    }
}

/// Drops the notes that no session will be told of, as in a chat where nobody writes.
pub(crate) fn tidy_notes(rows: &dyn Rows) -> Done {
    let mut counts = HashMap::<String, usize>::new();
    let mut notes = rows.rows(NOTES, RowFilter { newest_first: true, ..RowFilter::default() })?;
    notes.retain(|note| {
        *counts.entry(note.group.clone()).and_modify(|count| *count += 1).or_insert(1) > MAX_NOTES
    });
    delete_notes(rows, &notes)
}

fn delete_notes(rows: &dyn Rows, notes: &[Row]) -> Done {
    if !notes.is_empty() {
        rows.write(&notes.iter().map(|note| RowWrite::Delete(NOTES, &note.key)).collect::<Vec<_>>())?;
    }
    Ok(())
}

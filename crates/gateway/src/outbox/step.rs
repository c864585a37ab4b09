//! Takes a letter one part further, and decides what a failure means for it.

use talaria_protocol::{Delivery, JournalError};

use super::posting::left_out;
use super::slip::{CONTENTS, Content, DAY_MS, Failure, Kind, PREVIEWS, SLIPS, Slip};
use super::transmit::{Attempt, Errand, Parcel, Progress};
use super::{Outbox, REPEAT_LABEL, Routes};
use crate::adapter::{Adapter, Fault, FaultKind, Traits};
use crate::render::{self, Piece};

/// A platform that shows a message and then fails, every time, must not fill the chat.
const MOST_DOUBTS: u32 = 20;
const GIVE_UP_MS: i64 = 7 * DAY_MS;
const HOUR_MS: i64 = 3_600_000;
const TELL_OWNER_MS: i64 = 600_000;

/// What a step means for its chat's next one.
pub enum Stepped {
    /// The platform was not called.
    Untouched,
    Answered,
    Failed(FaultKind),
}

impl Outbox {
    pub(super) async fn step(&self, routes: &Routes, mut slip: Slip) -> Result<Stepped, JournalError> {
        let Some(mut content) = self.read::<Content>(CONTENTS, &slip.key)? else {
            return self.give_up(slip, "its text was damaged on the disk").map(|()| Stepped::Untouched);
        };
        let adapter = match routes.route(&slip.to.platform) {
            Ok(route) => &*route.adapter,
            Err(cause) => return self.fail(slip, Fault::new(FaultKind::Unusable, cause), false),
        };
        if content.parts.is_empty() {
            self.begin(&mut slip, &mut content, adapter.traits())?;
        }
        let Some(parcel) = content.parts.get(slip.sent) else {
            return self.finish(slip, &content).map(|()| Stepped::Untouched);
        };
        let has_buttons =
            content.parts.iter().rposition(|part| !part.piece.plain.is_empty()).unwrap_or(0) == slip.sent;
        let errand = Errand {
            adapter,
            to: &slip.to,
            parcel,
            // In mail, the message that is answered is what makes the thread.
            reply_to: content
                .reply_to
                .as_deref()
                .filter(|_| slip.sent == 0 || adapter.traits().files_with_text),
            buttons: if has_buttons { &content.buttons } else { &[] },
            unfinished: false,
        };
        let mut attempt = slip.attempt.clone();
        let mark = |attempt: &Attempt| self.save(&Slip { attempt: attempt.clone(), ..slip.clone() });
        let progress = self.transmit(errand, &mut attempt, &mark).await?;
        slip.attempt = attempt;
        match progress {
            Progress::Shown(message) => {
                if has_buttons && !content.buttons.is_empty() && adapter.traits().buttons {
                    slip.question = Some((message, parcel.piece.clone()));
                }
                slip = Slip { sent: slip.sent + 1, attempt: Attempt::default(), failure: None, ..slip };
                if slip.sent < content.parts.len() { self.save(&slip)? } else { self.finish(slip, &content)? }
            }
            Progress::Again => self.save(&slip)?,
            Progress::Failed(Fault { kind: FaultKind::Refused, message }) => {
                self.refused(routes, adapter, slip, content, &message)?;
            }
            Progress::Failed(fault) => {
                let may_have_repeated = fault.kind == FaultKind::InDoubt && slip.attempt.labelled;
                return self.fail(slip, fault, may_have_repeated);
            }
        }
        Ok(Stepped::Answered)
    }

    /// Cuts the letter into parts. The first takes the place of what was streamed.
    fn begin(&self, slip: &mut Slip, content: &mut Content, traits: Traits) -> Result<(), JournalError> {
        if let Kind::Settlement(key) = &slip.kind {
            let question = self.read::<Slip>(SLIPS, key)?.and_then(|asked| asked.question);
            if let Some((message, asked)) = question.filter(|_| traits.edits) {
                let settled = Some(asked.with_line(&content.text, traits.markup));
                let piece = settled.filter(|piece| !content.text.is_empty() && piece.fits(traits.limit));
                content.parts = vec![Parcel { piece: piece.unwrap_or(asked), files: Vec::new() }];
                slip.attempt.message = Some(message);
            }
        } else {
            content.parts = parcels(content, traits);
            let begins_with_text = content.parts.first().is_some_and(|first| first.files.is_empty());
            if let Some(shown) = self.read::<Attempt>(PREVIEWS, &slip.key)?.filter(|_| begins_with_text) {
                slip.attempt = Attempt { plain: false, stale: shown.doubt_since_ms.is_some(), ..shown };
            }
        }
        self.save_with(slip, content)
    }

    fn finish(&self, slip: Slip, content: &Content) -> Result<(), JournalError> {
        self.close(slip, Delivery::Sent { at_ms: self.now_ms() }, content.tell_session.then_some(content))
    }

    fn refused(
        &self,
        routes: &Routes,
        adapter: &dyn Adapter,
        mut slip: Slip,
        mut content: Content,
        cause: &str,
    ) -> Result<(), JournalError> {
        if matches!(slip.kind, Kind::Settlement(_)) {
            // The question was deleted, and its buttons with it.
            return self.finish(slip, &content);
        }
        if slip.attempt.message.is_some() {
            slip.attempt = Attempt { labelled: true, ..Attempt::default() };
            return self.save(&slip);
        }
        if let Some(parcel) = content.parts.get_mut(slip.sent).filter(|parcel| !parcel.files.is_empty()) {
            let notes: Vec<_> =
                parcel.files.drain(..).map(|file| render::literal(&left_out(&file, cause))).collect();
            let rest = Content { text: notes.join("\n"), ..Content::default() };
            let is_only_files = parcel.piece.plain.is_empty();
            let after = slip.sent + 1;
            content.parts.splice(
                if is_only_files { slip.sent } else { after }..after,
                parcels(&rest, adapter.traits()),
            );
            slip.attempt.key = None;
            return self.save_with(&slip, &content);
        }
        if slip.kind == Kind::Alert {
            slip.refused_by.push(slip.to.clone());
            if let Some(home) = routes.homes().find(|home| !slip.refused_by.contains(home)) {
                return self.redirect(&mut slip, home);
            }
        }
        self.give_up(slip, cause)
    }

    fn fail(&self, mut slip: Slip, fault: Fault, may_have_repeated: bool) -> Result<Stepped, JournalError> {
        let now = self.now_ms();
        let (since_ms, doubts) =
            slip.failure.as_ref().map_or((now, 0), |failure| (failure.since_ms, failure.doubts));
        let doubts = doubts + u32::from(may_have_repeated);
        tracing::warn!("a message to {} waits: {fault}", slip.to);
        if doubts >= MOST_DOUBTS {
            self.give_up(slip, &format!("{MOST_DOUBTS} tries went unconfirmed: {fault}"))?;
        } else if now - slip.posted_at_ms > GIVE_UP_MS && now - since_ms > HOUR_MS {
            self.give_up(slip, &format!("it could not be sent in 7 days: {fault}"))?;
        } else {
            if now - since_ms >= TELL_OWNER_MS && slip.kind != Kind::Alert {
                let platform = &slip.to.platform;
                self.raise_daily(platform, &format!("messages to {} are waiting: {fault}", slip.to))?;
            }
            let limited_until_ms = match fault.kind {
                FaultKind::Limited(wait) => {
                    Some(now + i64::try_from(wait.as_millis()).unwrap_or(DAY_MS).min(DAY_MS))
                }
                _ => None,
            };
            slip.failure = Some(Failure { reason: fault.message, since_ms, doubts, limited_until_ms });
            self.save(&slip)?;
        }
        Ok(Stepped::Failed(fault.kind))
    }

    fn give_up(&self, slip: Slip, cause: &str) -> Result<(), JournalError> {
        let reason = match slip.sent {
            0 => cause.to_owned(),
            sent => format!("{cause} (after part {sent})"),
        };
        let alert = format!("a message ({}) to {} was not delivered: {reason}", slip.from, slip.to);
        tracing::warn!("{alert}");
        if slip.kind != Kind::Alert {
            self.raise(&alert)?;
        }
        self.close(slip, Delivery::Dropped { reason }, None)
    }
}

pub fn pieces(markdown: &str, traits: Traits) -> Vec<Piece> {
    render::split(markdown, traits.markup, traits.limit, REPEAT_LABEL)
}

fn parcels(content: &Content, traits: Traits) -> Vec<Parcel> {
    let mut parts: Vec<_> =
        pieces(&content.text, traits).into_iter().map(|piece| Parcel { piece, files: Vec::new() }).collect();
    let alone = |files: &[_]| Parcel { piece: Piece::default(), files: files.to_vec() };
    match (traits.files_with_text, parts.last_mut()) {
        (true, Some(last)) => last.files.clone_from(&content.files),
        (true, None) => parts.extend(content.files.chunks(usize::MAX).map(alone)),
        (false, _) => parts.extend(content.files.chunks(1).map(alone)),
    }
    parts
}

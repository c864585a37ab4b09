//! Shows a reply while it is written. Only the message's id is stored, for the finished reply to take over.

use serde_json::json;
use talaria_protocol::{JournalError, Row, RowWrite, text};

use super::slip::{PREVIEWS, SLIPS};
use super::step::{Stepped, pieces};
use super::transmit::{Attempt, Errand, Parcel, Progress};
use super::{Outbox, Reply, Routes, lock};
use crate::adapter::FaultKind;
use crate::render;

pub struct Stream {
    pub reply: Reply,
    /// Whether the text has changed since it was last taken.
    pub unshown: bool,
    /// Whether no reply will come, so that the next edit is the last.
    pub abandoned: bool,
}

impl Outbox {
    pub(super) async fn preview(&self, routes: &Routes, key: &str) -> Result<Stepped, JournalError> {
        let Some((Reply { to, text, reply_to, .. }, abandoned)) = self.take_unshown(key) else {
            return Ok(Stepped::Untouched);
        };
        let Ok(route) = routes.route(&to.platform) else { return Ok(Stepped::Untouched) };
        if self.ground.rows.row(SLIPS, key)?.is_some() {
            lock(&self.streams).remove(key);
            return Ok(Stepped::Untouched);
        }
        let (adapter, traits) = (&*route.adapter, route.adapter.traits());
        let mut attempt: Attempt = self.read(PREVIEWS, key)?.unwrap_or_default();
        if abandoned && attempt.message.is_none() {
            return Ok(Stepped::Untouched);
        }
        let start = text::head(&text, render::capacity(traits.limit).saturating_mul(8));
        // A draft is not worth a second copy; the finished reply is.
        let would_repeat =
            attempt.message.is_none() && attempt.may_repeat(traits.idempotent_for, self.now_ms());
        let Some(piece) = pieces(start, traits).into_iter().next().filter(|_| !would_repeat) else {
            return Ok(Stepped::Untouched);
        };
        let parcel = Parcel { piece, files: Vec::new() };
        let (reply_to, unfinished) = (reply_to.as_deref(), !abandoned);
        let errand = Errand { adapter, to: &to, parcel: &parcel, reply_to, buttons: &[], unfinished };
        let mark = |attempt: &Attempt| {
            let row = Row {
                key: key.to_owned(),
                group: String::new(),
                open: false,
                at_ms: self.now_ms(),
                value: json!(attempt),
            };
            self.ground.rows.write(&[RowWrite::Put(PREVIEWS, &row)]).map(drop)
        };
        let stepped = match self.transmit(errand, &mut attempt, &mark).await? {
            Progress::Shown(message) => {
                attempt.message = Some(message);
                Stepped::Answered
            }
            Progress::Again => {
                lock(&self.streams).get_mut(key).into_iter().for_each(|stream| stream.unshown = true);
                Stepped::Answered
            }
            Progress::Failed(fault) if fault.kind == FaultKind::Refused => Stepped::Answered,
            Progress::Failed(fault) => Stepped::Failed(fault.kind),
        };
        mark(&attempt).map(|()| stepped)
    }

    fn take_unshown(&self, key: &str) -> Option<(Reply, bool)> {
        let mut streams = lock(&self.streams);
        let stream = streams.get_mut(key)?;
        if stream.abandoned {
            return streams.remove(key).map(|stream| (stream.reply, true));
        }
        std::mem::take(&mut stream.unshown).then(|| (stream.reply.clone(), false))
    }
}

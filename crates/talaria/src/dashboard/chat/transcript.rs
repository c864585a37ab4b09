//! A stored session as it now stands, in the events that a page shows.

use anyhow::Result;
use serde_json::{Value, json};
use talaria_core::{Fold, Timeline};
use talaria_protocol::{Entry, EventKind, Journal, Seq};

use super::attachments;
use crate::dashboard::{DOOR, Profile, Request, markdown};

/// How many events a page is sent at once.
pub const PAGE: usize = 200;

#[derive(Default)]
pub struct Transcript {
    pub items: Vec<Item>,
    /// The newest entry.
    pub seq: Seq,
    /// The newest entry that took turns away or brought them back.
    pub revised: Seq,
    pub last_reply: Seq,
    /// Whether its last turn has not ended.
    pub is_open: bool,
    pub can_redo: bool,
}

pub struct Item {
    pub seq: Seq,
    at_ms: i64,
    /// `None` for the images that a tool has returned.
    kind: Option<EventKind>,
    /// The key under which a page sent it.
    key: Option<String>,
    images: usize,
}

impl Transcript {
    pub fn read(journal: &dyn Journal, session: &str) -> Result<Self> {
        let (mut fold, mut own) = (Fold::default(), Self::default());
        let mut undos = 0_usize;
        journal.replay(session, &mut |record| {
            let (seq, at_ms, mut key, mut images) = (record.seq, record.at_ms, None, 0);
            own.seq = seq;
            match &record.entry {
                Entry::Input { key: given, images: sent, .. } => {
                    key = given.strip_prefix(DOOR).and_then(|rest| rest.strip_prefix(':')).map(str::to_owned);
                    (images, own.is_open, undos) = (sent.len(), true, 0);
                }
                Entry::Shown { images: shown, .. } => images = shown.len(),
                Entry::Reply(_) => own.last_reply = seq,
                Entry::Ended(_) => own.is_open = false,
                Entry::Rewound { turn } => {
                    own.items.retain(|item| item.seq < *turn);
                    (own.revised, own.is_open) = (seq, false);
                }
                Entry::Undone { .. } => (own.revised, undos) = (seq, undos + 1),
                Entry::Redone { .. } => (own.revised, undos) = (seq, undos.saturating_sub(1)),
                _ => {}
            }
            let kind = fold.apply(record).filter(is_shown);
            if kind.is_some() || images > 0 {
                own.items.push(Item { seq, at_ms, kind, key, images });
            }
        })?;
        if own.revised > 0 {
            let timeline = Timeline::read(journal, session)?;
            own.items.retain(|item| timeline.keeps(item.seq));
        }
        Ok(Self { can_redo: undos > 0, ..own })
    }

    pub fn has_message(journal: &dyn Journal, session: &str, key: &str) -> Result<bool> {
        let mut found = false;
        journal.replay(session, &mut |record| {
            found |= matches!(&record.entry, Entry::Input { key: own, .. } if own == key);
        })?;
        Ok(found)
    }

    /// The last page of what came before an entry, and whether there is more.
    pub fn page_before(&self, seq: Seq, profile: &Profile) -> (Vec<Value>, bool) {
        let end = self.items.partition_point(|item| item.seq < seq);
        let start = end.saturating_sub(PAGE);
        (self.items[start..end].iter().map(|item| item.shown(profile)).collect(), start > 0)
    }
}

impl Item {
    pub fn shown(&self, profile: &Profile) -> Value {
        let mut shown = match &self.kind {
            // Masked first, as Markdown could part a secret.
            Some(EventKind::Reply { text, .. }) => {
                json!({ "type": "reply", "text": text, "tree": markdown::tree(&profile.hide(text)) })
            }
            Some(EventKind::Input { text, steering, source }) => {
                let (text, files) = attachments::split(text);
                json!({ "type": "input", "text": text, "files": files, "steering": steering, "source": source, "key": self.key })
            }
            Some(EventKind::Ended { ending, usage, cost_usd, .. }) => {
                json!({ "type": "ended", "ending": ending, "usage": usage, "cost_usd": cost_usd })
            }
            Some(kind) => json!(kind),
            None => json!({ "type": "shown" }),
        };
        (shown["seq"], shown["at_ms"], shown["images"]) =
            (json!(self.seq), json!(self.at_ms), json!(self.images));
        shown
    }
}

pub async fn earlier(request: Request) -> Result<Value> {
    let transcript = Transcript::read(&*request.profile.store()?, super::session_id(&request)?)?;
    let (items, more) =
        transcript.page_before(request.number("before")?.unwrap_or(Seq::MAX), &request.profile);
    Ok(json!({ "items": items, "more": more }))
}

fn is_shown(kind: &EventKind) -> bool {
    match kind {
        EventKind::Reply { text, .. } => !text.trim().is_empty(),
        EventKind::Rewound | EventKind::Undone { .. } | EventKind::Redone { .. } => false,
        _ => true,
    }
}

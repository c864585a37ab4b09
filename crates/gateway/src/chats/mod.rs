//! Carries one chat's messages to its session, and the session's events to the outbox.
//!
//! Invariant: a kill at any point loses and repeats nothing. A message leaves the inbox only once the
//! journal has it, and what is posted has a key that replaying the journal makes again.

mod activity;
mod busy;
mod commands;
mod door;
mod events;
pub(crate) mod files;
mod handoff;
mod hooked;
mod link;
mod messages;
mod questions;
mod speaking;
mod subagents;
mod voice;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Address, Answer, JournalError, Row, RowWrite, Seq, Trust, text};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Gateway;
use crate::adapter::{Body, Sender};
use crate::inbox::{Arrival, INBOX};
use crate::outbox::{MAX_TEXT_BYTES, Reply};
use busy::Next;
pub(crate) use commands::Line;
pub(crate) use door::make_folder;
pub(crate) use events::is_silence;
pub use handoff::offer_session;
pub(crate) use messages::tidy_notes;
pub use speaking::Voice;
pub use voice::{Recording, Transcriber};

/// A row is open while the chat's link is, so a restart knows which sessions to take up.
pub(crate) const BOOK: &str = "chats";
/// How often a session that another process holds is tried.
const RETRY: Duration = Duration::from_secs(1);

type Done<T = ()> = Result<T, JournalError>;

/// What is kept of a chat.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct State {
    chat: Address,
    #[serde(default)]
    chat_name: Option<String>,
    parent: Option<String>,
    direct: bool,
    trust: Trust,
    /// Who opened it.
    sender: Sender,
    session: Option<String>,
    /// The session's events up to here have been posted. The next reply's key is made from it.
    seen: Seq,
    /// The command or answer that is with the session, and the newest entry before it was sent.
    begun: Option<(String, Seq)>,
    /// The key of the latest question, and when it was first put.
    asked: Option<(String, i64)>,
    /// The platform's id of the message that is being answered.
    reply_to: Option<String>,
    /// The sender's latest message, where all that is said must answer one to stay in its thread.
    thread_end: Option<String>,
    active_ms: i64,
    /// The latest session that took in outside text here, and from where.
    marked: Option<(String, String)>,
    #[serde(default)]
    speaking: speaking::Speaking,
}

struct Chat<'a> {
    gateway: &'a Arc<Gateway>,
    key: &'a str,
    state: State,
    /// Whether events may be owed from a link that was not closed in order.
    is_open: bool,
    link: Option<link::Open>,
}

/// Returns once the chat has nothing more to do, or the gateway stops.
pub(crate) async fn serve(gateway: &Arc<Gateway>, key: &str, bell: &Notify) -> Done {
    let Some(mut chat) = Chat::load(gateway, key)? else { return Ok(()) };
    let (mut may_have_mail, mut had_background, mut quiet_since) = (true, false, Instant::now());
    let mut holds_mail = false;
    loop {
        let served = gateway.served();
        let is_leaving =
            gateway.stopping.is_cancelled() || served.view.platform(&chat.state.chat.platform).is_none();
        if is_leaving && chat.link.as_ref().is_none_or(|link| !link.busy || link.question.is_some()) {
            return chat.release().await;
        }
        if chat.link.is_none() && chat.is_open && !chat.connect().await? {
            continue;
        }
        may_have_mail |= holds_mail && !chat.is_busy();
        if may_have_mail && !is_leaving {
            match chat.next_arrival().await? {
                Next::Take(arrival) => chat.take(&arrival).await?,
                Next::Held => (may_have_mail, holds_mail) = (false, true),
                Next::Nothing => (may_have_mail, holds_mail) = (false, false),
            }
            quiet_since = Instant::now();
            continue;
        }
        let Some(link) = &mut chat.link else { return Ok(()) };
        let release_at =
            quiet_since + Duration::from_secs(served.view.settings.gateway.release_seconds.into());
        let awaits_model = link.busy && link.question.is_none() && !link.activity.has_running_call();
        let patience = served
            .view
            .manners
            .patience
            .filter(|_| awaits_model && !(link.served.has_background)(&link.session));
        tokio::select! {
            biased;
            event = link.link.events.recv() => {
                chat.show(event.ok_or_else(link::closed)?).await?;
                quiet_since = Instant::now();
            }
            () = bell.notified() => may_have_mail = true,
            () = gateway.stopping.cancelled(), if !is_leaving => {}
            () = tokio::time::sleep_until(quiet_since + patience.unwrap_or_default()), if patience.is_some() => {
                let seconds = patience.unwrap_or_default().as_secs();
                let words = format!("The model has shown nothing for {seconds} s, so I stopped. Say \"continue\" to go on.");
                chat.say(format!("{}:silent", chat.answer_key()?), &words).await?;
                chat.interrupt().await?;
            }
            // A background command's news needs the link, and may be on its way just after it has ended.
            () = tokio::time::sleep_until(release_at), if !link.busy => {
                let has_background = (link.served.has_background)(&link.session);
                match std::mem::replace(&mut had_background, has_background) || has_background {
                    true => quiet_since = Instant::now() + RETRY,
                    false => chat.release().await?,
                }
            }
        }
    }
}

impl<'a> Chat<'a> {
    fn load(gateway: &'a Arc<Gateway>, key: &'a str) -> Done<Option<Self>> {
        let rows = &*gateway.ground.rows;
        if let Some(Row { open, value, .. }) = rows.row(BOOK, key)? {
            let unreadable = |error| {
                JournalError(format!("cannot read what is kept of the chat: {error}; use a newer Talaria"))
            };
            let state = serde_json::from_value(value).map_err(unreadable)?;
            return Ok(Some(Self { gateway, key, state, is_open: open, link: None }));
        }
        Ok(Arrival::waiting(rows, key, 1)?.pop().map(|Arrival { trust, inbound, at_ms, .. }| {
            let state = State {
                chat: inbound.chat,
                chat_name: inbound.chat_name,
                parent: inbound.parent,
                direct: inbound.direct,
                trust,
                sender: inbound.sender,
                session: None,
                seen: 0,
                begun: None,
                asked: None,
                reply_to: None,
                thread_end: None,
                active_ms: at_ms,
                marked: None,
                speaking: Default::default(),
            };
            Self { gateway, key, state, is_open: false, link: None }
        }))
    }

    fn waiting(&self, limit: u32) -> Done<Vec<Arrival>> {
        Arrival::waiting(&*self.gateway.ground.rows, self.key, limit)
    }

    /// Deals with an arrival, or leaves it open to be taken again.
    async fn take(&mut self, arrival: &Arrival) -> Done {
        if self
            .link
            .as_ref()
            .is_some_and(|link| !link.busy && !Arc::ptr_eq(&link.served, &self.gateway.served()))
        {
            self.release().await?;
        }
        if let Body::Message { id, .. } = &arrival.inbound.body {
            let served = self.gateway.served();
            let threads = served
                .view
                .platform(&self.state.chat.platform)
                .is_some_and(|open| open.adapter.threads_by_reply());
            self.state.thread_end = threads.then(|| id.clone());
        }
        match &arrival.inbound.body {
            Body::Message { text, attachments, .. } => {
                match (self.typed_answer(arrival, text), Line::of(text)) {
                    (Some(Answer::Text { text }), _) => {
                        // Plain words that quote something merely point at the question.
                        if text.is_empty() || !attachments.is_empty() {
                            self.quote(arrival)?;
                        }
                        let (files, _) = self.receive(arrival, attachments).await?;
                        // The question may have closed while a recording was being transcribed.
                        if self.question().is_none_or(|asked| asked.at_ms > arrival.at_ms) {
                            return self.message(arrival).await;
                        }
                        self.answer(
                            arrival,
                            Answer::Text { text: format!("{text}\n{files}").trim().to_owned() },
                        )
                        .await
                    }
                    (Some(answer), _) => self.answer(arrival, answer).await,
                    (None, Some(line)) => self.command(arrival, &line).await,
                    (None, None) => self.message(arrival).await,
                }
            }
            Body::Press { data, .. } => self.press(arrival, data).await,
            Body::Hook { .. } => self.finish(arrival),
        }
    }

    /// Stores the chat's state, and `others` with it.
    fn save(&self, others: &[RowWrite<'_>]) -> Done {
        let (key, at_ms) = (self.key.to_owned(), self.gateway.now_ms());
        let row = Row { group: key.clone(), key, open: self.is_open, at_ms, value: json!(self.state) };
        self.gateway.ground.rows.write(&[&[RowWrite::Put(BOOK, &row)], others].concat()).map(drop)
    }

    fn finish(&mut self, arrival: &Arrival) -> Done {
        self.state.begun = None;
        self.save(&[RowWrite::Put(INBOX, &arrival.closed())])
    }

    /// Answers an arrival with these words and no more.
    async fn conclude(&mut self, arrival: &Arrival, text: &str) -> Done {
        self.say(format!("{}:0", arrival.key), text).await?;
        self.finish(arrival)
    }

    async fn say(&self, key: String, text: &str) -> Done {
        self.post(self.reply(key, text)).await
    }

    fn reply(&self, key: String, text: &str) -> Reply {
        const CUT: &str = "\n\n(The rest is too long for a chat.)";
        let start = text::head(text, MAX_TEXT_BYTES - CUT.len());
        Reply::new(
            key,
            self.state.chat.clone(),
            [start, if start.len() < text.len() { CUT } else { "" }].concat(),
        )
    }

    async fn post(&self, reply: Reply) -> Done {
        let reply = Reply { reply_to: reply.reply_to.or(self.state.thread_end.clone()), ..reply };
        self.gateway.ground.outbox.reply(reply).await.map_err(JournalError)
    }

    fn is_owner(&self) -> bool {
        self.state.trust == Trust::Owner
    }
}

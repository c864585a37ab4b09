//! Follows a session for a page.
//!
//! Each message holds what has changed: `items` from the journal, after a `reset` if the page must drop those that it
//! has; the `draft` from its first changed block on; new `notes`; and the `state`. A page that comes back names the
//! last entry that it has, so nothing is lost or doubled. Nothing is queued: a slow page just gets larger steps.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::response::Response;
use futures_util::stream;
use serde_json::{Map, Value, json};
use talaria_core::{Pending, is_attended};
use talaria_protocol::{Journal, Rows, Seq};
use talaria_server::now_ms;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::line::Line;
use super::live::Live;
use super::transcript::{PAGE, Transcript};
use crate::dashboard::{Profile, Request, inbox, markdown};

/// How often other processes' writes are looked for.
const POLL: Duration = Duration::from_millis(250);
const FRAME: Duration = Duration::from_millis(30);

struct Feed {
    profile: Arc<Profile>,
    session: String,
    /// The newest entry that the page has. `None` if it has nothing.
    seq: Option<Seq>,
    /// The store's revision and the line's newest entry, when the journal was last read.
    read_at: Option<(i64, Option<Seq>)>,
    transcript: Transcript,
    line: Option<Arc<Line>>,
    notes: u64,
    draft: (String, Vec<Value>),
    state: Value,
    rest_until: Instant,
}

pub async fn open(request: Request) -> Result<Response> {
    let feed = Feed {
        profile: request.profile.clone(),
        session: super::session_id(&request)?.to_owned(),
        seq: request.number("after")?,
        read_at: None,
        transcript: Transcript::default(),
        line: None,
        notes: 0,
        draft: Default::default(),
        state: Value::Null,
        rest_until: Instant::now(),
    };
    Ok(request.events(stream::unfold(Some(feed), |feed| async { feed?.next().await })))
}

impl Feed {
    async fn next(mut self) -> Option<(Value, Option<Self>)> {
        loop {
            sleep_until(self.rest_until).await;
            let began = Instant::now();
            let changes = self.line.as_ref().map(|line| line.live.subscribe());
            let news;
            (news, self) = spawn_blocking(move || (self.news(), self)).await.ok()?;
            // However long the session is, following it takes at most a third of a core.
            self.rest_until = Instant::now() + FRAME.max(began.elapsed() * 2);
            match news {
                Err(error) => return Some((json!({ "error": format!("{error:#}") }), None)),
                Ok(news) if news.is_empty() => {}
                Ok(news) => return Some((Value::Object(news), Some(self))),
            }
            match changes {
                Some(mut changes) => drop(timeout(POLL, changes.changed()).await),
                None => sleep(POLL).await,
            }
        }
    }

    fn news(&mut self) -> Result<Map<String, Value>> {
        let line = self.profile.lines.find(&self.session);
        if line.as_ref().map(Arc::as_ptr) != self.line.as_ref().map(Arc::as_ptr) {
            (self.line, self.notes) = (line, 0);
        }
        // Before the journal is read: a draft that is gone by now is then there as a reply.
        let live = self.line.as_ref().map(|line| line.live.borrow().clone());
        let mut news = Map::new();
        self.add_items(&mut news, live.as_ref())?;
        self.add_draft(&mut news, live.as_ref());
        if let Some(live) = &live {
            let notes = live.notes_after(self.notes).filter(|note| !note.is_quiet);
            let notes: Vec<_> = notes.map(|note| note.shown(&self.profile)).collect();
            news.extend((!notes.is_empty()).then(|| ("notes".to_owned(), notes.into())));
            self.notes = live.counts().1;
        }
        let state = self.state(live.as_ref())?;
        if state != self.state {
            news.insert("state".to_owned(), state.clone());
            self.state = state;
        }
        Ok(news)
    }

    fn add_items(&mut self, news: &mut Map<String, Value>, live: Option<&Live>) -> Result<()> {
        let store = self.profile.store()?;
        let now = Some((store.revision()?, live.map(|live| live.seq)));
        if std::mem::replace(&mut self.read_at, now) == now {
            return Ok(());
        }
        self.transcript = Transcript::read(&*store, &self.session)?;
        let Transcript { items, seq, revised, .. } = &self.transcript;
        if self.seq == Some(*seq) {
            return Ok(());
        }
        let known = self.seq.filter(|known| (*revised..=*seq).contains(known));
        let fresh = known.map(|known| &items[items.partition_point(|item| item.seq <= known)..]);
        let shown: Vec<Value> = match fresh.filter(|fresh| fresh.len() <= PAGE) {
            Some(fresh) => fresh.iter().map(|item| item.shown(&self.profile)).collect(),
            None => {
                let (page, more) = self.transcript.page_before(Seq::MAX, &self.profile);
                news.insert("reset".to_owned(), json!({ "more": more }));
                page
            }
        };
        news.extend([("items".to_owned(), shown.into()), ("seq".to_owned(), json!(seq))]);
        self.seq = Some(*seq);
        Ok(())
    }

    fn add_draft(&mut self, news: &mut Map<String, Value>, live: Option<&Live>) {
        let current = live.filter(|live| live.draft_after >= self.transcript.last_reply);
        let text = current.map_or("", |live| &live.draft);
        // The first message always has one, to replace what the page had.
        if text == self.draft.0 && !self.state.is_null() {
            return;
        }
        let blocks = markdown::blocks(&self.profile.hide(text));
        let kept = blocks.iter().zip(&self.draft.1).take_while(|(new, old)| new == old).count();
        news.insert("draft".to_owned(), json!({ "kept": kept, "blocks": blocks[kept..] }));
        self.draft = (text.to_owned(), blocks);
    }

    fn state(&mut self, live: Option<&Live>) -> Result<Value> {
        let store = self.profile.store()?;
        let info = store.find(&self.session).ok().filter(|found| found.id == self.session);
        let status = match live {
            Some(live) if live.is_busy => "working",
            _ if !self.transcript.is_open => "idle",
            Some(_) => "unfinished",
            None if store.is_held(&self.session) => "elsewhere",
            None => "unfinished",
        };
        let mut pending = Pending::all(&*store, now_ms())?;
        pending.retain(|pending| pending.session == self.session);
        Ok(json!({
            "status": status,
            "is_attended": info.as_ref().is_none_or(is_attended),
            "session": info,
            "can_redo": self.transcript.can_redo,
            "pending": Vec::from_iter(pending.iter().map(|pending| inbox::describe(pending, None))),
            "model": live.map(|live| &live.model),
            "thought": live.map(|live| &live.thought),
            "outputs": live.map(|live| &live.outputs),
            "download": live.map(|live| &live.download),
        }))
    }
}

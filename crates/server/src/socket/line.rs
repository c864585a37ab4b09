//! Holds one link, and passes between it and whichever client it has just now.
//!
//! Invariant: nothing is queued for a client. One that falls behind is dropped, and can resume.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use talaria_protocol::{Event, EventKind, Level, Link, Op, Seq, text};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};

use super::picture::Picture;
use super::{Comer, TAKEN_OVER};
use crate::{Api, Caller};

/// Room for a message's images, in base 64.
const MAX_FRAME_BYTES: usize = 32_000_000;
/// A client may take this long over a frame, and fall this many events behind.
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_BEHIND: usize = 10_000;
const BETWEEN_PINGS: Duration = Duration::from_secs(20);
/// How long a session that has nothing to do waits for its client to come back.
const LINGER: Duration = Duration::from_secs(60);
/// What a client may send in a minute.
const ALLOWANCE: (usize, usize) = (600, 4 * MAX_FRAME_BYTES);
const NORMAL: u16 = 1000;
const AGAINST_POLICY: u16 = 1008;
const TOO_BIG: u16 = 1009;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

struct Line {
    api: Arc<Api>,
    caller: Caller,
    /// `None` once the session is let go of.
    ops: Option<mpsc::UnboundedSender<Op>>,
    events: mpsc::UnboundedReceiver<Event>,
    entrance: mpsc::Sender<Comer>,
    client: Option<Socket>,
    picture: Picture,
    /// Frames and bytes, since when.
    received: (usize, usize, Instant),
}

pub(super) fn spawn(api: Arc<Api>, caller: Caller, Link { ops, events }: Link, first: Comer) {
    let (entrance, comers) = mpsc::channel(4);
    let (picture, received) = (Picture::default(), (0, 0, Instant::now()));
    let mut line = Line { api, caller, ops: Some(ops), events, entrance, client: None, picture, received };
    // `Hello` and `Session` are there at once, so the session counts as held before this returns.
    while line.picture.session.is_empty()
        && let Ok(event) = line.events.try_recv()
    {
        line.note(event);
    }
    // The link sends no past, so the first client too has it from the journal.
    let stored = line.api.ground.shelf.events(&line.picture.session, 0).ok();
    line.picture.seq = stored.and_then(|events| Some(events.last()?.seq)).unwrap_or(0);
    tokio::spawn(line.run(first, comers));
}

impl Line {
    async fn run(mut self, first: Comer, mut comers: mpsc::Receiver<Comer>) {
        self.admit(first).await;
        let (changed, mut quiet_since) = (self.caller.changed.clone(), Instant::now());
        loop {
            let has_client = self.client.is_some();
            let is_timed = has_client || (self.ops.is_some() && !self.picture.is_working());
            let frame = async {
                match &mut self.client {
                    Some(client) => client.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                () = changed.cancelled(), if has_client || self.ops.is_some() => {
                    self.ops = None;
                    self.hang_up(AGAINST_POLICY, "the key has changed").await;
                }
                Some(comer) = comers.recv(), if self.ops.is_some() => self.admit(comer).await,
                frame = frame => self.hear(frame).await,
                event = self.events.recv() => match event {
                    Some(event) => self.tell(event).await,
                    None => break,
                },
                () = sleep_until(quiet_since + if has_client { BETWEEN_PINGS } else { LINGER }), if is_timed => {
                    match has_client {
                        true => self.send(Message::Ping(Bytes::new())).await,
                        false => self.ops = None,
                    }
                }
            }
            quiet_since = Instant::now();
        }
        self.api.lines.held().retain(|_, (_, line)| !line.same_channel(&self.entrance));
        self.hang_up(NORMAL, "").await;
    }

    async fn admit(&mut self, Comer { upgrade, after }: Comer) {
        let Ok(Ok(stream)) = timeout(PATIENCE, upgrade).await else { return };
        self.hang_up(TAKEN_OVER, "the session was opened elsewhere").await;
        let most = Some(MAX_FRAME_BYTES);
        let limits =
            WebSocketConfig::default().read_buffer_size(8192).max_message_size(most).max_frame_size(most);
        self.client =
            Some(WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, Some(limits)).await);
        let stored = match after {
            Seq::MAX => Ok(Vec::new()),
            after => self.api.ground.shelf.events(&self.picture.session, after),
        };
        let (stored, trouble) =
            stored.map_or_else(|error| (Vec::new(), Some(error.0)), |events| (events, None));
        for event in self.picture.welcome(stored) {
            self.send_event(&event).await;
        }
        if let Some(cause) = trouble {
            self.refuse(cause).await;
        }
    }

    async fn hear(&mut self, frame: Option<Result<Message, Error>>) {
        match frame {
            Some(Ok(Message::Text(text))) => {
                if let Err(cause) = self.pass_on(&text) {
                    self.refuse(cause).await;
                }
            }
            Some(Ok(Message::Binary(_))) => self.refuse("send operations as text frames".to_owned()).await,
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => {}
            Some(Ok(Message::Close(frame))) => {
                // Any other code may be a proxy's, and the client then comes back.
                self.ops.take_if(|_| frame.is_none_or(|frame| u16::from(frame.code) == NORMAL));
                self.hang_up(NORMAL, "").await;
            }
            Some(Err(Error::Capacity(_))) => {
                self.hang_up(TOO_BIG, &format!("a frame may have {}", text::size(MAX_FRAME_BYTES as u64)))
                    .await;
            }
            Some(Err(_)) | None => self.client = None,
        }
    }

    fn pass_on(&mut self, frame: &str) -> Result<(), String> {
        if self.received.2.elapsed() > Duration::from_secs(60) {
            self.received = (0, 0, Instant::now());
        }
        (self.received.0, self.received.1) = (self.received.0 + 1, self.received.1 + frame.len());
        if self.received.0 > ALLOWANCE.0 || self.received.1 > ALLOWANCE.1 {
            let (frames, bytes) = (ALLOWANCE.0, text::size(ALLOWANCE.1 as u64));
            return Err(format!("a client may send {frames} operations and {bytes} a minute; wait"));
        }
        let unreadable = |error: serde_json::Error| {
            format!("that frame is no operation: {}", text::preview(&error.to_string(), 300))
        };
        let value: Value = serde_json::from_str(frame).map_err(unreadable)?;
        if value["type"] == "leave" {
            self.ops = None;
            return Ok(());
        }
        let op: Op = serde_json::from_value(value).map_err(unreadable)?;
        self.caller.may_send(&op).map_err(|refusal| refusal.message)?;
        // To stop, or to answer, must always be possible.
        if !matches!(op, Op::Interrupt | Op::Answer { .. }) {
            self.api.keyring.charge(&self.caller).map_err(|refusal| refusal.message)?;
        }
        if let Some(ops) = &self.ops {
            drop(ops.send(op));
        }
        Ok(())
    }

    /// As the session itself would.
    async fn refuse(&mut self, text: String) {
        let notice = EventKind::Notice { level: Level::Error, text };
        for kind in [Some(notice), self.picture.is_idle.then_some(EventKind::Idle)].into_iter().flatten() {
            self.send_event(&Event { seq: self.picture.seq, replayed: false, kind }).await;
        }
    }

    async fn tell(&mut self, event: Event) {
        // A past comes all at once, and is no larger than the journal.
        self.client.take_if(|_| !event.replayed && self.events.len() > MAX_BEHIND);
        self.send_event(&event).await;
        self.note(event);
    }

    fn note(&mut self, event: Event) {
        if let EventKind::Session { id, .. } = &event.kind {
            let mut held = self.api.lines.held();
            held.retain(|_, (_, line)| !line.same_channel(&self.entrance));
            held.insert(id.clone(), (self.caller.key.id.clone(), self.entrance.clone()));
        }
        self.picture.take(event, self.client.is_some());
    }

    async fn send_event(&mut self, event: &Event) {
        if self.client.is_some() {
            self.send(Message::text(serde_json::to_string(event).unwrap_or_default())).await;
        }
    }

    async fn send(&mut self, message: Message) {
        let Some(client) = &mut self.client else { return };
        let sent = self.caller.changed.run_until_cancelled(timeout(PATIENCE, client.send(message))).await;
        if !matches!(sent, Some(Ok(Ok(())))) {
            self.client = None;
        }
    }

    async fn hang_up(&mut self, code: u16, reason: &str) {
        let Some(mut client) = self.client.take() else { return };
        let frame = CloseFrame { code: code.into(), reason: reason.into() };
        // To close with frames unread would reset the connection, and lose the last events.
        let parting = async {
            let _ = client.close(Some(frame)).await;
            while let Some(Ok(_)) = client.next().await {}
        };
        let _ = timeout(Duration::from_secs(1), parting).await;
    }
}

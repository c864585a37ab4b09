//! Passes between a local link and the WebSocket, and hides from the link that a connection was lost.
//!
//! After a break it asks for the events after the last entry that it had, and shows them as new. A message is sent
//! again until the session has said that it is stored, which its key makes harmless.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use talaria_core::Mask;
use talaria_net::{Frame, Socket};
use talaria_protocol::{Event, EventKind, Level, Op, Seq, WIRE_VERSION};
use talaria_server::{LEAVE, TAKEN_OVER, stands_for_an_entry};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

use super::Remote;

/// After so long a silence the server is pinged, and after as long again the connection counts as lost.
const SILENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a run that nobody watches tries to get back. A chat tries until it is left.
const UNWATCHED_PATIENCE: Duration = Duration::from_secs(300);

struct Bridge {
    remote: Remote,
    ops: UnboundedReceiver<Op>,
    events: UnboundedSender<Event>,
    has_left: bool,
    session: String,
    seq: Seq,
    /// Whether events that were missed are arriving.
    is_catching_up: bool,
    /// Whether deltas have been shown that no reply has settled.
    has_draft: bool,
    unstored: VecDeque<Op>,
    /// The session is about to take up what was sent again, so it is not idle, though it says so.
    skips_idle: bool,
    /// A command has no key, so it is never sent twice.
    unanswered: Option<String>,
}

pub async fn run(
    remote: Remote,
    socket: Socket,
    ops: UnboundedReceiver<Op>,
    events: UnboundedSender<Event>,
) -> Result<()> {
    let mut bridge = Bridge {
        remote,
        ops,
        events,
        has_left: false,
        session: String::new(),
        seq: 0,
        is_catching_up: false,
        has_draft: false,
        unstored: VecDeque::new(),
        skips_idle: false,
        unanswered: None,
    };
    let outcome = bridge.keep_up(socket).await;
    // A one-shot run reports only what it hears.
    if let Some(error) = outcome.as_ref().err().filter(|_| !bridge.remote.can_ask) {
        bridge.notice(Level::Error, format!("{error:#}"));
    }
    outcome
}

impl Bridge {
    async fn keep_up(&mut self, mut socket: Socket) -> Result<()> {
        loop {
            self.converse(socket).await?;
            match self.reconnect().await? {
                Some(next) => socket = next,
                None => return Ok(()),
            }
        }
    }

    /// Returns when the connection ends, with an error if another would not help.
    async fn converse(&mut self, mut socket: Socket) -> Result<()> {
        for op in &self.unstored {
            if socket.send(serde_json::to_string(op)?).await.is_err() {
                return Ok(());
            }
        }
        let (mut deadline, mut has_pinged) = (Instant::now() + SILENCE, false);
        loop {
            let sent = tokio::select! {
                frame = socket.receive() => {
                    (deadline, has_pinged) = (Instant::now() + SILENCE, false);
                    match frame {
                        Ok(Frame::Text(text)) => self.hear(&text)?,
                        Ok(Frame::Alive | Frame::Binary(_)) => {}
                        Ok(Frame::Closed { code: Some(TAKEN_OVER) }) => bail!("the session was opened elsewhere"),
                        Ok(Frame::Closed { code: Some(1009) }) => bail!("the message is too large for the server"),
                        Ok(Frame::Closed { .. }) | Err(_) => return Ok(()),
                    }
                    Ok(())
                }
                op = self.ops.recv(), if !self.has_left => socket.send(self.frame(op)?).await,
                () = sleep_until(deadline) => {
                    if std::mem::replace(&mut has_pinged, true) {
                        return Ok(());
                    }
                    deadline = Instant::now() + SILENCE;
                    socket.ping().await
                }
            };
            if sent.is_err() {
                return Ok(());
            }
        }
    }

    fn frame(&mut self, op: Option<Op>) -> Result<String> {
        let Some(mut op) = op else {
            self.has_left = true;
            return Ok(LEAVE.to_owned());
        };
        if let Op::Input { key, .. } = &mut op {
            if key.is_empty() {
                *key = format!("{:032x}", fastrand::u128(..));
            }
            self.unstored.push_back(op.clone());
        } else if let Op::Command { line } = &op {
            self.unanswered = Some(line.clone());
        }
        Ok(serde_json::to_string(&op)?)
    }

    fn hear(&mut self, frame: &str) -> Result<()> {
        let Ok(mut event) = serde_json::from_str::<Event>(frame) else {
            bail!("{} sent an event that cannot be read; upgrade the older Talaria", self.remote.address());
        };
        let was_replayed = event.replayed;
        if stands_for_an_entry(&event.kind) {
            self.seq = event.seq;
        }
        self.unanswered = None;
        match &event.kind {
            EventKind::Hello { version, .. } => {
                ensure!(
                    *version == WIRE_VERSION,
                    "the server speaks version {version}; upgrade the older Talaria"
                );
                self.show(event);
                return Ok(());
            }
            EventKind::Session { id, .. } if self.is_catching_up && *id == self.session => return Ok(()),
            EventKind::Session { id, .. } => {
                (self.session, self.seq, self.is_catching_up) = (id.clone(), 0, false)
            }
            // If it is still open, it is sent again.
            EventKind::Asked { .. } if was_replayed => return Ok(()),
            _ if was_replayed => event.replayed = !self.is_catching_up,
            _ => self.is_catching_up = false,
        }
        match &event.kind {
            _ if event.replayed => {}
            EventKind::Input { text, source: None, .. } => {
                let is_it = |op: &mut Op| matches!(op, Op::Input { text: own, .. } if own == text || Mask::is_in(text));
                self.unstored.pop_front_if(is_it);
                self.skips_idle &= !self.unstored.is_empty();
            }
            EventKind::Notice { level: Level::Error, .. } => {
                self.unstored.pop_front();
                self.skips_idle &= !self.unstored.is_empty();
            }
            EventKind::Idle if std::mem::take(&mut self.skips_idle) => return Ok(()),
            EventKind::TextDelta { .. } | EventKind::ThinkingDelta { .. } => self.has_draft = true,
            EventKind::Reply { .. } | EventKind::Restart | EventKind::Ended { .. } => self.has_draft = false,
            _ => {}
        }
        self.show(event);
        Ok(())
    }

    /// `None` if the front door has left.
    async fn reconnect(&mut self) -> Result<Option<Socket>> {
        let (lost_at, mut pause) = (Instant::now(), Duration::from_millis(100));
        if self.has_left {
            return Ok(None);
        }
        if std::mem::take(&mut self.has_draft) {
            self.say(EventKind::Restart);
        }
        self.notice(
            Level::Warning,
            format!("the connection to {} is lost; trying again", self.remote.address()),
        );
        let mut session = Some(self.session.clone()).filter(|id| !id.is_empty());
        let socket = loop {
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            if self.ops.is_closed() {
                ensure!(
                    self.unstored.is_empty() && self.ops.is_empty(),
                    "what you sent last may not have arrived"
                );
                return Ok(None);
            }
            let refusal = match self.remote.dial(session.as_deref(), Some(self.seq), true).await {
                Ok(socket) => break socket,
                Err(refusal) => refusal,
            };
            let has_time = self.remote.can_ask || lost_at.elapsed() < UNWATCHED_PATIENCE;
            match refusal.status {
                // It had no message, so it was never stored.
                Some(404) if self.seq == 0 && session.take().is_some() => {}
                None | Some(408 | 409 | 429 | 500..) if has_time => {}
                _ => return Err(self.remote.explain(refusal)),
            }
        };
        self.notice(Level::Info, "connected again".to_owned());
        if let Some(line) = self.unanswered.take() {
            self.notice(Level::Warning, format!("`{line}` may not have arrived, and was not sent again"));
        }
        (self.is_catching_up, self.skips_idle) = (true, !self.unstored.is_empty());
        Ok(Some(socket))
    }

    fn notice(&self, level: Level, text: String) {
        self.say(EventKind::Notice { level, text });
    }

    fn say(&self, kind: EventKind) {
        self.show(Event { seq: self.seq, replayed: false, kind });
    }

    fn show(&self, event: Event) {
        drop(self.events.send(event));
    }
}

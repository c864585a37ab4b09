//! Opens and closes a chat's link, and finds out what became of an op.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use talaria_protocol::{CommandHelp, Door, Entry, EventKind, JournalError, Level, Link, Op, Seq, Trust};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::questions::Asked;
use super::subagents::Board;
use super::{Chat, Done, Line, RETRY};
use crate::Served;
use crate::inbox::Arrival;
use crate::render::literal;

/// An idle session that says nothing for this long has ignored the op, as it does a key that it has seen.
const SILENCE: Duration = Duration::from_secs(30);
/// How long a link's last events are waited for.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) struct Open {
    pub link: Link,
    pub served: Arc<Served>,
    pub door: Door,
    pub session: String,
    pub commands: Vec<CommandHelp>,
    /// The newest entry.
    pub seq: Seq,
    pub busy: bool,
    /// Whether work went on in the background when the session was last idle.
    pub had_background: bool,
    pub question: Option<Asked>,
    /// Entries to be replayed that were made at another front door.
    pub elsewhere: HashSet<Seq>,
    /// The reply that is being written, and when it was last shown.
    pub written: (String, Option<Instant>),
    /// The key of the command that is with the session, and how much has been posted about it.
    pub command: Option<(String, u32)>,
    /// The latest error, so that one that comes twice running is posted once.
    pub last_error: Option<String>,
    /// How many drafts the latest turn has left.
    pub drafts: usize,
    pub typing: JoinSet<()>,
    pub activity: super::activity::Activity,
    /// Whether the latest message was a voice message.
    pub was_spoken_to: bool,
    pub progress: super::hooked::Progress,
    /// By the id of the call that they work for.
    pub boards: HashMap<String, Board>,
}

pub(super) fn closed() -> JournalError {
    JournalError("the session closed its link".to_owned())
}

impl Chat<'_> {
    pub(super) fn open(&mut self) -> Done<&mut Open> {
        self.link.as_mut().ok_or_else(closed)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.busy)
    }

    /// Says whether there is a link now. If not, it has waited a moment, and the inbox is to be read again.
    pub(super) async fn connect(&mut self) -> Done<bool> {
        match self.try_connect().await? {
            Ok(()) => Ok(true),
            Err(cause) => self.wait_for_session(&cause.0).await.map(|()| false),
        }
    }

    /// The inner error says why the session cannot be had.
    pub(super) async fn try_connect(&mut self) -> Done<Done> {
        if self.link.is_some() {
            return Ok(Ok(()));
        }
        let (gateway, served) = (self.gateway, self.gateway.served());
        let is_stored = |id: &String| gateway.ground.journal.stored(id).is_some();
        // A session that was deleted must not come back under its id, whose keys the outbox has seen.
        let session = self.state.session.clone().filter(is_stored).filter(|id| self.may_continue(id));
        let is_owed = self.is_open && session.is_some();
        let session =
            session.unwrap_or_else(|| gateway.session_id(gateway.now_ms(), &fastrand::u64(..).to_string()));
        let replay_after = if is_owed { self.state.seen } else { Seq::MAX };
        let opened = self.door(&served).and_then(|door| {
            let door = Door { id: Some(session.clone()), replay_after, ..door };
            Ok((served.sessions.clone().connect(door.clone())?, door))
        });
        let (link, door) = match opened {
            Ok(opened) => opened,
            Err(cause) => return Ok(Err(cause)),
        };
        let elsewhere = if is_owed { self.recover(&session).await? } else { HashSet::new() };
        self.link = Some(Open {
            link,
            served,
            door,
            session: session.clone(),
            commands: Vec::new(),
            seq: 0,
            busy: true,
            had_background: false,
            question: None,
            elsewhere,
            written: (String::new(), None),
            command: None,
            last_error: None,
            drafts: 0,
            typing: JoinSet::new(),
            activity: Default::default(),
            was_spoken_to: false,
            progress: Default::default(),
            boards: HashMap::new(),
        });
        // The session is first busy with opening its model, and again only if a turn goes on.
        let mut times_busy = 0;
        while times_busy < 2 && self.is_busy() {
            let event = self.open()?.link.events.recv().await.ok_or_else(closed)?;
            times_busy += u8::from(event.kind == EventKind::Busy);
            if (event.kind == EventKind::Busy && times_busy == 1) && !is_owed {
                (self.state.session, self.state.seen, self.is_open) =
                    (Some(session.clone()), event.seq, true);
                self.save(&[])?;
            }
            self.show(event).await?;
        }
        // A turn that is carried on has had its subagents in the background resumed before it.
        self.note_background().map(Ok)
    }

    /// A guest's session in which the owner has since spoken holds the owner's words and tools' results.
    fn may_continue(&self, session: &str) -> bool {
        let mut has_owner = false;
        self.is_owner()
            || (self.gateway.ground.journal)
                .replay(session, &mut |record| {
                    has_owner |= record.origin.trust == Trust::Owner
                        && matches!(record.entry, Entry::Input { .. })
                        && record.origin.source.is_none();
                })
                .is_ok_and(|_| !has_owner)
    }

    /// Closes the arrival in doubt if the journal shows that it took effect before the daemon died. Returns
    /// the entries since then that another front door made.
    async fn recover(&mut self, session: &str) -> Done<HashSet<Seq>> {
        let (in_doubt, state) = (self.in_doubt()?, &self.state);
        let key = in_doubt.as_ref().map(|arrival| &arrival.key);
        let sent_at =
            state.begun.as_ref().filter(|(begun, _)| Some(begun) == key).map_or(Seq::MAX, |(_, seq)| *seq);
        let (mut elsewhere, mut took_effect, mut is_unreported) = (HashSet::new(), false, false);
        self.gateway.ground.journal.replay(session, &mut |record| {
            if record.origin.door != state.chat.platform {
                elsewhere.extend((record.seq > state.seen).then_some(record.seq));
                return;
            }
            let is_later = record.seq > sent_at && record.origin.source.as_deref() != Some("tool");
            match &record.entry {
                Entry::Input { key: own, .. } => took_effect |= is_later || Some(own) == key,
                Entry::Answered { .. } => took_effect |= is_later,
                Entry::Undone { .. } | Entry::Redone { .. } => is_unreported |= is_later,
                _ => {}
            }
        })?;
        match in_doubt {
            Some(arrival) if is_unreported => {
                self.conclude(&arrival, "That was done, just before I restarted.").await?
            }
            Some(arrival) if took_effect => self.finish(&arrival)?,
            _ => {}
        }
        Ok(elsewhere)
    }

    /// A `/new` that waits behind other messages is taken first: it is the way out.
    async fn wait_for_session(&mut self, cause: &str) -> Done {
        let waiting = self.waiting(50)?;
        for arrival in &waiting {
            if let Some(new) = Line::typed_in(arrival).filter(|line| line.name == "new") {
                return self.start_anew(arrival, &new.argument).await;
            }
        }
        if let Some(first) = waiting.first() {
            let cause = if self.is_owner() { format!(": {}", literal(cause)) } else { String::new() };
            let text = format!("Your message waits until its session is free{cause}. /new starts another.");
            self.say(format!("{}:waits", first.key), &text).await?;
        }
        self.gateway.stopping.run_until_cancelled(tokio::time::sleep(RETRY)).await;
        Ok(())
    }

    /// Lets go of the session. One that waits for an answer or a subagent is taken up again at the next start.
    pub(super) async fn release(&mut self) -> Done {
        let Some(link) = &mut self.link else { return Ok(()) };
        let was_busy = link.busy || (link.served.has_background)(&link.session);
        link.link.ops = tokio::sync::mpsc::unbounded_channel().0;
        while let Ok(Some(event)) = timeout(LAST_WORDS, self.open()?.link.events.recv()).await {
            self.show(event).await?;
        }
        (self.link, self.is_open) = (None, was_busy);
        self.save(&[])
    }

    pub(super) fn send(&mut self, op: Op) -> Done {
        self.open()?.link.ops.send(op).map_err(|_| closed())
    }

    /// Shows events up to and with the first that `is_last`.
    pub(super) async fn show_until(&mut self, mut is_last: impl FnMut(&EventKind) -> bool + Send) -> Done {
        loop {
            let link = self.open()?;
            let event = match timeout(SILENCE, link.link.events.recv()).await {
                Ok(event) => event.ok_or_else(closed)?,
                Err(_) if link.busy => continue,
                Err(_) => return Ok(()),
            };
            let was_last = is_last(&event.kind);
            self.show(event).await?;
            if was_last {
                return Ok(());
            }
        }
    }

    /// Notes that the arrival is about to be sent as an op that has no key of its own.
    pub(super) fn begin(&mut self, arrival: &Arrival) -> Done {
        self.state.begun = Some((arrival.key.clone(), self.open()?.seq));
        self.save(&[])
    }

    /// Has the session run a command. Says whether it was taken without complaint.
    pub(super) async fn forward(&mut self, arrival: &Arrival, line: String) -> Done<bool> {
        // During a turn the session takes only those that can be repeated.
        let mut during_turn = self.is_busy();
        if !during_turn {
            self.begin(arrival)?;
        }
        self.open()?.command = Some((arrival.key.clone(), 0));
        self.send(Op::Command { line })?;
        let mut was_taken = true;
        self.show_until(|event| match event {
            EventKind::Input { source, .. } => source.as_deref() != Some("tool"),
            EventKind::Notice { level: Level::Warning | Level::Error, .. } => {
                was_taken = false;
                during_turn
            }
            EventKind::Report { .. } => during_turn,
            // If the turn ended first, the command runs next.
            EventKind::Idle => !std::mem::take(&mut during_turn),
            _ => false,
        })
        .await?;
        self.open()?.command = None;
        Ok(was_taken)
    }

    /// Stops the running turn, if there is one.
    pub(super) async fn interrupt(&mut self) -> Done {
        if self.is_busy() {
            self.send(Op::Interrupt)?;
            self.show_until(|event| *event == EventKind::Idle).await?;
        }
        Ok(())
    }

    /// Ends the conversation, so that its closing routine is due, and leaves the chat with no session.
    pub(super) async fn close(&mut self) -> Done {
        self.interrupt().await?;
        if self.link.is_some() {
            self.send(Op::Close)?;
            self.show_until(|event| *event == EventKind::Idle).await?;
            self.release().await?;
        }
        ["session:end", "session:reset"].iter().for_each(|event| self.tell_hooks(event, Default::default()));
        (self.state.session, self.is_open) = (None, false);
        Ok(())
    }
}

//! The sessions that this process has open.
//!
//! A line outlasts the page, so a turn goes on while nobody looks. It lets go of its session, for other front doors
//! to take, a minute after the last page has left and all work is done.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use talaria_core::Agent;
use talaria_protocol::{Door, Event, Learning, Link, Op};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::live::Live;
use crate::config::Loaded;
use crate::dashboard::profile::locked;
use crate::dashboard::{DOOR, Profile, refuse};
use crate::{backend, daemon};

const MAX_LINES: usize = 100;
const LINGER: Duration = Duration::from_secs(60);
/// How long another holder has to let go: a line that is closing, or a process that only looks.
const HANDOVER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Lines {
    all: Mutex<Vec<Arc<Line>>>,
    /// Held while one is opened, so that two requests open one.
    opening: tokio::sync::Mutex<()>,
}

pub struct Line {
    pub live: watch::Sender<Live>,
    /// Held while a command runs, so that its end and its reports are not taken for another's.
    pub commanding: tokio::sync::Mutex<()>,
    agent: Arc<Agent>,
    /// `None` once it is closing, and when it was last wanted.
    ops: Mutex<(Option<mpsc::UnboundedSender<Op>>, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A turn that was cut short waits for the next message.
    Talk,
    CarryOn,
}

pub fn door(loaded: &Loaded) -> Result<Door> {
    let workspace = backend::made(&loaded.config.terminal, &daemon::workspace(loaded))?;
    Ok(Door { can_ask: true, learning: Learning::Now, ..Door::new(DOOR, workspace) })
}

impl Lines {
    /// To ask is to keep it open a while longer.
    pub(super) fn find(&self, session: &str) -> Option<Arc<Line>> {
        let mut all = locked(&self.all);
        all.retain(|line| !line.live.borrow().is_over && locked(&line.ops).0.is_some());
        let line = all.iter().find(|line| line.live.borrow().session == session)?;
        locked(&line.ops).1 = Instant::now();
        Some(line.clone())
    }

    /// A session that is not stored yet is begun under this id.
    pub(super) async fn open(&self, profile: &Profile, session: &str, purpose: Purpose) -> Result<Arc<Line>> {
        let _opening = self.opening.lock().await;
        let agent = profile.agent();
        if let Some(line) = self.find(session) {
            let is_outdated = agent.as_ref().is_ok_and(|agent| !Arc::ptr_eq(agent, &line.agent));
            if line.has_work() || !(is_outdated || purpose == Purpose::CarryOn) {
                return Ok(line);
            }
            line.close();
        }
        if locked(&self.all).len() >= MAX_LINES {
            return Err(refuse(
                429,
                format!("{MAX_LINES} chats are open; close some tabs, and wait a minute"),
            ));
        }
        let (agent, loaded) = (agent?, profile.loaded()?);
        let is_new = !agent.journal.find(session).is_ok_and(|found| found.id == session);
        let door = Door {
            id: Some(session.to_owned()),
            carry_on: purpose == Purpose::CarryOn,
            // One from another door keeps the tools that it had.
            toolsets: (is_new && loaded.config.platform_toolsets.contains_key(DOOR))
                .then(|| loaded.config.toolsets_of(DOOR)),
            ..door(&loaded)?
        };
        let deadline = Instant::now() + HANDOVER;
        let Link { ops, events } = loop {
            match agent.clone().connect(door.clone()) {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
                outcome => break outcome?,
            }
        };
        let mut live = Live::default();
        (live.session, live.is_busy) = (session.to_owned(), true);
        let line = Arc::new(Line {
            live: watch::Sender::new(live),
            commanding: Default::default(),
            agent,
            ops: Mutex::new((Some(ops), Instant::now())),
        });
        tokio::spawn(line.clone().listen(events));
        locked(&self.all).push(line.clone());
        Ok(line)
    }

    pub async fn close_idle(&self) {
        let idle: Vec<_> =
            locked(&self.all).iter().filter(|line| !line.live.borrow().is_busy).cloned().collect();
        let closed = idle.iter().map(|line| async move {
            line.close();
            line.live.subscribe().wait_for(|live| live.is_over).await.is_ok()
        });
        join_all(closed).await;
    }
}

impl Line {
    pub fn send(&self, op: Op) -> Result<()> {
        let sent = locked(&self.ops).0.as_ref().and_then(|ops| ops.send(op).ok());
        sent.ok_or_else(|| anyhow!("the session has just closed; try again"))
    }

    /// Waits until it has opened its model, so that what follows is the answer to what is sent next.
    pub async fn ready(&self) -> watch::Receiver<Live> {
        let mut live = self.live.subscribe();
        drop(live.wait_for(|live| live.rests > 0 || live.is_in_turn || live.is_over).await);
        live
    }

    pub fn hush(&self, is_hushed: bool) {
        self.live.send_modify(|live| live.is_hushed = is_hushed);
    }

    /// A turn, or a command or subagent in the background.
    pub fn has_work(&self) -> bool {
        let live = self.live.borrow();
        live.is_busy || self.agent.listeners.expects_notice(&live.session)
    }

    fn close(&self) {
        locked(&self.ops).0 = None;
    }

    async fn listen(self: Arc<Self>, mut events: mpsc::UnboundedReceiver<Event>) {
        loop {
            match timeout(LINGER / 10, events.recv()).await {
                Ok(Some(event)) => self.live.send_modify(|live| live.take(event)),
                Ok(None) => break,
                Err(_) if self.has_work() => {}
                Err(_) => {
                    let (ops, wanted) = &mut *locked(&self.ops);
                    ops.take_if(|_| wanted.elapsed() > LINGER);
                }
            }
        }
        self.live.send_modify(|live| live.is_over = true);
    }
}

//! What reaches a conversation: its front door's `Op`s, and notices from its own background commands and subagents.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use talaria_protocol::Op;
use tokio::sync::mpsc;

use crate::session::Notices;

pub(crate) struct Inbox {
    ops: mpsc::UnboundedReceiver<Op>,
    /// What arrived during a slow job.
    held: VecDeque<Op>,
    pub notices: Notices,
}

pub(crate) enum Arrival {
    Op(Op),
    Notice(String),
    Report(crate::delegation::Report),
}

impl Inbox {
    pub fn new(ops: mpsc::UnboundedReceiver<Op>, notices: Notices) -> Self {
        Self { ops, held: VecDeque::new(), notices }
    }

    /// `None` once the front door has left.
    pub async fn next(&mut self) -> Option<Arrival> {
        if let Some(op) = self.held.pop_front() {
            return Some(Arrival::Op(op));
        }
        tokio::select! {
            biased;
            op = self.ops.recv() => op.map(Arrival::Op),
            Some(arrival) = self.notices.recv() => Some(arrival),
        }
    }

    /// Has these messages arrive next, as if they had just been sent.
    pub fn hold(&mut self, messages: Vec<String>) {
        if !self.has_left() {
            self.held.extend(messages.into_iter().map(Op::say));
        }
    }

    pub fn has_left(&self) -> bool {
        self.ops.is_closed()
    }

    /// Does a slow job that is no turn, keeping what arrives for afterwards. `None` if it is interrupted.
    pub async fn during<T>(&mut self, job: impl Future<Output = T>) -> Option<T> {
        let mut job = std::pin::pin!(job);
        loop {
            tokio::select! {
                biased;
                done = &mut job => return Some(done),
                op = self.ops.recv() => match op {
                    Some(Op::Interrupt) | None => {
                        self.held.clear();
                        return None;
                    }
                    Some(op) => self.held.push_back(op),
                },
            }
        }
    }
}

/// The open sessions' ways in for notices.
#[derive(Default)]
pub struct Listeners(Mutex<HashMap<String, mpsc::WeakUnboundedSender<Arrival>>>);

impl Listeners {
    pub(crate) fn add(&self, session: &str, notices: &mpsc::UnboundedSender<Arrival>) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, notices| notices.strong_count() > 0);
        all.insert(session.to_owned(), notices.downgrade());
    }

    /// Whether something that an idle session began, such as a background command, may yet send it a notice.
    pub fn expects_notice(&self, session: &str) -> bool {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(session).is_some_and(|notices| notices.strong_count() > 1)
    }
}

//! A session that runs on a thread of its own, so that the caller needs no particular runtime.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use talaria_protocol::{EventKind, Link, Op};
use tokio::sync::mpsc;

use super::builder::Approver;
use super::open::{Opened, open};
use super::turn::{Phase, block_on};
use super::{Answer, Builder, Error, ErrorKind, Event, Turn};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// One conversation with Talaria. Each message is a turn in the same session.
///
/// Dropping it stops what it began, and waits for that to be recorded.
pub struct Agent {
    pub(super) link: Link,
    pub(super) phase: Phase,
    pub(super) approver: Option<Approver>,
    /// What the first turn reports of the config.
    pub(super) warnings: VecDeque<String>,
    pub(super) interrupted: Arc<AtomicBool>,
    session: String,
    /// After `link`, whose dropping is what ends the thread.
    _thread: Joined,
}

impl Agent {
    /// An agent of the usual home, to which options can be added.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Sends a message, and blocks until it is answered.
    ///
    /// # Errors
    /// If the turn ends in any other way. The agent can still be used.
    pub fn ask(&mut self, message: &str) -> Result<Answer, Error> {
        block_on(self.ask_async(message))
    }

    /// [`ask`](Self::ask), for any async runtime. Dropping the future interrupts the turn.
    ///
    /// # Errors
    /// As for `ask`.
    pub async fn ask_async(&mut self, message: &str) -> Result<Answer, Error> {
        let mut turn = self.stream(message);
        loop {
            if let Event::Done(answer) = turn.advance().await? {
                return Ok(answer);
            }
        }
    }

    /// The events of a turn, as they happen. The message is sent when the first is asked for.
    pub fn stream(&mut self, message: &str) -> Turn<'_> {
        self.interrupted.store(false, Ordering::SeqCst);
        Turn::new(self, message)
    }

    /// The id by which the session can be resumed, once it has had a message.
    pub fn session_id(&self) -> &str {
        &self.session
    }

    /// A handle with which another thread can stop a turn.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter { ops: self.link.ops.downgrade(), interrupted: Arc::clone(&self.interrupted) }
    }

    pub(super) fn start(Builder { options, tools, approver }: Builder) -> Result<Self, Error> {
        let unbuilt = |cause: String| Error::new(ErrorKind::Setup, cause);
        if !crate::HAS_HELPERS.load(Ordering::Relaxed) {
            return Err(unbuilt(
                "Talaria starts this program again to keep its sandbox; call `talaria::init()` first in `main`"
                    .to_owned(),
            ));
        }
        let (report, reported) = std::sync::mpsc::channel();
        let (forward, events) = mpsc::unbounded_channel();
        let serve = move || {
            let served = crate::cli::block_on(async {
                let Opened { link: Link { ops, mut events }, warnings, agent: _agent } =
                    open("rust", options, tools).await?;
                let mut opening = Some((ops, warnings));
                while let Some(event) = events.recv().await {
                    if let EventKind::Session { id, .. } = &event.kind
                        && let Some((ops, warnings)) = opening.take()
                    {
                        drop(report.send(Ok((ops, warnings, id.clone()))));
                    }
                    drop(forward.send(event));
                }
                Ok(())
            });
            if let Err(error) = served {
                drop(report.send(Err(format!("{error:#}"))));
            }
        };
        let thread =
            std::thread::Builder::new().name("talaria".to_owned()).stack_size(STACK_BYTES).spawn(serve);
        let thread =
            Joined(Some(thread.map_err(|error| unbuilt(format!("cannot start a thread: {error}")))?));
        let crashed = |_| Err("the agent crashed as it started; this is a bug in Talaria".to_owned());
        let (ops, warnings, session) = reported.recv().unwrap_or_else(crashed).map_err(unbuilt)?;
        Ok(Self {
            link: Link { ops, events },
            phase: Phase::Busy,
            approver,
            warnings: warnings.into(),
            interrupted: Arc::default(),
            session,
            _thread: thread,
        })
    }
}

// Callers spawn these on runtimes with many threads, so they must stay `Send`.
const _: fn(&mut Agent) = |agent| {
    fn is_send(_: impl Send) {}
    is_send(agent.ask_async(""));
    is_send(agent.stream("").next_async());
};

impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Agent").field("session_id", &self.session).finish_non_exhaustive()
    }
}

/// Stops the turns of one [`Agent`], without keeping it alive.
#[derive(Debug, Clone)]
pub struct Interrupter {
    ops: mpsc::WeakUnboundedSender<Op>,
    interrupted: Arc<AtomicBool>,
}

impl Interrupter {
    /// Ends the running turn, if there is one, with [`ErrorKind::Interrupted`]. The session is kept.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
        self.ops.upgrade().into_iter().for_each(|ops| drop(ops.send(Op::Interrupt)));
    }
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

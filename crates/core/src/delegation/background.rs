//! Subagents that no call waits for.
//!
//! The parent's journal says which are owed a report: those that were started, and whose report's key it
//! has not seen. So opening the session takes them up again, and each reports once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::Value;
use talaria_protocol::{
    Assignment, CancellationToken, Door, Entry, JournalError, ModelChoice, Output, Seq, ToolError, text,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;

use super::child::Child;
use crate::inbox::Arrival;
use crate::session::Session;
use crate::turn::Turn;
use crate::{Fold, Toolbox};

/// The most that a session may have in the background, running or waiting their turn.
const MAX_DETACHED: usize = 20;

/// An assignment, with the entry that relayed it and that entry's turn.
#[derive(Clone)]
pub(crate) struct Detached {
    pub seq: Seq,
    pub turn: Seq,
    pub assignment: Assignment,
}

/// What a child in the background has to tell its parent.
pub(crate) struct Report {
    seq: Seq,
    text: String,
    outside: Option<String>,
}

/// A session's subagents in this process.
#[derive(Default)]
pub(crate) struct Children {
    /// For those that are waited for, and for those in the background.
    places: OnceLock<[Semaphore; 2]>,
    running: Mutex<HashMap<Seq, Running>>,
    leave: CancellationToken,
}

/// It stays until its report is in the journal.
struct Running {
    progress: Arc<Mutex<String>>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(seq: Seq) -> String {
    format!("subagent:{seq}")
}

impl Detached {
    /// Whether the result of an assignment says that it goes on.
    pub fn goes_on(content: &str) -> bool {
        serde_json::from_str::<Value>(content).is_ok_and(|content| content["background"] == true)
    }
}

impl Fold {
    /// The subagents in the background that have yet to report.
    fn unreported(&mut self) -> &[Detached] {
        let mut all = std::mem::take(&mut self.detached);
        all.retain(|task| !self.has_seen(&key(task.seq)));
        self.detached = all;
        &self.detached
    }

    fn expects(&mut self, seq: Seq) -> bool {
        self.unreported().iter().any(|task| task.seq == seq)
    }
}

/// Whether somebody stays at the door after a turn, to see a later one.
fn stays_open(door: &Door) -> bool {
    door.can_ask && door.park.is_none()
}

/// Elsewhere nobody gains by an early answer, and the call waits as any other.
pub(super) fn is_possible(turn: &Turn<'_>) -> bool {
    let Session { door, parent, .. } = turn.session;
    parent.is_none()
        && !turn.session.fold().is_directed()
        && (!door.background || (stays_open(door) && door.chat.is_some()))
}

/// Whether the front door would leave at the end of the turn, before a report that is owed.
pub(crate) fn is_awaited(session: &Session) -> bool {
    !stays_open(&session.door) && !session.fold().unreported().is_empty()
}

/// Returns once the open turn has something new to read, or no report is owed.
pub(crate) async fn next_report(session: &Session) {
    loop {
        let arrived = session.answered.notified();
        let has_news = session.fold().turn.as_ref().is_none_or(|turn| !turn.waiting.is_empty());
        if has_news || !is_awaited(session) {
            return;
        }
        arrived.await;
    }
}

impl Children {
    pub(super) async fn place(&self, session: &Session, is_detached: bool) -> Option<SemaphorePermit<'_>> {
        let limit = session.agent.delegation.max_concurrent_children.get().min(Semaphore::MAX_PERMITS);
        let places = self.places.get_or_init(|| [Semaphore::new(limit), Semaphore::new(limit)]);
        places[usize::from(is_detached)].acquire().await.ok()
    }

    pub(super) fn detach(&self, child: Child) -> Result<(), ToolError> {
        if locked(&self.running).values().filter(|own| !own.task.is_finished()).count() >= MAX_DETACHED {
            let cause =
                format!("{MAX_DETACHED} subagents are in the background already; wait for their reports");
            return Err(ToolError::new(cause));
        }
        self.spawn(child);
        Ok(())
    }

    fn spawn(&self, child: Child) {
        let (seq, progress, stop) = (child.seq, Arc::<Mutex<String>>::default(), CancellationToken::new());
        let (latest, own_stop, leave) = (Arc::clone(&progress), stop.clone(), self.leave.clone());
        // While it is held, the front door knows that something may yet come.
        let notices = child.parent.session.notices.clone();
        let task = tokio::spawn(async move {
            let progress: talaria_protocol::Report = Arc::new(move |line| *locked(&latest) = line);
            if let Some(output) = child.run(&own_stop, &leave, &progress).await {
                drop(notices.send(Arrival::Report(Report::of(&child, output))));
            }
        });
        locked(&self.running).insert(seq, Running { progress, stop, task });
    }

    /// Takes up those that are owed a report and do not run, as after a restart or a redo.
    pub fn resume(session: &Session, tools: &Toolbox, choice: &ModelChoice) {
        let (owed, is_marked) = {
            let mut fold = session.fold();
            (fold.unreported().to_vec(), fold.outside.source().is_some())
        };
        let children = &session.children;
        locked(&children.running).retain(|seq, own| {
            !own.task.is_finished() || (!own.stop.is_cancelled() && owed.iter().any(|task| task.seq == *seq))
        });
        for task in owed.iter().filter(|task| !locked(&children.running).contains_key(&task.seq)) {
            Child::new(session, tools, choice, task, is_marked)
                .into_iter()
                .for_each(|child| children.spawn(child));
        }
    }

    /// Stops them all for good, tells the model so, and says how many there were.
    pub fn stop(session: &Session) -> Result<usize, JournalError> {
        locked(&session.children.running).values().for_each(|own| own.stop.cancel());
        let owed = session.fold().unreported().to_vec();
        for Detached { seq, assignment, .. } in &owed {
            let goal = text::preview(&assignment.goal, 200);
            let text = format!("[The user stopped the subagent in the background whose goal was: {goal}]");
            session.record(Some("agent"), Entry::Noted { key: key(*seq), text, skills: Vec::new() })?;
        }
        Ok(owed.len())
    }

    /// Stops those whose turn has been taken back, and waits until they change nothing more.
    pub async fn forsake(session: &Session) {
        let is_forsaken = |seq: &Seq, _: &mut Running| !session.fold().expects(*seq);
        let forsaken: Vec<_> = locked(&session.children.running).extract_if(is_forsaken).collect();
        forsaken.iter().for_each(|(_, own)| own.stop.cancel());
        for (_, own) in forsaken {
            drop(own.task.await);
        }
    }

    /// Lets go of them as the session is closed. They go on when it is next opened.
    pub async fn leave(&self) {
        self.leave.cancel();
        let running = std::mem::take(&mut *locked(&self.running));
        for own in running.into_values() {
            drop(own.task.await);
        }
    }

    /// The goal and the latest step of each.
    pub fn describe(session: &Session) -> Vec<String> {
        let owed = session.fold().unreported().to_vec();
        let running = locked(&session.children.running);
        let line = |task: &Detached| {
            let progress = running.get(&task.seq).map(|own| locked(&own.progress).clone());
            format!("{} ({})", text::preview(&task.assignment.goal, 100), progress.unwrap_or_default())
        };
        owed.iter().map(line).collect()
    }
}

impl Report {
    fn of(child: &Child, Output { content, outside, .. }: Output) -> Self {
        let (id, goal) = (&child.id, text::preview(&child.assignment.goal, 200));
        let outcome =
            content["error"].as_str().map_or("has finished".to_owned(), |error| format!("failed: {error}"));
        let summary = super::tool::shortened(&content, child.parent.session.agent.output_limit / 2);
        let text = format!("[The subagent {id} {outcome}. Its goal was: {goal}]\n{summary}");
        Self { seq: child.seq, text, outside }
    }

    /// Marks the session as the child was marked, and gives the message's key and text. `None` if it is not owed.
    pub fn accept(self, session: &Session) -> Result<Option<(String, String)>, JournalError> {
        if !session.fold().expects(self.seq) {
            return Ok(None);
        }
        if let Some(source) = self.outside.filter(|source| !session.fold().outside.knows(source)) {
            session.record(Some("tool"), Entry::Marked { source, links: Vec::new() })?;
        }
        Ok(Some((key(self.seq), self.text)))
    }
}

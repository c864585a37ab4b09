//! One open session: its journal, its fold and its events, kept in step.
//!
//! Invariant: an entry is in the journal before the fold or a front door learns of it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use talaria_protocol::{
    Audience, Claim, Entry, Event, EventKind, JournalError, Level, Origin, Progress, Record, Seq,
    SessionInfo, Trust, text,
};
use tokio::sync::{Notify, mpsc};

use crate::delegation::{Children, Parent, SUBAGENT};
use crate::errands::Errand;
use crate::hooks::Told;
use crate::inbox::Arrival;
use crate::policy::{Policy, Stance};
use crate::{Agent, Door, Fold, Rules, Toolbox};

pub(crate) type Events = mpsc::UnboundedSender<Event>;

pub(crate) struct Session {
    /// Is dropped before `events`, whose end tells a door on another thread that the session is free.
    _claim: Claim,
    pub agent: Arc<Agent>,
    pub info: SessionInfo,
    /// The front door, with the session's own permission level and role where it names none.
    pub door: Door,
    /// What the session is a fork for, if it is one.
    pub errand: Option<Errand>,
    /// Whom it works for, if it is a subagent.
    pub parent: Option<Parent>,
    pub children: Children,
    /// Wakes a call that waits for its answer, or a turn that waits for a subagent's report.
    pub answered: Notify,
    /// Carries messages from calls that have returned, such as a background command's.
    pub notices: mpsc::UnboundedSender<Arrival>,
    pub events: Events,
    pub told: Told,
    /// The door's, until `/yolo` changes it.
    pub yolo: AtomicBool,
    /// The role's, until `/personality` changes it.
    personality: Mutex<Option<String>>,
    fold: Mutex<Fold>,
    handle: Weak<Session>,
}

pub(crate) type Notices = mpsc::UnboundedReceiver<Arrival>;

impl Session {
    /// Claims `resume` and replays it, or begins a session that is stored with its first message.
    pub fn open(
        agent: &Arc<Agent>,
        door: &Door,
        resume: Option<SessionInfo>,
        replay_after: Seq,
        errand: Option<Errand>,
        parent: Option<Parent>,
        events: &Events,
    ) -> Result<(Arc<Self>, Notices), JournalError> {
        let resume = resume.or_else(|| agent.journal.stored(door.id.as_ref()?));
        let resumed = resume.is_some();
        let info = resume.unwrap_or_else(|| new_info(agent, door));
        let claim = agent.journal.claim(&info.id)?;
        let (id, title, workspace) = (info.id.clone(), info.title.clone(), info.workspace.clone());
        let mut shown = vec![Event {
            seq: 0,
            replayed: false,
            kind: EventKind::Session { id, title, workspace, resumed },
        }];
        let mut fold = match &errand {
            Some(errand) => errand.inheritance(&*agent.journal)?,
            None => parent.as_ref().map_or_else(|| Fold::live(info.workspace.clone()), Parent::inheritance),
        };
        if resumed {
            agent.journal.replay(&info.id, &mut |record| {
                let seq = record.seq;
                let kind = fold.apply(record).filter(|_| seq > replay_after);
                shown.extend(kind.map(|kind| Event { seq, replayed: true, kind }));
            })?;
            fold.mend(&*agent.journal, &info)?;
        }
        shown.into_iter().for_each(|event| drop(events.send(event)));
        let (notices, inbox) = mpsc::unbounded_channel();
        agent.listeners.add(&info.id, &notices);
        let permissions = door.permissions.or(fold.setup.as_ref().and_then(|setup| setup.permissions));
        let own_role = fold.setup.as_ref().map(|setup| setup.role.clone()).unwrap_or_default();
        let role = match door.origin.trust {
            Trust::Owner => door.role.clone().or(own_role),
            Trust::Guest | Trust::Outside => door.role.clone(),
        };
        let session = Arc::new_cyclic(|handle| Self {
            agent: Arc::clone(agent),
            info,
            personality: Mutex::new(role.personality.clone()),
            door: Door { permissions, role, id: None, ..door.clone() },
            errand,
            parent,
            children: Children::default(),
            answered: Notify::new(),
            notices,
            events: events.clone(),
            told: Told::default(),
            yolo: door.yolo.into(),
            fold: Mutex::new(fold),
            handle: handle.clone(),
            _claim: claim,
        });
        Ok((session, inbox))
    }

    pub fn fold(&self) -> MutexGuard<'_, Fold> {
        self.fold.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn personality(&self) -> MutexGuard<'_, Option<String>> {
        self.personality.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For what outlives a call, and must not keep the session open.
    pub fn handle(&self) -> Weak<Session> {
        self.handle.clone()
    }

    pub fn now_ms(&self) -> i64 {
        self.agent.now_ms()
    }

    pub fn audience(&self, tools: &Toolbox) -> Audience {
        let mut audience = tools.audience(&self.door, self.info.id.clone());
        audience.role.personality.clone_from(&self.personality());
        audience.local_only |= self.fold().setup.as_ref().is_some_and(|setup| setup.model.local_only);
        audience
    }

    pub fn spill_dir(&self) -> PathBuf {
        self.agent.spill_root.join(&self.info.id)
    }

    /// Nothing runs while they cannot be read.
    pub fn rules(&self) -> Result<Arc<Rules>, String> {
        self.agent
            .rule_book
            .rules(&self.info.workspace)
            .map_err(|cause| format!("no call runs while the rules cannot be read: {cause}"))
    }

    /// A subagent follows the session that it works for.
    pub fn is_yolo(&self) -> bool {
        self.root().yolo.load(Ordering::Relaxed)
    }

    pub fn with_policy<T>(&self, rules: &Rules, stance: &Stance, ask: impl FnOnce(Policy<'_>) -> T) -> T {
        let (fold, spill_dir) = (self.fold(), self.spill_dir());
        ask(Policy {
            rules,
            door: &self.door,
            yolo: self.is_yolo(),
            allowed: &fold.allowed,
            outside: &fold.outside,
            spill_dir: Some(&spill_dir),
            stance,
        })
    }

    /// Appends an entry that survives the death of the process. `source` is `None` for a person.
    pub fn record(&self, source: Option<&str>, entry: Entry) -> Result<Seq, JournalError> {
        let (seq, events) = self.append(source, vec![entry])?;
        events.into_iter().for_each(|event| drop(self.events.send(event)));
        Ok(seq)
    }

    /// Appends entries, all or none, that survive a power cut too.
    pub async fn commit(&self, source: Option<&str>, entries: Vec<Entry>) -> Result<Seq, JournalError> {
        let (seq, events) = self.append(source, entries)?;
        self.agent.journal.sync().await?;
        events.into_iter().for_each(|event| drop(self.events.send(event)));
        Ok(seq)
    }

    fn append(&self, source: Option<&str>, entries: Vec<Entry>) -> Result<(Seq, Vec<Event>), JournalError> {
        self.parent.iter().try_for_each(|parent| parent.hear(&entries))?;
        // The ledger passes over these, as it has counted them for the parent.
        let source = if self.parent.is_some() && source == Some("model") { Some(SUBAGENT) } else { source };
        let mut fold = self.fold();
        let at_ms = self.now_ms();
        let origin = Origin { source: source.map(str::to_owned), ..self.door.origin.clone() };
        let records: Vec<Record> = (fold.seq + 1..)
            .zip(entries)
            .map(|(seq, entry)| {
                let trust = if matches!(entry, Entry::Marked { .. }) { Trust::Outside } else { origin.trust };
                Record { seq, at_ms, origin: Origin { trust, ..origin.clone() }, entry }
            })
            .collect();
        // Only the first append creates the session's row, so only its preview is kept.
        let preview = records.iter().find_map(|record| match &record.entry {
            Entry::Input { text, .. } => {
                text.split("\n[Attached: ").next().map(|own_words| text::preview(own_words, 60))
            }
            _ => None,
        });
        self.agent
            .journal
            .append(&SessionInfo { preview: preview.unwrap_or_default(), ..self.info.clone() }, &records)?;
        let events = records
            .into_iter()
            .filter_map(|record| Some(Event { seq: record.seq, replayed: false, kind: fold.apply(record)? }))
            .collect();
        Ok((fold.seq, events))
    }

    /// Shows something that has no entry of its own. A front door that has left misses nothing stored.
    pub fn emit(&self, kind: EventKind) {
        let seq = self.fold().seq;
        drop(self.events.send(Event { seq, replayed: false, kind }));
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        let mut text = text.into();
        self.agent.rule_book.mask().hide_in(&mut text);
        match level {
            Level::Info => {}
            Level::Warning => tracing::warn!(session = %self.info.id, "{text}"),
            Level::Error => tracing::error!(session = %self.info.id, "{text}"),
        }
        self.emit(EventKind::Notice { level, text });
    }

    pub fn show_progress(&self, progress: Progress) {
        match progress {
            Progress::Text(text) => self.emit(EventKind::TextDelta { text }),
            Progress::Thinking(text) => self.emit(EventKind::ThinkingDelta { text }),
            Progress::Restart => self.emit(EventKind::Restart),
            Progress::Warning(text) => self.notice(Level::Warning, text),
            // Whoever made the request counts it.
            Progress::Discarded(_) => {}
            Progress::Download { name, done, total } => self.emit(EventKind::Download { name, done, total }),
        }
    }
}

pub(crate) fn new_id(agent: &Agent) -> String {
    format!("{}_{:06x}", (agent.clock)().strftime("%Y%m%d_%H%M%S"), fastrand::u32(..1 << 24))
}

fn new_info(agent: &Agent, door: &Door) -> SessionInfo {
    let now = (agent.clock)();
    SessionInfo {
        id: door.id.clone().unwrap_or_else(|| new_id(agent)),
        title: None,
        preview: String::new(),
        source: door.source.clone(),
        workspace: door.workspace.clone(),
        started_at_ms: now.timestamp().as_millisecond(),
        updated_at_ms: now.timestamp().as_millisecond(),
    }
}

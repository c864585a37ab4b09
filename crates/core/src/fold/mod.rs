//! Derives a session's state from its journal, one entry at a time.
//!
//! Invariant: the history is always valid, and only grows while the memo stays the same. A reply's
//! results join it together, in the order of its calls, and messages sent meanwhile wait for them.

mod calls;
mod shared;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use talaria_protocol::{
    Answer, Charge, Compaction, Entry, EventKind, Journal, JournalError, Memo, Message, Question, Record,
    Reply, Right, Seq, SessionInfo, Setup, Task, ToolSchema, ToolState, Trust, Usage, tokens,
};

use crate::Timeline;
use crate::errands::Deeds;
use crate::history::{History, Role, Summary};
use crate::outside::Outside;
pub(crate) use calls::{Call, Finished, MAX_SAME_FAILURES, Turn};

/// How far a provider's own count may correct the estimate of tokens.
const CORRECTION: (f64, f64) = (0.8, 3.0);

#[derive(Default)]
pub struct Fold {
    pub(crate) seq: Seq,
    /// Its prefix has no tools: they are in `tools`.
    pub(crate) setup: Option<Setup>,
    pub(crate) tools: Arc<[ToolSchema]>,
    pub(crate) system: Arc<str>,
    pub(crate) history: History,
    pub(crate) memo: Arc<Memo>,
    /// The turn that has not ended.
    pub(crate) turn: Option<Turn>,
    pub(crate) starts: Vec<TurnStart>,
    pub(crate) state: ToolState,
    /// Digests, since there is one for every message that the session ever had.
    input_keys: HashSet<u64>,
    /// What the owner has allowed for the whole session.
    pub(crate) allowed: Vec<Right>,
    pub(crate) outside: Outside,
    /// The skills whose text is in the history, each with the entry that brought it.
    pub(crate) lessons: Vec<(Seq, String)>,
    /// The subagents that were left to run in the background.
    pub(crate) detached: Vec<crate::delegation::Detached>,
    /// What the latest turn did.
    pub(crate) deeds: Deeds,
    /// When the latest turn ended, unless a summary has cost the provider's cache since.
    pub(crate) cached_at_ms: Option<i64>,
    /// Whether an undo or redo has yet to put its files in place.
    pub(crate) is_restoring: bool,
    /// Whether one has left the history for [`Fold::mend`] to put right.
    is_stale: bool,
    usage: Usage,
    prefix_tokens: u64,
    /// The provider's latest count of a prompt, over the estimate for it.
    correction: Option<f64>,
    /// Whether the history stays as it was said, not as the model is shown it.
    verbatim: bool,
}

/// What a rewind goes back to.
pub(crate) struct TurnStart {
    pub seq: Seq,
    pub by_person: bool,
    /// Shared with the turn before, where it is the same.
    state: Arc<ToolState>,
}

impl Fold {
    /// For reading a session whole: compaction is passed over.
    pub fn new(workspace: PathBuf) -> Self {
        Self { verbatim: true, ..Self::live(workspace) }
    }

    pub(crate) fn live(workspace: PathBuf) -> Self {
        Self { state: ToolState { cwd: workspace, todos: Vec::new() }, ..Self::default() }
    }

    /// What a fork between two turns begins with.
    pub(crate) fn fork(&self) -> Self {
        Self {
            seq: self.seq,
            setup: self.setup.clone(),
            tools: Arc::clone(&self.tools),
            system: Arc::clone(&self.system),
            history: self.history.clone(),
            state: self.state.clone(),
            allowed: self.allowed.clone(),
            outside: self.outside.clone(),
            lessons: self.lessons.clone(),
            prefix_tokens: self.prefix_tokens,
            correction: self.correction,
            ..Self::default()
        }
    }

    /// The history, followed by the results and messages of an unfinished turn that have yet to join it.
    pub fn transcript(&self) -> Vec<Message> {
        let mut messages = self.history.messages.to_vec();
        if let Some(turn) = &self.turn {
            messages.extend(
                turn.calls.iter().filter(|open| open.result.is_some()).cloned().map(Call::into_result),
            );
            messages.extend(turn.waiting.iter().map(|(message, _)| message.clone()));
        }
        messages
    }

    /// For each message of [`Fold::transcript`]: the entry at which it joined, or the newest if it has
    /// yet to, and whether a person wrote it.
    pub fn arrivals(&self) -> Vec<(Seq, bool)> {
        let pending = self.turn.iter().flat_map(|turn| {
            let results = turn.calls.iter().filter(|open| open.result.is_some()).map(|_| Role::Other);
            results.chain(turn.waiting.iter().map(|(_, role)| *role))
        });
        let all = self.history.arrivals().chain(pending.map(|role| (self.seq, role)));
        all.map(|(seq, role)| (seq, role == Role::Person)).collect()
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.setup.as_ref()
    }

    /// Those of the prefix, which [`Fold::setup`] lacks.
    pub fn tools(&self) -> &[ToolSchema] {
        &self.tools
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Takes in the next record, and returns the event that shows it.
    pub fn apply(&mut self, record: Record) -> Option<EventKind> {
        self.seq = record.seq;
        match record.entry {
            Entry::Setup(mut setup) => {
                self.system = setup.prefix.system().into();
                (self.tools, self.prefix_tokens) = shared::tools(std::mem::take(&mut setup.prefix.tools));
                self.prefix_tokens += tokens::of_text(&self.system);
                (self.setup, self.cached_at_ms) = (Some(setup), Some(record.at_ms));
                self.memo = Arc::default();
                None
            }
            Entry::Input { key, text, stamp, images } => {
                self.input_keys.insert(digest(key));
                self.is_restoring = false;
                let steering = self.turn.is_some();
                let source = record.origin.source;
                match record.origin.trust {
                    Trust::Owner if source.is_none() => self.outside.owner_said(&text),
                    Trust::Owner => {}
                    Trust::Guest | Trust::Outside => self.outside.mark(
                        format!("a message by way of {}", record.origin.door),
                        // A model may have composed those in a subagent's goal.
                        if source.is_none() { crate::outside::urls_in(&text) } else { Vec::new() },
                    ),
                }
                self.input(
                    Message::User { text: text.clone(), stamp, images },
                    record.at_ms,
                    source.is_none(),
                );
                Some(EventKind::Input { text, steering, source })
            }
            Entry::Noted { key, text, skills } => {
                self.input_keys.extend(Some(key).filter(|key| !key.is_empty()).map(digest));
                self.lessons.extend(skills.into_iter().map(|skill| (self.seq, skill)));
                match &mut self.turn {
                    Some(turn) => turn.waiting.push((Message::user(text), Role::Other)),
                    None => self.history.push(Message::user(text), Role::Other, self.seq),
                }
                None
            }
            Entry::Shown { tool, images, question } => {
                let text = match question.as_str() {
                    "" => format!("[The images that {tool} returned.]"),
                    asked => format!("[The images that {tool} returned, for the question: {asked}]"),
                };
                self.turn
                    .as_mut()?
                    .waiting
                    .push((Message::User { text, stamp: String::new(), images }, Role::Picture));
                None
            }
            Entry::Forked { .. } => None,
            Entry::Moved { workspace } => {
                // The prefix names the workspace, and must be built again.
                (self.state.cwd, self.cached_at_ms) = (workspace, None);
                None
            }
            Entry::Directed => {
                self.turn.as_mut()?.is_directed = true;
                None
            }
            Entry::Relayed { call, work } => self.relay(call, work).and(None),
            Entry::Kept { key, value } => self.turn.as_mut()?.kept.insert(key, value).and(None),
            Entry::Steered => {
                self.turn.iter_mut().for_each(|turn| (turn.is_directed, turn.outcome) = (false, None));
                self.admit_waiting();
                None
            }
            Entry::Reply(reply) => self.reply(reply),
            Entry::Asked { call, question } => {
                self.credit_callers(&call);
                let open = self.call(&call)?;
                (open.question, open.answer) = (Some(question.clone()), None);
                Some(EventKind::Asked { call, question })
            }
            Entry::Answered { call, answer } => {
                let open = self.call(&call)?;
                open.answer = Some(answer.clone());
                if let (Answer::Session | Answer::Always, Some(Question::Approval { grants, .. })) =
                    (&answer, open.question.clone())
                {
                    self.allowed.extend(grants);
                }
                Some(EventKind::Answered { call, answer })
            }
            Entry::ToolStarted { call, tool, summary, effects } => {
                self.outside.call_started(&tool, &effects);
                self.start(&call, &summary, effects)?;
                Some(EventKind::ToolStarted { call, tool, summary })
            }
            Entry::ToolFinished { call, tool, summary, mut result } => {
                let (status, duration_ms) = (result.status, result.duration_ms);
                let (detail, diff) = (result.detail.clone(), result.diff.take());
                self.finish(&call, &tool, &summary, result)?;
                Some(EventKind::ToolFinished { call, tool, summary, status, detail, diff, duration_ms })
            }
            Entry::Rewound { turn } => {
                let first = self.starts.iter().position(|start| start.seq == turn)?;
                let start = self.starts.drain(first..).next()?;
                self.history.rewind(turn);
                self.detached.retain(|task| task.turn < turn);
                self.lessons.retain(|(seq, _)| *seq < turn);
                (self.state, self.turn, self.memo) =
                    (Arc::unwrap_or_clone(start.state), None, Arc::default());
                Some(EventKind::Rewound)
            }
            Entry::Undone { turns, .. } => {
                (self.is_stale, self.is_restoring) = (true, true);
                Some(EventKind::Undone { turns })
            }
            Entry::Redone { turns } => {
                (self.is_stale, self.is_restoring) = (true, true);
                Some(EventKind::Redone { turns })
            }
            Entry::Restored => {
                self.is_restoring = false;
                None
            }
            Entry::Marked { source, links } => {
                self.outside.mark(source.clone(), links);
                Some(EventKind::Marked { source })
            }
            Entry::Trusted => {
                self.outside.clear();
                None
            }
            Entry::Charged(charge) => {
                self.charge(&charge);
                None
            }
            Entry::Compacted(_) | Entry::Described { .. } if self.verbatim => None,
            Entry::Compacted(compaction) => {
                let request = self.request_seq();
                if let Compaction::Trim { before, .. } | Compaction::Summary { before, .. } = compaction {
                    self.lessons.retain(|(seq, _)| *seq >= before);
                }
                match compaction {
                    Compaction::Screenshots { before } => self.history.drop_screenshots(before),
                    Compaction::Trim { before, keep_bytes } => self.history.trim(before, keep_bytes, request),
                    Compaction::Summary { before, text, rules, opening } => {
                        self.history.summarise(
                            before,
                            request,
                            Summary { text, rules, opening },
                            &self.state.todos,
                        );
                        self.cached_at_ms = None;
                    }
                }
                self.memo = Arc::default();
                None
            }
            Entry::Described { text, since, unseen } => {
                let words = match unseen {
                    true => {
                        format!("[You were not shown the attached images. Do not guess; say why: {text}]")
                    }
                    false => format!("[The attached images show: {text}]"),
                };
                let request = self.request_seq();
                self.history.describe(since.unwrap_or(request), words, request);
                self.memo = Arc::default();
                None
            }
            Entry::Ended(ending) => {
                let answer = self.answer().unwrap_or_default().to_owned();
                self.close_calls();
                self.admit_waiting();
                self.cached_at_ms = self.cached_at_ms.map(|_| record.at_ms);
                let spent = self.turn.take()?.spent;
                Some(EventKind::Ended { ending, answer, usage: spent.usage, cost_usd: spent.cost_usd() })
            }
        }
    }

    /// After an undo, folds the conversation again from the entries that stand: a summary cannot be
    /// unmade in place. The mark of outside text, what was allowed and what was spent stay as they are.
    pub(crate) fn mend(&mut self, journal: &dyn Journal, session: &SessionInfo) -> Result<(), JournalError> {
        if !self.is_stale {
            return Ok(());
        }
        let (timeline, mut kept) =
            (Timeline::read(journal, &session.id)?, Self::live(session.workspace.clone()));
        journal.replay(&session.id, &mut |record| {
            if record.seq <= self.seq && timeline.keeps(record.seq) {
                kept.apply(record);
            }
        })?;
        (self.history, self.starts, self.state, self.turn) =
            (kept.history, kept.starts, kept.state, kept.turn);
        self.detached = kept.detached;
        (self.lessons, self.memo, self.is_stale) = (kept.lessons, Arc::default(), false);
        Ok(())
    }

    pub(crate) fn has_seen(&self, key: &str) -> bool {
        self.input_keys.contains(&digest(key))
    }

    /// The newest message, if it is a reply that calls no tool.
    pub(crate) fn answer(&self) -> Option<&str> {
        match self.history.messages.last()? {
            Message::Assistant(reply) if reply.calls.is_empty() => Some(&reply.text),
            _ => None,
        }
    }

    /// The entry at which the latest turn began.
    pub(crate) fn request_seq(&self) -> Seq {
        self.starts.last().map_or(Seq::MAX, |start| start.seq)
    }

    /// About how many tokens the provider will count in the next request.
    pub(crate) fn prompt_tokens(&self) -> u64 {
        ((self.prefix_tokens + self.history.tokens) as f64 * self.correction.unwrap_or(1.0)) as u64
    }

    /// The estimated tokens of history that would fill this window.
    pub(crate) fn room_in(&self, window: u32) -> u64 {
        ((f64::from(window) / self.correction.unwrap_or(1.0)) as u64).saturating_sub(self.prefix_tokens)
    }

    pub(crate) fn is_directed(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.is_directed)
    }

    /// Whether a person has written something that the model has yet to see.
    pub(crate) fn has_unread_message(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.waiting.iter().any(|(_, role)| *role == Role::Person))
    }

    fn input(&mut self, message: Message, at_ms: i64, from_person: bool) {
        let role = if from_person { Role::Person } else { Role::Other };
        match &mut self.turn {
            Some(turn) => {
                turn.waiting.push((message, role));
                // A person is watching after all, so the limits on unwatched work start afresh.
                if from_person {
                    (turn.replies, turn.stuck_on) = (0, None);
                    turn.failures.clear();
                }
            }
            None => {
                self.deeds = Deeds::default();
                let same =
                    self.starts.last().map(|start| &start.state).filter(|state| ***state == self.state);
                let state = same.cloned().unwrap_or_else(|| Arc::new(self.state.clone()));
                self.starts.push(TurnStart { seq: self.seq, by_person: from_person, state });
                self.turn = Some(Turn {
                    seq: self.seq,
                    last_step: self.seq,
                    started_at_ms: at_ms,
                    ..Turn::default()
                });
                self.history.push(message, role, self.seq);
            }
        }
    }

    fn reply(&mut self, reply: Reply) -> Option<EventKind> {
        if !reply.is_the_agents() {
            self.charge(&Charge::of(Task::Chat, &reply));
        }
        self.outside.model_replied();
        if !reply.estimated && reply.usage.input_tokens > 0 {
            let estimate = (self.prefix_tokens + self.history.tokens).max(1);
            self.correction =
                Some((reply.usage.input_tokens as f64 / estimate as f64).clamp(CORRECTION.0, CORRECTION.1));
        }
        let turn = self.turn.as_mut()?;
        turn.replies += 1;
        turn.last_step = self.seq;
        turn.cut_off = reply.cut_off;
        turn.calls = reply.calls.iter().cloned().map(Call::new).collect();
        let event = EventKind::Reply { text: reply.text.clone(), usage: reply.usage };
        self.history.push(Message::Assistant(reply), Role::Other, self.seq);
        Some(event)
    }

    fn admit_waiting(&mut self) {
        for (message, role) in self.turn.iter_mut().flat_map(|turn| turn.waiting.drain(..)) {
            self.history.push(message, role, self.seq);
        }
    }

    fn charge(&mut self, charge: &Charge) {
        self.usage += charge.usage;
        self.turn.iter_mut().for_each(|turn| turn.spent.add(charge));
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

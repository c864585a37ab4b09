//! Sets a subagent's terms, and is its front door until it has finished.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use talaria_protocol::{
    Assignment, CancellationToken, Door, EventKind, JournalError, Learning, Level, Link, ModelChoice, Op,
    Output, Report, Role, Seq, ToolError, text,
};
use tokio::sync::Mutex;

use super::past::Past;
use super::{Detached, NO_TIMEOUT, Parent, SUBAGENT, tool};
use crate::conversation::Conversation;
use crate::session::Session;
use crate::{Toolbox, hooks};

const ROLE: &str = "You are a subagent: another agent has handed you one task, and sees only your last reply. \
    Do the task, then say briefly what you did, what you found, which files you changed and what is left.";
const GO_ON: &str = "[You were interrupted. Go on from where you stopped, and repeat nothing that is done.]";
/// What outlasts the task, or reaches people. A child has each only if its assignment names it.
const ONLY_IF_NAMED: &[&str] = &["memory", "precedents", "skill_manage", "messaging", "cronjob"];
/// How long the question of a child in the background waits.
const PARKED: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Child {
    pub id: String,
    pub seq: Seq,
    pub assignment: Assignment,
    pub parent: Parent,
    door: Door,
}

/// The id of the session of the subagent that `parent` relayed at its entry `seq`.
pub fn subagent_session(parent: &str, seq: Seq) -> String {
    format!("sub_{}", text::hex(&Sha256::digest(format!("{parent}/{seq}"))[..8]))
}

impl Child {
    /// As it runs in the background. `tools` and `choice` are the parent's.
    pub fn new(
        session: &Session,
        tools: &Toolbox,
        choice: &ModelChoice,
        Detached { seq, turn, assignment }: &Detached,
        after_outside_text: bool,
    ) -> Result<Self, ToolError> {
        let closed = || ToolError::new("the session has been closed");
        let (settings, own) = (&session.agent.delegation, &session.door);
        let id = subagent_session(&session.info.id, *seq);
        let may_delegate = assignment.may_delegate && session.depth() + 1 < settings.max_spawn_depth.get();
        let wanted = assignment.toolsets.as_deref();
        let is_named =
            |name: &&str| wanted.into_iter().flatten().any(|own| own.trim().eq_ignore_ascii_case(name));
        let withheld = ONLY_IF_NAMED.iter().copied().filter(|name| !is_named(name));
        let withheld: Vec<_> = withheld.chain((!may_delegate).then_some(tool::TOOLSET)).collect();
        let (allowed, outside) = {
            let fold = session.fold();
            (fold.allowed.clone(), fold.outside.source().filter(|_| after_outside_text).map(str::to_owned))
        };
        let prompt = match &own.role.prompt {
            Some(prompt) if prompt.ends_with(ROLE) => prompt.clone(),
            Some(prompt) => format!("{prompt}\n\n{ROLE}"),
            None => ROLE.to_owned(),
        };
        let door = Door {
            source: format!("{SUBAGENT}:{}", session.root().info.id),
            workspace: session.info.workspace.clone(),
            grants: [own.grants.clone(), allowed].concat(),
            model: model(session, choice, &assignment.model),
            role: Role {
                prompt: Some(prompt),
                personality: session.personality().clone(),
                ..own.role.clone()
            },
            id: Some(id.clone()),
            resume: None,
            replay_after: Seq::MAX,
            learning: Learning::Off,
            direct: false,
            ..own.clone()
        };
        let parent = Parent {
            session: session.handle().upgrade().ok_or_else(closed)?,
            turn: *turn,
            waiting: None,
            tools: tools.narrowed(wanted, &withheld),
            may_delegate,
            outside,
            request: match assignment.context.trim() {
                "" => assignment.goal.clone(),
                context => format!("{}\n\nContext:\n{context}", assignment.goal),
            },
        };
        Ok(Self { id, seq: *seq, assignment: assignment.clone(), parent, door })
    }

    /// Makes it one that the parent's `call` waits for.
    pub fn attend(&mut self, call: String, only_question: Arc<Mutex<()>>) {
        self.parent.waiting = Some((call, only_question));
    }

    /// Waits for its turn, and takes it on from wherever it stands. To `leave`, or to drop the future,
    /// keeps its question open; there is then no output, and it can be run again.
    pub async fn run(
        &self,
        stop: &CancellationToken,
        leave: &CancellationToken,
        progress: &Report,
    ) -> Option<Output> {
        let session = &self.parent.session;
        let failed = |error: JournalError| Past::default().into_output(&self.id, Some(error.0));
        let past = match Past::read(&*session.agent.journal, &self.id) {
            Ok(past) if past.is_over() => return Some(past.into_output(&self.id, None)),
            Ok(past) => past,
            Err(error) => return Some(failed(error)),
        };
        progress("waits for its turn".to_owned());
        let place = session.children.place(session, self.parent.waiting.is_none());
        let _place = leave.run_until_cancelled(stop.run_until_cancelled(place)).await??;
        progress("working".to_owned());
        let began = Instant::now();
        if !past.has_begun {
            hooks::subagent_started(&self.parent, &self.id, &self.assignment.goal);
        }
        let output = match self.follow(&past, stop, leave, progress).await {
            Ok(trouble) => match Past::read(&*session.agent.journal, &self.id) {
                Ok(past) if leave.is_cancelled() && !past.is_over() => return None,
                Ok(past) => past.into_output(&self.id, trouble),
                Err(error) => failed(error),
            },
            Err(error) => failed(error),
        };
        hooks::subagent_stopped(&self.parent, &self.id, &output, stop.is_cancelled(), began);
        Some(output)
    }

    /// Returns once its session has closed, with what went wrong beside its turn.
    async fn follow(
        &self,
        past: &Past,
        stop: &CancellationToken,
        leave: &CancellationToken,
        progress: &Report,
    ) -> Result<Option<String>, JournalError> {
        let Link { ops, mut events } = self.open(past)?;
        let seconds = self.parent.session.agent.delegation.child_timeout_seconds;
        let limit = if seconds == 0 { NO_TIMEOUT } else { Duration::from_secs(seconds.into()) };
        let mut deadline = std::pin::pin!(tokio::time::sleep(limit));
        let (mut ops, mut trouble, mut steps) = (Some(ops), None, past.steps);
        let interrupt = |ops: Option<tokio::sync::mpsc::UnboundedSender<Op>>| {
            ops.into_iter().for_each(|ops| drop(ops.send(Op::Interrupt)))
        };
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled(), if ops.is_some() => interrupt(ops.take()),
                () = leave.cancelled(), if ops.is_some() => ops = None,
                () = &mut deadline, if ops.is_some() => {
                    trouble = Some(format!("the subagent was stopped after {seconds} s, which is `delegation.child_timeout_seconds`"));
                    interrupt(ops.take());
                }
                event = events.recv() => match event.map(|event| event.kind) {
                    None => return Ok(trouble),
                    Some(EventKind::Reply { .. }) => steps += 1,
                    Some(EventKind::Notice { level: Level::Error, text }) => trouble = trouble.or(Some(text)),
                    Some(kind) => {
                        if let EventKind::ToolStarted { tool, summary, .. } = &kind {
                            progress(format!("step {steps}: {tool} {}", text::preview(summary, 120)));
                        }
                        self.show(kind);
                    }
                },
            }
        }
    }

    fn open(&self, past: &Past) -> Result<Link, JournalError> {
        let (agent, mut parent, mut door) =
            (Arc::clone(&self.parent.session.agent), self.parent.clone(), self.door.clone());
        let steps = self.assignment.max_turns.unwrap_or(agent.delegation.max_iterations).get();
        door.max_turns = NonZeroU32::new(steps.saturating_sub(past.steps_before).max(1));
        if past.has_begun {
            GO_ON.clone_into(&mut parent.request);
        }
        if parent.waiting.is_none() {
            (door.background, door.park) = (true, door.park.or(door.can_ask.then_some(PARKED)));
            parent.tools = parent.tools.narrowed(None, &["clarify"]);
        }
        Conversation::start_child(agent, door, parent)
    }

    /// Passes on to the parent's front door what a person should see of the child's work.
    fn show(&self, mut kind: EventKind) {
        match (&mut kind, &self.parent.waiting) {
            (
                EventKind::ToolStarted { call, .. }
                | EventKind::ToolOutput { call, .. }
                | EventKind::ToolFinished { call, .. },
                Some((outer, _)),
            ) => *call = format!("{outer}/{call}"),
            (EventKind::Notice { level: Level::Warning, text }, _) => text.insert_str(0, "a subagent: "),
            (EventKind::Drafted { .. } | EventKind::Download { .. }, _) => {}
            _ => return,
        }
        self.parent.session.emit(kind);
    }
}

/// The assignment's model, or else the config's, or else the parent's. None of them lifts `local_only`.
fn model(session: &Session, own: &ModelChoice, wanted: &ModelChoice) -> ModelChoice {
    let settings = &session.agent.delegation;
    let named = [(&wanted.provider, &wanted.model), (&settings.provider, &settings.model)];
    let named = named.into_iter().find(|(provider, model)| provider.is_some() || model.is_some());
    let (provider, model) = named.unwrap_or((&own.provider, &own.model));
    ModelChoice {
        provider: provider.clone().or_else(|| own.provider.clone()),
        model: model.clone(),
        local_only: wanted.local_only || own.local_only,
        effort: settings.reasoning_effort.or(own.effort),
        tier: own.tier,
        max_tokens: None,
    }
}

//! Tells the owner's hooks what happens, in Hermes' words, and takes in what they answer.
//!
//! Invariant: an event's arguments are put together only if something listens, and whatever an answer
//! changes is in the journal before a model sees it.

mod context;
mod messages;
mod requests;
mod sessions;
pub(crate) mod tools;
mod turns;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::{Asker, CancellationToken, Event, EventKind, Hooks, Level, Seq, ToolCx};
use tokio::sync::watch;

use crate::delegation::SUBAGENT;
use crate::session::Session;
pub(crate) use context::{before_summary, summary_by_engine};
pub(crate) use requests::request;
pub(crate) use sessions::{
    approval_answered, approval_asked, conversation_ended, session_reset, subagent_started, subagent_stopped,
    turn_ended,
};
pub(crate) use turns::{after_reply, before_reply, holds_text_back, turn_began};

/// How long a process that is about to end waits for hooks, and how long after an interrupt.
const PATIENCE: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(2);

/// What each listener returned, or why it gave nothing.
pub(crate) type Answers = Vec<Result<Value, String>>;

/// Keeps a session's events in order, although the loop does not wait for those that take no answer.
#[derive(Default)]
pub(crate) struct Told {
    /// Fires when the latest has been heard.
    latest: Mutex<Option<CancellationToken>>,
    was_interrupted: watch::Sender<bool>,
}

impl Told {
    fn latest(&self) -> std::sync::MutexGuard<'_, Option<CancellationToken>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn listens(session: &Session, event: &str) -> bool {
    session.agent.hooks.iter().any(|hooks| hooks.listens(event))
}

/// Waits for the listeners, which first hear what the session has told them before.
pub(crate) async fn fire(session: &Session, event: &str, arguments: &Value, cx: &ToolCx) -> Answers {
    let earlier = session.told.latest().clone();
    fire_after(earlier, &session.agent.hooks, event, arguments, cx).await
}

async fn fire_after(
    earlier: Option<CancellationToken>,
    hooks: &[Arc<dyn Hooks>],
    event: &str,
    arguments: &Value,
    cx: &ToolCx,
) -> Answers {
    if let Some(earlier) = earlier {
        earlier.cancelled().await;
    }
    let mut answers = Vec::new();
    for hooks in hooks.iter().filter(|hooks| hooks.listens(event)) {
        answers.extend(hooks.fire(event, arguments, cx).await);
    }
    answers
}

/// The answers that were given. The user is told of the others.
pub(crate) fn given(session: &Session, answers: Answers) -> Vec<Value> {
    let warn = |cause: String| session.notice(Level::Warning, cause);
    answers.into_iter().filter_map(|answer| answer.map_err(warn).ok()).collect()
}

/// Fires an event whose listeners can relay nothing, so that the future may be dropped.
async fn consult(session: &Session, event: &str, arguments: impl FnOnce() -> Value) -> Vec<Value> {
    if !listens(session, event) {
        return Vec::new();
    }
    let (arguments, cx) = (arguments(), context(session));
    given(session, fire(session, event, &arguments, &cx).await)
}

/// Fires an event on a task of its own.
pub(crate) fn tell(session: &Session, event: &'static str, arguments: impl FnOnce() -> Value) {
    tell_after(session, event, false, arguments);
}

/// `outside_text` says that the arguments hold some, whatever the session does.
fn tell_after(session: &Session, event: &'static str, outside_text: bool, arguments: impl FnOnce() -> Value) {
    if !listens(session, event) {
        return;
    }
    let (arguments, mut cx) = (arguments(), context(session));
    Arc::make_mut(&mut cx.asker).after_outside_text |= outside_text;
    let seq = session.fold().seq;
    let (agent, events, heard) =
        (Arc::clone(&session.agent), session.events.downgrade(), CancellationToken::new());
    let earlier = session.told.latest().replace(heard.clone());
    // A chat's process outlives the link. Any other ends once the link has closed.
    if session.door.chat.is_none() {
        let (link, heard) = (session.root().events.clone(), heard.clone());
        let mut was_interrupted = session.root().told.was_interrupted.subscribe();
        tokio::spawn(async move {
            let hurried = async {
                let is_hurried = was_interrupted.wait_for(|was| *was).await.is_ok();
                tokio::time::sleep(if is_hurried { GRACE } else { PATIENCE }).await;
            };
            heard.run_until_cancelled(tokio::time::timeout(PATIENCE, hurried)).await;
            drop(link);
        });
    }
    tokio::spawn(async move {
        let _heard = heard.drop_guard();
        let answers = fire_after(earlier, &agent.hooks, event, &arguments, &cx).await;
        for mut text in answers.into_iter().filter_map(Result::err) {
            agent.rule_book.mask().hide_in(&mut text);
            tracing::warn!(session = %cx.session, "{text}");
            let kind = EventKind::Notice { level: Level::Warning, text };
            if let Some(events) = events.upgrade() {
                drop(events.send(Event { seq, replayed: false, kind }));
            }
        }
    });
}

/// Says whose session it is, and relays nothing.
fn context(session: &Session) -> ToolCx {
    let (info, door) = (&session.info, &session.door);
    let mut cx =
        ToolCx::new(info.id.clone(), info.workspace.clone(), session.spill_dir(), session.agent.output_limit);
    let fold = session.fold();
    cx.state.cwd.clone_from(&fold.state.cwd);
    let Asker { audience, after_outside_text, .. } = Arc::make_mut(&mut cx.asker);
    *after_outside_text = fold.outside.source().is_some();
    (audience.trust, audience.door) = (door.origin.trust, platform(session).to_owned());
    (audience.chat, audience.role) = (door.chat.clone(), door.role.clone());
    audience.local_only =
        door.model.local_only || fold.setup.as_ref().is_some_and(|setup| setup.model.local_only);
    cx
}

pub(crate) fn platform(session: &Session) -> &str {
    if session.parent.is_some() { SUBAGENT } else { &session.door.origin.door }
}

fn turn_id(session: &Session, turn: Seq) -> String {
    format!("{}:{turn}", session.info.id)
}

/// `fields`, with the ids that most events have.
fn with_ids(session: &Session, turn: Seq, fields: Value) -> Value {
    let (id, turn) = (&session.info.id, turn_id(session, turn));
    merged(json!({ "session_id": id, "task_id": id, "turn_id": turn }), fields)
}

fn merged(mut fields: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut fields, more) {
        fields.extend(more);
    }
    fields
}

/// The text of a field, unless it is blank.
fn words<'a>(answer: &'a Value, field: &str) -> Option<&'a str> {
    answer[field].as_str().filter(|text| !text.trim().is_empty())
}

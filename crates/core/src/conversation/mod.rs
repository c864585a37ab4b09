//! Serves one link: takes its `Op`s, owns its session, and runs that session's turns one at a time.

mod incoming;
mod running;
mod starting;
mod subagents;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use talaria_protocol::{
    Entry, Event, EventKind, JournalError, Learning, Level, Link, Model, ModelChoice, ModelError, Op,
    SessionInfo, Task, WIRE_VERSION,
};
use tokio::sync::mpsc;

use crate::caller::Caller;
use crate::compact::{Cause, Compactor, Wish};
use crate::delegation::{self, Children, Parent};
use crate::errands::Errand;
use crate::inbox::{Arrival, Inbox};
use crate::session::Session;
use crate::{Agent, Door, Toolbox, commands, errands, hooks, lessons, setup, undo};
pub(crate) use incoming::Incoming;
use incoming::input_entry;
pub(crate) use starting::APPLIES;

pub(crate) struct Conversation {
    pub door: Door,
    pub session: Arc<Session>,
    pub tools: Toolbox,
    /// `None` while it cannot be opened.
    pub model: Option<Arc<dyn Model>>,
    /// What this session chose for itself.
    pub choice: ModelChoice,
    toolsets: Option<Vec<String>>,
    inbox: Inbox,
    /// Whether a person has had a turn by this link since the session was opened or closed.
    has_spoken: bool,
}

impl Conversation {
    pub fn start(agent: Arc<Agent>, door: Door, errand: Option<Errand>) -> Result<Link, JournalError> {
        Self::start_as(agent, door, errand, None)
    }

    fn start_as(
        agent: Arc<Agent>,
        door: Door,
        errand: Option<Errand>,
        parent: Option<Parent>,
    ) -> Result<Link, JournalError> {
        let (ops_in, ops) = mpsc::unbounded_channel();
        let (events, events_out) = mpsc::unbounded_channel();
        let tools = agent.toolsets.select_without(door.toolsets.as_deref(), &door.withheld);
        let kind =
            EventKind::Hello { version: WIRE_VERSION, commands: commands::help(&agent, &door, &tools) };
        drop(events.send(Event { seq: 0, replayed: false, kind }));
        let (session, notices) =
            Session::open(&agent, &door, door.resume.clone(), door.replay_after, errand, parent, &events)?;
        let (choice, toolsets) = choices(&session, &door);
        let tools = match &session.parent {
            Some(parent) => parent.tools.clone(),
            None if toolsets == door.toolsets => tools,
            None => agent.toolsets.select_without(toolsets.as_deref(), &door.withheld),
        };
        let inbox = Inbox::new(ops, notices);
        let door = Door { id: None, ..door };
        tokio::spawn(
            Self { door, session, tools, model: None, choice, toolsets, inbox, has_spoken: false }.serve(),
        );
        Ok(Link { ops: ops_in, events: events_out })
    }

    async fn serve(mut self) {
        if let Some(parent) = self.session.parent.clone() {
            return self.serve_parent(&parent).await;
        }
        let mut outcome = match self.session.errand.clone() {
            Some(errand) => self.run_errand(&errand).await,
            None => self.begin(self.choice.clone(), self.door.carry_on).await,
        };
        // A door that only came to carry on would leave if it were told that the session is idle.
        let mut awaits_report =
            self.door.carry_on && self.model.is_some() && delegation::is_awaited(&self.session);
        loop {
            Children::resume(&self.session, &self.tools, &self.choice);
            let tell = |()| errands::tell(&self.session.agent, &self.door, &self.session.events);
            if let Err(error) = outcome.and_then(tell) {
                self.session.notice(Level::Error, error.0);
            }
            if !std::mem::take(&mut awaits_report) {
                self.session.emit(EventKind::Idle);
            }
            outcome = match self.inbox.next().await {
                Some(Arrival::Op(Op::Input { key, text, images })) => {
                    self.take_message(Incoming { key, text, images, ..Incoming::default() }, None).await
                }
                Some(Arrival::Op(Op::Call { key, text, call })) => {
                    self.direct(Incoming { key, text, ..Incoming::default() }, call, None).await
                }
                Some(Arrival::Notice(text)) => self.take_message(Incoming::notice(text), None).await,
                Some(Arrival::Report(report)) => self.take_report(report).await,
                Some(Arrival::Op(Op::Command { line })) => commands::run(&mut self, &line).await,
                Some(Arrival::Op(Op::Note { key, text, outside })) => {
                    lessons::note(&self.session, key, &text, outside).await
                }
                Some(Arrival::Op(Op::Close)) => {
                    Children::stop(&self.session).and_then(|_| self.close(self.door.learning))
                }
                Some(Arrival::Op(Op::Interrupt)) => Children::stop(&self.session).map(drop),
                Some(Arrival::Op(Op::Answer { .. })) => Ok(()),
                None => break,
            };
        }
        self.session.children.leave().await;
        // A chat outlasts its link. Elsewhere the process is about to end, so another must do the work.
        if self.has_spoken
            && self.door.chat.is_none()
            && let Err(error) = self.close(Learning::Later)
        {
            self.session.notice(Level::Error, error.0);
        }
    }

    /// Puts the errand to the fork, or carries on with it after a crash.
    async fn run_errand(&mut self, errand: &Errand) -> Result<(), JournalError> {
        let session = Arc::clone(&self.session);
        let unopened = |error: ModelError| JournalError(error.message);
        let models = &session.agent.models;
        if errand.is_review() {
            self.model = models.auxiliary(Task::Review, &self.choice, &drop).await.map_err(unopened)?;
        }
        if self.model.is_none() {
            self.model = Some(models.open(&self.choice, &drop).await.map_err(unopened)?);
        }
        if session.fold().seq == errand.at {
            let fork = Entry::Forked { session: errand.session.clone(), at: errand.at };
            let mark = session
                .fold()
                .outside
                .source()
                .map(|source| Entry::Marked { source: source.to_owned(), links: Vec::new() });
            let request = Incoming { source: Some("agent"), text: errand.request(), ..Incoming::default() };
            let entries = [Some(fork), mark, input_entry(&session, request)];
            session.commit(Some("agent"), entries.into_iter().flatten().collect()).await?;
        }
        self.run_turn(None).await?;
        errand.finish(&session)
    }

    /// Readies a session that was just opened.
    async fn begin(&mut self, choice: ModelChoice, carry_on: bool) -> Result<(), JournalError> {
        undo::finish(&self.session).await?;
        if self.model.is_none() || choice != self.choice {
            (self.model, self.choice) = (None, choice.clone());
            if !self.door.direct {
                self.open_model(choice).await;
            }
        }
        Children::resume(&self.session, &self.tools, &self.choice);
        let can_run = self.model.is_some() || self.session.fold().is_directed();
        if carry_on && can_run && self.session.fold().turn.is_some() {
            self.session.notice(Level::Info, "carrying on with the turn that was cut short");
            self.keep_setup()?;
            self.run_turn(None).await?;
        }
        Ok(())
    }

    /// Leaves this session for `resume`, or for a new one that keeps the model and tools.
    pub async fn switch(&mut self, resume: Option<SessionInfo>) -> Result<(), JournalError> {
        let resumed = resume.is_some();
        let agent = Arc::clone(&self.session.agent);
        let next = Session::open(&agent, &self.door, resume, 0, None, None, &self.session.events)?;
        // `--yolo` does not come back once it has been switched off.
        next.0.yolo.fetch_and(self.session.is_yolo(), Ordering::Relaxed);
        if !resumed {
            Children::stop(&self.session)?;
        }
        self.session.children.leave().await;
        // A chat's conversation may have been held by an earlier link. A terminal's was closed with that link.
        if self.has_spoken || (!resumed && self.door.chat.is_some()) {
            self.close(self.door.learning)?;
        }
        if !resumed {
            hooks::session_reset(&self.session, Some(&next.0));
        }
        (self.session, self.inbox.notices) = next;
        if !resumed {
            return Ok(());
        }
        let choice;
        (choice, self.toolsets) = choices(&self.session, &self.door);
        self.tools = agent.toolsets.select_without(self.toolsets.as_deref(), &self.door.withheld);
        self.begin(choice, true).await
    }

    /// Makes `choice` the session's model, or says why not and leaves things as they were.
    pub async fn open_model(&mut self, choice: ModelChoice) -> bool {
        let session = &self.session;
        session.emit(EventKind::Busy);
        let watch = |progress| session.show_progress(progress);
        let opening = session.agent.models.open_for(&session.info.id, &session.info.source, &choice, &watch);
        let opened = match self.inbox.during(opening).await {
            Some(opened) => opened.map_err(|error| error.message),
            None => Err("interrupted before the model was ready".to_owned()),
        };
        match opened {
            Ok(model) => {
                session.emit(EventKind::Model { info: model.info().clone() });
                (self.model, self.choice) = (Some(model), choice);
                true
            }
            Err(message) => {
                session.notice(Level::Error, message);
                false
            }
        }
    }

    pub async fn compress(&mut self, wish: Wish) -> Result<(), JournalError> {
        if self.model.is_none() && !self.open_model(self.choice.clone()).await {
            return Ok(());
        }
        let (session, Some(model)) = (&self.session, self.model.as_deref()) else { return Ok(()) };
        let preview = wish.preview;
        let mut compactor = Compactor::asked(Caller { session, model, choice: &self.choice }, wish);
        if preview {
            session.emit(EventKind::Report { markdown: compactor.preview() });
            return Ok(());
        }
        session.emit(EventKind::Busy);
        if self.inbox.during(compactor.make_room(Cause::Asked)).await.transpose()? != Some(true) {
            session.notice(Level::Info, "nothing was compressed");
        }
        Ok(())
    }

    /// Stores a change of model or tools, once the session itself is stored.
    pub fn keep_setup(&self) -> Result<(), JournalError> {
        // A chat's link is closed while it is quiet, which would lose the choice.
        let stored = self.session.fold().seq > 0 || self.door.chat.is_some();
        match self.new_setup().filter(|_| stored) {
            Some(setup) => self.session.record(Some("agent"), setup).map(drop),
            None => Ok(()),
        }
    }

    fn new_setup(&self) -> Option<Entry> {
        let model = self.model.as_ref()?.info();
        setup::renewed(&self.session, model, &self.tools, &self.choice, &self.toolsets).map(Entry::Setup)
    }

    /// Makes the closing routine due, if the owner has one.
    fn close(&mut self, learning: Learning) -> Result<(), JournalError> {
        hooks::conversation_ended(&self.session, self.inbox.has_left());
        self.has_spoken = false;
        errands::after_conversation(&self.session, learning)
    }
}

/// The door's choice of model and toolsets where it has one, otherwise the session's.
fn choices(session: &Session, door: &Door) -> (ModelChoice, Option<Vec<String>>) {
    let (own, toolsets) = session
        .fold()
        .setup
        .as_ref()
        .map(|setup| (setup.model.clone(), setup.toolsets.clone()))
        .unwrap_or_default();
    let (local_only, effort) = (own.local_only || door.model.local_only, door.model.effort.or(own.effort));
    let tier = door.model.tier.or(own.tier);
    let model =
        if door.model.provider.is_none() && door.model.model.is_none() { own } else { door.model.clone() };
    (ModelChoice { local_only, effort, tier, ..model }, door.toolsets.clone().or(toolsets))
}

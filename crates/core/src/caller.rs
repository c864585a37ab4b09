//! Every request that a session makes to a model goes out here, so that each is capped and counted.

use std::sync::{Arc, Mutex, PoisonError};

use talaria_protocol::{
    Charge, Entry, JournalError, Level, Memo, Message, Model, ModelChoice, ModelError, Progress, Reply,
    Request, Task,
};

use crate::session::Session;
use crate::{budget, hooks};

#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub session: &'a Session,
    /// The session's own model.
    pub model: &'a dyn Model,
    pub choice: &'a ModelChoice,
}

impl Caller<'_> {
    /// The next reply of the conversation, streamed to the front door. The caller records it.
    pub async fn converse(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let before = self.model.info().clone();
        let outcome = self.request(self.model, Task::Chat, request).await;
        if *self.model.info() != before {
            self.session.emit(talaria_protocol::EventKind::Model { info: self.model.info().clone() });
        }
        outcome
    }

    /// The model that is set aside for `task`. If it cannot be had, the user is told.
    pub async fn auxiliary(&self, task: Task) -> Option<Arc<dyn Model>> {
        let watch = |progress| self.session.show_progress(progress);
        let opened = self.session.agent.models.auxiliary(task, self.choice, &watch).await;
        let unused = |error: &ModelError| {
            self.session.notice(Level::Warning, format!("`auxiliary.{}` is not used: {error}", task.name()));
        };
        opened.inspect_err(unused).ok().flatten()
    }

    /// One question beside the conversation, whose answer is not shown.
    pub async fn aside(
        &self,
        model: &dyn Model,
        task: Task,
        system: &str,
        question: Message,
    ) -> Result<String, ModelError> {
        let request =
            Request { system, tools: &[], messages: &[question], schema: None, memo: &Memo::default() };
        let reply = self.beside(model, task, request).await?;
        if reply.cut_off && task != Task::TitleGeneration {
            let (model, task) = (&reply.model, task.name());
            let warning = format!(
                "what {model} wrote for {task} was cut off at its output cap; raise its `max_tokens`"
            );
            self.session.notice(Level::Warning, warning);
        }
        match reply.text.trim() {
            "" => Err(ModelError::permanent(format!("{} gave an empty answer", reply.model))),
            text => Ok(text.to_owned()),
        }
    }

    /// A request whose reply is paid for, but is no part of the history.
    pub async fn beside(
        &self,
        model: &dyn Model,
        task: Task,
        request: Request<'_>,
    ) -> Result<Reply, ModelError> {
        let failed = |error: JournalError| ModelError::permanent(error.0);
        if let Some(reached) = budget::reached(self.session).map_err(failed)? {
            return Err(ModelError::permanent(reached));
        }
        let reply = self.request(model, task, request).await?;
        self.session.record(Some("model"), Entry::Charged(Charge::of(task, &reply))).map_err(failed)?;
        Ok(reply)
    }

    async fn request(
        &self,
        model: &dyn Model,
        task: Task,
        request: Request<'_>,
    ) -> Result<Reply, ModelError> {
        let (session, holds_text_back) = (self.session, hooks::holds_text_back(self.session));
        let (mask, held) = (session.agent.rule_book.mask(), Mutex::new(String::new()));
        let held = || held.lock().unwrap_or_else(PoisonError::into_inner);
        let show = |text: String| {
            Some(text)
                .filter(|text| !text.is_empty())
                .into_iter()
                .for_each(|text| session.show_progress(Progress::Text(text)))
        };
        let watch = |progress| match progress {
            Progress::Discarded(reply) => {
                let charge = Charge::of(task, &reply);
                if let Err(error) = session.record(Some("model"), Entry::Charged(charge)) {
                    session.notice(Level::Error, error.0);
                }
            }
            Progress::Text(_) | Progress::Thinking(_) | Progress::Restart if task != Task::Chat => {}
            Progress::Text(_) if holds_text_back => {}
            Progress::Text(text) => {
                held().push_str(&text);
                show(mask.release(&mut held()));
            }
            Progress::Restart => {
                held().clear();
                session.show_progress(Progress::Restart);
            }
            progress => session.show_progress(progress),
        };
        let _place = session.agent.traffic.enter(session.door.background).await;
        let mut reply = model.reply(request, &watch).await?;
        show(mask.hide(&held()).into_owned());
        mask.hide_in(&mut reply.text);
        Ok(reply)
    }
}

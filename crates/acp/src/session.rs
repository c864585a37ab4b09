//! One session: passes the editor's prompts on one at a time, and answers each when its turn is over.
//!
//! Invariant: every prompt gets one response, after all the updates that it caused.

use std::collections::VecDeque;

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    PromptResponse, RequestPermissionOutcome, RequestPermissionResponse, SessionConfigOption,
    SetSessionConfigOptionResponse, StopReason,
};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use talaria_protocol::{Answer, CommandHelp, EndReason, Event, EventKind, Level, Link, Op, Question, Seq};
use tokio::sync::mpsc;

use crate::options::Options;
use crate::prompt::Prompt;
use crate::view::{Approval, View};
use crate::{Listed, Mode, calls, failure, refusal};

/// Prompts that may wait behind a running turn.
const MAX_QUEUED: usize = 20;

pub(crate) enum Order {
    Prompt(Prompt, Box<Responder<PromptResponse>>),
    Cancel,
    /// It is in force already.
    Mode(Mode, Option<Chooser>),
    Model(String, Chooser),
}

/// Responds to `session/set_config_option`.
pub(crate) type Chooser = Box<Responder<SetSessionConfigOptionResponse>>;
/// Responds to `session/new`, `session/load` or `session/resume`.
pub(crate) type Ready = Box<dyn FnOnce(Vec<SessionConfigOption>) + Send>;
type Permission = BoxFuture<'static, Result<RequestPermissionResponse, Error>>;

pub(crate) struct Session {
    view: View,
    commands: Vec<CommandHelp>,
    warnings: Vec<String>,
    ready: Option<Ready>,
    /// `None` once the editor has left.
    ops: Option<mpsc::UnboundedSender<Op>>,
    is_idle: bool,
    queued: VecDeque<(Prompt, Box<Responder<PromptResponse>>)>,
    running: Option<Running>,
    /// The call whose question is open.
    asking: Option<String>,
    /// The editor's answer to that, if it is for a yes.
    permission: Option<Permission>,
    /// Its choices, if the next prompt is to answer it.
    choices: Option<Vec<String>>,
    options: Options,
    /// The model that was chosen, while it waits for the turn to end.
    wanted: Option<(String, Chooser)>,
    /// Who chose the model that is being opened, and why it did not open.
    changing: Option<(Chooser, Option<String>)>,
}

struct Running {
    responder: Box<Responder<PromptResponse>>,
    /// Until then, an `Idle` is for something that was sent before it.
    is_taken_up: bool,
    is_cancelled: bool,
    stop: StopReason,
    error: Option<String>,
}

impl Session {
    pub fn new(view: View, commands: Vec<CommandHelp>, warnings: Vec<String>, ready: Ready) -> Self {
        let (ops, is_idle, queued, running, asking, permission, choices) = Default::default();
        let (ready, (options, wanted, changing)) = (Some(ready), Default::default());
        Self {
            view,
            commands,
            warnings,
            ready,
            ops,
            is_idle,
            queued,
            running,
            asking,
            permission,
            choices,
            options,
            wanted,
            changing,
        }
    }

    /// Returns once `orders` has closed and the session is let go.
    pub async fn run(
        mut self,
        Link { ops, mut events }: Link,
        mut orders: mpsc::UnboundedReceiver<Order>,
        models: BoxFuture<'static, Listed>,
    ) {
        self.ops = Some(ops);
        // Once it is over, it is pending for good.
        let mut models = models.fuse();
        loop {
            let is_asking = self.permission.is_some();
            tokio::select! {
                biased;
                order = orders.recv(), if self.ops.is_some() => match order {
                    Some(Order::Prompt(_, responder)) if self.queued.len() == MAX_QUEUED => {
                        drop(responder.respond_with_error(refusal("too many messages wait; let the turn end")));
                    }
                    Some(Order::Prompt(prompt, responder)) => self.queued.push_back((prompt, responder)),
                    Some(Order::Cancel) => self.cancel(),
                    Some(Order::Mode(mode, chooser)) => {
                        self.options.mode = mode;
                        self.show_options(chooser);
                    }
                    Some(Order::Model(name, chooser)) => {
                        if let Some((_, earlier)) = self.wanted.replace((name, chooser)) {
                            drop(earlier.respond_with_error(refusal("another model was chosen meanwhile")));
                        }
                    }
                    None => (self.ops, self.permission) = (None, None),
                },
                event = events.recv() => match event {
                    Some(event) => self.take(event),
                    None => break,
                },
                Some(response) = OptionFuture::from(self.permission.as_mut()), if is_asking => self.permit(response),
                listed = &mut models => {
                    self.options.listed = listed;
                    self.show_options(None);
                }
            }
            while events.is_empty() && self.pass_on() {}
        }
        self.cancel();
        self.respond();
        let unanswered = [self.wanted.map(|(_, chooser)| chooser), self.changing.map(|(chooser, _)| chooser)];
        for chooser in unanswered.into_iter().flatten() {
            drop(chooser.respond_with_error(failure("the session has ended; load it again")));
        }
    }

    fn take(&mut self, event: Event) {
        if event.replayed {
            if let EventKind::Asked { question: Question::Clarify { text, choices }, .. } = &event.kind {
                self.view.question(text, choices);
            }
            return self.view.show(event);
        }
        if let EventKind::Model { info } = &event.kind {
            self.options.model = Some(info.clone());
            self.show_options(None);
        }
        // `Busy` says that the model is being opened, and the response is to name it.
        if let Some(ready) = self.ready.take_if(|_| event.kind != EventKind::Busy) {
            ready(self.options.shown());
            self.view.unmute();
            self.view.offer(&self.commands);
        }
        if self.is_of_the_change(&event.kind) {
            return;
        }
        match (&event.kind, &mut self.running) {
            (EventKind::Idle, running) => {
                let is_over = running.as_ref().is_some_and(|running| running.is_taken_up);
                (self.is_idle, self.asking, self.permission, self.choices) = (true, None, None, None);
                if is_over {
                    self.respond();
                }
            }
            (EventKind::Busy | EventKind::Input { .. }, running) => {
                self.is_idle = false;
                running.iter_mut().for_each(|running| running.is_taken_up = true);
            }
            (EventKind::Notice { level: Level::Error, text }, Some(running)) if running.error.is_none() => {
                (running.is_taken_up, running.error) = (true, Some(text.clone()));
                return;
            }
            (EventKind::Ended { ending, .. }, Some(running)) if ending.reason == EndReason::Failed => {
                running.error.replace(ending.message.clone()).inspect(|earlier| self.view.remark(earlier));
            }
            (EventKind::Ended { ending, .. }, running) => {
                running.iter_mut().for_each(|running| running.stop = stop_reason(ending.reason));
                let earlier = running.as_mut().and_then(|running| running.error.take());
                earlier.inspect(|error| self.view.remark(error));
                if !matches!(ending.reason, EndReason::Answered | EndReason::Interrupted) {
                    self.view.remark(&ending.message);
                }
            }
            (EventKind::Asked { call, question }, _) => self.ask(event.seq, call, question),
            (EventKind::Answered { call, .. } | EventKind::ToolFinished { call, .. }, _)
                if self.asking.as_ref() == Some(call) =>
            {
                (self.asking, self.permission, self.choices) = (None, None, None);
            }
            _ => {}
        }
        self.view.show(event);
    }

    /// Follows a change of model, and says whether the event is for its response alone.
    fn is_of_the_change(&mut self, kind: &EventKind) -> bool {
        let Some((_, error)) = &mut self.changing else { return false };
        match kind {
            EventKind::Report { .. } => return true,
            EventKind::Notice { level: Level::Error, text } => {
                *error = Some(text.clone());
                return true;
            }
            EventKind::Idle => match self.changing.take() {
                Some((chooser, Some(cause))) => drop(chooser.respond_with_error(failure(cause))),
                changing => self.show_options(changing.map(|(chooser, _)| chooser)),
            },
            _ => {}
        }
        false
    }

    /// In the response to `chooser`, or else as an update.
    fn show_options(&mut self, chooser: Option<Chooser>) {
        match chooser {
            Some(chooser) => drop(chooser.respond(SetSessionConfigOptionResponse::new(self.options.shown()))),
            None if self.ready.is_none() => self.view.options(self.options.shown()),
            None => {}
        }
    }

    fn ask(&mut self, seq: Seq, call: &str, question: &Question) {
        if self.running.as_ref().is_some_and(|running| running.is_cancelled) {
            return;
        }
        self.asking = Some(call.to_owned());
        match question {
            Question::Approval { tool, action, reason, grants } => {
                let request = self.view.approval(seq, call, Approval { tool, action, reason, grants });
                self.permission = Some(self.view.editor.send_request(request).block_task().boxed());
            }
            // An editor lets its user write only between prompts, so this one ends while the turn waits.
            Question::Clarify { text, choices } => {
                self.view.question(text, choices);
                self.choices = Some(choices.clone());
                self.respond();
            }
        }
    }

    fn permit(&mut self, response: Result<RequestPermissionResponse, Error>) {
        self.permission = None;
        let answer = match response.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(chosen)) => calls::answer(&chosen.option_id.0),
            Ok(_) => return self.cancel(),
            // To leave is no answer.
            Err(_) if self.view.editor.is_incoming_closed() => return,
            Err(error) => {
                self.view.remark(&format!("The editor could not ask you, which counts as a no: {error}"));
                Answer::Deny
            }
        };
        if let Some(call) = self.asking.take() {
            self.send(Op::Answer { call, answer });
        }
    }

    /// Takes up the chosen model or the next prompt if its time has come, and says whether it had.
    fn pass_on(&mut self) -> bool {
        let is_free = self.ops.is_some() && self.running.is_none() && self.is_idle;
        if let Some((name, chooser)) = self.wanted.take_if(|_| is_free) {
            (self.is_idle, self.changing) = (false, Some((chooser, None)));
            self.send(Op::Command { line: format!("/model {name}") });
            return true;
        }
        let may_go = self.ops.is_some() && self.running.is_none() && (self.is_idle || self.choices.is_some());
        let Some((prompt, responder)) = self.queued.pop_front_if(|_| may_go) else { return false };
        let ops = match self.asking.clone().zip(self.choices.as_ref()) {
            None => prompt.into_ops(&self.commands),
            Some((call, choices)) => prompt.into_answer(choices).map(|(mut ops, text)| {
                ops.push(Op::Answer { call, answer: Answer::Text { text } });
                ops
            }),
        };
        match ops {
            Err(cause) => drop(responder.respond_with_error(refusal(cause))),
            Ok(ops) => {
                self.view.begin_message();
                std::mem::take(&mut self.warnings).iter().for_each(|warning| self.view.remark(warning));
                let (is_taken_up, stop) =
                    (!matches!(ops.last(), Some(Op::Input { .. })), StopReason::EndTurn);
                self.running =
                    Some(Running { responder, is_taken_up, is_cancelled: false, stop, error: None });
                (self.is_idle, self.asking, self.choices) = (false, None, None);
                ops.into_iter().for_each(|op| self.send(op));
            }
        }
        true
    }

    fn cancel(&mut self) {
        for (_, responder) in self.queued.drain(..) {
            drop(responder.respond(PromptResponse::new(StopReason::Cancelled)));
        }
        let mut is_new = !self.is_idle;
        if let Some(running) = &mut self.running {
            is_new = !std::mem::replace(&mut running.is_cancelled, true);
        }
        self.choices = None;
        if is_new {
            self.send(Op::Interrupt);
        }
    }

    fn respond(&mut self) {
        let Some(Running { responder, is_cancelled, stop, error, .. }) = self.running.take() else { return };
        drop(responder.respond_with_result(match error {
            _ if is_cancelled => Ok(PromptResponse::new(StopReason::Cancelled)),
            Some(cause) => Err(failure(cause)),
            None => Ok(PromptResponse::new(stop)),
        }));
    }

    fn send(&self, op: Op) {
        if let Some(ops) = &self.ops {
            drop(ops.send(op));
        }
    }
}

/// The protocol has no word for most limits, so the ending's message is shown too.
fn stop_reason(reason: EndReason) -> StopReason {
    match reason {
        EndReason::Interrupted => StopReason::Cancelled,
        EndReason::CutOff => StopReason::MaxTokens,
        EndReason::MaxTurns => StopReason::MaxTurnRequests,
        EndReason::Answered
        | EndReason::TimeLimit
        | EndReason::RepeatedFailure
        | EndReason::Budget
        | EndReason::Failed => StopReason::EndTurn,
    }
}

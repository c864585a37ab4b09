//! The events of a chat that the folders in `hooks/` hear of.

use serde_json::{Value, json};
use talaria_protocol::{EventKind, Phase, Step, text};

use super::{Chat, Done, Line};
use crate::extensions::Place;
use crate::inbox::Arrival;

/// How much of a message or an answer they are given.
const EXCERPT_CHARS: usize = 500;

/// What they are told of the running turn.
#[derive(Default)]
pub(super) struct Progress {
    message: String,
    steps: u32,
    tools: Vec<String>,
}

impl Chat<'_> {
    pub(super) fn tell_hooks_of(&mut self, event: &EventKind) {
        let Some(link) = self.link.as_mut().filter(|link| !link.served.hooks.is_empty()) else { return };
        let (progress, excerpt) =
            (&mut link.progress, |text: &str| text.chars().take(EXCERPT_CHARS).collect());
        let (event, more) = match event {
            EventKind::Session { id, resumed: false, .. } => ("session:start", json!({ "session_id": id })),
            EventKind::Input { text, steering: false, .. } => {
                *progress = Progress { message: excerpt(text), ..Progress::default() };
                ("agent:start", json!({ "message": progress.message }))
            }
            EventKind::ToolFinished { call, tool, .. } if !call.contains('/') => {
                return progress.tools.push(tool.clone());
            }
            EventKind::Step(Step { phase: Phase::Reflect, .. }) if !progress.tools.is_empty() => {
                let names = std::mem::take(&mut progress.tools);
                let tools: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
                progress.steps += 1;
                ("agent:step", json!({ "iteration": progress.steps, "tool_names": names, "tools": tools }))
            }
            EventKind::Ended { answer, .. } => {
                ("agent:end", json!({ "message": progress.message, "response": excerpt(answer) }))
            }
            _ => return,
        };
        self.tell_hooks(event, more);
    }

    pub(super) fn tell_hooks(&self, event: &str, more: Value) {
        self.gateway.tell_hooks(event, Some(self.place()), || self.about(more));
    }

    /// The command as hooks will have it, or nothing if one of them has dealt with it.
    pub(super) async fn after_hooks(&mut self, arrival: &Arrival, line: &Line) -> Done<Option<Line>> {
        let (event, Line { name, argument }) = (format!("command:{}", line.name), line);
        let more = json!({
            "user_id": arrival.inbound.sender.id,
            "command": name,
            "raw_command": name,
            "args": argument,
            "raw_args": argument,
        });
        let mut answers = Vec::new();
        if name == "stop" {
            self.tell_hooks(&event, more);
        } else if self.may_use(name) {
            answers = self.gateway.ask_hooks(&event, self.place(), || self.about(more)).await;
        }
        for answer in answers {
            let field = |name: &str| answer[name].as_str().unwrap_or_default().trim();
            let done = match (field("decision").to_lowercase().as_str(), field("message")) {
                ("deny", "") => {
                    self.conclude(arrival, &format!("A hook blocked /{}.", text::markdown_literal(name)))
                        .await
                }
                ("handled", "") => self.finish(arrival),
                ("deny" | "handled", message) => self.conclude(arrival, message).await,
                ("rewrite", _) => {
                    match Line::of(&format!(
                        "/{} {}",
                        field("command_name").trim_start_matches('/'),
                        field("raw_args")
                    )) {
                        Some(new) => return Ok(Some(new)),
                        None => continue,
                    }
                }
                _ => continue,
            };
            return done.map(|()| None);
        }
        Ok(Some(Line { name: name.clone(), argument: argument.clone() }))
    }

    fn place(&self) -> Place<'_> {
        Place { chat: &self.state.chat, parent: self.state.parent.as_deref(), trust: self.state.trust }
    }

    fn about(&self, more: Value) -> Value {
        let state = &self.state;
        let mut about = json!({
            "platform": state.chat.platform,
            "user_id": state.sender.id,
            "chat_id": state.chat.chat,
            "thread_id": state.chat.thread.as_deref().unwrap_or_default(),
            "chat_type": if state.direct { "dm" } else { "group" },
            "session_id": state.session,
            "session_key": self.key,
        });
        more.as_object().into_iter().flatten().for_each(|(name, value)| about[name] = value.clone());
        about
    }
}

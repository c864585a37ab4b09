//! Shows a chat that its turn is at work: by a list of its tool calls, and by a reaction to its message.
//!
//! Neither is stored before it is shown, so a restart may leave one as it stood.

use std::collections::HashSet;

use talaria_protocol::{EndReason, EventKind, text};
use tokio::sync::oneshot;

use super::{Chat, Done};
use crate::adapter::Reaction;
use crate::render::literal;

/// The newest that a list shows.
const MAX_LINES: usize = 15;

#[derive(Default)]
pub(super) struct Activity {
    running: HashSet<String>,
    last_tool: Option<String>,
    /// The key of the list's message, and its lines.
    list: Option<(String, Vec<String>)>,
    /// For each message that has the turn's first reaction.
    reactions: Vec<oneshot::Sender<Reaction>>,
}

impl Activity {
    pub fn has_running_call(&self) -> bool {
        !self.running.is_empty()
    }
}

impl Chat<'_> {
    pub(super) async fn show_activity(&mut self, event: &EventKind) -> Done {
        let activity = &mut self.open()?.activity;
        let ended = match event {
            EventKind::ToolStarted { call, tool, summary } if !call.contains('/') => {
                activity.running.insert(call.clone());
                return self.list_call(tool, summary);
            }
            EventKind::ToolFinished { call, .. } => {
                activity.running.remove(call);
                None
            }
            // The next calls are listed below these words.
            EventKind::Reply { text, .. } if !text.trim().is_empty() => activity.list.take(),
            EventKind::Ended { ending, .. } => {
                let Activity { list, reactions, .. } = std::mem::take(activity);
                let last =
                    if ending.reason == EndReason::Answered { Reaction::Answered } else { Reaction::Failed };
                reactions.into_iter().for_each(|reaction| _ = reaction.send(last));
                list
            }
            _ => None,
        };
        match ended {
            Some((key, lines)) => self.say(key, &lines.join("\n")).await,
            None => Ok(()),
        }
    }

    /// Only for the owner, since a call names files and hosts, and only where one message can hold them all.
    fn list_call(&mut self, tool: &str, summary: &str) -> Done {
        let (outbox, platform) = (&self.gateway.ground.outbox, self.state.chat.platform.clone());
        let may_show = self.is_owner() && outbox.traits(&platform).is_some_and(|traits| traits.edits);
        let (is_direct, new_key, link) =
            (self.state.direct, format!("{}:calls", self.answer_key()?), self.open()?);
        let (wanted, last) = (
            link.served.view.manners.tool_progress_on(&platform, is_direct),
            link.activity.last_tool.replace(tool.to_owned()),
        );
        if !may_show || link.door.background || !wanted.shows(tool, last.as_deref()) {
            return Ok(());
        }
        let (key, lines) = link.activity.list.get_or_insert((new_key, Vec::new()));
        lines.push(format!("- {}", literal(&text::preview(&format!("{tool} {summary}"), 100))));
        lines.drain(..lines.len().saturating_sub(MAX_LINES));
        let (key, text) = (key.clone(), lines.join("\n"));
        outbox.stream(self.reply(key, &text));
        Ok(())
    }

    /// On a task of its own, so that a slow platform holds no turn up.
    pub(super) fn react_to(&mut self, message: &str) -> Done {
        let (chat, message) = (self.state.chat.clone(), message.to_owned());
        let link = self.open()?;
        let Some(open) = link.served.view.platform(&chat.platform).filter(|open| open.reactions) else {
            return Ok(());
        };
        let (adapter, (sender, last)) = (open.adapter.clone(), oneshot::channel());
        link.activity.reactions.push(sender);
        tokio::spawn(async move {
            let shown = async {
                adapter.react(&chat, &message, Reaction::Working).await?;
                let Ok(last) = last.await else { return Ok(()) };
                adapter.react(&chat, &message, last).await
            };
            shown
                .await
                .unwrap_or_else(|fault| tracing::warn!("{}: no reaction was set: {fault}", chat.platform));
        });
        Ok(())
    }
}

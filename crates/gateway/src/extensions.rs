//! Tells the owner's hooks of the gateway's own events. Those of a session are the core's to tell.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use talaria_protocol::{Address, CancellationToken, ToolCx, Trust};

use crate::adapter::{Body, Inbound};
use crate::chats::Line;
use crate::{Gateway, Served};

/// The longest that hooks may hold up a message.
const PATIENCE: Duration = Duration::from_secs(15);

/// Fires when the latest event that is not waited for has been heard.
#[derive(Default)]
pub(crate) struct Told(Mutex<Option<CancellationToken>>);

/// The chat that an event concerns.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub chat: &'a Address,
    pub parent: Option<&'a str>,
    pub trust: Trust,
}

impl Gateway {
    /// Fires an event on a task of its own, after those that were told before.
    pub(crate) fn tell_hooks(
        &self,
        event: &str,
        place: Option<Place<'_>>,
        arguments: impl FnOnce() -> Value,
    ) {
        let served = self.served();
        if !listens(&served, event) {
            return;
        }
        let (event, arguments, cx) = (event.to_owned(), arguments(), context(&served, place));
        let heard = CancellationToken::new();
        let earlier = self.told.0.lock().unwrap_or_else(PoisonError::into_inner).replace(heard.clone());
        tokio::spawn(async move {
            let _heard = heard.drop_guard();
            if let Some(earlier) = earlier {
                earlier.cancelled().await;
            }
            fire(&served, &event, &arguments, &cx).await;
        });
    }

    /// The answers that were given in time.
    pub(crate) async fn ask_hooks(
        &self,
        event: &str,
        place: Place<'_>,
        arguments: impl FnOnce() -> Value,
    ) -> Vec<Value> {
        let served = self.served();
        if !listens(&served, event) {
            return Vec::new();
        }
        let (arguments, cx) = (arguments(), context(&served, Some(place)));
        tokio::time::timeout(PATIENCE, fire(&served, event, &arguments, &cx)).await.unwrap_or_else(|_| {
            tracing::warn!(
                "the {event} hooks gave no answer in {} s, and were passed over",
                PATIENCE.as_secs()
            );
            Vec::new()
        })
    }

    /// `pre_gateway_dispatch`, which may rewrite the message. Says whether it goes on.
    pub(crate) async fn hooks_admit(&self, inbound: &mut Inbound) -> bool {
        let Inbound { chat, chat_name, parent, direct, sender, body, .. } = inbound;
        let Body::Message { id, text, quoted, attachments, .. } = body else { return true };
        if Line::of(text).is_some_and(|line| line.name == "stop") {
            return true;
        }
        let arguments = || {
            let source = json!({
                "platform": chat.platform,
                "chat_id": chat.chat,
                "chat_name": chat_name,
                "chat_type": if *direct { "dm" } else { "group" },
                "thread_id": chat.thread,
                "user_id": sender.id,
                "user_name": sender.name,
            });
            let types: Vec<_> = attachments.iter().map(|file| &file.media_type).collect();
            let event = json!({
                "text": text, "message_id": id, "reply_to_text": quoted, "media_types": types, "source": source,
            });
            json!({ "event": event })
        };
        let place = Place { chat, parent: parent.as_deref(), trust: Trust::Outside };
        for answer in self.ask_hooks("pre_gateway_dispatch", place, arguments).await {
            match (answer["action"].as_str(), answer["text"].as_str()) {
                (Some("skip"), _) => {
                    tracing::info!("{}: a hook dropped a message: {}", chat.platform, answer["reason"]);
                    return false;
                }
                (Some("rewrite"), Some(new)) => new.clone_into(text),
                (Some("allow"), _) => {}
                _ => continue,
            }
            break;
        }
        true
    }
}

fn listens(served: &Served, event: &str) -> bool {
    served.hooks.iter().any(|hooks| hooks.listens(event))
}

async fn fire(served: &Served, event: &str, arguments: &Value, cx: &ToolCx) -> Vec<Value> {
    let mut answers = Vec::new();
    for hooks in served.hooks.iter().filter(|hooks| hooks.listens(event)) {
        let warn = |cause: String| tracing::warn!("{event}: {}", (served.hide)(&cause));
        answers.extend(
            hooks.fire(event, arguments, cx).await.into_iter().filter_map(|own| own.map_err(warn).ok()),
        );
    }
    answers
}

fn context(served: &Served, place: Option<Place<'_>>) -> ToolCx {
    let mut cx = ToolCx::new(String::new(), served.workspace.clone(), Default::default(), 0);
    if let Some(Place { chat, parent, trust }) = place {
        let audience = &mut Arc::make_mut(&mut cx.asker).audience;
        (audience.trust, audience.door, audience.chat) = (trust, chat.platform.clone(), Some(chat.clone()));
        audience.local_only =
            served.view.channel(chat, parent).is_some_and(|channel| channel.model.local_only);
    }
    cx
}

//! The adapters whose other side is a stand-in: Telegram, Discord and Slack.

mod alike;
mod discord;
mod feishu_dingtalk_qq;
mod libraries;
mod slack;
mod telegram;

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Fault, Opened};
use talaria_protocol::Address;
use talaria_testkit::chat::{BotApi, Guild, Service, StandIn, Workspace};
use tokio::task::JoinHandle;

use crate::real::{Tray, address, try_open};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff";

/// A stand-in, the adapter that is aimed at it, and where that hands things in.
struct Rig<S> {
    chat: StandIn<S>,
    id: &'static str,
    adapter: Arc<dyn Adapter>,
    tray: Tray,
    user: &'static str,
    group: &'static str,
}

fn telegram() -> Rig<BotApi> {
    Rig::new(StandIn::fast(), "telegram", "42", "-100")
}

fn discord() -> Rig<Guild> {
    Rig::new(StandIn::fast(), "discord", "42", "100")
}

fn slack() -> Rig<Workspace> {
    Rig::new(StandIn::fast(), "slack", "U42", "C100")
}

impl<S: Service> Rig<S> {
    fn new(chat: StandIn<S>, id: &'static str, user: &'static str, group: &'static str) -> Self {
        let adapter = open(id, &chat.settings(), &[]).expect("it opens").expect("it has credentials");
        Self { chat, id, adapter, tray: Tray::default(), user, group }
    }

    /// With these settings under `extra`, and these variables, on top of the usual ones.
    fn try_with(&self, extra: Value, variables: &[(&str, &str)]) -> Opened {
        let mut settings = self.chat.settings();
        extra
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| settings["extra"][key] = value.clone());
        open(self.id, &settings, variables)
    }

    fn with(self, extra: Value, variables: &[(&str, &str)]) -> Self {
        Self {
            adapter: self.try_with(extra, variables).expect("it opens").expect("it has credentials"),
            ..self
        }
    }

    /// Listens with a new adapter, as after a restart.
    async fn restart(&self) -> JoinHandle<Fault> {
        self.tray.listen(&self.try_with(json!({}), &[]).expect("it opens").expect("it has credentials")).await
    }

    async fn listen(&self) -> JoinHandle<Fault> {
        self.tray.listen(&self.adapter).await
    }

    fn direct(&self) -> Address {
        address(self.id, &self.chat.direct_chat(self.user))
    }
}

fn open(id: &str, settings: &Value, variables: &[(&str, &str)]) -> Opened {
    let name = format!("{}_BOT_TOKEN", id.to_uppercase());
    let token = (name.as_str(), settings["token"].as_str().unwrap_or_default());
    let variables: Vec<_> =
        [token].iter().chain(variables).map(|(name, value)| (*name, value.to_string())).collect();
    try_open(id, &variables, settings["extra"].clone(), Path::new("/nonexistent"))
}

async fn ended(listening: JoinHandle<Fault>) -> Fault {
    crate::real::until("it stops listening", || listening.is_finished()).await;
    listening.await.expect("it does not panic")
}

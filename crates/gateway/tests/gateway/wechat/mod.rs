//! WeCom's app and bot, and WeChat, against stand-ins that Tencent's own packages accept.

mod app;
mod bot;
mod sdks;
mod weixin;

use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Button, Fault, Opened, Part};
use talaria_protocol::Address;
use talaria_testkit::chat::{Company, Ilink, Service, SmartBot, StandIn};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::real::{Message, Tray, address, part, try_open};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff";
const AMR: &[u8] = b"#!AMR\n\x04";
const MD5_OF_HELLO: &str = "5d41402abc4b2a76b9719d911017c592";

struct Rig<S> {
    chat: StandIn<S>,
    id: &'static str,
    adapter: Arc<dyn Adapter>,
    tray: Tray,
    home: TempDir,
    /// The chat of the usual user.
    to: Address,
}

fn app() -> Rig<Company> {
    Rig::new("wecom_callback", "ZhangSan")
}

fn bot() -> Rig<SmartBot> {
    Rig::new("wecom", "ZhangSan")
}

fn weixin() -> Rig<Ilink> {
    Rig::new("weixin", "ann@im.wechat")
}

impl<S: Service> Rig<S> {
    fn new(id: &'static str, user: &str) -> Self {
        let (chat, home) = (StandIn::<S>::fast(), TempDir::new().unwrap());
        let adapter = try_open(id, &[], chat.settings()["extra"].clone(), home.path()).unwrap().unwrap();
        Self { to: address(id, &chat.direct_chat(user)), chat, id, adapter, tray: Tray::default(), home }
    }

    /// Another adapter of the same home, with these settings on top of the usual ones.
    fn try_with(&self, more: Value) -> Opened {
        let mut extra = self.chat.settings()["extra"].clone();
        extra.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        try_open(self.id, &[], extra, self.home.path())
    }

    fn with(self, more: Value) -> Self {
        Self { adapter: self.try_with(more).unwrap().unwrap(), ..self }
    }

    fn another(&self) -> Arc<dyn Adapter> {
        self.try_with(json!({})).unwrap().unwrap()
    }

    async fn listen(&self) -> JoinHandle<Fault> {
        self.tray.listen(&self.adapter).await
    }

    async fn send(&self, text: &str) -> Result<String, Fault> {
        self.adapter.send(&part("k", &self.to, text)).await
    }

    async fn send_file(&self, name: &str, bytes: &[u8]) -> Result<String, Fault> {
        let path = self.home.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        self.adapter.send(&Part { files: &[&path], ..part("k", &self.to, "") }).await
    }

    async fn ask(&self, text: &str) {
        let buttons = &[Button { label: "Approve".into(), data: "q:1:0".into() }];
        self.adapter.send(&Part { buttons, ..part("k", &self.to, text) }).await.unwrap();
    }

    /// The next message, and its first file.
    async fn file(&self) -> (Message, Vec<u8>) {
        let message = self.tray.message().await;
        let bytes = self.adapter.download(&message.attachments[0], 1000).await.unwrap();
        (message, bytes)
    }

    fn last_file(&self) -> (String, Vec<u8>) {
        let file = self.chat.sent().pop().unwrap().file.unwrap();
        (file.name, file.bytes)
    }
}

/// Anything at all, under these names.
fn garbage(random: &mut fastrand::Rng, names: &[&str], depth: u32) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => json!(random.i8(..)),
        1 => json!(random.choice(["", "@", "@长", "event", "a b", "====", "template_card_event"])),
        2 => Value::Null,
        3 => (0..random.u8(..3)).map(|_| garbage(random, names, depth - 1)).collect(),
        _ => garbled_object(random, names, depth - 1),
    }
}

fn garbled_object(random: &mut fastrand::Rng, names: &[&str], depth: u32) -> Value {
    let field = |_| (names[random.usize(..names.len())].to_owned(), garbage(random, names, depth));
    Value::Object((0..5).map(field).collect())
}

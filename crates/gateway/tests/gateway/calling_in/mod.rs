//! The platforms that call in: WhatsApp, LINE, Twilio, Teams and Google Chat.
//!
//! A stand-in waits by blocking, so each test leaves its adapter a thread.

mod google_chat;
mod line;
mod sdks;
mod sms;
mod teams;
mod whatsapp;

use std::sync::Arc;

use serde_json::{Value, json};
use talaria_gateway::adapter::{Adapter, Body, Button, Fault, Inbound, Opened, Part};
use talaria_protocol::Address;
use talaria_testkit::chat::{Callback, Service, StandIn, Taken};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::real::{Tray, part, try_open};

/// Begins as a PNG does.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\xff";

/// A stand-in, and an adapter that is listening to it.
struct Rig<S> {
    chat: StandIn<S>,
    id: &'static str,
    adapter: Arc<dyn Adapter>,
    tray: Tray,
    listening: JoinHandle<Fault>,
    home: TempDir,
}

impl<S: Service> Rig<S> {
    async fn start(id: &'static str) -> Self {
        Self::with(id, json!({})).await
    }

    /// With these settings under `extra`, on top of the usual ones.
    async fn with(id: &'static str, extra: Value) -> Self {
        let (chat, home, tray) = (StandIn::<S>::fast(), TempDir::new().unwrap(), Tray::default());
        let adapter = try_open(id, &[], merged(&chat, extra), home.path()).unwrap().unwrap();
        Self { listening: tray.listen(&adapter).await, chat, id, adapter, tray, home }
    }

    /// Another adapter, as in another process.
    fn open(&self, extra: Value, variables: &[(&str, &str)]) -> Opened {
        let variables: Vec<_> = variables.iter().map(|(name, value)| (*name, value.to_string())).collect();
        try_open(self.id, &variables, merged(&self.chat, extra), self.home.path())
    }

    fn call(&self, callback: &Callback) -> Taken {
        callback.make(self.chat.bot_port()).unwrap()
    }

    /// Follows a link to the bot's public address, as the proxy before it would.
    fn follow(&self, link: &str) -> Taken {
        self.call(&Callback::get(link.split_once("https://bot.example.org").unwrap().1))
    }

    fn newest_body(&self) -> Value {
        serde_json::from_slice(&self.chat.callbacks().last().unwrap().body).unwrap()
    }

    async fn answer(&self, heard: &Inbound, key: &str, text: &str) -> Result<String, Fault> {
        self.adapter.send(&answer(heard, key, text)).await
    }

    async fn send_file(&self, heard: &Inbound, name: &str, bytes: &[u8]) -> Result<String, Fault> {
        let path = self.home.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let key = format!("k{}", self.chat.sent().len());
        self.adapter.send(&Part { files: &[&path], ..answer(heard, &key, "") }).await
    }

    /// Asks a question, presses its last button, and returns the question's id.
    async fn ask_and_press(&self, heard: &Inbound, labels: &[&str]) -> String {
        let button =
            |(at, label): (usize, &&str)| Button { label: label.to_string(), data: format!("q:{at}") };
        let buttons: Vec<_> = labels.iter().enumerate().map(button).collect();
        let key = format!("k{}", self.chat.sent().len());
        let id =
            self.adapter.send(&Part { buttons: &buttons, ..answer(heard, &key, "Sure?") }).await.unwrap();
        let question = self.chat.sent().pop().unwrap();
        assert_eq!((&*question.text, question.buttons.len()), ("Sure?", labels.len()));
        self.chat.press(&heard.sender.id, &question, &question.buttons.last().unwrap().0);
        let press = self.tray.next().await;
        assert!(
            matches!(&press.body, Body::Press { data, .. } if *data == buttons.last().unwrap().data),
            "{press:?}"
        );
        assert_eq!((&press.chat, &press.sender.id), (&heard.chat, &heard.sender.id));
        id
    }

    /// Sends the samples with a few values changed in each. None may stop the adapter.
    fn survives(&self, samples: &[Value], statuses: &[u16], sign: impl Fn(&Value) -> Callback) {
        let mut random = fastrand::Rng::with_seed(13);
        for sample in samples.iter().cycle().take(150) {
            let mut body = sample.clone();
            (0..random.usize(1..4)).for_each(|_| spoil(&mut body, &mut random));
            assert!(statuses.contains(&self.call(&sign(&body)).status), "{body}");
        }
        assert!(!self.listening.is_finished());
    }

    /// The platform must be told to try again.
    fn takes_nothing_that_it_cannot_store(&self, callback: &Callback) {
        self.tray.held().disk_is_full = true;
        assert_eq!(self.call(callback).status, 503);
        self.tray.held().disk_is_full = false;
    }
}

fn merged<S: Service>(chat: &StandIn<S>, extra: Value) -> Value {
    let mut all = chat.settings()["extra"].clone();
    extra.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
    all
}

fn answer<'a>(heard: &'a Inbound, key: &'a str, text: &'a str) -> Part<'a> {
    Part { ticket: heard.ticket.as_ref().unwrap_or(&Value::Null), ..part(key, &heard.chat, text) }
}

/// Changes one value, mostly a deep one.
fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
    let mut inner: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    // Those that hold more are picked more often.
    let weight = |value: &Value| value.to_string().len();
    inner.sort_by_cached_key(|value| std::cmp::Reverse(random.usize(..=weight(value))));
    if let Some(chosen) = inner.into_iter().next().filter(|_| random.u8(..12) > 0) {
        return spoil(chosen, random);
    }
    let odd =
        json!([null, true, -1, u64::MAX, i64::MIN, 1.5, "", "雨🌧", "<at>;messageid=/../", [], [null], {}]);
    *value = odd[random.usize(..12)].clone();
}

fn target(id: &str, written: &str) -> Result<String, String> {
    let platform = talaria_gateway::platforms::PLATFORMS.iter().find(|platform| platform.id == id).unwrap();
    let (chat, thread) = (platform.address)(written)?;
    Ok(Address { platform: id.into(), chat, thread }.to_string())
}

#[test]
fn targets_are_read_as_people_write_them_and_as_they_are_shown() {
    for (id, written, meant) in [
        ("whatsapp_cloud", "+86 138-0013-8000", "8613800138000"),
        ("whatsapp_cloud", "US.1349", "US.1349"),
        ("sms", "1 (555) 123-0042", "+15551230042"),
        ("line", " C0a1b ", "C0a1b"),
        ("teams", "a:1x-Y_z", "a:1x-Y_z"),
        ("teams", "19%3Aabc%40thread.tacv2", "19:abc@thread.tacv2"),
        ("teams", "19:abc@thread.tacv2;messageid=17", "19:abc@thread.tacv2:17"),
        ("google_chat", "spaces/A-1/threads/t", "spaces/A-1:spaces/A-1/threads/t"),
    ] {
        assert_eq!(target(id, written), Ok(format!("{id}:{meant}")));
        assert_eq!(target(id, meant), Ok(format!("{id}:{meant}")));
        for wrong in ["", "#ops", "雨", "spaces/../x", "19:a/b"] {
            assert!(target(id, wrong).is_err(), "{id}:{wrong}");
        }
    }
}

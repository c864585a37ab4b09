//! Telegram, Discord and Slack as stand-ins; Matrix, mail and webhooks for real.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use talaria_testkit::chat::{BotApi, Callback, Discord, Guild, Slack, Telegram, Workspace};
use talaria_testkit::chat_servers::{MailServers, Synapse};
use talaria_testkit::{Relay, Server, eventually, free_port, reply_json};

use super::{Counterpart, StoodIn, keeps_the_contract};

#[test]
fn telegram() {
    keeps_the_contract(&StoodIn::<BotApi>::new("telegram", Telegram::SEND, "42", "666"));
}

#[test]
fn discord() {
    keeps_the_contract(&StoodIn::<Guild>::new("discord", Discord::SEND, "42", "666").on_a_socket());
}

#[test]
fn slack() {
    keeps_the_contract(&StoodIn::<Workspace>::new("slack", Slack::SEND, "U42", "U666").on_a_socket());
}

#[test]
fn matrix() {
    let server = Synapse::start();
    let relay = Relay::to(server.url.rsplit(':').next().unwrap().parse().unwrap());
    let rooms = ["ann", "eve"].map(|user| server.room(user, json!({})));
    keeps_the_contract(&Matrix { server, relay, rooms });
}

#[test]
fn email() {
    let servers = MailServers::start();
    let relay = Relay::to(servers.about("imap").parse().unwrap());
    keeps_the_contract(&Mail { servers, relay, mails: Cell::new(0) });
}

#[test]
fn webhook() {
    let is_limited = Arc::new(AtomicBool::new(false));
    let (limited, texts) = (is_limited.clone(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let taken = texts.clone();
    let receiver = Server::with(move |request| {
        if limited.swap(false, Ordering::SeqCst) {
            return reply_json(429, &json!({}));
        }
        let body: Value = serde_json::from_str(&request.body).unwrap();
        taken.lock().unwrap().push(body["text"].as_str().unwrap().to_owned());
        reply_json(200, &json!({}))
    });
    keeps_the_contract(&Hooks { port: free_port(), receiver, texts, is_limited, newest: Cell::new(None) });
}

struct Matrix {
    server: Synapse,
    relay: Relay,
    /// The owner's and a stranger's.
    rooms: [String; 2],
}

impl Counterpart for Matrix {
    fn id(&self) -> &'static str {
        "matrix"
    }

    fn settings(&self) -> Value {
        json!({ "token": self.server.token, "extra": { "homeserver": self.relay.origin() } })
    }

    fn secrets(&self) -> Vec<String> {
        vec![self.server.token.clone()]
    }

    fn owner(&self) -> Option<String> {
        Some("@ann:home.test".into())
    }

    fn settle(&self) {
        eventually("the bot has joined", || self.server.has_bot("ann", &self.rooms[0]));
    }

    fn say(&self, text: &str) {
        self.server.say("ann", &self.rooms[0], text);
    }

    fn say_as_stranger(&self, text: &str) {
        self.server.say("eve", &self.rooms[1], text);
    }

    /// The homeserver names the sender.
    fn forge(&self, _: &str) {}

    fn redeliver(&self) -> bool {
        false
    }

    fn limit_next(&self) {
        self.relay.limit_next("/send/m.room.message/");
    }

    fn has_limited(&self) -> bool {
        self.relay.has_limited()
    }

    fn cut(&self) {
        self.relay.cut();
    }

    fn keeps_messages(&self) -> bool {
        true
    }

    fn texts(&self) -> Vec<String> {
        let said = self.server.said_by_bot(&self.rooms[0]);
        said.iter().map(|content| content["body"].as_str().unwrap().to_owned()).collect()
    }
}

struct Mail {
    servers: MailServers,
    /// In front of IMAP.
    relay: Relay,
    mails: Cell<u32>,
}

impl Mail {
    fn deliver(&self, proof: &str, from: &str, text: &str) {
        let id = self.mails.replace(self.mails.get() + 1);
        let head =
            format!("From: {from}\nTo: bot@home.test\nMessage-ID: <{id}@ann.test>\nSubject: Re: Terms");
        self.servers.deliver(&format!("{proof}{head}\nReferences: <0@ann.test>\n\n{text}\n"));
    }
}

impl Counterpart for Mail {
    fn id(&self) -> &'static str {
        "email"
    }

    fn settings(&self) -> Value {
        json!({ "extra": {
            "address": "bot@home.test", "password": self.servers.about("password"),
            "imap_host": "127.0.0.1", "imap_port": self.relay.port, "imap_security": "plain",
            "smtp_host": "127.0.0.1", "smtp_port": self.servers.about("smtp"), "smtp_security": "plain",
        } })
    }

    fn secrets(&self) -> Vec<String> {
        vec![self.servers.about("password")]
    }

    fn owner(&self) -> Option<String> {
        Some("ann@ann.test".into())
    }

    fn say(&self, text: &str) {
        self.deliver(MailServers::VOUCHED, "ann@ann.test", text);
    }

    fn say_as_stranger(&self, text: &str) {
        self.deliver(MailServers::VOUCHED, "eve@ann.test", text);
    }

    fn forge(&self, text: &str) {
        let failed = "Authentication-Results: mx.home.test; dmarc=fail header.from=ann.test\n";
        self.deliver(failed, "ann@ann.test", text);
    }

    fn redeliver(&self) -> bool {
        false
    }

    fn limit_next(&self) {
        self.servers.ask(json!({ "next": "defer" }));
    }

    fn has_limited(&self) -> bool {
        self.servers.ask(json!({ "fate": true })) == ""
    }

    fn cut(&self) {
        self.relay.cut();
    }

    fn keeps_messages(&self) -> bool {
        true
    }

    fn texts(&self) -> Vec<String> {
        self.servers.sent().iter().map(|mail| mail["plain"].as_str().unwrap().to_owned()).collect()
    }
}

/// Calls come in with GitLab's token, and answers go out to a receiver.
struct Hooks {
    port: u16,
    receiver: Server,
    texts: Arc<std::sync::Mutex<Vec<String>>>,
    is_limited: Arc<AtomicBool>,
    newest: Cell<Option<Callback>>,
}

impl Hooks {
    fn call(route: &str, token: &str, text: &str) -> Callback {
        let body = json!({ "text": text }).to_string();
        Callback::post(&format!("/webhooks/{route}"), "application/json", body)
            .with("x-gitlab-token", token)
            .with("x-request-id", text)
    }

    fn status(&self, call: &Callback) -> u16 {
        call.make(self.port).unwrap().status
    }
}

impl Counterpart for Hooks {
    fn id(&self) -> &'static str {
        "webhook"
    }

    fn settings(&self) -> Value {
        json!({ "extra": {
            "port": self.port,
            "routes": { "ci": { "secret": "route-FAKE-secret", "prompt": "{text}", "deliver": "webhook:out" } },
            "targets": { "out": { "url": format!("{}/in", self.receiver.origin), "secret": "target-FAKE-secret" } },
        } })
    }

    fn owner(&self) -> Option<String> {
        None
    }

    fn say(&self, text: &str) {
        let call = Self::call("ci", "route-FAKE-secret", text);
        assert_eq!(self.status(&call), 202);
        self.newest.set(Some(call));
    }

    fn say_as_stranger(&self, text: &str) {
        assert_eq!(self.status(&Self::call("other", "route-FAKE-secret", text)), 404);
    }

    fn forge(&self, text: &str) {
        assert_eq!(self.status(&Self::call("ci", "guess", text)), 401);
    }

    fn redeliver(&self) -> bool {
        assert_eq!(self.status(&self.newest.take().unwrap()), 200);
        true
    }

    fn limit_next(&self) {
        self.is_limited.store(true, Ordering::SeqCst);
    }

    fn has_limited(&self) -> bool {
        !self.is_limited.load(Ordering::SeqCst)
    }

    /// A caller that hangs up in the middle of its body.
    fn cut(&self) {
        if let Ok(mut socket) = std::net::TcpStream::connect(("127.0.0.1", self.port)) {
            let start = b"POST /webhooks/ci HTTP/1.1\r\ncontent-length: 99\r\n\r\n{";
            let _ = std::io::Write::write_all(&mut socket, start);
        }
    }

    fn keeps_messages(&self) -> bool {
        false
    }

    fn texts(&self) -> Vec<String> {
        self.texts.lock().unwrap().clone()
    }
}

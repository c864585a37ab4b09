//! Real Matrix and mail servers on loopback, each run by a script that also acts as their users.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::counterpart;

/// Answers one line of JSON with another. Its servers stop when its input ends, even if the test is killed.
pub struct Script {
    running: RefCell<(Child, BufReader<ChildStdout>)>,
    _folder: tempfile::TempDir,
}

impl Script {
    pub fn start(name: &str, server: &Path) -> (Self, Value) {
        // Not under TMPDIR: Dovecot works as another user, and its sockets need short paths.
        let folder = tempfile::tempdir_in("/tmp").expect("a temporary folder");
        let mut child = Command::new(counterpart("venv/bin/python"))
            .arg("-B")
            .arg(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts")).join(name))
            .args([folder.path(), server])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Python starts");
        let mut answers = BufReader::new(child.stdout.take().expect("a pipe"));
        let greeting = read(&mut answers);
        (Self { running: RefCell::new((child, answers)), _folder: folder }, greeting)
    }

    pub fn ask(&self, request: &Value) -> Value {
        let (child, answers) = &mut *self.running.borrow_mut();
        let line = format!("{request}\n");
        child.stdin.as_mut().expect("a pipe").write_all(line.as_bytes()).expect("the script listens");
        read(answers)
    }
}

fn read(answers: &mut impl BufRead) -> Value {
    let line = answers.lines().next().and_then(Result::ok).expect("the script answers; see its errors above");
    serde_json::from_str(&line).expect("the script writes JSON")
}

impl Drop for Script {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.running.get_mut().0.wait();
    }
}

/// The homeserver `home.test`, with the users `bot`, `ann`, `bob` and `eve`.
pub struct Synapse {
    pub url: String,
    /// The bot's.
    pub token: String,
    /// Everyone's.
    pub password: String,
    script: Script,
    sent: Cell<u32>,
}

impl Synapse {
    pub const BOT: &str = "@bot:home.test";

    pub fn start() -> Self {
        let (script, about) = Script::start("matrix_server.py", &counterpart("synapse/bin/python"));
        let [url, token, password] = ["url", "token", "password"].map(|key| text(&about[key]));
        Self { url, token, password, script, sent: Cell::new(0) }
    }

    /// `path` is below `/_matrix/client/`. The call must succeed.
    #[track_caller]
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        let path = format!("/_matrix/client/{path}");
        let answer = self.script.ask(&json!({ "as": user, "method": method, "path": path, "body": body }));
        assert!(answer.get("errcode").is_none(), "{method} {path}: {answer}");
        answer
    }

    /// A room of `user`'s, to which the bot is invited.
    pub fn room(&self, user: &str, mut settings: Value) -> String {
        settings["invite"] = json!([Self::BOT]);
        text(&self.call(user, "POST", "v3/createRoom", settings)["room_id"])
    }

    pub fn has_bot(&self, user: &str, room: &str) -> bool {
        let members = self.call(user, "GET", &format!("v3/rooms/{room}/joined_members"), Value::Null);
        members["joined"].get(Self::BOT).is_some()
    }

    /// Returns the event's id.
    pub fn send(&self, user: &str, room: &str, kind: &str, content: Value) -> String {
        let path = format!("v3/rooms/{room}/send/{kind}/{}", self.sent.replace(self.sent.get() + 1));
        text(&self.call(user, "PUT", &path, content)["event_id"])
    }

    pub fn say(&self, user: &str, room: &str, body: &str) -> String {
        self.send(user, room, "m.room.message", json!({ "msgtype": "m.text", "body": body }))
    }

    /// Returns the `mxc://` address.
    pub fn upload(&self, user: &str, content: &str) -> String {
        let request =
            json!({ "as": user, "method": "POST", "path": "/_matrix/media/v3/upload", "text": content });
        text(&self.script.ask(&request)["content_uri"])
    }

    /// The contents of the bot's messages, oldest first, as `ann` sees them.
    pub fn said_by_bot(&self, room: &str) -> Vec<Value> {
        let page = self.call("ann", "GET", &format!("v3/rooms/{room}/messages?dir=f&limit=500"), Value::Null);
        let events = page["chunk"].as_array().into_iter().flatten();
        let own = events.filter(|event| event["sender"] == Self::BOT && event["type"] == "m.room.message");
        own.map(|event| event["content"].clone()).collect()
    }
}

/// Dovecot with the mailbox `bot@home.test`, and an SMTP server that keeps what it is given.
pub struct MailServers {
    /// `address`, `password`, `authority` (the certificates' issuer), and the ports `imap`, `imaps`,
    /// `smtp`, `submission` and `smtps`.
    about: Value,
    script: Script,
}

impl MailServers {
    /// The header with which the receiving server vouches for mail from `ann.test`.
    pub const VOUCHED: &str = "Authentication-Results: mx.home.test; dmarc=pass header.from=ann.test\n";

    pub fn start() -> Self {
        let (script, about) = Script::start("mail_servers.py", &counterpart("dovecot"));
        Self { about, script }
    }

    pub fn about(&self, key: &str) -> String {
        text(&self.about[key])
    }

    /// Puts a mail into the inbox.
    pub fn deliver(&self, mail: &str) {
        assert_eq!(self.ask(json!({ "deliver": mail })), "OK");
    }

    /// Each with `to`, `headers`, `plain`, `html` and `files`.
    pub fn sent(&self) -> Vec<Value> {
        serde_json::from_value(self.ask(json!({ "sent": true }))).expect("a list")
    }

    /// The script lists the requests.
    pub fn ask(&self, request: Value) -> Value {
        self.script.ask(&request)
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

//! Real IRC, ntfy and Home Assistant servers on loopback, each run by a script that also acts as their users.

use serde_json::{Value, json};

use crate::chat_servers::Script;
use crate::counterpart;

/// InspIRCd with Anope. `Ann` and `eve` are logged in, `bob` is not, and all are in `#home`.
pub struct Irc {
    /// The ports `plain`, `tls` and `locked`, `server_password`, `password` and `authority`.
    pub about: Value,
    script: Script,
}

impl Irc {
    pub fn start() -> Self {
        let (script, about) = Script::start("irc_server.py", &counterpart("irc"));
        Self { about, script }
    }

    /// The bot's `extra`.
    pub fn settings(&self) -> Value {
        json!({
            "server": "127.0.0.1", "port": self.about["plain"], "use_tls": false, "channel": "#home",
            "nickserv_password": self.about["password"], "pace_ms": 0,
        })
    }

    /// Returns once the server has dealt with it. A new `user` connects first, with that nick.
    pub fn send(&self, user: &str, line: &str) {
        self.script.ask(&json!({ "as": user, "send": line }));
    }

    /// Every line that `user` has had.
    pub fn heard(&self, user: &str) -> Vec<String> {
        serde_json::from_value(self.script.ask(&json!({ "as": user }))).expect("a list")
    }

    /// The texts of the bot's messages among them.
    pub fn texts(&self, user: &str) -> Vec<String> {
        let text = |line: &String| {
            let message = line.strip_prefix(":talaria")?.split_once(" PRIVMSG ")?.1;
            Some(message.split_once(" :")?.1.to_owned())
        };
        self.heard(user).iter().filter_map(text).collect()
    }
}

/// `bot` and `ann` may use the topics `in` and `out`, `eve` only `eves`, and anyone `open`.
pub struct Ntfy {
    pub port: u16,
    /// The bot's.
    pub token: String,
    pub password: String,
    script: Script,
}

impl Ntfy {
    pub fn start() -> Self {
        let (script, about) = Script::start("ntfy_server.py", &counterpart("ntfy/bin/ntfy"));
        Self { port: port(&about), token: text(&about["token"]), password: text(&about["password"]), script }
    }

    /// Gives the `status` and the `text`.
    pub fn call(&self, user: Option<&str>, method: &str, path: &str, headers: &Value, body: &str) -> Value {
        self.script
            .ask(&json!({ "as": user, "method": method, "path": path, "headers": headers, "body": body }))
    }

    /// `topic` may have a query. Returns the status.
    pub fn publish(&self, user: &str, topic: &str, body: &str) -> Value {
        self.call(Some(user), "POST", &format!("/{topic}"), &Value::Null, body)["status"].take()
    }

    /// The messages that the bot has published there.
    pub fn by_bot(&self, topic: &str) -> Vec<Value> {
        let polled =
            self.call(Some("ann"), "GET", &format!("/{topic}/json?poll=1&tags=talaria"), &Value::Null, "");
        text(&polled["text"])
            .lines()
            .map(|line| serde_json::from_str(line).expect("ntfy writes JSON"))
            .collect()
    }
}

/// `scripts/home_assistant.py` lists its devices.
pub struct HomeAssistant {
    pub port: u16,
    /// Of a user who is no administrator.
    pub token: String,
    /// The id of the device that the lock is part of.
    pub door: String,
    script: Script,
}

impl HomeAssistant {
    pub fn start() -> Self {
        let (script, about) =
            Script::start("home_assistant_server.py", &counterpart("home-assistant/bin/python"));
        Self { port: port(&about), token: text(&about["token"]), door: text(&about["door"]), script }
    }

    /// The bot's `extra`.
    pub fn settings(&self) -> Value {
        json!({ "url": format!("127.0.0.1:{}", self.port), "token": self.token, "pace_ms": 0 })
    }

    pub fn set(&self, entity: &str, state: &str) {
        self.script.ask(&json!({ "path": format!("states/{entity}"), "body": { "state": state } }));
    }

    pub fn state(&self, entity: &str) -> String {
        text(&self.script.ask(&json!({ "path": format!("states/{entity}") }))["state"])
    }

    /// Their texts, oldest first.
    pub fn notifications(&self) -> Vec<String> {
        let all = self.script.ask(&json!({ "socket": { "type": "persistent_notification/get" } }));
        all.as_array().expect("a list").iter().map(|notification| text(&notification["message"])).collect()
    }
}

fn port(about: &Value) -> u16 {
    serde_json::from_value(about["port"].clone()).expect("a port")
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).to_owned()
}

//! IRC, ntfy and Home Assistant, all for real.

use std::cell::Cell;

use serde_json::{Value, json};
use talaria_testkit::home_servers::{HomeAssistant, Irc, Ntfy};
use talaria_testkit::{Relay, eventually};

use super::{Counterpart, keeps_the_contract};

#[test]
fn irc() {
    let server = Irc::start();
    let relay = Relay::to(serde_json::from_value(server.about["plain"].clone()).unwrap());
    // This frees the nick that is also her account's name.
    server.send("Ann", "NICK annie");
    keeps_the_contract(&Network { server, relay, joins: Cell::new(0) });
}

#[test]
fn ntfy() {
    let server = Ntfy::start();
    keeps_the_contract(&Topic { relay: Relay::to(server.port), server });
}

#[test]
fn homeassistant() {
    let server = HomeAssistant::start();
    // An entity that is first seen after a gap is no change.
    (0..Home::SENSORS).for_each(|number| server.set(&format!("sensor.{number}"), "quiet"));
    keeps_the_contract(&Home { relay: Relay::to(server.port), server, said: Cell::new(0) });
}

struct Network {
    server: Irc,
    relay: Relay,
    /// How often the bot had joined when it was last cut off.
    joins: Cell<usize>,
}

impl Network {
    /// The nicks under which the bot has joined.
    fn nicks(&self) -> Vec<String> {
        let joins = self
            .server
            .heard("Ann")
            .into_iter()
            .filter(|line| line.contains("!talaria@") && line.contains(" JOIN "));
        joins.map(|line| line[1..line.find('!').unwrap()].to_owned()).collect()
    }

    fn write(&self, user: &str, text: &str) {
        self.server.send(user, &format!("PRIVMSG {} :{text}", self.nicks().last().unwrap()));
    }
}

impl Counterpart for Network {
    fn id(&self) -> &'static str {
        "irc"
    }

    fn settings(&self) -> Value {
        let mut extra = self.server.settings();
        extra["port"] = self.relay.port.into();
        json!({ "extra": extra })
    }

    fn owner(&self) -> Option<String> {
        Some("Ann".into())
    }

    /// The check of the credentials has joined too, and quit.
    fn settle(&self) {
        eventually("the bot has joined", || self.nicks().len() > self.joins.get().max(1));
    }

    fn say(&self, text: &str) {
        self.write("Ann", text);
    }

    fn say_as_stranger(&self, text: &str) {
        self.write("eve", text);
    }

    fn forge(&self, text: &str) {
        self.write("ann", text);
    }

    fn redeliver(&self) -> bool {
        false
    }

    fn limit_next(&self) {
        self.relay.refuse_line("PRIVMSG", ":irc.home.test 439 talaria annie :Message target change too fast");
    }

    fn has_limited(&self) -> bool {
        self.relay.has_limited()
    }

    fn cut(&self) {
        self.joins.set(self.nicks().len());
        self.relay.cut();
    }

    fn keeps_messages(&self) -> bool {
        false
    }

    fn texts(&self) -> Vec<String> {
        self.server.texts("Ann")
    }

    fn refusals(&self) -> Vec<String> {
        ["eve", "ann"].iter().flat_map(|other| self.server.texts(other)).collect()
    }
}

struct Topic {
    server: Ntfy,
    relay: Relay,
}

impl Counterpart for Topic {
    fn id(&self) -> &'static str {
        "ntfy"
    }

    fn settings(&self) -> Value {
        json!({ "extra": { "server": self.relay.origin(), "topic": "in", "token": self.server.token, "pace_ms": 0 } })
    }

    fn secrets(&self) -> Vec<String> {
        vec![self.server.token.clone()]
    }

    fn owner(&self) -> Option<String> {
        Some("in".into())
    }

    fn say(&self, text: &str) {
        assert_eq!(self.server.publish("ann", "in", text), 200);
    }

    fn say_as_stranger(&self, text: &str) {
        assert_eq!(self.server.publish("eve", "eves", text), 200);
    }

    fn forge(&self, text: &str) {
        assert_eq!(self.server.publish("eve", "in", text), 403);
    }

    fn redeliver(&self) -> bool {
        false
    }

    fn limit_next(&self) {
        self.relay.limit_next("POST /");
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
        self.server.by_bot("in").iter().map(|sent| sent["message"].as_str().unwrap().to_owned()).collect()
    }
}

/// What is said is the new state of a watched sensor.
struct Home {
    server: HomeAssistant,
    relay: Relay,
    said: Cell<u32>,
}

impl Home {
    const SENSORS: u32 = 20;
}

impl Counterpart for Home {
    fn id(&self) -> &'static str {
        "homeassistant"
    }

    fn settings(&self) -> Value {
        let (url, token) = (self.relay.origin(), &self.server.token);
        json!({ "token": token, "extra": { "url": url, "watch_domains": ["sensor"], "pace_ms": 0 } })
    }

    fn secrets(&self) -> Vec<String> {
        vec![self.server.token.clone()]
    }

    fn owner(&self) -> Option<String> {
        None
    }

    fn say(&self, text: &str) {
        self.server.set(&format!("sensor.{}", self.said.replace(self.said.get() + 1)), text);
    }

    fn say_as_stranger(&self, text: &str) {
        self.server.set("text.unwatched", text);
    }

    /// Nothing calls in.
    fn forge(&self, _: &str) {}

    fn redeliver(&self) -> bool {
        false
    }

    fn limit_next(&self) {
        self.relay.limit_next("/api/services/");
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
        self.server.notifications()
    }
}

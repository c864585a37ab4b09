//! Any stand-in as a counterpart.

use std::cell::Cell;

use serde_json::Value;
use talaria_testkit::chat::{Said, Service, StandIn, Trouble};

use super::Counterpart;

pub struct StoodIn<S> {
    pub chat: StandIn<S>,
    id: &'static str,
    /// The name of the call that sends a reply.
    send: &'static str,
    owner: &'static str,
    stranger: &'static str,
    keeps_messages: bool,
    has_socket: bool,
    connections: Cell<usize>,
}

impl<S: Service> StoodIn<S> {
    pub fn new(id: &'static str, send: &'static str, owner: &'static str, stranger: &'static str) -> Self {
        let (chat, connections) = (StandIn::fast(), Cell::new(0));
        Self { chat, id, send, owner, stranger, keeps_messages: true, has_socket: false, connections }
    }

    /// For one that counts its connections, each of which is then waited for.
    pub fn on_a_socket(self) -> Self {
        Self { has_socket: true, ..self }
    }

    /// For one that loses what is said while the bot is away.
    pub fn forgetful(self) -> Self {
        Self { keeps_messages: false, ..self }
    }
}

impl<S: Service> Counterpart for StoodIn<S> {
    fn id(&self) -> &'static str {
        self.id
    }

    fn settings(&self) -> Value {
        self.chat.settings()
    }

    fn owner(&self) -> Option<String> {
        Some(self.owner.into())
    }

    fn settle(&self) {
        if self.has_socket {
            self.chat.wait_for_connections(self.connections.get() + 1);
        }
    }

    fn say(&self, text: &str) {
        self.chat.say(self.owner, text);
    }

    fn say_as_stranger(&self, text: &str) {
        self.chat.say(self.stranger, text);
    }

    fn forge(&self, text: &str) {
        if S::PORT.is_some() {
            self.chat.post(Said { is_forged: true, ..Said::new(self.owner, text) });
            assert_eq!(self.chat.last_answer().status, 401);
        }
    }

    fn redeliver(&self) -> bool {
        self.chat.redeliver();
        true
    }

    fn limit_next(&self) {
        self.chat.fail_next(self.send, Trouble::Limited(1));
    }

    fn has_limited(&self) -> bool {
        self.chat.troubles_to_come() == 0
    }

    fn cut(&self) {
        self.connections.set(self.chat.connections());
        self.chat.cut();
        // A proxy's error page may echo the request, credentials and all.
        self.chat.fail_next(self.send, Trouble::Status(503));
    }

    fn keeps_messages(&self) -> bool {
        self.keeps_messages
    }

    fn texts(&self) -> Vec<String> {
        self.chat.texts()
    }

    fn refusals(&self) -> Vec<String> {
        self.chat.refusals()
    }
}

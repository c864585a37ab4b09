//! The daemon, against the Telegram stand-in and the scripted model.

mod access;
mod busy;
mod campaign;
mod channels;
mod chats;
mod daemon;
mod memory;
mod platforms;
mod questions;
mod restarts;
mod setup;

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use talaria_testkit::chat::Telegram;
use talaria_testkit::{Received, Response, Server, call, eventually, say};

use crate::world::World;

pub const OWNER: &str = "42";

/// A home whose one allowed user is [`OWNER`].
pub struct Bot {
    pub world: World,
    pub telegram: Telegram,
}

/// A running `talaria gateway run`. Dropping it is `kill -9`.
pub struct Daemon(Child);

impl Bot {
    /// With a model that does as [`obey`] says.
    pub fn new(config: &str) -> Self {
        Self::with(Server::with(obey), config)
    }

    pub fn with(model: Server, config: &str) -> Self {
        let bot = Self { world: World::with(model), telegram: Telegram::fast() };
        bot.world.write_home(".env", format!("TELEGRAM_ALLOWED_USERS={OWNER}\n"));
        bot.configure(config);
        bot
    }

    pub fn configure(&self, more: &str) {
        let platforms = json!({ "telegram": self.telegram.settings() });
        self.world.configure(&format!("platforms: {platforms}\n{more}\n"));
    }

    pub fn start(&self) -> Daemon {
        Daemon::of(self.world.command(&["gateway", "run"]))
    }

    /// Says `text` as the owner, and waits for a message that holds `expected`.
    #[track_caller]
    pub fn exchange(&self, text: &str, expected: &str) -> String {
        self.exchange_as(OWNER, text, expected)
    }

    #[track_caller]
    pub fn exchange_as(&self, user: &str, text: &str, expected: &str) -> String {
        let earlier: Vec<String> = self.telegram.sent().into_iter().map(|sent| sent.id).collect();
        self.telegram.say(user, text);
        self.telegram
            .wait_until(expected, |sent| !earlier.contains(&sent.id) && sent.text.contains(expected))
            .text
    }

    pub fn count(&self, text: &str) -> usize {
        self.telegram.texts().iter().filter(|sent| sent.contains(text)).count()
    }

    /// The first request whose newest message from the user holds `text`.
    #[track_caller]
    pub fn request_for(&self, text: &str) -> Received {
        self.world.model.requests().into_iter().find(|request| asked(request).contains(text)).unwrap()
    }

    /// The id of the owner's session.
    #[track_caller]
    pub fn session(&self) -> String {
        self.exchange("/whoami", "Session: ").rsplit("Session: ").next().unwrap().trim().to_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(text, || self.world.read_home("logs/gateway.log").contains(text));
    }
}

impl Daemon {
    pub fn of(mut command: Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Asks it to stop, as a service manager does.
    pub fn terminate(&self) {
        assert!(Command::new("kill").arg(self.0.id().to_string()).status().unwrap().success());
    }

    pub fn exit_code(mut self) -> Option<i32> {
        eventually("the daemon ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The first line of the newest message from the user.
pub fn asked(request: &Received) -> String {
    let newest = request.messages().iter().rfind(|message| message["role"] == "user");
    let content = newest.map_or(&Value::Null, |message| &message["content"]);
    let parts = content.as_array().into_iter().flatten();
    let text = content.as_str().or_else(|| parts.clone().find_map(|part| part["text"].as_str()));
    text.unwrap_or_default().lines().next().unwrap_or_default().to_owned()
}

/// `run COMMAND` runs it and `call TOOL JSON` calls that, then it reports the result. `say TEXT` says the
/// text, with `|` for a new line. Anything else is echoed after `re:`.
pub fn obey(request: &Received) -> Response {
    let (asked, last) = (asked(request), request.messages().last().cloned().unwrap_or_default());
    match asked.split_once(' ') {
        _ if last["role"] == "tool" => {
            say(&format!("result:\n```\n{}\n```", last["content"].as_str().unwrap()))
        }
        Some(("run", command)) => call("terminal", json!({ "command": command })),
        Some(("call", rest)) => {
            let (tool, arguments) = rest.split_once(' ').unwrap();
            call(tool, serde_json::from_str(arguments).unwrap())
        }
        Some(("say", text)) => say(&text.replace('|', "\n")),
        _ => say(&format!("re: {asked}")),
    }
}

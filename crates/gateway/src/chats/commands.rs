//! Slash commands in a chat: who may use which, and those that concern the chat and not its session.

use super::{Chat, Done};
use crate::adapter::Body;
use crate::inbox::Arrival;
use crate::render::literal;

/// Each with its arguments and what it does.
const OWN: &[(&str, &str)] = &[
    ("whoami", "Show your id, your role and this chat"),
    ("sethome", "Have alerts and jobs' results sent to this chat"),
    ("voice", "With on, tts or off: speak replies to voice messages, all replies, or none"),
    ("restart", "Restart the gateway"),
];
const ALIASES: &[(&str, &str)] = &[
    ("reset", "new"),
    ("sessions", "resume"),
    ("fork", "branch"),
    ("set-home", "sethome"),
    ("commands", "help"),
    ("start", "help"),
];
const FOR_ANYONE: &[&str] = &["help", "whoami", "new", "stop", "retry"];
/// No setting opens these to guests.
const FOR_OWNERS: &[&str] = &[
    "resume",
    "sethome",
    "approvals",
    "approve",
    "deny",
    "trust",
    "model",
    "reasoning",
    "branch",
    "usage",
    "learn",
    "fast",
    "personality",
    "voice",
    "restart",
];
/// These also work after `!`, since some clients keep the slash to themselves.
const WITH_A_BANG: &[&str] = &["status", "title", "tools", "undo", "redo", "compress"];

pub(crate) struct Line {
    pub name: String,
    pub argument: String,
}

impl Line {
    /// `None` for ordinary text, a path such as `/etc/hosts` included.
    pub fn of(text: &str) -> Option<Self> {
        let rest = text.trim().strip_prefix(['/', '／', '!', '！'])?;
        let (word, argument) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let typed = word.split('@').next()?.to_lowercase();
        let name = ALIASES.iter().find(|(alias, _)| *alias == typed).map_or(typed.as_str(), |(_, name)| name);
        let is_command = match text.trim().starts_with(['/', '／']) {
            true => !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-:".contains(c)),
            false => [FOR_ANYONE, FOR_OWNERS, WITH_A_BANG].iter().any(|names| names.contains(&name)),
        };
        is_command.then(|| Self { name: name.to_owned(), argument: argument.trim().to_owned() })
    }

    pub(super) fn typed_in(arrival: &Arrival) -> Option<Self> {
        match &arrival.inbound.body {
            Body::Message { text, .. } => Self::of(text),
            Body::Press { .. } | Body::Hook { .. } => None,
        }
    }
}

impl Chat<'_> {
    pub(super) async fn command(&mut self, arrival: &Arrival, line: &Line) -> Done {
        let Some(Line { name, argument }) = &self.after_hooks(arrival, line).await? else { return Ok(()) };
        if !self.may_use(name) {
            return self
                .conclude(
                    arrival,
                    &format!("Only the owner can use /{}. /help lists your commands.", literal(name)),
                )
                .await;
        }
        self.settle_handoff(!["new", "resume"].contains(&name.as_str())).await?;
        match name.as_str() {
            "new" => {
                if self.state.session.is_some() {
                    // A session that the terminal holds is simply left to it.
                    drop(self.try_connect().await?);
                }
                self.start_anew(arrival, argument).await
            }
            // Only the session knows whether it has subagents in the background.
            "stop" if self.link.is_some() && !self.is_busy() => {
                self.forward(arrival, "/stop".to_owned()).await?;
                self.finish(arrival)
            }
            "stop" => {
                let words = if self.is_busy() { "Stopped." } else { "Nothing is running." };
                // First, so that a kill cannot make it the wrong answer.
                self.say(format!("{}:0", arrival.key), words).await?;
                self.interrupt().await?;
                self.finish(arrival)
            }
            "whoami" => self.conclude(arrival, &self.whoami(arrival)).await,
            "sethome" => self.conclude(arrival, &self.set_home()).await,
            "voice" => {
                let words = self.choose_speaking(argument);
                self.conclude(arrival, &words).await
            }
            "restart" if let Some(flaw) = (self.gateway.ground.config_flaw)() => {
                let flaw = (self.gateway.served().hide)(&flaw);
                self.conclude(arrival, &literal(&format!("Not restarted: {flaw}"))).await
            }
            "restart" => {
                // On the disk first, or the next start would take the command again.
                self.conclude(arrival, "Restarting. Running turns go on afterwards.").await?;
                self.gateway.ground.rows.flush().await?;
                (self.gateway.ground.restart)();
                Ok(())
            }
            "resume" if !argument.is_empty() => self.resume(arrival, argument).await,
            _ if !self.connect().await? => Ok(()),
            "help" => self.conclude(arrival, &self.help()).await,
            "approve" | "deny" if self.is_early(arrival, argument) => {
                self.conclude(arrival, "That came before the question above, so it does not count.").await
            }
            _ => {
                let was_taken = self.forward(arrival, format!("/{name} {argument}")).await?;
                if was_taken && matches!(name.as_str(), "approve" | "deny") {
                    self.settle_draft(argument, name == "approve").await?;
                }
                self.finish(arrival)
            }
        }
    }

    pub(super) async fn start_anew(&mut self, arrival: &Arrival, title: &str) -> Done {
        // After a kill, the session may be the new one already, and hold the title.
        if self.state.begun.as_ref().is_none_or(|(key, _)| *key != arrival.key) {
            self.close().await?;
        }
        if title.is_empty() {
            return self.conclude(arrival, "This begins a new session.").await;
        }
        if !self.may_use("title") || self.try_connect().await?.is_err() {
            return self.conclude(arrival, "This begins a new session, without a title.").await;
        }
        // Or a reset that fell due before this would end the new session at its first message.
        self.state.active_ms = self.gateway.now_ms();
        self.say(format!("{}:new", arrival.key), "This begins a new session.").await?;
        self.forward(arrival, format!("/title {title}")).await?;
        self.finish(arrival)
    }

    pub(super) fn may_use(&self, name: &str) -> bool {
        let served = self.gateway.served();
        let listed = served.view.platform(&self.state.chat.platform).map(|open| &open.access.guest_commands);
        let is_listed = listed.is_some_and(|names| names.iter().any(|listed| listed == name));
        self.is_owner() || FOR_ANYONE.contains(&name) || (is_listed && !FOR_OWNERS.contains(&name))
    }

    fn help(&self) -> String {
        let of_session = self.link.iter().flat_map(|link| &link.commands);
        let of_session =
            of_session.map(|help| (help.name.as_str(), help.arguments.as_str(), help.about.as_str()));
        let all = OWN.iter().map(|(name, about)| (*name, "", *about)).chain(of_session);
        let line = |(name, arguments, about): (&str, &str, &str)| {
            format!("- {}", literal(&format!("{}: {about}", format!("/{name} {arguments}").trim_end())))
        };
        all.filter(|(name, ..)| self.may_use(name)).map(line).collect::<Vec<_>>().join("\n")
    }

    fn whoami(&self, arrival: &Arrival) -> String {
        let (state, channel) = (&self.state, self.channel(&self.gateway.served()));
        let lines = [
            ("You", Some(arrival.inbound.sender.id.clone())),
            ("Role", Some(if self.is_owner() { "owner" } else { "guest" }.to_owned())),
            ("Chat", Some(state.chat.to_string())),
            ("Channel", channel.name),
            ("Session", state.session.clone()),
        ];
        let lines =
            lines.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}", literal(&value?))));
        lines.collect::<Vec<_>>().join("\n")
    }

    /// In `.env`, as in Hermes, since a variable would override the config.
    fn set_home(&self) -> String {
        let chat = &self.state.chat;
        let name = |end: &str| format!("{}_HOME_CHANNEL{end}", chat.platform.to_uppercase());
        let variables = [
            (name(""), Some(chat.chat.as_str())),
            (name("_THREAD_ID"), chat.thread.as_deref()),
            (name("_NAME"), None),
        ];
        match (self.gateway.ground.set_variables)(&variables) {
            Ok(()) => format!("This chat is now the home channel on {}.", chat.platform),
            Err(cause) => literal(&cause),
        }
    }

    pub(super) async fn turn_to(&mut self, session: &str) -> Done {
        self.release().await?;
        (self.state.session, self.state.active_ms, self.is_open) =
            (Some(session.to_owned()), self.gateway.now_ms(), false);
        Ok(())
    }

    async fn resume(&mut self, arrival: &Arrival, name: &str) -> Done {
        let found = match self.gateway.ground.journal.find(name) {
            _ if self.is_busy() => {
                return self.conclude(arrival, "A turn is running; wait for it, or /stop it first.").await;
            }
            Err(cause) => return self.conclude(arrival, &literal(&cause.0)).await,
            Ok(found) => found,
        };
        self.turn_to(&found.id).await?;
        let about = literal(&found.title.unwrap_or(found.preview));
        self.conclude(arrival, &format!("This chat now continues `{}`: {about}", found.id)).await
    }
}

//! IRC. Anyone can take a free nick, so a person is the account that the server says they are logged in to.

pub mod line;
mod login;
mod said;
mod session;
mod settings;

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;

use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits, UserIds,
};
use session::Session;
use settings::{Settings, is_channel};

pub const PLATFORM: Platform = Platform {
    id: "irc",
    customs: Customs { user_ids: UserIds::Nicks, has_hash_addresses: true, ..Customs::USUAL },
    guide: Guide {
        title: "IRC",
        steps: &[
            "Register a nick for the bot with the network's NickServ.",
            "Register your own too, and log in: the bot knows people by their accounts.",
        ],
        asks: &[
            ("IRC_SERVER", "The server, like irc.libera.chat"),
            ("IRC_NICKNAME", "The bot's nick"),
            ("IRC_NICKSERV_PASSWORD", "The password of its account (optional)"),
            ("IRC_CHANNEL", "The channels to join, like #home (optional)"),
        ],
        user_id: "account's name",
        sign_in: None,
    },
    extra: &[
        "server",
        "port",
        "use_tls",
        "nickname",
        "account",
        "channel",
        "channel_key",
        "server_password",
        "nickserv_password",
        "use_sasl",
        "trust_nicks",
        "max_message_length",
        "pace_ms",
    ],
    variables: &[
        "IRC_SERVER",
        "IRC_PORT",
        "IRC_USE_TLS",
        "IRC_NICKNAME",
        "IRC_ACCOUNT",
        "IRC_CHANNEL",
        "IRC_CHANNEL_KEY",
        "IRC_SERVER_PASSWORD",
        "IRC_NICKSERV_PASSWORD",
        "IRC_USE_SASL",
        "IRC_TRUST_NICKS",
        "IRC_MAX_MESSAGE_LENGTH",
    ],
    address: |target| Ok((settings::chat(target)?, None)),
    open,
};

/// How long a connection that was made only to send waits for the next part.
const LINGER: Duration = Duration::from_secs(10);
const NO_ACCOUNTS: &str = "the server does not say which account a message is from, so nobody can write to \
                           the bot; if only people you trust can connect to it, set IRC_TRUST_NICKS=true";

struct Irc {
    settings: Arc<Settings>,
    desk: Mutex<Weak<Desk>>,
}

/// The one connection that holds the nick. It lasts as long as someone listens or sends.
#[derive(Default)]
struct Desk {
    session: tokio::sync::Mutex<Option<Session>>,
    /// Asks the listener to let go of the session.
    wanted: Notify,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some(settings) = Settings::read(setup)? else { return Ok(None) };
    Ok(Some(Arc::new(Irc { settings: Arc::new(settings), desk: Mutex::default() })))
}

#[async_trait]
impl Adapter for Irc {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Plain,
            limit: Limit::Bytes(self.settings.text_bytes),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: self.settings.pace,
            max_file_bytes: 0,
            files_with_text: false,
        }
    }

    fn reaches(&self, chat: &str) -> Result<(), String> {
        match is_channel(chat) && !self.settings.channels.iter().any(|own| own == chat) {
            true => Err(format!("the bot is not in {chat}; add it to IRC_CHANNEL")),
            false => Ok(()),
        }
    }

    fn flaws(&self) -> Vec<String> {
        Vec::from_iter(
            self.settings
                .exposes_a_password()
                .then(|| "IRC's password crosses the internet unencrypted; set IRC_USE_TLS=true".to_owned()),
        )
    }

    async fn check(&self) -> Result<String, Fault> {
        let mut session = login::connect(&self.settings).await?;
        for channel in &self.settings.channels {
            session.join(channel).await?;
        }
        session.quit().await;
        match session.knows_people() {
            true => Ok(format!("{} on {}", session.nick, self.settings.host)),
            false => Err(Fault::new(FaultKind::Unusable, NO_ACCOUNTS)),
        }
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = self.receive(&self.desk(), intake).await;
        crate::platforms::api::harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let chat = settings::chat(&part.to.chat).and_then(|chat| self.reaches(&chat).map(|()| chat));
        let (chat, desk) = (chat.map_err(|flaw| Fault::new(FaultKind::Refused, flaw))?, self.desk());
        // In this order, so that the listener cannot take the session again first.
        let (mut held, ()) =
            futures_util::future::join(desk.session.lock(), async { desk.wanted.notify_one() }).await;
        let sent = self.connected(&mut held).await?.tell(&chat, part.ticket.as_str(), part.plain).await;
        let (kept, pause) = (desk.clone(), self.settings.pace + LINGER);
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            drop(kept);
        });
        sent.map(|()| part.key.to_owned())
    }

    async fn download(&self, _attachment: &Attachment, _limit: usize) -> Result<Vec<u8>, Fault> {
        Err(Fault::new(FaultKind::Refused, "IRC carries no files"))
    }
}

impl Irc {
    fn desk(&self) -> Arc<Desk> {
        let mut known = self.desk.lock().unwrap_or_else(PoisonError::into_inner);
        let desk = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&desk);
        desk
    }

    async fn connected<'a>(&self, held: &'a mut Option<Session>) -> Result<&'a mut Session, Fault> {
        if held.as_ref().is_none_or(Session::is_broken) {
            let heard = held.take().map(|old| old.heard).unwrap_or_default();
            let mut session = login::connect(&self.settings).await?;
            session.heard.splice(..0, heard);
            for refusal in session.join_all().await? {
                tracing::warn!("irc: {refusal}");
            }
            *held = Some(session);
        }
        held.as_mut().ok_or_else(lost)
    }

    async fn receive(&self, desk: &Desk, intake: &dyn Intake) -> Result<std::convert::Infallible, Fault> {
        if !self.connected(&mut *desk.session.lock().await).await?.knows_people() {
            tracing::warn!("irc: {NO_ACCOUNTS}");
        }
        intake.connected();
        loop {
            let mut held = desk.session.lock().await;
            let session = held.as_mut().ok_or_else(lost)?;
            let idled =
                if session.heard.is_empty() { session.idle(desk.wanted.notified()).await } else { Ok(()) };
            if !session.heard.is_empty() {
                intake.keep(session.heard.clone()).await;
                session.heard.clear();
            }
            idled?;
        }
    }
}

fn lost() -> Fault {
    Fault::new(FaultKind::Passing, "the connection to the IRC server was lost")
}

//! What the gateway needs of a platform.
//!
//! An adapter is only transport. It never splits, converts markup, paces, retries or decides who may speak.

mod platform;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use talaria_protocol::{Address, Trust};

pub use platform::{ChatAndThread, Customs, GroupList, Guide, Opened, Platform, Setup, SignIn, UserIds};

#[async_trait]
pub trait Adapter: Send + Sync {
    fn traits(&self) -> Traits;

    /// Whether only [`Part::reply_to`] keeps a message in its conversation, as in mail.
    fn threads_by_reply(&self) -> bool {
        false
    }

    /// When the message that brought this ticket was written, where messages arrive in no fixed order.
    fn ticket_time(&self, _ticket: &Value) -> Option<i64> {
        None
    }

    /// Says why not, if the adapter's own settings rule this chat out. It touches no network.
    fn reaches(&self, _chat: &str) -> Result<(), String> {
        Ok(())
    }

    /// The parts of its settings that cannot be used, while the rest can. It touches no network.
    fn flaws(&self) -> Vec<String> {
        Vec::new()
    }

    /// Has the platform judge the credentials, and says whose they are. It sends no message.
    async fn check(&self) -> Result<String, Fault>;

    /// Receives until the connection fails, and says why. It is called again after a pause.
    async fn listen(&self, intake: &dyn Intake) -> Fault;

    /// Returns the platform's id of the message. It works whether or not [`Adapter::listen`] runs.
    async fn send(&self, part: &Part<'_>) -> Result<String, Fault>;

    /// Replaces a message's text and buttons. Used only if [`Traits::edits`]; the same text again is no fault.
    async fn edit(&self, _message: &str, _part: &Part<'_>) -> Result<(), Fault> {
        Err(Fault::new(FaultKind::Refused, "this platform cannot edit messages"))
    }

    /// Shows for a few seconds that a reply is being written.
    async fn typing(&self, _chat: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn has_reactions(&self) -> bool {
        false
    }

    /// Marks a person's message with how its turn stands, in place of [`Reaction::Working`].
    async fn react(&self, _chat: &Address, _message: &str, _reaction: Reaction) -> Result<(), Fault> {
        Ok(())
    }

    /// Is asked about an attachment that came without a name, just before it is downloaded.
    async fn name_of(&self, _attachment: &Attachment) -> Option<String> {
        None
    }

    /// Refuses one of more than `limit` bytes.
    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reaction {
    Working,
    Answered,
    Failed,
}

/// Where an adapter hands in what arrives.
#[async_trait]
pub trait Intake: Send + Sync {
    /// What was last stored by [`Intake::accept`], such as an offset or a sync token.
    fn cursor(&self) -> Result<Option<Value>, Fault>;

    /// Puts these, and the cursor if there is one, on the disk together. Acknowledge nothing before it
    /// returns. Says how many were not repeats.
    async fn accept(&self, arrivals: Vec<Inbound>, cursor: Option<Value>) -> Result<usize, Fault>;

    /// Stores what the platform never offers again, however long the disk takes to let it.
    async fn keep(&self, arrivals: Vec<Inbound>) {
        while let Err(fault) = self.accept(arrivals.clone(), None).await {
            tracing::error!("{fault}; trying again");
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    /// Says that the platform has taken the credentials and is listening.
    fn connected(&self);

    /// `None` for a stranger, who may not cause such things as the joining of a room.
    fn standing(&self, sender: &Sender) -> Option<Trust>;

    /// Tells the owner that the platform took a message for `chat`, and then could not deliver it.
    fn undelivered(&self, _chat: &str, _cause: &str) -> Result<(), Fault> {
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Traits {
    pub markup: Markup,
    /// The most that one message's [`Part::text`] may hold.
    pub limit: Limit,
    pub edits: bool,
    pub buttons: bool,
    /// For how long sending a part again with the same key makes no second message.
    pub idempotent_for: Option<Duration>,
    /// The least time between two messages or edits in one chat.
    pub pace: Duration,
    /// 0 if it takes no files.
    pub max_file_bytes: u64,
    /// Whether a letter's files go with its text in one message, as in mail, or each in a part of its own.
    pub files_with_text: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Markup {
    Plain,
    /// Without tables.
    Markdown,
    TelegramHtml,
    Mrkdwn,
    Html,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Utf16(usize),
    Characters(usize),
    Bytes(usize),
}

/// One message as the platform gets it.
#[derive(Debug, Clone, Copy)]
pub struct Part<'a> {
    /// The same on every attempt: at most 25 ASCII letters and digits.
    pub key: &'a str,
    pub to: &'a Address,
    /// In the adapter's markup, or `None` once that has been refused.
    pub text: Option<&'a str>,
    /// The same without markup, and not escaped. Empty if the part is only a file.
    pub plain: &'a str,
    /// The platform's id of the message that it answers.
    pub reply_to: Option<&'a str>,
    /// The chat's newest [`Inbound::ticket`], or null.
    pub ticket: &'a Value,
    /// Whether the reply is still being written, so that an edit will follow.
    pub unfinished: bool,
    pub buttons: &'a [Button],
    /// At most one, unless [`Traits::files_with_text`].
    pub files: &'a [&'a Path],
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// Comes back in [`Body::Press`]. At most 64 bytes.
    pub data: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inbound {
    /// The same whenever the platform delivers it again, and for no other message of that platform.
    pub key: String,
    /// Where the reply goes.
    pub chat: Address,
    pub chat_name: Option<String>,
    /// The channel that the chat belongs to, where a thread has an id of its own as in Discord.
    pub parent: Option<String>,
    /// Whether nobody but the sender and the bot is in the chat.
    pub direct: bool,
    pub sender: Sender,
    pub body: Body,
    /// What the platform wants back with an answer, such as a reply token. Each chat's newest is stored.
    #[serde(skip)]
    pub ticket: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub id: String,
    pub name: String,
    /// Whether the platform vouches for the id. Mail that fails its checks does not.
    pub verified: bool,
    /// The platform's roles, where allowlists can name them.
    pub roles: Vec<String>,
}

/// The bot's own messages, and other bots', are never handed in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    Message {
        /// The platform's id, for [`Part::reply_to`].
        id: String,
        /// Without the mention of the bot. A slash command starts with its slash.
        text: String,
        /// Whether it mentions the bot or replies to it.
        mentioned: bool,
        /// The text that it replies to or forwards, which is not the sender's own.
        quoted: Option<String>,
        attachments: Vec<Attachment>,
    },
    /// A button of the message `message` was pressed.
    Press { message: String, data: String },
    /// A signed call of a webhook. Its text is from outside, whoever signed it.
    Hook {
        route: String,
        payload: String,
        /// The route's prompt, filled in. `None` if the route only starts jobs.
        prompt: Option<String>,
        skills: Vec<String>,
        /// The target of the answer, as `Post::resolve` reads it.
        deliver: String,
        /// Whether the prompt itself is the message, with no model.
        deliver_only: bool,
        /// A script that has yet to see the payload.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        filter: Option<Filter>,
    },
}

/// A route's script, and what it takes to write the prompt again from what that prints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub script: String,
    pub template: String,
    /// Templates for the chat and the thread, which `deliver` still lacks.
    pub place: Vec<String>,
    pub event: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub media_type: Option<String>,
    /// What the adapter needs to download it, also after a restart. It holds no secret.
    pub source: String,
    /// Whether the sender recorded it as this message, so that what is said in it is their own words.
    #[serde(default)]
    pub voice: bool,
}

impl Attachment {
    /// The same, from a message that is forwarded or replied to.
    pub fn second_hand(self) -> Self {
        Self { voice: false, ..self }
    }
}

/// Its message names the cause and the cure, and holds no secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// It certainly had no effect, and may work later.
    Passing,
    /// It may or may not have had its effect.
    InDoubt,
    /// It had no effect; try again after this long.
    Limited(Duration),
    /// The markup was refused.
    Markup,
    /// This message can never be sent, as to a chat that is gone.
    Refused,
    /// Nothing works until the owner acts, as with a bad token.
    Unusable,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

//! Messages to chats, as those who write them know the gateway, and jobs as the gateway knows them.

use std::fmt;
use std::path::PathBuf;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

/// Written as `platform:chat` or `platform:chat:thread`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub platform: String,
    pub chat: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.platform, self.chat)?;
        self.thread.iter().try_for_each(|thread| write!(out, ":{thread}"))
    }
}

/// The durable outbox. Any process may post; the daemon delivers. Errors are the cause and the cure.
#[async_trait]
pub trait Post: Send + Sync {
    /// The chats that a target such as `origin`, `telegram`, `slack:#ops,email` or `all` means, each once.
    /// `local` means none. A platform that is not configured, or an unknown name, is an error.
    fn resolve(&self, target: &str, origin: Option<&Address>) -> Result<Vec<Destination>, String>;

    /// Returns once the letter is on the disk. A key that was posted before changes nothing.
    async fn post(&self, letter: Letter) -> Result<(), String>;

    /// `None` if no letter has that key, or no longer.
    fn delivery(&self, key: &str) -> Result<Option<Delivery>, String>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Destination {
    pub address: Address,
    /// Whether it is a home channel, and so the owner's own.
    pub is_home: bool,
    /// The archive folder of its channel, resolved.
    pub archive: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub key: String,
    pub to: Address,
    /// Markdown.
    pub text: String,
    /// They are copied when the letter is posted. The poster has checked that it may read them.
    pub files: Vec<PathBuf>,
    /// Who wrote it, such as `job morning-brief`.
    pub from: String,
    /// Whether it passes quiet hours.
    pub urgent: bool,
    /// When it is dropped if it has not gone out.
    pub expires_at_ms: Option<i64>,
    /// Whether the chat's session is told of it once it is delivered, so that the owner can reply.
    pub tell_session: bool,
    /// Where outside text in it came from. It marks that session.
    pub outside: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Delivery {
    /// `reason` is quiet hours or the last failure, or empty.
    Waiting {
        reason: String,
    },
    Sent {
        at_ms: i64,
    },
    Dropped {
        reason: String,
    },
}

/// A text without its marks `MEDIA:<path>`, and those paths. A mark runs to the end of its line. After other
/// words it counts only with a whole path, and in a block of code never.
pub fn split_media(text: &str) -> (String, Vec<String>) {
    let (mut kept, mut paths, mut in_code) = (Vec::new(), Vec::new(), false);
    for line in text.lines() {
        in_code ^= line.trim_start().starts_with("```");
        let (before, path) = line.split_once("MEDIA:").filter(|_| !in_code).unwrap_or_default();
        let (before, path) =
            (before.trim_end_matches([' ', '\t', '`', '*']), path.trim().trim_matches(['"', '\'', '`', '*']));
        if path.is_empty() || !(before.is_empty() || path.starts_with(['/', '~'])) {
            kept.push(line);
            continue;
        }
        kept.extend(Some(before).filter(|words| !words.is_empty()));
        paths.extend((!paths.iter().any(|earlier| earlier == path)).then(|| path.to_owned()));
    }
    (kept.join("\n").trim_matches('\n').to_owned(), paths)
}

/// Starts jobs from outside the schedule.
#[async_trait]
pub trait Triggers: Send + Sync {
    /// Has every job that waits for the webhook `route` run once for this `key`, with `payload` as outside
    /// text. Returns how many there are, once their runs are on the disk.
    async fn webhook(&self, route: &str, key: &str, payload: &str) -> Result<usize, String>;

    /// Runs one of the owner's scripts on a call's payload. Gives what it printed, or `None` if it declined
    /// with a status other than 0 and nothing on standard error.
    async fn filter(&self, script: &str, payload: &str) -> Result<Option<String>, String>;
}

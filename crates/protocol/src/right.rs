//! The one vocabulary of rules, grants, requests for more, and what an approval is remembered as.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The ladder, from the strictest up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    #[serde(alias = "read_only", alias = "readonly")]
    ReadOnly,
    Draft,
    #[default]
    Write,
}

impl Permissions {
    pub fn name(self) -> &'static str {
        match self {
            Permissions::ReadOnly => "read-only",
            Permissions::Draft => "draft",
            Permissions::Write => "write",
        }
    }
}

/// Written as `kind:target`. Text with no kind is a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Right {
    Tool(String),
    /// A pattern for one simple command.
    Command(String),
    /// A tool's name, a space, exactly this action, ` @ ` and where it is done.
    Call(String),
    /// Every destructive call with this reason.
    Harm(String),
    Read(PathBuf),
    Write(PathBuf),
    /// A name or `*.name`, with or without a port.
    Host(String),
    Secret(String),
    /// Messages to a chat with its threads, or to a whole platform.
    Send(String),
    /// The machine's own network and sockets.
    Network,
    /// Running where the bounds cannot all be enforced.
    Unconfined,
}

impl FromStr for Right {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, exact) = match text.trim_start().split_once([':', '：']) {
            Some((kind, target)) if kind.chars().all(|c| c.is_ascii_alphabetic()) => {
                (kind.to_lowercase(), target)
            }
            _ => (String::new(), text),
        };
        let target = exact.trim();
        let refuse = |why: &str| Err(format!("`{}` {why}", crate::text::preview(text, 80)));
        Ok(match kind.as_str() {
            _ if target.is_empty() => return refuse("names nothing"),
            "" if target.eq_ignore_ascii_case("network") => Right::Network,
            "" if target.eq_ignore_ascii_case("unconfined") => Right::Unconfined,
            "" | "command" => Right::Command(target.to_owned()),
            "tool" => Right::Tool(target.to_lowercase()),
            "call" => Right::Call(exact.trim_start().to_owned()),
            "harm" => Right::Harm(target.to_lowercase()),
            "read" | "write" if target.contains(['*', '?']) => {
                return refuse("has a wildcard; name a file or a folder, which covers all below it");
            }
            "read" => Right::Read(path(target)),
            "write" => Right::Write(path(target)),
            "host"
                if target.contains(['/', ' ', '@'])
                    || (target != "*" && target.trim_start_matches("*.").contains('*')) =>
            {
                return refuse(
                    "is not a host; write host:example.com, host:*.example.com or host:localhost:8080",
                );
            }
            "host" => Right::Host(target.to_lowercase()),
            "secret" => Right::Secret(target.to_owned()),
            "send" => Right::Send(target.to_owned()),
            _ => {
                return refuse(
                    "has an unknown kind; use command:, tool:, read:, write:, host:, send: or secret:",
                );
            }
        })
    }
}

fn path(written: &str) -> PathBuf {
    let below = written.strip_prefix("$HOME").filter(|rest| rest.is_empty() || rest.starts_with('/'));
    below.map_or(written.into(), |rest| format!("~{rest}").into())
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Right::Tool(name) => write!(out, "tool:{name}"),
            Right::Command(pattern) => write!(out, "command:{pattern}"),
            Right::Call(call) => write!(out, "call:{call}"),
            Right::Harm(reason) => write!(out, "harm:{reason}"),
            Right::Read(path) => write!(out, "read:{}", path.display()),
            Right::Write(path) => write!(out, "write:{}", path.display()),
            Right::Host(host) => write!(out, "host:{host}"),
            Right::Secret(name) => write!(out, "secret:{name}"),
            Right::Send(chat) => write!(out, "send:{chat}"),
            Right::Network => out.write_str("network"),
            Right::Unconfined => out.write_str("unconfined"),
        }
    }
}

impl From<Right> for String {
    fn from(right: Right) -> Self {
        right.to_string()
    }
}

impl TryFrom<String> for Right {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

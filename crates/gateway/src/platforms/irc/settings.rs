//! IRC's settings, and its names.

use std::time::Duration;

use talaria_net::{Url, is_local};

use crate::adapter::Setup;
use crate::platforms::setting;

const MAX_NICK_BYTES: usize = 32;
const MAX_CHANNEL_BYTES: usize = 64;
/// Of a line's 512 bytes, those that are left once the server has put in the longest user and host:
/// `:NICK__!USER@HOST PRIVMSG TARGET :`, a guard of three bytes, and the line's end.
const SPARE_BYTES: usize = 512 - (1 + 2 + 1 + 11 + 1 + 64) - " PRIVMSG  :".len() - 3 - 2;

pub struct Settings {
    pub host: String,
    pub port: u16,
    pub tls: bool,
    is_local: bool,
    pub nick: String,
    pub account: String,
    /// In lower case.
    pub channels: Vec<String>,
    pub channel_key: Option<String>,
    pub server_password: Option<String>,
    pub password: Option<String>,
    pub use_sasl: bool,
    pub trust_nicks: bool,
    /// The most text that one line holds.
    pub text_bytes: usize,
    pub pace: Duration,
}

impl Settings {
    pub fn read(setup: &Setup<'_>) -> Result<Option<Self>, String> {
        let variable = |key: &str| format!("IRC_{}", key.to_uppercase());
        let word = |key| setting::word(setup, &variable(key), key);
        let switch = |key, usual| setting::switch(setup, Some(&variable(key)), key, usual);
        let secret = |key| match setting::exact(setup, &variable(key), key) {
            Some(text) if text.contains(char::is_control) || text.len() > 300 => {
                Err(format!("{} is too long or holds a line break; copy it again", variable(key)))
            }
            secret => Ok(secret),
        };
        let Some(server) = word("server") else { return Ok(None) };
        let url = Url::parse(&format!("irc://{}", server.rsplit("://").next().unwrap_or_default()));
        let url = url.ok().filter(|url| url.host_str().is_some_and(|host| !host.is_empty()));
        let url = url.ok_or("IRC_SERVER is no host's name; write it like irc.libera.chat")?;
        let tls = switch("use_tls", true)?;
        let port = setting::number(setup, "IRC_PORT", "port", 1..=u16::MAX)?.or(url.port());
        let nick = word("nickname").unwrap_or_else(|| "talaria".to_owned());
        let account = word("account").unwrap_or_else(|| nick.clone());
        if !is_nick(&nick) || !is_nick(&account) {
            return Err(
                "IRC_NICKNAME and IRC_ACCOUNT are each one word of letters, digits, `-` and `_`".into()
            );
        }
        let channel = |name: &String| {
            chat(&if is_channel(name) { name.clone() } else { format!("#{name}") })
                .map_err(|flaw| format!("IRC_CHANNEL cannot be used: {flaw}"))
        };
        let written = setting::list(setup, "IRC_CHANNEL", "channel");
        if written.iter().any(|name| is_channel(name)) && !written.iter().all(|name| is_channel(name)) {
            return Err("begin each channel in IRC_CHANNEL with #, and put a key in IRC_CHANNEL_KEY".into());
        }
        let channels: Vec<_> = written.iter().map(channel).collect::<Result<_, _>>()?;
        let longest_target = channels.iter().map(String::len).fold(MAX_NICK_BYTES, usize::max);
        let room = SPARE_BYTES - nick.len() - longest_target;
        let wanted = setting::number(setup, "IRC_MAX_MESSAGE_LENGTH", "max_message_length", 100..=512)?;
        Ok(Some(Self {
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: port.unwrap_or(if tls { 6697 } else { 6667 }),
            is_local: is_local(&url),
            channel_key: secret("channel_key")?,
            server_password: secret("server_password")?,
            password: secret("nickserv_password")?,
            use_sasl: switch("use_sasl", true)?,
            trust_nicks: switch("trust_nicks", false)?,
            text_bytes: room.min(wanted.unwrap_or(room)),
            pace: setting::pace(setup, "irc")?,
            tls,
            nick,
            account,
            channels,
        }))
    }

    pub fn exposes_a_password(&self) -> bool {
        !self.tls && !self.is_local && (self.password.is_some() || self.server_password.is_some())
    }

    /// What a server says may quote what it was sent.
    pub fn hide(&self, text: &str) -> String {
        let secrets = [&self.password, &self.server_password, &self.channel_key].into_iter().flatten();
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }
}

pub fn is_channel(name: &str) -> bool {
    name.starts_with(['#', '&'])
}

pub fn is_nick(name: &str) -> bool {
    let fits = |c: char| c.is_alphanumeric() || "-_[]{}\\|^`".contains(c);
    (1..=MAX_NICK_BYTES).contains(&name.len()) && name.chars().all(fits)
}

/// A channel or a person, in lower case.
pub fn chat(written: &str) -> Result<String, String> {
    let name = written.trim().to_ascii_lowercase();
    let is_word = !name.contains(|c: char| c.is_whitespace() || c.is_control() || ",:".contains(c));
    match is_channel(&name) {
        true if is_word && name.len() <= MAX_CHANNEL_BYTES => Ok(name),
        false if name.ends_with("serv") => Err("the network's services would take it as a command".into()),
        false if is_nick(&name) => Ok(name),
        _ => Err("write a channel like #home, or the name of an account".into()),
    }
}

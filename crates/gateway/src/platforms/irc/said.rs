//! What people say, as the gateway takes it, and the bot's text as lines that are only text.

use std::sync::LazyLock;

use regex::Regex;
use talaria_protocol::Address;

use super::PLATFORM;
use super::line::Line;
use super::session::Session;
use super::settings::is_channel;
use crate::adapter::{Body, Inbound, Sender};
use crate::platforms::menu::as_command;

static STYLES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x03([0-9]{1,2}(,[0-9]{1,2})?)?|[\x00-\x08\x0a-\x1f]").expect("the pattern is valid")
});

pub fn read(line: &Line, session: &Session) -> Option<Inbound> {
    let (nick, target) = (&line.source, line.parameter(0).to_ascii_lowercase());
    let direct = target.eq_ignore_ascii_case(&session.nick);
    let is_bot = nick.eq_ignore_ascii_case(&session.nick) || line.tag("bot").is_some();
    if is_bot || !(direct || session.settings.channels.contains(&target)) {
        return None;
    }
    // Of CTCP's requests, only `/me` is something said.
    let words = match line.parameter(1).strip_prefix('\u{1}') {
        Some(request) => format!("* {nick} {}", request.strip_prefix("ACTION ")?),
        None => line.parameter(1).to_owned(),
    };
    let (text, mentioned) = without_mention(STYLES.replace_all(&words, "").trim(), &session.nick);
    let account = line.tag("account").filter(|account| session.tags_accounts && !account.is_empty());
    let known_as = if session.settings.trust_nicks { Some(nick.clone()) } else { account };
    let id = known_as.as_ref().unwrap_or(nick).to_ascii_lowercase();
    let key =
        line.tag("msgid").filter(|id| !id.is_empty()).unwrap_or_else(|| format!("{:x}", fastrand::u128(..)));
    (!text.is_empty()).then(|| Inbound {
        chat: Address {
            platform: PLATFORM.id.to_owned(),
            chat: if direct { id.clone() } else { target.clone() },
            thread: None,
        },
        chat_name: None,
        parent: None,
        direct,
        sender: Sender { id, name: nick.clone(), verified: known_as.is_some(), roles: Vec::new() },
        body: Body::Message {
            id: key.clone(),
            text: if direct || mentioned { as_command(&text) } else { text },
            mentioned,
            quoted: None,
            attachments: Vec::new(),
        },
        ticket: direct.then(|| nick.as_str().into()),
        key,
    })
}

fn without_mention(text: &str, nick: &str) -> (String, bool) {
    let is_in_nick = |c: char| c.is_ascii_alphanumeric() || "-_[]{}\\|^`".contains(c);
    let opening = text.trim_start_matches('@').split_at_checked(nick.len());
    match opening.filter(|(start, rest)| start.eq_ignore_ascii_case(nick) && !rest.starts_with(is_in_nick)) {
        Some((_, rest)) => (rest.trim_start_matches([':', ',', '：', '，']).trim().to_owned(), true),
        None => (text.to_owned(), text.split(|c| !is_in_nick(c)).any(|word| word.eq_ignore_ascii_case(nick))),
    }
}

/// Without what could end the line, make a CTCP request, or command a channel's services in the bot's name.
pub fn lines(text: &str, target: &str) -> Vec<String> {
    let clean = |line: &str| {
        let line = line.replace('\t', " ").replace(char::is_control, "");
        let is_command = is_channel(target) && line.trim_start().starts_with(['!', '.']);
        format!("{}{}", if is_command { "\u{200b}" } else { "" }, line.trim_end())
    };
    text.split(['\r', '\n']).map(clean).filter(|line| !line.is_empty()).collect()
}

//! The adapters.

mod aliases;
mod api;
mod bluebubbles;
mod callback;
mod dingtalk;
mod discord;
mod email;
mod feishu;
mod google_chat;
pub mod homeassistant;
mod irc;
mod line;
mod matrix;
mod mattermost;
mod menu;
mod mrkdwn;
mod ntfy;
mod opcodes;
mod progress;
pub(crate) mod proof;
mod pulse;
mod qqbot;
mod recent;
mod renewing;
mod rs256;
mod setting;
mod shelf;
mod signal;
mod slack;
mod sms;
mod teams;
mod telegram;
pub(crate) mod voice_note;
pub mod webhook;
mod wecom;
mod weixin;
mod whatsapp_cloud;

use crate::adapter::{Customs, Platform};

pub const PLATFORMS: &[Platform] = &[
    telegram::PLATFORM,
    discord::PLATFORM,
    slack::PLATFORM,
    matrix::PLATFORM,
    email::PLATFORM,
    webhook::PLATFORM,
    wecom::BOT,
    wecom::APP,
    weixin::PLATFORM,
    feishu::PLATFORM,
    dingtalk::PLATFORM,
    qqbot::PLATFORM,
    whatsapp_cloud::PLATFORM,
    line::PLATFORM,
    sms::PLATFORM,
    teams::PLATFORM,
    google_chat::PLATFORM,
    signal::PLATFORM,
    mattermost::PLATFORM,
    bluebubbles::PLATFORM,
    irc::PLATFORM,
    ntfy::PLATFORM,
    homeassistant::PLATFORM,
];

pub(crate) fn find(id: &str) -> Option<&'static Platform> {
    PLATFORMS.iter().find(|platform| platform.id == id)
}

/// The usual ones for an id that no row has.
pub(crate) fn customs(id: &str) -> &'static Customs {
    find(id).map_or(&Customs::USUAL, |platform| &platform.customs)
}

/// For the tests that fuzz them.
#[doc(hidden)]
pub mod parsers {
    pub use super::email::{quotes as mail_quotes, trust as mail_trust};
    pub use super::irc::line::Line as IrcLine;
    pub use super::mrkdwn::rewrite as rewrite_mrkdwn;
    pub use super::webhook::template as webhook;
}

//! The adapters.

mod aliases;
pub mod api;
mod bluebubbles;
pub mod callback;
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
mod progress;
pub mod proof;
pub mod pulse;
mod qqbot;
mod recent;
pub mod renewing;
mod rs256;
pub mod setting;
mod shelf;
mod signal;
mod slack;
mod sms;
mod teams;
mod telegram;
mod voice_note;
pub mod webhook;
mod wecom;
mod weixin;
mod whatsapp_cloud;

use crate::adapter::Platform;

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

//! The adapters.

pub mod api;
mod bluebubbles;
pub mod callback;
mod discord;
mod email;
mod matrix;
mod mattermost;
mod menu;
mod progress;
pub mod proof;
pub mod pulse;
pub mod renewing;
pub mod setting;
mod signal;
mod slack;
mod telegram;
mod voice_note;
pub mod webhook;

use crate::adapter::Platform;

pub const PLATFORMS: &[Platform] = &[
    telegram::PLATFORM,
    discord::PLATFORM,
    slack::PLATFORM,
    matrix::PLATFORM,
    email::PLATFORM,
    webhook::PLATFORM,
    signal::PLATFORM,
    mattermost::PLATFORM,
    bluebubbles::PLATFORM,
];

//! The adapters.

pub mod api;
mod discord;
mod email;
mod matrix;
mod menu;
mod progress;
mod setting;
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
];

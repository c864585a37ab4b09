//! Finds the messages that came while no session was open. Discord's ids rise with the time.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::rest::Rest;
use crate::adapter::Fault;
use crate::platforms::api::{members, text};

const FIRST_MOMENT: Duration = Duration::from_millis(1_420_070_400_000);
/// An id is a count of milliseconds, then this many bits more.
const TIME_SHIFT: u32 = 22;
/// Events of different channels can overtake each other by less than this.
const OVERLAP_MS: u64 = 60_000;
const PAGE: usize = 100;
const MAX_PAGES: usize = 10;

/// The lowest id of that long ago.
pub fn id_of_ago(ago: Duration) -> u64 {
    (UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(FIRST_MOMENT + ago).as_millis() as u64)
        << TIME_SHIFT
}

/// An id up to which all has arrived, given that this one has.
pub fn just_before(id: &Value) -> u64 {
    number(id).saturating_sub(OVERLAP_MS << TIME_SHIFT)
}

/// The servers' channels and open threads that have a message after `since`.
pub async fn active_channels(rest: &Rest, since: u64) -> Result<Vec<String>, Fault> {
    let mut active = Vec::new();
    for server in members(&rest.look_up(&["users", "@me", "guilds"], &[]).await?.unwrap_or_default()) {
        let id = text(&server["id"]);
        let channels = rest.look_up(&["guilds", id, "channels"], &[]).await?.unwrap_or_default();
        let threads = rest.look_up(&["guilds", id, "threads", "active"], &[]).await?.unwrap_or_default();
        // Forums (15) and galleries (16) hold only threads.
        let has_news = |channel: &&Value| {
            number(&channel["last_message_id"]) > since && !matches!(channel["type"].as_u64(), Some(15 | 16))
        };
        let all = members(&channels).iter().chain(members(&threads["threads"]));
        active.extend(all.filter(has_news).map(|channel| text(&channel["id"]).to_owned()));
    }
    Ok(active)
}

/// Oldest first.
pub async fn messages(rest: &Rest, channel: &str, since: u64) -> Result<Vec<Value>, Fault> {
    let mut messages: Vec<Value> = Vec::new();
    for _ in 0..MAX_PAGES {
        let after = messages.last().map_or(since, |last| number(&last["id"])).to_string();
        let query = [("after", after.as_str()), ("limit", &PAGE.to_string())];
        let page = rest.look_up(&["channels", channel, "messages"], &query).await?.unwrap_or_default();
        messages.extend_from_slice(members(&page));
        messages.sort_by_key(|message| number(&message["id"]));
        if members(&page).len() < PAGE {
            return Ok(messages);
        }
    }
    tracing::warn!("only the first {} missed messages of Discord channel {channel} are read", messages.len());
    Ok(messages)
}

pub fn number(id: &Value) -> u64 {
    text(id).parse().unwrap_or(0)
}

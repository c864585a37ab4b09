//! Finds the messages that came while no socket was open.

use serde_json::{Value, json};

use super::web::Web;
use crate::adapter::Fault;
use crate::platforms::api::{members, patiently, scalar, text};

/// Times here are in microseconds since 1970.
pub const SECOND: u64 = 1_000_000;
/// A history shows a thread only at its first message, which is looked for this much further back.
const THREAD_AGE: u64 = 7 * 24 * 3600 * SECOND;
const PAGE: usize = 200;
const MAX_PAGES: usize = 5;

/// The chats that the bot is in, the direct ones first.
pub async fn channels(web: &Web) -> Result<Vec<String>, Fault> {
    let mut ids = Vec::new();
    // Each kind needs a scope of its own, and one that is missing must not hide the others.
    for kind in ["im", "mpim", "private_channel", "public_channel"] {
        let params = json!({ "types": kind, "exclude_archived": true });
        let channels = pages(web, "users.conversations", params, "channels").await?;
        ids.extend(channels.iter().filter_map(|channel| scalar(&channel["id"])));
    }
    Ok(ids)
}

/// Those after `since`, in threads too, oldest first.
pub async fn messages(web: &Web, channel: &str, since: u64) -> Result<Vec<Value>, Fault> {
    // Given `latest` too, Slack starts from the newest.
    let (oldest, latest) = (ts(since.saturating_sub(THREAD_AGE)), "9999999999");
    let params = json!({ "channel": channel, "oldest": oldest, "latest": latest });
    let mut messages = pages(web, "conversations.history", params, "messages").await?;
    let mut replies = Vec::new();
    for first in messages.iter().filter(|message| time(&message["latest_reply"]) > since) {
        let params = json!({ "channel": channel, "ts": first["ts"], "oldest": ts(since) });
        replies.extend(pages(web, "conversations.replies", params, "messages").await?);
    }
    messages.extend(replies);
    messages.retain(|message| time(&message["ts"]) > since);
    messages.sort_by_key(|message| time(&message["ts"]));
    messages.dedup_by(|one, other| one["ts"] == other["ts"]);
    Ok(messages)
}

/// 0 if it is no `ts`.
pub fn time(ts: &Value) -> u64 {
    text(ts).replace('.', "").parse().unwrap_or(0)
}

fn ts(time: u64) -> String {
    format!("{}.{:06}", time / SECOND, time % SECOND)
}

async fn pages(web: &Web, method: &str, mut params: Value, list: &str) -> Result<Vec<Value>, Fault> {
    let mut found = Vec::new();
    params["limit"] = PAGE.into();
    for _ in 0..MAX_PAGES {
        let page = patiently(|| web.call(method, &params)).await?.unwrap_or_default();
        found.extend_from_slice(members(&page[list]));
        match text(&page["response_metadata"]["next_cursor"]) {
            "" => return Ok(found),
            next => params["cursor"] = next.into(),
        }
    }
    tracing::warn!("only {} entries of Slack's {method} are searched for missed messages", found.len());
    Ok(found)
}

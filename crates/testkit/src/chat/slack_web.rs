//! Slack's Web API.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::slack::Workspace;
use super::{Answer, File, Record, Request, Sent, Service, Slack};
use crate::formats::members;

/// Slack may give fewer than were asked for.
const LONGEST_PAGE: usize = 50;

pub fn answer(workspace: &mut Workspace, record: &mut Record, request: &Request) -> Answer {
    let (method, bearer) =
        (Workspace::name(request), request.header("authorization").strip_prefix("Bearer "));
    let last = request.path.rsplit('/').next().unwrap_or_default();
    let token = if method == "apps.connections.open" { Slack::APP_TOKEN } else { Slack::TOKEN };
    match method.as_str() {
        "upload" => {
            let slot = last.parse().ok().and_then(|at: usize| workspace.uploads.get_mut(at));
            return slot.map_or(Answer::bytes(404, ""), |(file, _)| {
                file.bytes.clone_from(&request.body);
                Answer::bytes(200, "OK")
            });
        }
        "download" if bearer == Some(token) => {
            return record.download(last).unwrap_or(Answer::bytes(404, ""));
        }
        "download" => return Answer::bytes(403, ""),
        _ if bearer != Some(token) => return Workspace::error(200, "invalid_auth"),
        _ => {}
    }
    let allowed = match method.as_str() {
        Slack::SEND => record.spend(&request.text("channel").unwrap_or_default(), 5.0, 1.0),
        _ => record.spend(&method, 50.0, 1.2),
    };
    if let Err(seconds) = allowed {
        return Workspace::limited(seconds.ceil() as u64);
    }
    match call(workspace, record, &method, request) {
        Ok(mut result) => {
            result["ok"] = true.into();
            Answer::json(200, &result)
        }
        Err(error) => {
            record.refusals.push(format!("{method}: {error}"));
            Workspace::error(200, error)
        }
    }
}

fn call(
    workspace: &mut Workspace,
    record: &mut Record,
    method: &str,
    request: &Request,
) -> Result<Value, &'static str> {
    let text = |name| request.text(name).unwrap_or_default();
    Ok(match method {
        "auth.test" => json!({ "user_id": Slack::BOT, "bot_id": "B1", "team_id": "T1", "user": "talaria" }),
        "apps.connections.open" => json!({ "url": record.socket_url("/link/?ticket=1") }),
        "users.info" => {
            json!({ "user": { "id": text("user"), "real_name": format!("User {}", text("user")) } })
        }
        "conversations.info" if text("channel").starts_with('D') => json!({ "channel": { "is_im": true } }),
        "conversations.info" => {
            json!({ "channel": { "name": format!("channel-{}", text("channel").to_lowercase()) } })
        }
        "conversations.open" => json!({ "channel": { "id": Workspace::direct_chat(&text("users")) } }),
        "users.conversations" => {
            let kind = |id: &str| if id.starts_with('D') { "im" } else { "public_channel" };
            let ids: BTreeSet<&String> = workspace.messages.iter().map(|(channel, _)| channel).collect();
            let asked = ids.into_iter().filter(|id| text("types").split(',').any(|asked| asked == kind(id)));
            page("channels", asked.map(|id| json!({ "id": id })).collect(), request)
        }
        "conversations.history" | "conversations.replies" => {
            let (channel, thread, oldest) = (text("channel"), request.text("ts"), text("oldest"));
            let fits = |message: &&Value| {
                let new = message["ts"].as_str() > Some(&oldest);
                match &thread {
                    Some(thread) => message["ts"] == *thread || (new && message["thread_ts"] == *thread),
                    None => new && (message["thread_ts"].is_null() || message["thread_ts"] == message["ts"]),
                }
            };
            let all =
                workspace.messages.iter().filter(|(own, _)| *own == channel).map(|(_, message)| message);
            let mut found: Vec<Value> = all.filter(fits).cloned().collect();
            if thread.is_none() {
                found.reverse();
            }
            page("messages", found, request)
        }
        Slack::SEND => {
            let sent = checked(request)?;
            json!({ "channel": sent.chat.clone(), "ts": keep(workspace, record, sent) })
        }
        Slack::EDIT => {
            let mut new = checked(request)?;
            let old = record.message(&new.chat, &text("ts")).ok_or("message_not_found")?;
            if new.raw.len() > 4000 {
                return Err("msg_too_long");
            } else if request.text("blocks").is_none() {
                new.buttons.clone_from(&old.buttons);
            }
            old.replace(new);
            json!({ "channel": old.chat, "ts": old.id })
        }
        "reactions.add" | "reactions.remove" => {
            let fields = ["channel", "timestamp", "name"].map(|name| request.text(name));
            fields.iter().all(Option::is_some).then(|| json!({})).ok_or("no_item_specified")?
        }
        Slack::TYPING => request.text("thread_ts").map(|_| json!({})).ok_or("invalid_thread_ts")?,
        "files.getUploadURLExternal" => {
            let length =
                request.json("length").as_u64().filter(|length| *length > 0).ok_or("missing_argument")?;
            let at = workspace.uploads.len();
            workspace.uploads.push((File { name: text("filename"), bytes: Vec::new() }, length));
            json!({ "upload_url": format!("{}/upload/{at}", record.origin), "file_id": format!("FU{at}") })
        }
        "files.completeUploadExternal" => {
            let files = request.json("files");
            let at = files[0]["id"].as_str().and_then(|id| id.strip_prefix("FU")?.parse::<usize>().ok());
            let slot = at.and_then(|at| workspace.uploads.get(at));
            let (file, _) =
                slot.filter(|(file, length)| file.bytes.len() as u64 == *length).ok_or("file_not_found")?;
            let (chat, thread, raw) =
                (conversation(text("channel_id"))?, request.text("thread_ts"), text("initial_comment"));
            let sent = Sent {
                chat,
                thread,
                text: unescaped(&raw),
                raw,
                file: Some(file.clone()),
                ..Sent::default()
            };
            keep(workspace, record, sent);
            json!({ "files": files })
        }
        _ => return Err("unknown_method"),
    })
}

fn page(name: &str, all: Vec<Value>, request: &Request) -> Value {
    let number = |name| request.json(name).as_u64().map(|number| number as usize);
    let start = number("cursor").unwrap_or(0).min(all.len());
    let end = all.len().min(start + number("limit").unwrap_or(100).min(LONGEST_PAGE));
    let next = if end < all.len() { end.to_string() } else { String::new() };
    json!({ name: all[start..end], "has_more": end < all.len(), "response_metadata": { "next_cursor": next } })
}

/// Returns its `ts`.
fn keep(workspace: &mut Workspace, record: &mut Record, sent: Sent) -> String {
    let message = json!({ "user": Slack::BOT, "bot_id": "B1", "text": sent.raw, "thread_ts": sent.thread });
    let id = workspace.publish(&sent.chat, message);
    record.sent.push(Sent { id: id.clone(), ..sent });
    id
}

fn conversation(id: String) -> Result<String, &'static str> {
    if id.starts_with(['C', 'D', 'G']) { Ok(id) } else { Err("channel_not_found") }
}

fn checked(request: &Request) -> Result<Sent, &'static str> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let fits = |text: &str, limit| (1..=limit).contains(&text.chars().count());
    // Slack cuts a longer text and says nothing.
    let raw: String = request.text("text").unwrap_or_default().chars().take(40_000).collect();
    let blocks = request.json("blocks");
    let blocks = members(&blocks);
    let elements: Vec<&Value> = blocks.iter().flat_map(|block| members(&block["elements"])).collect();
    let buttons: Vec<_> =
        elements.iter().map(|button| (text(&button["text"]["text"]), text(&button["value"]))).collect();
    let mut sections = blocks.iter().filter(|block| block["type"] == "section").map(|block| &block["text"]);
    let actions: BTreeSet<String> = elements.iter().map(|button| text(&button["action_id"])).collect();
    if raw.is_empty() && blocks.is_empty() {
        return Err("no_text");
    } else if blocks.len() > 50
        || blocks.iter().any(|block| members(&block["elements"]).len() > 25)
        || sections.clone().any(|section| !fits(&text(&section["text"]), 3000))
        || buttons.iter().any(|(label, value)| !fits(label, 75) || !fits(value, 2000))
        || actions.len() < elements.len()
    {
        return Err("invalid_blocks");
    }
    let finds_names = sections.any(|section| section["type"] == "mrkdwn" && section["verbatim"] != true);
    let pings = raw.contains("<!") || raw.contains("<@") || (finds_names && raw.contains('@'));
    let (chat, thread) =
        (conversation(request.text("channel").unwrap_or_default())?, request.text("thread_ts"));
    Ok(Sent { chat, thread, text: unescaped(&raw), raw, buttons, pings, ..Sent::default() })
}

fn unescaped(raw: &str) -> String {
    raw.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

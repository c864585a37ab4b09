//! Discord's REST API.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::discord::{Guild, SERVER, member, user};
use super::{Answer, Discord, Record, Request, Sent, Service};
use crate::formats::members;

/// A channel takes this many messages, and one more each second.
const BURST: f64 = 5.0;

enum Refusal {
    /// A status, Discord's code and its message.
    Coded(u16, u32, &'static str),
    /// A rule that the bot should have kept.
    Invalid(&'static str),
    TooFast(f64),
}

const UNKNOWN_CHANNEL: Refusal = Refusal::Coded(404, 10003, "Unknown Channel");
const UNKNOWN_MESSAGE: Refusal = Refusal::Coded(404, 10008, "Unknown Message");

pub fn answer(guild: &mut Guild, record: &mut Record, request: &Request) -> Answer {
    if let Some(at) = request.path.strip_prefix("/attachments/") {
        return record.download(at).unwrap_or_else(|| Guild::error(404, "Not Found"));
    }
    let path: Vec<&str> = request.path.trim_start_matches("/api/v10/").split('/').collect();
    if path[0] != "interactions" && request.header("authorization") != format!("Bot {}", Discord::TOKEN) {
        return Guild::error(401, "401: Unauthorized");
    }
    let body = if request.files.is_empty() { request.params.clone() } else { request.json("payload_json") };
    let answered = match (request.method.as_str(), &path[..]) {
        ("GET", path) => read(guild, record, path, request).map(|found| Answer::json(200, &found)),
        ("POST", ["channels", channel, "messages"]) => write(guild, record, channel, None, &body, request),
        ("PATCH", ["channels", channel, "messages", id]) => {
            write(guild, record, channel, Some(id), &body, request)
        }
        ("POST", ["channels", channel, "typing"])
        | ("PUT" | "DELETE", ["channels", channel, "messages", _, "reactions", _, "@me"]) => {
            guild.channel(channel).map(|_| Answer::bytes(204, "")).ok_or(UNKNOWN_CHANNEL)
        }
        ("POST", ["channels", channel, "messages", id, "threads"]) => start_thread(guild, channel, id, &body),
        ("POST", ["interactions", id, _, "callback"]) => {
            let waiting = guild.unanswered.iter().position(|waiting| waiting == id);
            let answered =
                waiting.map(|at| json!({ "interaction": { "id": guild.unanswered.remove(at), "type": 3 } }));
            answered.map(|body| Answer::json(200, &body)).ok_or(Refusal::Coded(
                404,
                10062,
                "Unknown interaction",
            ))
        }
        ("PUT", ["applications", Discord::BOT, "commands"]) => {
            guild.commands = serde_json::from_slice(&request.body).unwrap_or_default();
            Ok(Answer::json(200, &guild.commands))
        }
        _ => Err(Refusal::Invalid("no such route")),
    };
    answered.unwrap_or_else(|refusal| match refusal {
        Refusal::Coded(status, code, message) => {
            Answer::json(status, &json!({ "code": code, "message": message }))
        }
        Refusal::TooFast(seconds) => too_fast(seconds),
        Refusal::Invalid(rule) => {
            record.refusals.push(format!("{}: {rule}", Guild::name(request)));
            let errors = json!({ "_errors": [{ "code": "INVALID", "message": rule }] });
            Answer::json(400, &json!({ "code": 50035, "message": "Invalid Form Body", "errors": errors }))
        }
    })
}

pub fn too_fast(seconds: f64) -> Answer {
    let body = json!({ "message": "You are being rate limited.", "retry_after": seconds, "global": false });
    Answer::json(429, &body).with("retry-after", seconds.ceil()).with("via", "1.1 google")
}

fn read(guild: &Guild, record: &Record, path: &[&str], request: &Request) -> Result<Value, Refusal> {
    let of_type = |kind: u8| -> Value {
        let ids: BTreeSet<&str> =
            guild.messages.iter().filter_map(|message| message["channel_id"].as_str()).collect();
        ids.into_iter().filter_map(|id| guild.channel(id)).filter(|channel| channel["type"] == kind).collect()
    };
    Ok(match path {
        ["users", "@me"] => user(Discord::BOT, true),
        ["oauth2", "applications", "@me"] => json!({
            "id": Discord::BOT, "name": "Talaria", "description": "", "icon": null, "bot_public": false,
            "bot_require_code_grant": false, "owner": user("42", false), "verify_key": "",
        }),
        ["gateway", "bot"] => {
            let remaining = 1000_u64.saturating_sub(guild.logins);
            let limit = json!({ "total": 1000, "remaining": remaining, "reset_after": 3_600_000, "max_concurrency": 1 });
            json!({ "url": record.socket_url("/"), "shards": 1, "session_start_limit": limit })
        }
        ["users", "@me", "guilds"] => json!([{ "id": SERVER, "name": "Home" }]),
        ["guilds", SERVER, "channels"] => of_type(0),
        ["guilds", SERVER, "threads", "active"] => json!({ "threads": of_type(11), "members": [] }),
        ["guilds", SERVER, "members", _] => member(),
        ["channels", id] => guild.channel(id).ok_or(UNKNOWN_CHANNEL)?,
        ["channels", _, "messages", id] => guild.find(id).ok_or(UNKNOWN_MESSAGE)?.clone(),
        ["channels", channel, "messages"] => {
            let limit = request.json("limit").as_u64().unwrap_or(50);
            if limit > 100 {
                return Err(Refusal::Invalid("limit must be 100 or less"));
            }
            let after = request.json("after").as_u64();
            let fits = |message: &&Value| {
                message["channel_id"] == *channel
                    && message["id"].as_str().and_then(|id| id.parse().ok()) > after
            };
            // The oldest after that id, newest first.
            let page: Vec<&Value> = guild.messages.iter().filter(fits).take(limit as usize).collect();
            page.into_iter().rev().cloned().collect()
        }
        _ => return Err(Refusal::Invalid("no such route")),
    })
}

fn start_thread(guild: &mut Guild, channel: &str, id: &str, body: &Value) -> Result<Answer, Refusal> {
    guild.find(id).ok_or(UNKNOWN_MESSAGE)?;
    if guild.threads_forbidden {
        return Err(Refusal::Coded(403, 50013, "Missing Permissions"));
    } else if !(1..=100).contains(&body["name"].as_str().unwrap_or_default().chars().count()) {
        return Err(Refusal::Invalid("name must be between 1 and 100 in length"));
    } else if guild.threads.insert(id.into(), channel.into()).is_some() {
        return Err(Refusal::Coded(400, 160_004, "A thread has already been created for this message"));
    }
    Ok(Answer::json(201, &json!(guild.channel(id))))
}

/// Sends a message, or edits the one named.
fn write(
    guild: &mut Guild,
    record: &mut Record,
    channel: &str,
    edited: Option<&str>,
    body: &Value,
    request: &Request,
) -> Result<Answer, Refusal> {
    guild.channel(channel).ok_or(UNKNOWN_CHANNEL)?;
    let mut sent = checked(body, request)?;
    (sent.chat, sent.thread) = match guild.threads.get(channel) {
        Some(parent) => (parent.clone(), Some(channel.into())),
        None => (channel.into(), None),
    };
    if sent
        .reply_to
        .as_ref()
        .and_then(|id| guild.find(id))
        .is_some_and(|replied| replied["channel_id"] != channel)
    {
        return Err(Refusal::Invalid("cannot reply to a message in a different channel"));
    }
    let left =
        record.spend(&format!("{} {channel}", request.method), BURST, 1.0).map_err(Refusal::TooFast)?;
    let nonce = body["nonce"].as_str().filter(|_| body["enforce_nonce"] == true);
    let message = if let Some(id) = edited {
        let message = guild
            .messages
            .iter_mut()
            .rfind(|message| message["id"] == id && message["channel_id"] == channel);
        let message = message.ok_or(UNKNOWN_MESSAGE)?;
        let old = record.message(&sent.chat, id).ok_or(Refusal::Invalid("not the bot's message"))?;
        if body.get("components").is_none() {
            sent.buttons.clone_from(&old.buttons);
        }
        message["content"] = sent.raw.as_str().into();
        old.replace(sent);
        message.clone()
    } else if let Some(first) = nonce.and_then(|nonce| guild.nonces.get(nonce)) {
        first.clone()
    } else {
        let message = guild.compose(channel, user(Discord::BOT, true), &sent.raw);
        guild.nonces.extend(nonce.map(|nonce| (nonce.to_owned(), message.clone())));
        record.sent.push(Sent { id: message["id"].as_str().unwrap_or_default().into(), ..sent });
        guild.publish(message.clone());
        message
    };
    Ok(Answer::json(200, &message)
        .with("x-ratelimit-bucket", &request.method)
        .with("x-ratelimit-limit", BURST)
        .with("x-ratelimit-remaining", left.floor())
        .with("x-ratelimit-reset-after", format!("{:.3}", BURST - left)))
}

fn checked(body: &Value, request: &Request) -> Result<Sent, Refusal> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (content, file, rows) =
        (text(&body["content"]), request.files.first().cloned(), members(&body["components"]));
    let buttons = rows.iter().flat_map(|row| members(&row["components"]));
    let buttons: Vec<_> =
        buttons.map(|button| (text(&button["label"]), text(&button["custom_id"]))).collect();
    let length = |text: &str| text.chars().count();
    let (is_voice, about) =
        (body["flags"].as_u64().is_some_and(|flags| flags & 1 << 13 != 0), &body["attachments"][0]);
    let is_described = about["duration_secs"].is_number() && about["waveform"].is_string();
    let rules = [
        (is_voice && !(content.is_empty() && is_described), "voice messages have a waveform and no content"),
        (length(&content) > 2000, "content must be 2000 or fewer in length"),
        (content.trim().is_empty() && file.is_none() && rows.is_empty(), "cannot send an empty message"),
        (length(&text(&body["nonce"])) > 25, "nonce must be 25 or fewer in length"),
        (
            rows.len() > 5 || rows.iter().any(|row| members(&row["components"]).len() > 5),
            "too many components",
        ),
        (
            buttons.iter().any(|(label, id)| length(label) > 80 || !(1..=100).contains(&length(id))),
            "bad button",
        ),
        (
            buttons.iter().map(|(_, id)| id).collect::<BTreeSet<_>>().len() < buttons.len(),
            "custom_id is repeated",
        ),
        (file.as_ref().is_some_and(|file| file.bytes.len() > 10 << 20), "request entity too large"),
    ];
    rules.into_iter().find(|(broken, _)| *broken).map_or(Ok(()), |(_, rule)| Err(Refusal::Invalid(rule)))?;
    let muted =
        body["allowed_mentions"].is_object() && members(&body["allowed_mentions"]["parse"]).is_empty();
    let pings = !muted && ["@everyone", "@here", "<@"].iter().any(|mention| content.contains(mention));
    let replied = &body["message_reference"]["message_id"];
    let reply_to = (!replied.is_null()).then(|| replied.to_string().replace('"', ""));
    Ok(Sent {
        raw: content.clone(),
        text: content,
        reply_to,
        buttons,
        file,
        is_voice,
        pings,
        ..Sent::default()
    })
}

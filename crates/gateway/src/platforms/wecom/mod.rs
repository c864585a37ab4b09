//! WeCom, both ways: an app that WeCom calls, and a bot on a WebSocket. Here is what the two share.

mod app;
mod app_calls;
mod bot;
mod bot_events;
mod cipher;
mod corp;
mod line;
mod members;

use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use talaria_protocol::image_type;

use super::api::{self, Api, Upload, text};
use super::setting;
use crate::adapter::{Button, Fault, FaultKind, Part, Setup};

pub use app::PLATFORM as APP;
pub use bot::PLATFORM as BOT;

const MAX_FILE_BYTES: u64 = 20 << 20;
const MIN_FILE_BYTES: usize = 5;
const MAX_BUTTONS: usize = 6;
/// What takes the place of a card's buttons once one is pressed.
const PRESSED: &str = "Answer sent";
/// The fields whose values the debug log shows, in lower case.
const PLAIN_FIELDS: &str = "agentid aibotid cardtype chatid chattype cmd create_time createtime errcode event \
                            eventtype format fromusername msgid msgtype tousername userid";

/// WeCom takes 30 messages a minute for one chat, and an app's surplus is dropped without a word.
fn pace(setup: &Setup<'_>, platform: &str) -> Result<Duration, String> {
    if setup.extra.contains_key("pace_ms") {
        setting::pace(setup, platform)
    } else {
        Ok(Duration::from_secs(2))
    }
}

/// `@all` and `a|b` are none, and would reach many.
fn is_id(id: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "_-@.".contains(c);
    !id.is_empty() && !id.starts_with('@') && id.chars().all(is_plain)
}

/// The answer, unless its `errcode` says that the call failed.
fn judged(api: &Api, answer: Value) -> Result<Value, Fault> {
    let code = answer["errcode"].as_i64().unwrap_or(0);
    let (kind, cure) = match code {
        0 => return Ok(answer),
        -1 => (FaultKind::InDoubt, ""),
        45009 | 45011 | 45033 | 846_607 => (FaultKind::Limited(api::wait(None)), ""),
        40001 | 40013 | 40014 | 40091 | 42001 => {
            (FaultKind::Unusable, "; copy the company's id and the app's secret from the admin console again")
        }
        40056 | 301_002 => (FaultKind::Unusable, "; copy the AgentId of the app that the secret belongs to"),
        corp::UNTRUSTED_IP => (FaultKind::Unusable, "; add this address to the app's trusted IPs"),
        853_000 => (FaultKind::Unusable, "; copy WECOM_BOT_ID and WECOM_SECRET from the bot's page again"),
        40003 | 81013 => (FaultKind::Refused, "; check the user's id, and that the app is visible to them"),
        _ => (FaultKind::Refused, ""),
    };
    let said = text(&answer["errmsg"]).split(", more info").next().unwrap_or_default();
    Err(api.fault(kind, format!("WeCom answered with error {code} ({said}){cure}")))
}

/// The kind of message that shows this file best.
fn media_kind(file: &Upload) -> Result<&'static str, Fault> {
    let Upload { name, media_type, bytes } = file;
    Ok(match bytes.len() {
        ..MIN_FILE_BYTES => {
            let cause = format!("{name} has fewer than {MIN_FILE_BYTES} bytes, and WeCom takes no such file");
            return Err(Fault::new(FaultKind::Refused, cause));
        }
        ..2_000_000 if bytes.starts_with(b"#!AMR\n") => "voice",
        ..10_000_000 if matches!(image_type(bytes), Some("image/png" | "image/jpeg")) => "image",
        ..10_000_000 if media_type == "video/mp4" => "video",
        _ => "file",
    })
}

/// The part's buttons. Its text goes before as a message, since a card would cut it short.
fn card(part: &Part<'_>) -> Option<Value> {
    let button = |button: &Button| json!({ "text": button.label, "key": button.data });
    let buttons: Vec<Value> = part.buttons.iter().take(MAX_BUTTONS).map(button).collect();
    // A task's id may be used only once, and a part may be tried again.
    let task = format!("{}-{}", part.key, fastrand::u32(..));
    let card = json!({
        "card_type": "button_interaction", "task_id": task, "main_title": { "title": "Your answer" },
        "button_list": buttons,
    });
    (!buttons.is_empty()).then(|| json!({ "msgtype": "template_card", "template_card": card }))
}

/// The question has arrived and can be answered in words, so it is not sent again for its buttons' sake.
fn note_lost_card<T>(outcome: Result<T, Fault>) {
    if let Err(fault) = outcome {
        tracing::warn!("a question on WeCom has no buttons: {fault}");
    }
}

/// Breaks each `<` that `tags` finds, whose group is what follows it, and keeps within `room` bytes.
fn defused(text: &str, tags: &Regex, room: usize) -> String {
    let unseen = tags.replace_all(text, "<\u{200b}$1");
    if unseen.len() <= room { unseen.into_owned() } else { tags.replace_all(text, "($1").into_owned() }
}

/// A callback with its shape and ids, and only the length of every other text.
fn redacted(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        let is_plain = PLAIN_FIELDS.split(' ').any(|plain| plain.eq_ignore_ascii_case(name));
        (name.clone(), if is_plain && value.is_string() { value.clone() } else { redacted(value) })
    };
    match value {
        Value::String(text) => format!("[{} bytes]", text.len()).into(),
        Value::Array(items) => items.iter().map(redacted).collect(),
        Value::Object(fields) => Value::Object(fields.iter().map(field).collect()),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
    }
}

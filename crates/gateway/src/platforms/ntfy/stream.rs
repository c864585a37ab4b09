//! Follows the topic, from the message after the last one that was stored.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{read_body, server_events};
use talaria_protocol::Address;
use tokio::time::timeout;

use super::{Ntfy, OWN_TAG, PLATFORM, PRESS_TAG};
use crate::adapter::{Attachment, Body, Fault, FaultKind, Inbound, Intake, Sender};
use crate::platforms::api::{self, Reply, members, text};
use crate::platforms::proof::fingerprint;

/// A server gives a sign of life every 45 seconds.
const SILENCE: Duration = Duration::from_secs(180);
/// A longer stream is cut, and opened again.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const HERMES_TAG: &str = "hermes-agent";

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// Of the server and the topic.
    place: String,
    id: Option<String>,
    /// By the server's clock. A server that no longer knows the id sends all that it has.
    time: i64,
}

pub async fn follow(ntfy: &Ntfy, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let mut url = api::under(&ntfy.server, &[&ntfy.topic, "sse"]);
    let place = fingerprint(url.as_str());
    let stored = intake.cursor()?.and_then(|stored| serde_json::from_value::<Cursor>(stored).ok());
    let stored = stored.filter(|cursor| cursor.place == place);
    if let Some(Cursor { id, time, .. }) = &stored {
        url.query_pairs_mut().append_pair("since", &id.clone().unwrap_or_else(|| time.to_string()));
    }
    let passing = |cause| Fault::new(FaultKind::Passing, cause);
    let silent = |_| passing("ntfy has stopped answering");
    let sent =
        timeout(SILENCE, ntfy.authorized(ntfy.api.stream_request(url)?).send()).await.map_err(silent)?;
    let response = sent.map_err(|error| ntfy.api.lost(&error.into()))?;
    if !response.status().is_success() {
        let (status, headers) = (response.status(), response.headers().clone());
        let body = timeout(SILENCE, read_body(response, MAX_REFUSAL_BYTES)).await.map_err(silent)?;
        let json = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        let fault = ntfy.refusal(&Reply { status, headers, json });
        let kind = if fault.kind == FaultKind::Refused { FaultKind::Unusable } else { fault.kind };
        return Err(Fault { kind, ..fault });
    }
    let mut events = pin!(server_events(response, MAX_STREAM_BYTES));
    while let Some(event) = timeout(SILENCE, events.next()).await.map_err(silent)? {
        let data = event.map_err(|error| ntfy.api.lost(&error))?.data;
        let event: Value = serde_json::from_str(&data).unwrap_or_default();
        let time = event["time"].as_i64().unwrap_or_default();
        let cursor = |id: Option<&str>| json!(Cursor { place: place.clone(), id: id.map(Into::into), time });
        match text(&event["event"]) {
            "open" => {
                intake.accept(Vec::new(), stored.is_none().then(|| cursor(None))).await?;
                intake.connected();
            }
            "message" if stored.as_ref().is_none_or(|stored| stored.time <= time) => {
                if let Some(arrival) = read(&ntfy.topic, &event) {
                    intake.accept(vec![arrival], Some(cursor(event["id"].as_str()))).await?;
                }
            }
            _ => {}
        }
    }
    Err(passing("ntfy closed the connection"))
}

fn read(topic: &str, event: &Value) -> Option<Inbound> {
    let (id, has_tag) =
        (event["id"].as_str()?, |tag| members(&event["tags"]).iter().any(|own| text(own) == tag));
    // An encoding marks bytes that are meant for a program.
    if has_tag(OWN_TAG) || has_tag(HERMES_TAG) || !text(&event["encoding"]).is_empty() {
        return None;
    }
    let body = match has_tag(PRESS_TAG) {
        true => {
            let (message, data) = text(&event["message"]).split_once(' ')?;
            Body::Press { message: message.to_owned(), data: data.to_owned() }
        }
        false => message(id, event)?,
    };
    Some(Inbound {
        key: id.to_owned(),
        chat: Address { platform: PLATFORM.id.to_owned(), chat: topic.to_owned(), thread: None },
        chat_name: None,
        parent: None,
        direct: true,
        sender: Sender { id: topic.to_owned(), name: "ntfy".to_owned(), verified: true, roles: Vec::new() },
        body,
        ticket: None,
    })
}

fn message(id: &str, event: &Value) -> Option<Body> {
    let (file, words) = (&event["attachment"], text(&event["message"]).trim());
    let (name, link) = (text(&file["name"]), text(&file["url"]));
    // A publisher can attach any address. An upload is named after its message, whose id they cannot choose.
    let upload = link.rsplit('/').next().filter(|last| !link.is_empty() && last.starts_with(id));
    let lines = [
        if words.starts_with('/') { "" } else { text(&event["title"]) },
        if words == format!("You received a file: {name}") { "" } else { words },
        if upload.is_some() { "" } else { link },
    ];
    let text = Vec::from_iter(lines.into_iter().filter(|line| !line.is_empty())).join("\n");
    let attachments = Vec::from_iter(upload.map(|source| Attachment {
        name: name.to_owned(),
        media_type: file["type"].as_str().map(str::to_owned),
        source: source.to_owned(),
        voice: false,
    }));
    let is_empty = text.is_empty() && attachments.is_empty();
    (!is_empty).then(|| Body::Message {
        id: id.to_owned(),
        text,
        mentioned: false,
        quoted: None,
        attachments,
    })
}

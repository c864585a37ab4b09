//! Proves and reads WeCom's calls.
//!
//! Invariant: an answer waits for the disk and for nothing else, since WeCom gives it five seconds.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use roxmltree::{Document, Node, ParsingOptions};
use serde_json::{Value, json};
use talaria_protocol::Address;

use super::app::{App, Apps, ID};
use super::members::Members;
use super::{PRESSED, cipher, is_id, redacted};
use crate::adapter::{Attachment, Body, Fault, Inbound, Sender};
use crate::platforms::api::{scalar, text};
use crate::platforms::callback::{Answer, Call, Method, StatusCode};
use crate::platforms::proof::{fingerprint, same};

/// Less than the inbox remembers, so that a recorded call cannot be played again later.
const MAX_AGE_SECONDS: u64 = 86_400;
/// It bounds the nesting too. A message has a few dozen.
const MAX_NODES: u32 = 200;

pub async fn answer(apps: &Apps, members: &Members<'_>, call: Call) -> Result<Answer, Fault> {
    let (is_url_check, envelope) = (call.method == Method::GET, fields(&String::from_utf8_lossy(&call.body)));
    let sealed = match is_url_check {
        // A proxy may have decoded the query once already.
        true => call.parameter("echostr").replace(' ', "+"),
        false => text(&envelope["Encrypt"]).trim().to_owned(),
    };
    let opened = unseal(apps, &call, &sealed, text(&envelope["AgentID"]));
    if apps.debug {
        let verdict = match &opened {
            Ok(_) if is_url_check => "the check of the URL".to_owned(),
            Ok((_, message)) => redacted(&fields(message)).to_string(),
            Err(cause) => format!("refused, as {cause}"),
        };
        let (method, time) = (&call.method, call.parameter("timestamp").parse::<u64>().unwrap_or(0));
        let outside =
            json!({ "AgentID": envelope["AgentID"].as_str().and_then(|id| id.parse::<u64>().ok()) });
        tracing::info!("{ID}: {method} at {time}, {outside}, {} bytes sealed: {verdict}", sealed.len());
    }
    let Ok((app, message)) = opened else { return Ok(Answer::forged()) };
    if is_url_check {
        return Ok(Answer::text(message));
    }
    let message = fields(&message);
    if message.is_null() {
        tracing::warn!("{ID}: a call from WeCom holds no XML that can be read");
        return Ok(Answer::refusal(StatusCode::BAD_REQUEST, "the message is no XML"));
    }
    if let Some(inbound) = read(apps, app, &message) {
        members.take(inbound).await?;
        grey_out(app, &message);
    }
    Ok(Answer::text("success"))
}

/// The app that the call is for, and its message. Apps may share a token and a key, so `agent` goes first.
fn unseal<'a>(
    apps: &'a Apps,
    call: &Call,
    sealed: &str,
    agent: &str,
) -> Result<(&'a Arc<App>, String), &'static str> {
    let [signature, time, nonce] = ["msg_signature", "timestamp", "nonce"].map(|name| call.parameter(name));
    let is_signer =
        |app: &&Arc<App>| same(cipher::signature([&app.token, &time, &nonce, sealed]), &signature);
    let mut signers: Vec<_> = apps.apps.iter().filter(is_signer).collect();
    signers.sort_by_key(|app| app.agent.to_string() != agent);
    let age = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().abs_diff(time.parse().unwrap_or(0));
    let mut cause = None;
    for app in signers {
        cause = Some(match app.key.unseal(sealed) {
            _ if age > MAX_AGE_SECONDS => "its time is more than a day from this machine's; check the clock",
            Some((message, receiver)) if receiver == app.corp.id => return Ok((app, message)),
            Some(_) => "it is for another company; check the company's id",
            None => "it cannot be decrypted; check the EncodingAESKey",
        });
    }
    cause.inspect(|cause| tracing::warn!("{ID}: a call with the right signature is refused, as {cause}"));
    Err(cause.unwrap_or("its signature fits no app's token"))
}

/// The root's children with their texts, or null if it is no XML.
fn fields(xml: &str) -> Value {
    // WeCom passes on whatever was pasted, even what XML forbids.
    let is_forbidden = |c: char| c < ' ' && !"\t\r\n".contains(c) || "\u{fffe}\u{ffff}".contains(c);
    let xml = xml.replace(is_forbidden, "");
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let Ok(document) = Document::parse_with_options(&xml, options) else { return Value::Null };
    let field =
        |node: Node<'_, '_>| (node.tag_name().name().to_owned(), node.text().unwrap_or_default().into());
    Value::Object(document.root_element().children().filter(Node::is_element).map(field).collect())
}

/// `None` for events such as opening the app.
fn read(apps: &Apps, app: &App, message: &Value) -> Option<Inbound> {
    let field = |name: &str| text(&message[name]);
    let user = Some(field("FromUserName")).filter(|user| is_id(user))?;
    let id = scalar(&message["MsgId"]).unwrap_or_else(|| fingerprint(message.to_string()));
    let said = |text: &str, quoted: Option<String>, attachments: Vec<Attachment>| Body::Message {
        id: id.clone(),
        text: text.trim().to_owned(),
        mentioned: false,
        quoted,
        attachments,
    };
    let file = |name: &str, voice: bool| {
        let source = format!("{} {}", app.ticket(), field("MediaId"));
        said("", None, vec![Attachment { name: name.to_owned(), media_type: None, source, voice }])
    };
    let body = match (field("MsgType"), field("Event")) {
        ("event", "template_card_event") => {
            Body::Press { message: field("TaskId").into(), data: field("EventKey").into() }
        }
        ("event", _) => return None,
        ("image", _) => file("image.jpg", false),
        ("video", _) => file("video.mp4", false),
        ("voice", _) => file(&format!("voice.{}", field("Format").to_lowercase()), true),
        ("file", _) => file(message["FileName"].as_str().unwrap_or(field("Title")), false),
        ("link", _) => said("", Some(["Title", "Description", "Url"].map(field).join("\n")), Vec::new()),
        ("location", _) => {
            let [label, latitude, longitude] = ["Label", "Location_X", "Location_Y"].map(field);
            said(&format!("[Location: {label} ({latitude}, {longitude})]"), None, Vec::new())
        }
        _ => said(field("Content"), None, Vec::new()),
    };
    Some(Inbound {
        key: format!("{}:{user}:{id}", app.corp.id),
        chat: Address { platform: ID.into(), chat: format!("{}:{user}", app.corp.id), thread: None },
        chat_name: None,
        parent: None,
        direct: true,
        sender: Sender { id: apps.member(app, user), name: user.into(), verified: true, roles: Vec::new() },
        body,
        ticket: Some(app.ticket().into()),
    })
}

/// Takes the buttons off a card that was pressed.
fn grey_out(app: &Arc<App>, event: &Value) {
    let Some(code) = event["ResponseCode"].as_str() else { return };
    let update = json!({
        "userids": [event["FromUserName"]], "agentid": app.agent, "response_code": code,
        "button": { "replace_name": PRESSED },
    });
    let app = app.clone();
    tokio::spawn(async move {
        if let Err(fault) = app.corp.post("message/update_template_card", &update).await {
            tracing::debug!("{ID}: a card keeps its buttons: {fault}");
        }
    });
}

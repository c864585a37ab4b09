//! Chooses among DingTalk's ways to send: a card, the webhook that came with a message, and the robot API.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use talaria_net::{Method, Url};

use super::{DingTalk, PRESS, WEBHOOK_CHAT};
use crate::adapter::{Button, Fault, FaultKind, Part};
use crate::platforms::api::{Upload, members, text};
use crate::render::{literal, with_breaks};

const WEBHOOK_HOSTS: &[&str] = &["oapi.dingtalk.com", "api.dingtalk.com"];
/// A webhook that ends sooner than this is not used.
const MARGIN: Duration = Duration::from_secs(60);
const NOT_STREAMED: &str = "only a card can be shown while it is written";
const TITLE_CHARS: usize = 30;
/// Marks the id of a message that is a card.
const CARD: &str = "card-";

impl DingTalk {
    /// DingTalk gives a webhook's message no id, so each but a card goes by its key.
    pub(super) async fn deliver(&self, part: &Part<'_>) -> Result<String, Fault> {
        match (part.files.first(), &self.template, part.to.chat == WEBHOOK_CHAT) {
            (_, _, true) if part.unfinished => return Err(refused(NOT_STREAMED)),
            (None, _, true) => {
                let unset = || refused("DINGTALK_WEBHOOK_URL is not set; set it, or write to another chat");
                self.web.post(self.webhook.clone().ok_or_else(unset)?, &for_webhook(part)).await.map(drop)?;
            }
            (Some(_), _, true) => {
                return Err(refused("a custom robot takes no files; write to another chat"));
            }
            (Some(path), ..) => self.send_file(part, path).await?,
            (None, Some(template), _) if part.ticket["user"] != "" => {
                return self.send_card(part, template).await;
            }
            (None, ..) => self.send_text(part).await?,
        }
        Ok(part.key.into())
    }

    pub(super) async fn redraw(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        if !message.starts_with(CARD) {
            return Err(refused("DingTalk can edit only cards"));
        }
        let body = json!({ "outTrackId": message, "cardData": card_data(part) });
        self.web.call(Method::PUT, "card/instances", &body).await.map(drop)
    }

    async fn send_text(&self, part: &Part<'_>) -> Result<(), Fault> {
        if part.unfinished {
            return Err(refused(NOT_STREAMED));
        }
        if let Some(url) = self.session_webhook(part.ticket) {
            match self.web.post(url, &for_webhook(part)).await {
                Err(Fault { kind: FaultKind::Refused | FaultKind::Unusable, message }) => {
                    tracing::debug!("dingtalk: a session's webhook has ended: {message}");
                }
                outcome => return outcome.map(drop),
            }
        }
        let (kind, content) = content(part);
        self.send_as_robot(part, if kind == "text" { "sampleText" } else { "sampleMarkdown" }, content).await
    }

    fn session_webhook(&self, ticket: &Value) -> Option<Url> {
        let until = Duration::from_millis(ticket["until_ms"].as_u64()?);
        let url = self.web.api.file_url(text(&ticket["webhook"]), &self.web.oapi, WEBHOOK_HOSTS).ok()?;
        self.web.api.hide(url.query().unwrap_or_default());
        (UNIX_EPOCH.elapsed().ok()? + MARGIN < until).then_some(url)
    }

    async fn send_file(&self, part: &Part<'_>, path: &Path) -> Result<(), Fault> {
        let file = Upload::read(path).await?;
        if matches!(&*file.media_type, "image/png" | "image/jpeg" | "image/gif" | "image/bmp") {
            let id = self.web.upload("image", &file).await?;
            return self.send_as_robot(part, "sampleImageMsg", json!({ "photoURL": id })).await;
        }
        let (id, kind) = (self.web.upload("file", &file).await?, file.name.rsplit('.').next());
        self.send_as_robot(
            part,
            "sampleFile",
            json!({ "mediaId": id, "fileName": file.name, "fileType": kind }),
        )
        .await
    }

    async fn send_as_robot(&self, part: &Part<'_>, kind: &str, content: Value) -> Result<(), Fault> {
        let mut body = json!({ "robotCode": self.robot, "msgKey": kind, "msgParam": content.to_string() });
        let (path, field, receiver) = match person(part) {
            Some("") => return Err(refused("someone outside the organisation gets only text, in reply")),
            Some(user) => ("robot/oToMessages/batchSend", "userIds", json!([user])),
            None => ("robot/groupMessages/send", "openConversationId", json!(part.to.chat)),
        };
        body[field] = receiver;
        let sent = self.web.call(Method::POST, path, &body).await?;
        if !members(&sent["flowControlledStaffIdList"]).is_empty() {
            let wait = FaultKind::Limited(Duration::from_secs(60));
            return Err(Fault::new(wait, "DingTalk is holding back messages to this person"));
        }
        match members(&sent["invalidStaffIdList"]) {
            [] => Ok(()),
            _ => Err(refused("DingTalk knows no such person; give their UserId in the organisation")),
        }
    }

    async fn send_card(&self, part: &Part<'_>, template: &str) -> Result<String, Fault> {
        let id = format!("{CARD}{}", part.key);
        let mut body = json!({
            "cardTemplateId": template, "outTrackId": id, "cardData": card_data(part), "callbackType": "STREAM",
            "imGroupOpenSpaceModel": { "supportForward": true },
            "imRobotOpenSpaceModel": { "supportForward": true },
        });
        let (space, model, delivery) = match person(part) {
            Some(user) => {
                (format!("IM_ROBOT.{user}"), "imRobotOpenDeliverModel", json!({ "spaceType": "IM_ROBOT" }))
            }
            None => (
                format!("IM_GROUP.{}", part.to.chat),
                "imGroupOpenDeliverModel",
                json!({ "robotCode": self.robot }),
            ),
        };
        (body["openSpaceId"], body[model]) = (format!("dtv1.card//{space}").into(), delivery);
        let why = match self.web.call(Method::POST, "card/instances/createAndDeliver", &body).await {
            Ok(sent) => {
                match members(&sent["result"]["deliverResults"]).iter().find(|one| one["success"] == false) {
                    Some(failed) => text(&failed["errorMsg"]).to_owned(),
                    None => return Ok(id),
                }
            }
            Err(Fault { kind: FaultKind::Refused, message }) => message,
            Err(fault) => return Err(fault),
        };
        tracing::warn!(
            "dingtalk: a card went as text: {why}; check `card_template_id` and the app's permissions"
        );
        self.send_text(part).await.map(|()| part.key.into())
    }
}

/// The staff id, unless the chat is a group. It is empty for someone outside the organisation.
fn person<'a>(part: &Part<'a>) -> Option<&'a str> {
    part.ticket["user"].as_str().or(Some(part.to.chat.as_str()).filter(|chat| !chat.starts_with("cid")))
}

/// Nobody is notified, since that takes an `at` beside the text.
fn content(part: &Part<'_>) -> (&'static str, Value) {
    let title: String = part.plain.lines().next().unwrap_or_default().chars().take(TITLE_CHARS).collect();
    match part.text.filter(|_| !title.trim().is_empty()) {
        Some(markdown) => ("markdown", json!({ "title": title, "text": with_buttons(markdown, part) })),
        None => ("text", json!({ "content": part.plain })),
    }
}

fn for_webhook(part: &Part<'_>) -> Value {
    let (kind, content) = content(part);
    json!({ "msgtype": kind, kind: content })
}

/// The status tells an AI card to show its content as finished.
fn card_data(part: &Part<'_>) -> Value {
    json!({ "cardParamMap": { "content": with_buttons(part.text.unwrap_or(part.plain), part), "flowStatus": "3" } })
}

/// No link of the text's own may speak for its reader.
fn with_buttons(markdown: &str, part: &Part<'_>) -> String {
    let pieces =
        markdown.split_inclusive(':').map(|piece| match piece.to_ascii_lowercase().ends_with("dtmd:") {
            true => piece.replace(':', "："),
            false => piece.to_owned(),
        });
    let link = |Button { label, data }: &Button| {
        let said = utf8_percent_encode(&format!("{PRESS}{data}"), NON_ALPHANUMERIC).to_string();
        format!("\n\n[{}](dtmd://dingtalkclient/sendMessage?content={said})", literal(label))
    };
    with_breaks(&pieces.collect::<String>()) + &part.buttons.iter().map(link).collect::<String>()
}

fn refused(cause: &str) -> Fault {
    Fault::new(FaultKind::Refused, cause)
}

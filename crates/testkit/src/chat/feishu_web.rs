//! Feishu's HTTP API.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Answer, File, Record, Request, Sent};

pub const APP_ID: &str = "cli_a1";
pub const SECRET: &str = "FAKE-app-secret";
pub const BOT: &str = "ou_bot";
const MAX_CARD_REQUEST_BYTES: usize = 30_000;

#[derive(Default)]
pub struct Store {
    /// Only the token of this number holds.
    pub tokens: usize,
    /// Everyone's, as they are fetched, with their threads.
    pub messages: HashMap<String, (Value, Option<String>)>,
    count: usize,
    by_uuid: HashMap<String, String>,
}

/// A code, and what it means.
type Refusal = (u32, &'static str);

impl Store {
    pub fn answer(&mut self, record: &mut Record, request: &Request) -> Answer {
        let (token, params) = (format!("t-FAKE{}", self.tokens), &request.params);
        let path: Vec<_> = request.path.split('/').skip(2).collect();
        let outcome = match (request.method.as_str(), &path[..]) {
            ("POST", ["auth", "v3", "tenant_access_token", "internal"]) => {
                // Feishu's own SDK sends this without a content type.
                let params: Value = serde_json::from_slice(&request.body).unwrap_or_default();
                return match params["app_id"] == APP_ID && params["app_secret"] == SECRET {
                    true => {
                        Answer::json(200, &json!({ "code": 0, "tenant_access_token": token, "expire": 7200 }))
                    }
                    false => failure(200, 10014, "app secret invalid"),
                };
            }
            _ if request.header("authorization") != format!("Bearer {token}") => {
                return failure(400, 99991663, "Invalid access token for authorization");
            }
            ("GET", ["bot", "v3", "info"]) => {
                return Answer::json(
                    200,
                    &json!({ "code": 0, "bot": { "app_name": "Talaria", "open_id": BOT } }),
                );
            }
            ("GET", ["im", "v1", "messages", id, "resources", key]) => {
                let prefix = if params["type"] == "image" { "img_" } else { "file_" };
                let index = key.strip_prefix(prefix).filter(|_| self.messages.contains_key(*id));
                let file = index.and_then(|index| record.download(index));
                return file.unwrap_or_else(|| failure(400, 234003, "File not in msg"));
            }
            ("GET", ["im", "v1", "messages", id]) => self
                .messages
                .get(*id)
                .map(|(message, _)| json!({ "items": [message] }))
                .ok_or((230001, "no such message")),
            ("POST", ["im", "v1", "messages", id, "reply"]) => match self.messages.get(*id) {
                Some((message, thread)) => {
                    let thread =
                        thread.clone().or((params["reply_in_thread"] == true).then(|| id.to_string()));
                    let chat = message["chat_id"].as_str().unwrap_or_default().into();
                    self.send(
                        record,
                        request,
                        Sent { chat, thread, reply_to: Some(id.to_string()), ..Sent::default() },
                    )
                }
                None => return failure(400, 230011, "The message was withdrawn"),
            },
            ("POST", ["im", "v1", "messages"]) => {
                let receiver = request.text("receive_id").unwrap_or_default();
                match (params["receive_id_type"].as_str(), receiver.get(..3)) {
                    (Some("chat_id"), Some("oc_")) => {
                        self.send(record, request, Sent { chat: receiver, ..Sent::default() })
                    }
                    (Some("open_id"), Some("ou_")) => {
                        self.send(record, request, Sent { chat: direct_chat(&receiver), ..Sent::default() })
                    }
                    _ => Err((230001, "invalid receive_id")),
                }
            }
            ("PATCH", ["im", "v1", "messages", id]) => card(request).and_then(|new| {
                let old = record.sent.iter_mut().find(|sent| sent.id == *id && sent.file.is_none());
                old.ok_or((230001, "no such card"))?.replace(new);
                Ok(json!({}))
            }),
            ("POST", ["im", "v1", kind @ ("images" | "files")]) => upload(record, request, *kind == "images"),
            _ => Err((404, "no such call")),
        };
        match outcome {
            Ok(data) => Answer::json(200, &json!({ "code": 0, "msg": "success", "data": data })),
            Err((code, reason)) => {
                record.refusals.push(format!("{}: {reason}", request.path));
                failure(400, code, reason)
            }
        }
    }

    /// Returns its id.
    pub fn keep(
        &mut self,
        chat: &str,
        thread: Option<String>,
        sender: &str,
        kind: &Value,
        content: &Value,
    ) -> String {
        self.count += 1;
        let id = format!("om_{}", self.count);
        let message = json!({
            "message_id": id, "chat_id": chat, "msg_type": kind, "body": { "content": content },
            "sender": { "id": sender },
        });
        self.messages.insert(id.clone(), (message, thread));
        id
    }

    fn send(&mut self, record: &mut Record, request: &Request, place: Sent) -> Result<Value, Refusal> {
        let (params, uuid) = (&request.params, request.text("uuid"));
        if let Some(id) = uuid.as_ref().and_then(|uuid| self.by_uuid.get(uuid)) {
            return Ok(json!({ "message_id": id }));
        }
        let file = |field: &str, prefix: &str| {
            let index =
                request.json("content")[field].as_str()?.strip_prefix(prefix)?.parse::<usize>().ok()?;
            Some(Sent { file: Some(record.files.get(index)?.clone()), ..Sent::default() })
        };
        let sent = match params["msg_type"].as_str() {
            Some("interactive") => card(request)?,
            Some("image") => file("image_key", "img_").ok_or((230001, "no such image"))?,
            Some("file" | "audio") => file("file_key", "file_").ok_or((230001, "no such file"))?,
            _ => return Err((230001, "invalid msg_type")),
        };
        record.spend(&place.chat, 5.0, 0.2).map_err(|_| (230020, "the frequency limit"))?;
        let Sent { chat, thread, reply_to, .. } = place;
        let id = self.keep(&chat, thread.clone(), APP_ID, &params["msg_type"], &params["content"]);
        self.by_uuid.extend(uuid.map(|uuid| (uuid, id.clone())));
        record.sent.push(Sent {
            id: id.clone(),
            chat,
            thread,
            reply_to,
            is_voice: params["msg_type"] == "audio",
            ..sent
        });
        Ok(json!({ "message_id": id }))
    }
}

/// A button's data is its whole `value`.
fn card(request: &Request) -> Result<Sent, Refusal> {
    let card = request.json("content");
    if request.body.len() > MAX_CARD_REQUEST_BYTES {
        return Err((230025, "the content is too long"));
    }
    if !request.params["content"].is_string()
        || card["schema"] != "2.0"
        || card["config"]["update_multi"] != true
    {
        return Err((230099, "no shared card of schema 2.0"));
    }
    let mut sent = Sent::default();
    read(&card["body"]["elements"], &mut sent)?;
    Ok(Sent { text: sent.raw.clone(), ..sent })
}

fn read(elements: &Value, sent: &mut Sent) -> Result<(), Refusal> {
    for element in elements.as_array().ok_or((230099, "no elements"))? {
        let label = element["text"]["content"].as_str().unwrap_or_default();
        match (element["tag"].as_str(), element["content"].as_str()) {
            (Some("markdown"), Some(markdown)) => {
                sent.pings |= markdown.to_lowercase().contains("<at ");
                sent.raw += markdown;
            }
            (Some("div"), _) => sent.raw += label,
            (Some("button"), _) => {
                sent.buttons.push((label.into(), element["behaviors"][0]["value"].to_string()))
            }
            (Some("column_set"), _) => read(&element["columns"], sent)?,
            (Some("column"), _) => read(&element["elements"], sent)?,
            _ => return Err((230099, "unsupported tag")),
        }
    }
    Ok(())
}

fn upload(record: &mut Record, request: &Request, is_image: bool) -> Result<Value, Refusal> {
    let file =
        request.files.first().filter(|file| !file.bytes.is_empty()).ok_or((234010, "the file is empty"))?;
    match (is_image, request.text("file_name")) {
        (true, _) if request.params["image_type"] == "message" && file.is_image() => {
            Ok(json!({ "image_key": format!("img_{}", record.keep(file)) }))
        }
        (false, Some(name)) if request.params["file_type"].is_string() => Ok(
            json!({ "file_key": format!("file_{}", record.keep(&File { name, bytes: file.bytes.clone() })) }),
        ),
        _ => Err((234001, "invalid request param")),
    }
}

pub fn direct_chat(user: &str) -> String {
    format!("oc_{user}")
}

pub fn failure(status: u16, code: u32, reason: &str) -> Answer {
    Answer::json(status, &json!({ "code": code, "msg": reason }))
}

//! Telegram, by long polling.
//!
//! An update is confirmed by the poll after it, which is made only once it is stored. No offset is kept:
//! Telegram numbers updates afresh after a quiet week, and what it repeats is known by its key.

mod pings;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, Url, multipart};
use talaria_protocol::Address;

use super::api::{self, Api, Reply, TRANSFER_TIMEOUT, Upload, harmless, members, scalar, text, with_json};
use super::menu::MENU;
use super::setting;
use super::voice_note::VoiceNote;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Reaction, Setup, Traits, UserIds,
};

pub const PLATFORM: Platform = Platform {
    id: "telegram",
    customs: Customs { user_ids: UserIds::Numbers, requires_mention: false, ..Customs::USUAL },
    guide: Guide {
        title: "Telegram",
        steps: &["Write /newbot to @BotFather, and copy the token that it gives."],
        asks: &[("TELEGRAM_BOT_TOKEN", "The bot's token")],
        user_id: "number, which @userinfobot tells you",
        sign_in: None,
    },
    extra: &["base_url", "base_file_url", "pace_ms"],
    variables: &["TELEGRAM_BOT_TOKEN", "TELEGRAM_PROXY"],
    address,
    open,
};

const POLL_SECONDS: u64 = 45;
const MAX_PHOTO_BYTES: usize = 10_000_000;
const BUTTONS_IN_A_ROW: usize = 2;
/// A forum's first topic, which is addressed as the chat itself.
const GENERAL_TOPIC: &str = "1";

struct Telegram {
    api: Api,
    /// These two hold the token.
    methods: Url,
    files: Url,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some(token) = (setup.variable)("TELEGRAM_BOT_TOKEN").or(setup.token.map(str::to_owned)) else {
        return Ok(None);
    };
    let token = token.trim();
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
    let Some((_, secret)) = token.split_once(':').filter(|_| token.bytes().all(fits)) else {
        return Err(
            "TELEGRAM_BOT_TOKEN is not like `123456:AbC…`; copy the whole token from @BotFather".into()
        );
    };
    if (setup.variable)("TELEGRAM_WEBHOOK_URL").is_some() {
        tracing::warn!(
            "Telegram's webhook mode is not supported, so Talaria polls; remove TELEGRAM_WEBHOOK_URL"
        );
    }
    let base = setting::base_url(setup, "telegram", "base_url", "https://api.telegram.org/bot")?;
    let root = |base: &Url| base.path().trim_end_matches('/').trim_end_matches("/bot").to_owned();
    let mut usual_files = base.clone();
    usual_files.set_path(&format!("{}/file/bot", root(&base)));
    let files = setting::base_url(setup, "telegram", "base_file_url", usual_files.as_str())?;
    let with_token = |mut base: Url| {
        base.set_path(&format!("{}/bot{token}", root(&base)));
        base
    };
    Ok(Some(Arc::new(Telegram {
        api: Api::new("Telegram", setup.http, &[token, secret]).through((setup.variable)("TELEGRAM_PROXY")),
        methods: with_token(base),
        files: with_token(files),
        pace: setting::pace(setup, "telegram")?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let (chat, topic) = api::chat_and_thread(target);
    let is_name = chat.strip_prefix('@').is_some_and(|name| !name.is_empty() && !name.contains(' '));
    match (is_name || chat.parse::<i64>().is_ok()) && topic.is_none_or(|topic| topic.parse::<u32>().is_ok()) {
        true => Ok((chat.into(), topic.filter(|topic| *topic != GENERAL_TOPIC).map(Into::into))),
        false => Err(format!(
            "`{target}` is no Telegram chat; write its number, such as 12345 or -100987, then `:topic` if it has one"
        )),
    }
}

#[async_trait]
impl Adapter for Telegram {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::TelegramHtml,
            limit: Limit::Utf16(4096),
            edits: true,
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 50_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        Ok(format!("@{}", text(&self.call("getMe", &json!({})).await?["username"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = self.poll(intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut params = place(part.to);
        if let Some(id) = part.reply_to.and_then(|id| id.parse::<i64>().ok()) {
            params["reply_parameters"] = json!({ "message_id": id, "allow_sending_without_reply": true });
        }
        let message = match part.files.first() {
            None => self.call("sendMessage", &written(params, part)).await?,
            Some(path) => self.send_file(params, part.plain, Upload::read(path).await?).await?,
        };
        scalar(&message["message_id"]).ok_or_else(|| self.api.unnamed())
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let params = json!({ "chat_id": part.to.chat, "message_id": message.parse::<i64>().ok() });
        match self.call("editMessageText", &written(params, part)).await {
            Err(fault) if !fault.message.contains("message is not modified") => Err(fault),
            _ => Ok(()),
        }
    }

    fn has_reactions(&self) -> bool {
        true
    }

    async fn react(&self, chat: &Address, message: &str, reaction: Reaction) -> Result<(), Fault> {
        // A bot has one reaction a message, from a fixed list.
        let emoji = match reaction {
            Reaction::Working => "👀",
            Reaction::Answered => "👍",
            Reaction::Failed => "👎",
        };
        let reaction = json!([{ "type": "emoji", "emoji": emoji }]);
        let params =
            json!({ "chat_id": chat.chat, "message_id": message.parse::<i64>().ok(), "reaction": reaction });
        self.call("setMessageReaction", &params).await.map(drop)
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let mut params = place(chat);
        params["action"] = "typing".into();
        self.call("sendChatAction", &params).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let file = self.call("getFile", &json!({ "file_id": attachment.source })).await.map_err(harmless)?;
        let segments: Vec<&str> = text(&file["file_path"]).split('/').collect();
        self.api.download(self.api.request(Method::GET, api::under(&self.files, &segments))?, limit).await
    }
}

impl Telegram {
    async fn poll(&self, intake: &dyn Intake) -> Result<std::convert::Infallible, Fault> {
        let bot = updates::Bot::new(&self.call("getMe", &json!({})).await?);
        // The first poll does not wait, so that a conflict is known before it counts as connected.
        let (mut offset, mut first) = (None, true);
        loop {
            let updates = match self.updates(offset, if first { 0 } else { POLL_SECONDS }).await {
                Err(fault) if first && fault.message.contains("webhook is active") => {
                    tracing::warn!("removing the Telegram bot's webhook, because Talaria polls");
                    self.call("deleteWebhook", &json!({})).await?;
                    self.updates(None, 0).await?
                }
                other => other?,
            };
            let updates = members(&updates);
            let arrivals: Vec<_> = updates.iter().filter_map(|update| bot.read(update)).collect();
            if !arrivals.is_empty() {
                intake.accept(arrivals, None).await?;
            }
            offset = updates.last().and_then(|update| update["update_id"].as_i64()?.checked_add(1));
            for press in updates.iter().filter_map(|update| update["callback_query"]["id"].as_str()) {
                self.courtesy("answerCallbackQuery", &json!({ "callback_query_id": press })).await;
            }
            if std::mem::take(&mut first) {
                intake.connected();
                let entry = |(name, about): &(&str, &str)| json!({ "command": name, "description": about });
                let commands: Vec<Value> = MENU.iter().map(entry).collect();
                self.courtesy("setMyCommands", &json!({ "commands": commands })).await;
            }
        }
    }

    async fn updates(&self, offset: Option<i64>, seconds: u64) -> Result<Value, Fault> {
        let mut params = json!({ "timeout": seconds, "allowed_updates": ["message", "callback_query"] });
        if let Some(offset) = offset {
            params["offset"] = offset.into();
        }
        let request = with_json(self.request("getUpdates")?, &params);
        self.result(self.api.call(request.timeout(Duration::from_secs(seconds + 20))).await?)
    }

    async fn send_file(&self, params: Value, caption: &str, file: Upload) -> Result<Value, Fault> {
        let is_photo = matches!(file.media_type.as_str(), "image/jpeg" | "image/png" | "image/webp");
        if is_photo && file.bytes.len() <= MAX_PHOTO_BYTES {
            match self.upload("sendPhoto", "photo", &params, caption, file.clone()).await {
                // Telegram is particular about a photo's shape, and about nothing in a document.
                Err(fault) if fault.kind == FaultKind::Refused => {}
                other => return other,
            }
        }
        if let Some(note) = VoiceNote::of(&file.bytes) {
            let mut params = params.clone();
            params["duration"] = note.length.as_millis().div_ceil(1000).to_string().into();
            match self.upload("sendVoice", "voice", &params, caption, file.clone()).await {
                // People can choose to get no voice messages.
                Err(fault) if fault.kind == FaultKind::Refused => {}
                other => return other,
            }
        }
        self.upload("sendDocument", "document", &params, caption, file).await
    }

    async fn upload(
        &self,
        method: &str,
        field: &'static str,
        params: &Value,
        caption: &str,
        file: Upload,
    ) -> Result<Value, Fault> {
        let mut form = multipart::Form::new().text("caption", caption.to_owned());
        for (name, value) in params.as_object().into_iter().flatten() {
            form = form.text(name.clone(), scalar(value).unwrap_or_else(|| value.to_string()));
        }
        let request = self.request(method)?.multipart(form.part(field, file.into_part()));
        self.result(self.api.call(request.timeout(TRANSFER_TIMEOUT)).await?)
    }

    /// A call that nothing depends on.
    async fn courtesy(&self, method: &str, params: &Value) {
        if let Err(fault) = self.call(method, params).await {
            tracing::debug!("{method} failed: {fault}");
        }
    }

    async fn call(&self, method: &str, params: &Value) -> Result<Value, Fault> {
        self.result(self.api.call(with_json(self.request(method)?, params)).await?)
    }

    fn request(&self, method: &str) -> Result<RequestBuilder, Fault> {
        self.api.request(Method::POST, api::under(&self.methods, &[method]))
    }

    fn result(&self, mut reply: Reply) -> Result<Value, Fault> {
        if reply.json["ok"] == true {
            return Ok(reply.json["result"].take());
        }
        let (said, details) = (text(&reply.json["description"]), &reply.json["parameters"]);
        let (kind, cure) = match reply.status.as_u16() {
            429 => (FaultKind::Limited(api::wait(details["retry_after"].as_f64())), String::new()),
            401 | 404 => (FaultKind::Unusable, "; check TELEGRAM_BOT_TOKEN against @BotFather's".into()),
            409 => (FaultKind::Passing, "; stop the other program that uses this bot's token".into()),
            403 => (FaultKind::Refused, "; write to the bot first, or add it to the chat".into()),
            400 if said.contains("can't parse entities") || said.contains("ENTIT") => {
                (FaultKind::Markup, String::new())
            }
            400 if said.contains("file is too big") => {
                (FaultKind::Refused, "; bots get files of up to 20 MB".into())
            }
            _ => {
                let moved = details["migrate_to_chat_id"].as_i64();
                (reply.kind(), moved.map(|id| format!("; use its new id, {id}")).unwrap_or_default())
            }
        };
        Err(Fault::new(kind, self.api.refusal(&reply, said).message + &cure))
    }
}

fn place(to: &Address) -> Value {
    let mut params = json!({ "chat_id": to.chat });
    let topic = to.thread.as_deref().filter(|topic| *topic != GENERAL_TOPIC);
    if let Some(topic) = topic.and_then(|topic| topic.parse::<i64>().ok()) {
        params["message_thread_id"] = topic.into();
    }
    params
}

/// Adds the part's text and buttons.
fn written(mut params: Value, part: &Part<'_>) -> Value {
    let in_group = part.to.chat.starts_with(['-', '@']);
    params["text"] = match part.text {
        Some(html) if in_group => pings::muted_html(html).into(),
        html => html.unwrap_or(part.plain).into(),
    };
    match part.text {
        Some(_) => params["parse_mode"] = "HTML".into(),
        None if in_group => params["entities"] = pings::muting_entities(part.plain),
        None => {}
    }
    // A preview would have Telegram fetch whatever address the model wrote.
    params["link_preview_options"] = json!({ "is_disabled": true });
    if !part.buttons.is_empty() {
        let buttons: Vec<Value> = part
            .buttons
            .iter()
            .map(|button| json!({ "text": button.label, "callback_data": button.data }))
            .collect();
        params["reply_markup"] =
            json!({ "inline_keyboard": buttons.chunks(BUTTONS_IN_A_ROW).collect::<Vec<_>>() });
    }
    params
}

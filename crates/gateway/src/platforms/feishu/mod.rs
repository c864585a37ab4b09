//! Feishu and Lark, by the long connection or a webhook.

mod card;
mod content;
mod events;
mod open_api;
mod socket;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, multipart};

use super::api::{self, Api, TRANSFER_TIMEOUT, Upload, harmless, scalar, text};
use super::setting;
use super::voice_note::VoiceNote;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use events::Reader;
use open_api::OpenApi;
use webhook::Webhook;

pub const PLATFORM: Platform = Platform {
    id: "feishu",
    customs: Customs::USUAL,
    guide: Guide {
        title: "Feishu or Lark",
        steps: &[
            "Make a custom app at https://open.feishu.cn/app or https://open.larksuite.com/app, and add a bot.",
            "Give it the scopes of docs/platforms/feishu.md.",
            "With the gateway running, choose the long connection for the event `im.message.receive_v1` \
             and the callback `card.action.trigger`, and publish a version.",
        ],
        asks: &[
            ("FEISHU_APP_ID", "The App ID (cli_…)"),
            ("FEISHU_APP_SECRET", "The App Secret"),
            ("FEISHU_DOMAIN", "`lark`, if the app is on Lark (optional)"),
        ],
        user_id: "open id, like ou_7d8a6e6df7621556ce0d21922b676706",
        sign_in: None,
    },
    extra: &[
        "app_id",
        "app_secret",
        "domain",
        "connection_mode",
        "encrypt_key",
        "verification_token",
        "webhook_host",
        "webhook_port",
        "webhook_path",
        "base_url",
        "pace_ms",
    ],
    variables: &[
        "FEISHU_APP_ID",
        "FEISHU_APP_SECRET",
        "FEISHU_DOMAIN",
        "FEISHU_CONNECTION_MODE",
        "FEISHU_ENCRYPT_KEY",
        "FEISHU_VERIFICATION_TOKEN",
        "FEISHU_WEBHOOK_HOST",
        "FEISHU_WEBHOOK_PORT",
        "FEISHU_WEBHOOK_PATH",
    ],
    address,
    open,
};

const MAX_IMAGE_BYTES: usize = 10_000_000;
/// The codes for a reply to a message that has been recalled or deleted.
const GONE: &[i64] = &[230011, 231003];

struct Feishu {
    web: OpenApi,
    /// Without one, events come by the long connection.
    webhook: Option<Webhook>,
    flaws: Vec<String>,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [("FEISHU_APP_ID", "app_id"), ("FEISHU_APP_SECRET", "app_secret")];
    let Some([app_id, secret]) = setting::credentials(setup, names)? else { return Ok(None) };
    let choice = |variable, key| setting::word(setup, variable, key).map(|word| word.to_lowercase());
    let usual = match choice("FEISHU_DOMAIN", "domain").as_deref() {
        None | Some("feishu") => "https://open.feishu.cn",
        Some("lark") => "https://open.larksuite.com",
        Some(other) => return Err(format!("FEISHU_DOMAIN is `{other}`; set it to feishu or lark")),
    };
    let (webhook, flaws) = match choice("FEISHU_CONNECTION_MODE", "connection_mode").as_deref() {
        None | Some("websocket") => (None, webhook::idle_settings(setup)),
        Some("webhook") => (Some(Webhook::read(setup)?), Vec::new()),
        Some(other) => {
            return Err(format!("FEISHU_CONNECTION_MODE is `{other}`; set it to websocket or webhook"));
        }
    };
    let api = Api::new("Feishu", setup.http, &[&secret]);
    let web = OpenApi::new(api, setting::base_url(setup, "feishu", "base_url", usual)?, app_id, secret);
    Ok(Some(Arc::new(Feishu { web, webhook, flaws, pace: setting::pace(setup, "feishu")? })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let (chat, thread) = api::chat_and_thread(target);
    let is_id = |id: &str, kinds: &[&str]| {
        id.split_once('_').is_some_and(|(kind, rest)| kinds.contains(&kind) && !rest.is_empty())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    match is_id(chat, &["oc", "ou", "on"]) && thread.is_none_or(|thread| is_id(thread, &["om", "omt"])) {
        true => Ok((chat.into(), thread.map(Into::into))),
        false => Err(format!("`{target}` is no Feishu chat; give a chat's id (oc_…) or a person's (ou_…)")),
    }
}

#[async_trait]
impl Adapter for Feishu {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            // A request may have 30 KB, and JSON inside JSON makes four bytes of a quotation mark.
            limit: Limit::Bytes(7000),
            edits: true,
            buttons: true,
            idempotent_for: Some(Duration::from_secs(3600)),
            pace: self.pace,
            max_file_bytes: 30_000_000,
            files_with_text: false,
        }
    }

    fn flaws(&self) -> Vec<String> {
        self.flaws.clone()
    }

    async fn check(&self) -> Result<String, Fault> {
        Ok(text(&self.web.bot().await?["app_name"]).into())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let bot = match self.web.bot().await {
            Ok(bot) => text(&bot["open_id"]).to_owned(),
            Err(fault) => return fault,
        };
        let reader = Reader { web: &self.web, intake, bot };
        match &self.webhook {
            Some(webhook) => webhook.serve(&reader).await,
            None => {
                let Err(fault) = socket::run(&reader).await;
                harmless(fault)
            }
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let (kind, content) = match part.files.first() {
            Some(path) => self.upload(Upload::read(path).await?).await.map_err(harmless)?,
            None => ("interactive", card::of(part)),
        };
        let message = json!({ "msg_type": kind, "content": content.to_string(), "uuid": part.key });
        let sent = self.deliver(part, message).await?;
        scalar(&sent["data"]["message_id"]).ok_or_else(|| self.web.api.unnamed())
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let body = json!({ "content": card::of(part).to_string() });
        let reply = self.web.json(Method::PATCH, self.web.im(&["messages", message]), &body).await?;
        self.web.judge(reply).map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let [kind, message, key] = attachment.source.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(Fault::new(FaultKind::Refused, "the file is not kept by Feishu; send it again"));
        };
        let mut url = self.web.im(&["messages", message, "resources", key]);
        url.query_pairs_mut().append_pair("type", kind);
        self.web.download(url, limit).await
    }
}

impl Feishu {
    /// A thread is entered by replying to one of its messages.
    async fn deliver(&self, part: &Part<'_>, mut message: Value) -> Result<Value, Fault> {
        let (chat, thread) = (part.to.chat.as_str(), part.to.thread.as_deref());
        let root = thread.filter(|thread| thread.starts_with("om_"));
        for answered in part.reply_to.into_iter().chain(root) {
            let mut body = message.clone();
            body["reply_in_thread"] = thread.is_some().into();
            let reply =
                self.web.json(Method::POST, self.web.im(&["messages", answered, "reply"]), &body).await?;
            if !GONE.contains(&open_api::code(&reply)) {
                return self.web.judge(reply);
            }
        }
        let (kind, receiver) = match (thread.filter(|_| root.is_none()), chat.get(..3)) {
            (Some(thread), _) => ("thread_id", thread),
            (None, Some("ou_")) => ("open_id", chat),
            (None, Some("on_")) => ("union_id", chat),
            (None, _) => ("chat_id", chat),
        };
        let mut url = self.web.im(&["messages"]);
        url.query_pairs_mut().append_pair("receive_id_type", kind);
        message["receive_id"] = receiver.into();
        self.web.judge(self.web.json(Method::POST, url, &message).await?)
    }

    /// Returns the type and content of the message that shows it.
    async fn upload(&self, file: Upload) -> Result<(&'static str, Value), Fault> {
        if file.bytes.is_empty() {
            let cause = format!("{} is empty, and Feishu takes no such file", file.name);
            return Err(Fault::new(FaultKind::Refused, cause));
        }
        let is_image = matches!(&*file.media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp");
        let (kind, field, mut fields) = match VoiceNote::of(&file.bytes) {
            Some(note) => {
                let length = note.length.as_millis().to_string();
                ("audio", "file", vec![("file_type", "opus".to_owned()), ("duration", length)])
            }
            None if is_image && file.bytes.len() <= MAX_IMAGE_BYTES => {
                ("image", "image", vec![("image_type", "message".to_owned())])
            }
            None => ("file", "file", vec![("file_type", "stream".to_owned())]),
        };
        fields.extend((field == "file").then(|| ("file_name", file.name.clone())));
        let fill = |request: RequestBuilder| {
            let form = multipart::Form::new();
            let form = fields.iter().fold(form, |form, (name, value)| form.text(*name, value.clone()));
            request.multipart(form.part(field, file.clone().into_part())).timeout(TRANSFER_TIMEOUT)
        };
        let reply = self.web.call(Method::POST, self.web.im(&[&format!("{field}s")]), &fill).await?;
        Ok((kind, self.web.judge(reply)?["data"].take()))
    }
}

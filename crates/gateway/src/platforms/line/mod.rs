//! LINE, by its Messaging API.

mod events;
mod sending;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ring::hmac;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, Url};
use talaria_protocol::Address;

use super::api::{self, Api, Reply, members, scalar, text};
use super::callback::Door;
use super::recent::Recent;
use super::setting;
use super::shelf::Shelf;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened,
    Part, Platform, Setup, Traits,
};

const ID: &str = "line";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs::USUAL,
    guide: Guide {
        title: "LINE",
        steps: &[
            "Make a Messaging API channel at https://developers.line.biz/console, and issue its access token.",
            "Put an HTTPS proxy or tunnel before http://127.0.0.1:8646/line/webhook.",
            "Enter that address as the webhook. Turn on its redelivery, and turn off auto-reply messages.",
        ],
        asks: &[
            ("LINE_CHANNEL_ACCESS_TOKEN", "The channel access token"),
            ("LINE_CHANNEL_SECRET", "The channel secret"),
            (
                "LINE_PUBLIC_URL",
                "The proxy's address, like https://bot.example.org, to send files (optional)",
            ),
        ],
        user_id: "user id, which starts with U, from the channel's basic settings",
        sign_in: None,
    },
    extra: &[
        "channel_access_token",
        "channel_secret",
        "public_url",
        "host",
        "port",
        "webhook_path",
        "base_url",
        "data_url",
        "pace_ms",
    ],
    variables: &[
        "LINE_CHANNEL_ACCESS_TOKEN",
        "LINE_CHANNEL_SECRET",
        "LINE_PUBLIC_URL",
        "LINE_HOST",
        "LINE_PORT",
    ],
    address,
    open,
};

struct Line {
    api: Api,
    base: Url,
    data: Url,
    token: String,
    secret: Option<hmac::Key>,
    door: Door,
    /// The door, as LINE reaches it.
    public: Option<Url>,
    shelf: Shelf,
    pace: Duration,
    spent_tokens: Recent,
    /// The texts of the bot's messages, by id, since a quote names only the id.
    said: Recent,
    names: Recent,
}

fn open(setup: &Setup<'_>) -> Opened {
    let token = setting::word(setup, "LINE_CHANNEL_ACCESS_TOKEN", "channel_access_token");
    let secret = setting::word(setup, "LINE_CHANNEL_SECRET", "channel_secret");
    let token = match (token.as_deref().or(setup.token), &secret) {
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            return Err("it also needs LINE_CHANNEL_ACCESS_TOKEN; run `talaria gateway setup`".into());
        }
        (Some(token), _) => setting::token(token, "LINE_CHANNEL_ACCESS_TOKEN")?,
    };
    let path = setup.extra.get("webhook_path").and_then(scalar).unwrap_or("/line/webhook".into());
    let path = path.trim().trim_matches('/');
    let public = setting::url(setup, "LINE_PUBLIC_URL", "public_url")?.map(|url| {
        let has_path = url.path().trim_end_matches('/').ends_with(path);
        if has_path { url } else { api::under(&url, &path.split('/').collect::<Vec<_>>()) }
    });
    if public.as_ref().is_some_and(|url| url.scheme() != "https") {
        return Err(
            "LINE fetches files only over HTTPS; write LINE_PUBLIC_URL like https://bot.example.org".into()
        );
    }
    Ok(Some(Arc::new(Line {
        api: Api::new("LINE", setup.http, &[&token, secret.as_deref().unwrap_or_default()]),
        base: setting::base_url(setup, ID, "base_url", "https://api.line.me")?,
        data: setting::base_url(setup, ID, "data_url", "https://api-data.line.me")?,
        secret: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
        door: Door::read(setup, ID, ("LINE_HOST", "host"), ("LINE_PORT", "port"), 8646)?.at(path),
        public,
        shelf: Shelf::new(setup.home, ID, &token),
        token,
        pace: setting::pace(setup, ID)?,
        spent_tokens: Recent::default(),
        said: Recent::default(),
        names: Recent::default(),
    })))
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    let id = target.trim();
    match id.len() > 1
        && id.starts_with(['U', 'C', 'R'])
        && id[1..].bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        true => Ok((id.into(), None)),
        false => Err(format!(
            "`{target}` is no LINE id; those start with U, C or R, and are not the ids that people search by"
        )),
    }
}

#[async_trait]
impl Adapter for Line {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Plain,
            limit: Limit::Utf16(5000),
            edits: false,
            buttons: true,
            // A push has a retry key, but a reply has none.
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 25_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.secret()?;
        let bot = self.judged(self.api.call(self.request(Method::GET, "info")?).await?)?;
        Ok(format!("{} ({})", text(&bot["displayName"]), text(&bot["basicId"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        match self.secret() {
            Ok(secret) => self.door.serve(intake, |call| self.take(secret, intake, call)).await,
            Err(fault) => fault,
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        self.deliver(part).await
    }

    /// LINE shows it only in direct chats.
    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        if !chat.chat.starts_with('U') {
            return Ok(());
        }
        let (request, body) = (
            self.request(Method::POST, "chat/loading/start")?,
            json!({ "chatId": chat.chat, "loadingSeconds": 10 }),
        );
        self.judged(self.api.call(api::with_json(request, &body)).await?).map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let url = api::under(&self.data, &["v2", "bot", "message", &attachment.source, "content"]);
        let bytes =
            self.api.download(self.api.request(Method::GET, url)?.bearer_auth(&self.token), limit).await?;
        // A recording that is not ready is answered with a 202 and nothing.
        match bytes.is_empty() {
            true => {
                Err(Fault::new(FaultKind::Passing, "LINE has not finished preparing the file; send it again"))
            }
            false => Ok(bytes),
        }
    }
}

impl Line {
    fn secret(&self) -> Result<&hmac::Key, Fault> {
        self.secret.as_ref().ok_or_else(|| {
            let cure = "set LINE_CHANNEL_SECRET to the secret in the channel's basic settings";
            Fault::new(FaultKind::Unusable, format!("LINE can be written to but not heard; {cure}"))
        })
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        let segments: Vec<_> = ["v2", "bot"].into_iter().chain(path.split('/')).collect();
        Ok(self.api.request(method, api::under(&self.base, &segments))?.bearer_auth(&self.token))
    }

    fn judged(&self, reply: Reply) -> Result<Value, Fault> {
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let details = members(&reply.json["details"]).iter().map(|detail| text(&detail["message"]));
        let said = [text(&reply.json["message"])].into_iter().chain(details).collect::<Vec<_>>().join(": ");
        let mut fault = self.api.refusal(&reply, &said);
        if reply.status == 401 {
            fault.message += "; issue LINE_CHANNEL_ACCESS_TOKEN again";
        } else if said.contains("monthly limit") {
            // If it waited, it would hold up the replies, which are free.
            fault.kind = FaultKind::Refused;
            fault.message += "; until next month or a larger plan, only a quick first answer can be sent";
        }
        Err(fault)
    }
}

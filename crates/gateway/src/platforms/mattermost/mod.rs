//! Mattermost, by its REST API and WebSocket.

mod buttons;
mod socket;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use regex::Regex;
use serde_json::{Value, json};
use talaria_net::{Method, RequestBuilder, StatusCode, Url, multipart};
use talaria_protocol::Address;

use super::api::{self, Api, TRANSFER_TIMEOUT, Upload, harmless, scalar, text, with_json};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use buttons::Buttons;

pub const PLATFORM: Platform = Platform {
    id: "mattermost",
    customs: Customs::USUAL,
    guide: Guide {
        title: "Mattermost",
        steps: &["Under Integrations, add a bot account and copy its token.", "Add the bot to your team."],
        asks: &[
            ("MATTERMOST_URL", "The server, like https://chat.example.org"),
            ("MATTERMOST_TOKEN", "The bot's token"),
        ],
        user_id: "id of 26 characters, which the System Console shows",
        sign_in: None,
    },
    extra: &["url", "reply_mode", "callback_url", "callback_host", "callback_port", "pace_ms"],
    variables: &[
        "MATTERMOST_URL",
        "MATTERMOST_TOKEN",
        "MATTERMOST_REPLY_MODE",
        "MATTERMOST_CALLBACK_URL",
        "MATTERMOST_CALLBACK_HOST",
        "MATTERMOST_CALLBACK_PORT",
    ],
    address,
    open,
};

static LOUD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?i)@(all|channel|here)(?-u:\b)").ok());

struct Mattermost {
    api: Api,
    /// Ends in `/api/v4`.
    base: Url,
    token: String,
    reply_in_thread: bool,
    buttons: Option<Buttons>,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let Some(token) = (setup.variable)("MATTERMOST_TOKEN").or(setup.token.map(str::to_owned)) else {
        return Ok(None);
    };
    let token = setting::token(&token, "MATTERMOST_TOKEN")?;
    let server = setting::url(setup, "MATTERMOST_URL", "url")?;
    let server = server.ok_or("MATTERMOST_URL is not set; set it like https://chat.example.org")?;
    let mode = setting::word(setup, "MATTERMOST_REPLY_MODE", "reply_mode").map(|mode| mode.to_lowercase());
    Ok(Some(Arc::new(Mattermost {
        api: Api::new("Mattermost", setup.http, &[&token]),
        base: api::under(&server, &["api", "v4"]),
        reply_in_thread: match mode.as_deref() {
            None | Some("off" | "false") => false,
            Some("thread") => true,
            Some(other) => {
                return Err(format!("MATTERMOST_REPLY_MODE is `{other}`; set it to thread or off"));
            }
        },
        buttons: Buttons::read(setup, &token)?,
        token,
        pace: setting::pace(setup, PLATFORM.id)?,
    })))
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    let (channel, root) = api::chat_and_thread(target);
    let is_id = |id: &str| id.len() == 26 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match is_id(channel) && root.is_none_or(is_id) {
        true => Ok((channel.into(), root.map(Into::into))),
        false => {
            Err(format!("`{target}` is no Mattermost channel; copy its id of 26 characters from View Info"))
        }
    }
}

#[async_trait]
impl Adapter for Mattermost {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            // Of 16,383, with room for what silences mentions.
            limit: Limit::Characters(13_000),
            edits: true,
            buttons: self.buttons.is_some(),
            idempotent_for: Some(Duration::from_secs(30)),
            pace: self.pace,
            max_file_bytes: 100_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        Ok(format!("@{}", text(&self.get(&["users", "me"], &[]).await?["username"])))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let presses = async {
            match &self.buttons {
                Some(buttons) => buttons.serve(intake).await,
                None => std::future::pending().await,
            }
        };
        harmless(tokio::select! {
            Err(fault) = socket::run(self, intake) => fault,
            fault = presses => fault,
        })
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut post = self.written(part);
        (post["channel_id"], post["pending_post_id"]) = (part.to.chat.as_str().into(), part.key.into());
        post["root_id"] = part.to.thread.as_deref().unwrap_or_default().into();
        if let Some(path) = part.files.first() {
            let form = multipart::Form::new().text("channel_id", part.to.chat.clone());
            let form = form.part("files", Upload::read(path).await?.into_part());
            let upload = self.request(Method::POST, &["files"])?.multipart(form).timeout(TRANSFER_TIMEOUT);
            post["file_ids"] = json!([self.call(upload).await.map_err(harmless)?["file_infos"][0]["id"]]);
        }
        let made = self.call(with_json(self.request(Method::POST, &["posts"])?, &post)).await?;
        scalar(&made["id"]).ok_or_else(|| self.api.unnamed())
    }

    async fn edit(&self, post: &str, part: &Part<'_>) -> Result<(), Fault> {
        let request = self.request(Method::PUT, &["posts", post, "patch"])?;
        self.call(with_json(request, &self.written(part))).await.map(drop)
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let place =
            json!({ "channel_id": chat.chat, "parent_id": chat.thread.as_deref().unwrap_or_default() });
        self.call(with_json(self.request(Method::POST, &["users", "me", "typing"])?, &place)).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        self.api.download(self.request(Method::GET, &["files", &attachment.source])?, limit).await
    }
}

impl Mattermost {
    fn written(&self, part: &Part<'_>) -> Value {
        let text = part.text.unwrap_or(part.plain);
        let message = LOUD.as_ref().map_or(text.into(), |loud| loud.replace_all(text, "@\u{200b}$1"));
        let buttons = self.buttons.as_ref().filter(|_| !part.buttons.is_empty());
        let attachments: Vec<_> = buttons.iter().map(|buttons| buttons.attachment(part)).collect();
        // Without `unsafe_links`, the server would fetch whatever address the model wrote, for a preview.
        json!({ "message": message, "props": { "attachments": attachments, "unsafe_links": "true" } })
    }

    async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Fault> {
        let mut url = api::under(&self.base, path);
        url.query_pairs_mut().extend_pairs(query);
        self.call(self.api.request(Method::GET, url)?.bearer_auth(&self.token)).await.map_err(harmless)
    }

    fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Fault> {
        Ok(self.api.request(method, api::under(&self.base, path))?.bearer_auth(&self.token))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let reply = self.api.call(request).await?;
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let mut fault = self.api.refusal(&reply, text(&reply.json["message"]));
        if reply.status == StatusCode::UNAUTHORIZED {
            fault.message += "; check MATTERMOST_TOKEN";
        }
        Err(fault)
    }
}

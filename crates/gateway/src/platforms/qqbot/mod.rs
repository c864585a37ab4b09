//! QQ's official bots: private chats, groups and guilds.

mod events;
mod open_api;
mod sending;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use talaria_net::Method;

use super::api::{Api, harmless, text};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, GroupList, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};
use open_api::OpenApi;

pub const PLATFORM: Platform = Platform {
    id: "qqbot",
    customs: Customs { other_prefix: Some("QQ"), group_list: GroupList::ByPolicy, ..Customs::USUAL },
    guide: Guide {
        title: "QQ",
        steps: &[
            "Make a bot at https://q.qq.com, and copy its AppID and AppSecret.",
            "If its page asks for an IP allowlist, add this machine's public address.",
            "Add the bot as a friend by its QR code.",
        ],
        asks: &[("QQ_APP_ID", "The AppID"), ("QQ_CLIENT_SECRET", "The AppSecret")],
        user_id: "openid (32 letters and digits, not the QQ number)",
        sign_in: None,
    },
    extra: &["app_id", "client_secret", "markdown_support", "guilds", "base_url", "token_url", "pace_ms"],
    variables: &["QQ_APP_ID", "QQ_CLIENT_SECRET"],
    address,
    open,
};

/// The one host beside `base_url` that is shown the token for a file.
const TOKEN_HOST: &str = "multimedia.nt.qq.com.cn";
const FILE_HOSTS: &[&str] = &[".qq.com", ".qq.com.cn", ".qpic.cn", ".ugcimg.cn"];

struct QqBot {
    web: OpenApi,
    markdown: bool,
    guilds: bool,
    pace: Duration,
}

/// The kind of a chat, which its id does not show.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scene {
    User,
    Group,
    Channel,
    GuildDirect,
}

/// What makes a message a passive reply, which QQ does not ration.
#[derive(Serialize, Deserialize)]
struct Ticket {
    scene: Scene,
    /// `msg_id` or `event_id`.
    field: String,
    id: String,
    at_seconds: u64,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [("QQ_APP_ID", "app_id"), ("QQ_CLIENT_SECRET", "client_secret")];
    let Some([app_id, secret]) = setting::credentials(setup, names)? else { return Ok(None) };
    let api = Api::new("QQ", setup.http, &[&secret]);
    let base = setting::base_url(setup, "qqbot", "base_url", "https://api.sgroup.qq.com")?;
    let token_url =
        setting::base_url(setup, "qqbot", "token_url", "https://bots.qq.com/app/getAppAccessToken")?;
    Ok(Some(Arc::new(QqBot {
        web: OpenApi::new(api, base, token_url, setting::token(&app_id, "QQ_APP_ID")?, secret),
        markdown: setting::switch(setup, None, "markdown_support", true)?,
        guilds: setting::switch(setup, None, "guilds", true)?,
        pace: setting::pace(setup, "qqbot")?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let chat = target.trim();
    match !chat.is_empty() && chat.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok((chat.into(), None)),
        false => {
            Err(format!("`{target}` is no QQ chat; give a person's or group's openid, or a channel's id"))
        }
    }
}

#[async_trait]
impl Adapter for QqBot {
    fn traits(&self) -> Traits {
        Traits {
            markup: if self.markdown { Markup::Markdown } else { Markup::Plain },
            limit: Limit::Characters(3000),
            edits: false,
            // A keyboard hangs only on Markdown.
            buttons: self.markdown,
            // QQ knows a repeat only among the replies to one message, and a newer one may have come.
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 10_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        Ok(text(&self.web.get(&["users", "@me"]).await?["username"]).into())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = socket::run(self, intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        self.deliver(part).await
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let (OpenApi { api, base, .. }, given) = (&self.web, &attachment.source);
        // Guilds give addresses without a scheme, and some others come without TLS.
        let secure = format!(
            "https://{}",
            given.split_once("://").map_or(&**given, |(_, rest)| rest).trim_start_matches('/')
        );
        let url =
            api.file_url(given, base, FILE_HOSTS).or_else(|_| api.file_url(&secure, base, FILE_HOSTS))?;
        let wants_token = url.host_str() == Some(TOKEN_HOST) || url.origin() == base.origin();
        let mut request = api.request(Method::GET, url)?;
        if wants_token {
            request = request.header("authorization", self.web.authorization().await?);
        }
        api.download(request, limit).await
    }
}

//! DingTalk, in stream mode.

mod events;
mod open_api;
mod sending;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use talaria_net::{Method, Url};

use super::api::{Api, harmless, scalar, text};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, Guide, Intake, Limit, Markup, Opened, Part, Platform, Setup, Traits,
};
use open_api::OpenApi;

pub const PLATFORM: Platform = Platform {
    id: "dingtalk",
    customs: Customs::USUAL,
    guide: Guide {
        title: "DingTalk",
        steps: &[
            "Make an internal app at https://open-dev.dingtalk.com, and add a robot in Stream mode.",
            "Give it the permission `qyapi_robot_sendmsg`, and publish a version.",
        ],
        asks: &[
            ("DINGTALK_CLIENT_ID", "The Client ID (AppKey)"),
            ("DINGTALK_CLIENT_SECRET", "The Client Secret (AppSecret)"),
        ],
        user_id: "UserId in the organisation's contacts, like manager1234",
        sign_in: None,
    },
    extra: &[
        "client_id",
        "client_secret",
        "robot_code",
        "card_template_id",
        "webhook_url",
        "base_url",
        "oapi_url",
        "pace_ms",
    ],
    variables: &["DINGTALK_CLIENT_ID", "DINGTALK_CLIENT_SECRET", "DINGTALK_WEBHOOK_URL"],
    address,
    open,
};

/// The chat that stands for the group of `webhook_url`.
const WEBHOOK_CHAT: &str = "webhook";
/// A button is a link that sends this, and then its data, in the name of whoever taps it.
const PRESS: &str = "button ";
const FILE_HOSTS: &[&str] = &[".dingtalk.com", ".aliyuncs.com", ".alicdn.com"];

struct DingTalk {
    web: OpenApi,
    robot: String,
    template: Option<String>,
    /// A custom robot's, which can only be written to.
    webhook: Option<Url>,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [("DINGTALK_CLIENT_ID", "client_id"), ("DINGTALK_CLIENT_SECRET", "client_secret")];
    let Some([client_id, secret]) = setting::credentials(setup, names)? else { return Ok(None) };
    let webhook = setting::url(setup, "DINGTALK_WEBHOOK_URL", "webhook_url")?;
    let api =
        Api::new("DingTalk", setup.http, &[&secret, webhook.as_ref().and_then(Url::query).unwrap_or("")]);
    let base = setting::base_url(setup, "dingtalk", "base_url", "https://api.dingtalk.com")?;
    let oapi = setting::base_url(setup, "dingtalk", "oapi_url", "https://oapi.dingtalk.com")?;
    let given =
        |key: &str| Some(scalar(setup.extra.get(key)?)?.trim().to_owned()).filter(|id| !id.is_empty());
    Ok(Some(Arc::new(DingTalk {
        robot: given("robot_code").unwrap_or_else(|| client_id.clone()),
        web: OpenApi::new(api, base, oapi, client_id, secret),
        template: given("card_template_id"),
        webhook,
        pace: setting::pace(setup, "dingtalk")?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let chat = target.trim();
    match !chat.is_empty()
        && chat.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte))
    {
        true => Ok((chat.into(), None)),
        false => Err(format!("`{target}` is no DingTalk chat; give a conversation's id (cid…) or a UserId")),
    }
}

#[async_trait]
impl Adapter for DingTalk {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            // The robot API takes 15,000 bytes of JSON, in which line breaks and quotation marks grow.
            limit: Limit::Bytes(5000),
            edits: self.template.is_some(),
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 20_000_000,
            files_with_text: false,
        }
    }

    fn reaches(&self, chat: &str) -> Result<(), String> {
        match chat == WEBHOOK_CHAT && self.webhook.is_none() {
            true => Err("`dingtalk:webhook` needs a custom robot's address; set DINGTALK_WEBHOOK_URL".into()),
            false => Ok(()),
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.web.token().await.map(|_| self.robot.clone())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = stream::run(&self.web, intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        self.deliver(part).await
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        self.redraw(message, part).await
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let OpenApi { api, base, .. } = &self.web;
        let body = json!({ "robotCode": self.robot, "downloadCode": attachment.source });
        let found =
            self.web.call(Method::POST, "robot/messageFiles/download", &body).await.map_err(harmless)?;
        // DingTalk gives its store's address without TLS, which the store has.
        let given = text(&found["downloadUrl"]);
        let url = api.file_url(given, base, FILE_HOSTS);
        let url =
            url.or_else(|_| api.file_url(&given.replacen("http://", "https://", 1), base, FILE_HOSTS))?;
        api.download(api.request(Method::GET, url)?, limit).await
    }
}

//! Google Chat: events by HTTP or from Pub/Sub, and its REST API as a service account.

mod account;
mod content;
mod endpoint;
mod events;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use talaria_net::{Method, Url};

use super::api::{self, Upload, harmless, scalar};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened,
    Part, Platform, Setup, Traits,
};
use account::Account;
use endpoint::Endpoint;
use subscription::Subscription;

const ID: &str = "google_chat";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs::USUAL,
    guide: Guide {
        title: "Google Chat",
        steps: &[
            "In a project at https://console.cloud.google.com, enable the Google Chat API.",
            "Make a service account, and save a JSON key of it on this machine.",
            "In the Chat API's configuration, connect the app to a Pub/Sub topic or to an HTTPS address.",
            "For Pub/Sub, make a pull subscription of which the account is a subscriber.",
            "For HTTPS, put a proxy or tunnel before http://127.0.0.1:8647.",
        ],
        asks: &[
            ("GOOGLE_CHAT_SERVICE_ACCOUNT_JSON", "The path of the key's file"),
            ("GOOGLE_CHAT_SUBSCRIPTION_NAME", "The subscription, like projects/P/subscriptions/S (optional)"),
            ("GOOGLE_CHAT_HTTP_EVENTS_URL", "Or the address that Google calls (optional)"),
        ],
        user_id: "mail address",
        sign_in: None,
    },
    extra: &[
        "service_account_json",
        "project_id",
        "subscription_name",
        "http_events_url",
        "http_events_audience",
        "http_events_service_account_email",
        "host",
        "port",
        "file_links",
        "base_url",
        "pubsub_url",
        "keys_url",
        "pace_ms",
    ],
    variables: &[
        "GOOGLE_CHAT_SERVICE_ACCOUNT_JSON",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CHAT_PROJECT_ID",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CHAT_SUBSCRIPTION_NAME",
        "GOOGLE_CHAT_SUBSCRIPTION",
        "GOOGLE_CHAT_HTTP_EVENTS_URL",
        "GOOGLE_CHAT_HTTP_EVENTS_AUDIENCE",
        "GOOGLE_CHAT_HTTP_EVENTS_SERVICE_ACCOUNT_EMAIL",
        "GOOGLE_CHAT_HOST",
        "GOOGLE_CHAT_PORT",
    ],
    address,
    open,
};

struct GoogleChat {
    account: Account,
    base: Url,
    endpoint: Option<Endpoint>,
    subscription: Option<Subscription>,
    file_links: bool,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let events_url = setting::word(setup, "GOOGLE_CHAT_HTTP_EVENTS_URL", "http_events_url");
    let subscription = (setup.variable)("GOOGLE_CHAT_SUBSCRIPTION_NAME")
        .or_else(|| setting::word(setup, "GOOGLE_CHAT_SUBSCRIPTION", "subscription_name"));
    let is_wanted = events_url.is_some() || subscription.is_some();
    let Some(account) = Account::read(setup, is_wanted)? else { return Ok(None) };
    let file_links = setting::switch(setup, None, "file_links", false)?;
    if file_links && events_url.is_none() {
        return Err("`file_links` needs an address for the links; set GOOGLE_CHAT_HTTP_EVENTS_URL".into());
    }
    Ok(Some(Arc::new(GoogleChat {
        endpoint: events_url.map(|url| Endpoint::read(setup, &account, &url)).transpose()?,
        subscription: subscription.map(|name| Subscription::read(setup, &account, &name)).transpose()?,
        account,
        base: setting::base_url(setup, ID, "base_url", "https://chat.googleapis.com")?,
        file_links,
        pace: setting::pace(setup, ID)?,
    })))
}

/// `spaces/A`, `users/1`, or a thread: its whole name, alone or after its space and a colon.
fn address(target: &str) -> Result<ChatAndThread, String> {
    let name = target.rsplit(':').next().unwrap_or_default().trim();
    let is_id =
        |id: &str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match name.split('/').collect::<Vec<_>>()[..] {
        ["spaces" | "users", id] if is_id(id) => Ok((name.into(), None)),
        ["spaces", space, "threads", thread] if is_id(space) && is_id(thread) => {
            Ok((format!("spaces/{space}"), Some(name.into())))
        }
        _ => Err(format!("`{target}` is no space; write the id from its link like spaces/AAAAbCdEf12")),
    }
}

#[async_trait]
impl Adapter for GoogleChat {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Mrkdwn,
            limit: Limit::Characters(4000),
            edits: true,
            // A press needs an answer at once, which Pub/Sub has no way to give.
            buttons: self.endpoint.is_some(),
            // Google names no end to a `requestId`.
            idempotent_for: Some(Duration::from_secs(3600)),
            pace: self.pace,
            max_file_bytes: 25_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.account.call(Method::GET, self.url("spaces", &[("pageSize", "1")]), None).await?;
        match (&self.endpoint, &self.subscription) {
            (None, None) => return Err(deaf()),
            (endpoint, subscription) => {
                OptionFuture::from(endpoint.as_ref().map(Endpoint::check)).await.transpose()?;
                OptionFuture::from(subscription.as_ref().map(|own| own.check(&self.account)))
                    .await
                    .transpose()?;
            }
        }
        Ok(self.account.email.clone())
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let called = OptionFuture::from(self.endpoint.as_ref().map(|own| own.serve(intake)));
        let pulled =
            OptionFuture::from(self.subscription.as_ref().map(|own| own.pull(&self.account, intake)));
        tokio::select! {
            Some(fault) = called => fault,
            Some(Err(fault)) = pulled => harmless(fault),
            else => deaf(),
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut message = match part.files.first() {
            Some(path) => self.linked(part.key, Upload::read(path).await?).await?,
            None => self.written(part),
        };
        let mut query = vec![("requestId", part.key)];
        if let Some(thread) = &part.to.thread {
            message["thread"] = json!({ "name": thread });
            query.push(("messageReplyOption", "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD"));
        }
        let url = self.url(&format!("{}/messages", self.space(&part.to.chat).await?), &query);
        let sent = self.account.call(Method::POST, url, Some(&message)).await?;
        scalar(&sent["name"]).ok_or_else(|| self.account.api.unnamed())
    }

    async fn edit(&self, message: &str, part: &Part<'_>) -> Result<(), Fault> {
        let url = self.url(message, &[("updateMask", "text,cardsV2")]);
        self.account.call(Method::PATCH, url, Some(&self.written(part))).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        if attachment.source.is_empty() {
            let cause = "it is in Google Drive, which a Chat app cannot read; upload the file itself";
            return Err(Fault::new(FaultKind::Refused, cause));
        }
        let (api, url) =
            (&self.account.api, self.url(&format!("media/{}", attachment.source), &[("alt", "media")]));
        api.download(api.request(Method::GET, url)?.bearer_auth(self.account.token().await?), limit).await
    }
}

impl GoogleChat {
    fn url(&self, resource: &str, query: &[(&str, &str)]) -> Url {
        let mut url = resource_url(&self.base, resource);
        url.query_pairs_mut().extend_pairs(query);
        url
    }

    /// A user's name stands for the direct chat with them.
    async fn space(&self, chat: &str) -> Result<String, Fault> {
        if !chat.starts_with("users/") {
            return Ok(chat.into());
        }
        let url = self.url("spaces:findDirectMessage", &[("name", chat)]);
        let space = self.account.call(Method::GET, url, None).await.map_err(harmless)?;
        Ok(api::text(&space["name"]).into())
    }

    fn written(&self, part: &Part<'_>) -> Value {
        content::written(part, self.endpoint.as_ref().map_or("", |endpoint| endpoint.public.as_str()))
    }

    async fn linked(&self, key: &str, file: Upload) -> Result<Value, Fault> {
        let endpoint = self.endpoint.as_ref().filter(|_| self.file_links).ok_or_else(|| {
            let cure = "set `platforms.google_chat.extra.file_links` to send a link to it";
            Fault::new(FaultKind::Refused, format!("Google Chat lets no app upload a file; {cure}"))
        })?;
        let url = endpoint.shelf.put(key, &file).await?.link(&endpoint.public);
        Ok(json!({ "text": content::link(&url, &file.name) }))
    }
}

fn resource_url(base: &Url, resource: &str) -> Url {
    api::under(base, &["v1"].into_iter().chain(resource.split('/')).collect::<Vec<_>>())
}

fn deaf() -> Fault {
    let cure = "set GOOGLE_CHAT_SUBSCRIPTION_NAME or GOOGLE_CHAT_HTTP_EVENTS_URL";
    Fault::new(FaultKind::Unusable, format!("Google Chat can be written to but not heard; {cure}"))
}

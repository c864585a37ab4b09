//! ntfy. It names no sender, so a topic is one chat, and whoever can publish to it is one person.

mod stream;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::header::AUTHORIZATION;
use talaria_net::{Http, Method, RequestBuilder, StatusCode, Url, is_local};

use super::api::{self, Api, Reply, TRANSFER_TIMEOUT, Upload};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Button, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part,
    Platform, Setup, Traits,
};

pub const PLATFORM: Platform = Platform {
    id: "ntfy",
    customs: Customs::USUAL,
    guide: Guide {
        title: "ntfy",
        steps: &[
            "Choose a topic. Whoever can publish to it speaks as you, so protect it or make its name unguessable.",
            "Subscribe to it in ntfy's app.",
        ],
        asks: &[
            ("NTFY_TOPIC", "The topic"),
            ("NTFY_SERVER_URL", "The server, https://ntfy.sh unless you give one (optional)"),
            ("NTFY_TOKEN", "An access token, or user:password (optional)"),
        ],
        user_id: "topic, the same once more",
        sign_in: None,
    },
    extra: &["topic", "server", "token", "publish_topic", "markdown", "button_token", "pace_ms"],
    variables: &[
        "NTFY_TOPIC",
        "NTFY_SERVER_URL",
        "NTFY_TOKEN",
        "NTFY_PUBLISH_TOPIC",
        "NTFY_MARKDOWN",
        "NTFY_BUTTON_TOKEN",
    ],
    address: |target| Ok((topic(target)?, None)),
    open,
};

/// Marks what the bot publishes, which comes back to it.
const OWN_TAG: &str = "talaria";
const PRESS_TAG: &str = "talaria-press";
/// The server takes 4,096, but a push to a phone holds 4,000 with all other fields.
const MAX_MESSAGE_BYTES: usize = 3000;
const MAX_FILE_BYTES: u64 = 15 << 20;
const MAX_BUTTONS: usize = 3;
const UNGUESSABLE_CHARS: usize = 16;

struct Ntfy {
    api: Api,
    server: Url,
    topic: String,
    publish_topic: String,
    authorization: Option<String>,
    /// Every reader of a question gets it.
    button_authorization: Option<String>,
    markdown: bool,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let word = |key: &str| setting::word(setup, &format!("NTFY_{}", key.to_uppercase()), key);
    let Some(given) = word("topic") else { return Ok(None) };
    let server = match setting::url(setup, "NTFY_SERVER_URL", "server")? {
        Some(server) => server,
        None => setting::base_url(setup, "ntfy", "server", "https://ntfy.sh")?,
    };
    let token = word("token").or(setup.token.map(|token| token.trim().to_owned()));
    let api = Api::new("ntfy", &if is_local(&server) { Http::default() } else { setup.http.clone() }, &[]);
    let authorize = |token: String, variable| {
        let (scheme, proof) = match token.contains(':') {
            true => ("Basic", BASE64_STANDARD.encode(&token)),
            false => ("Bearer", setting::token(&token, variable)?),
        };
        api.hide(&proof);
        Ok::<_, String>(format!("{scheme} {proof}"))
    };
    let authorization = token.map(|token| authorize(token, "NTFY_TOKEN")).transpose()?;
    let button_authorization =
        word("button_token").map(|token| authorize(token, "NTFY_BUTTON_TOKEN")).transpose()?;
    Ok(Some(Arc::new(Ntfy {
        topic: topic(&given).map_err(|flaw| format!("NTFY_TOPIC cannot be used: {flaw}"))?,
        publish_topic: topic(&word("publish_topic").unwrap_or(given))
            .map_err(|flaw| format!("NTFY_PUBLISH_TOPIC cannot be used: {flaw}"))?,
        markdown: setting::switch(setup, Some("NTFY_MARKDOWN"), "markdown", false)?,
        pace: setting::pace(setup, "ntfy")?,
        api,
        server,
        authorization,
        button_authorization,
    })))
}

fn topic(written: &str) -> Result<String, String> {
    let name = written.trim();
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    match (1..=64).contains(&name.len()) && name.chars().all(fits) {
        true => Ok(name.to_owned()),
        false => Err("a topic is up to 64 ASCII letters, digits, `-` and `_`, without the server".to_owned()),
    }
}

#[async_trait]
impl Adapter for Ntfy {
    fn traits(&self) -> Traits {
        // A button publishes to the topic, so it must give no reader a way in that they did not have.
        let readers_may_write = self.authorization.is_none()
            && self.server.username().is_empty()
            && self.publish_topic == self.topic;
        Traits {
            markup: if self.markdown { Markup::Markdown } else { Markup::Plain },
            limit: Limit::Bytes(MAX_MESSAGE_BYTES),
            edits: false,
            buttons: readers_may_write || self.button_authorization.is_some(),
            // Only newer servers and apps put a repeat in the place of the first.
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: MAX_FILE_BYTES,
            files_with_text: false,
        }
    }

    fn flaws(&self) -> Vec<String> {
        let is_guessable = self.authorization.is_none() && self.topic.len() < UNGUESSABLE_CHARS;
        Vec::from_iter(is_guessable.then(|| {
            format!(
                "whoever guesses NTFY_TOPIC can write as you; use {UNGUESSABLE_CHARS} or more random \
                 characters, or protect the topic and set NTFY_TOKEN"
            )
        }))
    }

    async fn check(&self) -> Result<String, Fault> {
        let url = api::under(&self.server, &[&self.topic, "auth"]);
        let reply = self.api.call(self.request(Method::GET, url.clone())?).await?;
        if reply.json["success"] != true {
            return Err(self.refusal(&reply));
        }
        let is_open = self.api.call(self.api.request(Method::GET, url)?).await?.status.is_success();
        let readers = if is_open { "anyone who knows its name" } else { "those with access" };
        Ok(format!("the topic can be read by {readers}"))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = stream::follow(self, intake).await;
        api::harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let is_conversation = part.to.chat == self.topic;
        let topic = if is_conversation { &self.publish_topic } else { &part.to.chat };
        let request = match part.files.first() {
            Some(path) => {
                let (file, mut url) = (Upload::read(path).await?, api::under(&self.server, &[topic]));
                url.query_pairs_mut().extend_pairs([("filename", &*file.name), ("tags", OWN_TAG)]);
                self.request(Method::PUT, url)?.body(file.bytes).timeout(TRANSFER_TIMEOUT)
            }
            None => {
                let message = json!({
                    "topic": topic,
                    "message": part.text.unwrap_or(part.plain),
                    "markdown": self.markdown && part.text.is_some(),
                    "tags": [OWN_TAG],
                    "sequence_id": part.key,
                    "actions": self.actions(part.key, if is_conversation { part.buttons } else { &[] }),
                });
                api::with_json(self.request(Method::POST, api::under(&self.server, &[""]))?, &message)
            }
        };
        let reply = self.api.call(request).await?;
        match reply.json["id"].as_str() {
            _ if !reply.status.is_success() => Err(self.refusal(&reply)),
            Some(_) => Ok(part.key.to_owned()),
            None => {
                Err(self.api.fault(FaultKind::InDoubt, "the answer is not ntfy's; check NTFY_SERVER_URL"))
            }
        }
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let url = api::under(&self.server, &["file", &attachment.source]);
        self.api.download(self.request(Method::GET, url)?, limit).await
    }
}

impl Ntfy {
    fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Fault> {
        Ok(self.authorized(self.api.request(method, url)?))
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        self.authorization.iter().fold(request, |request, value| request.header(AUTHORIZATION, value))
    }

    fn refusal(&self, reply: &Reply) -> Fault {
        let fault = self.api.refusal(reply, api::text(&reply.json["error"]));
        let cure = match reply.status {
            StatusCode::UNAUTHORIZED => "; check NTFY_TOKEN",
            StatusCode::FORBIDDEN => "; set NTFY_TOKEN to that of a user with access to the topic",
            StatusCode::OK | StatusCode::NOT_FOUND => "; check NTFY_SERVER_URL",
            _ => "",
        };
        Fault { message: fault.message + cure, ..fault }
    }

    /// Of too many buttons the last stays, since it is the one that says no.
    fn actions(&self, key: &str, buttons: &[Button]) -> Vec<Value> {
        let mut url = api::under(&self.server, &[&self.topic]);
        let _ = (url.set_username(""), url.set_password(None));
        url.query_pairs_mut().append_pair("tags", PRESS_TAG);
        let headers: Value =
            self.button_authorization.iter().map(|value| ("Authorization", &**value)).collect();
        let action = |button: &Button| {
            // The server passes its actions through a header, where this begins an encoded word.
            let (label, body) = (button.label.replace("=?", "= ?"), format!("{key} {}", button.data));
            json!({ "action": "http", "label": label, "url": url.as_str(), "headers": headers, "body": body, "clear": true })
        };
        let Some((last, others)) = buttons.split_last() else { return Vec::new() };
        others.iter().take(MAX_BUTTONS - 1).chain([last]).map(action).collect()
    }
}

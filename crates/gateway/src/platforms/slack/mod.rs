//! Slack, by Socket Mode and its Web API.

mod events;
mod history;
mod socket;
mod web;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::Method;
use talaria_protocol::Address;

use super::api::{self, Api, TRANSFER_TIMEOUT, Upload, harmless, scalar, text};
use super::setting;
use crate::adapter::{
    Adapter, Attachment, Button, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part,
    Platform, Reaction, Setup, Traits,
};
use web::Web;

pub const PLATFORM: Platform = Platform {
    id: "slack",
    customs: Customs::USUAL,
    guide: Guide {
        title: "Slack",
        steps: &[
            "Make an app at https://api.slack.com/apps, with Socket Mode on.",
            "Give it the scopes and events of docs/platforms/slack.md, and install it.",
            "Make an app-level token with the scope `connections:write`.",
        ],
        asks: &[
            ("SLACK_BOT_TOKEN", "The bot's token (xoxb-…)"),
            ("SLACK_APP_TOKEN", "The app-level token (xapp-…)"),
        ],
        user_id: "member id, like U0123ABCD",
        sign_in: None,
    },
    extra: &["base_url", "app_token", "reply_in_thread", "pace_ms"],
    variables: &["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"],
    address,
    open,
};

/// The only hosts beside `base_url` that are shown the token. A message can name a file anywhere.
const FILE_HOSTS: &[&str] = &["files.slack.com", "files-origin.slack.com", "files.slack-gov.com"];

struct Slack {
    web: Web,
    app_token: Option<String>,
    reply_in_thread: bool,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let token = (setup.variable)("SLACK_BOT_TOKEN").or(setup.token.map(str::to_owned));
    let app_token = (setup.variable)("SLACK_APP_TOKEN").or_else(|| scalar(setup.extra.get("app_token")?));
    let token = match (token, &app_token) {
        (None, None) => return Ok(None),
        (Some(tokens), _) if tokens.contains(',') => {
            return Err(
                "SLACK_BOT_TOKEN holds several tokens; give each workspace a profile of its own".into()
            );
        }
        (Some(token), _) if !token.trim().starts_with("xapp-") => setting::token(&token, "SLACK_BOT_TOKEN")?,
        _ => {
            return Err(
                "set SLACK_BOT_TOKEN to the `xoxb-` token on the app's OAuth & Permissions page".into()
            );
        }
    };
    let app_token = app_token.map(|token| setting::token(&token, "SLACK_APP_TOKEN")).transpose()?;
    let api = Api::new("Slack", setup.http, &[&token, app_token.as_deref().unwrap_or_default()]);
    let base = setting::base_url(setup, "slack", "base_url", "https://slack.com/api")?;
    Ok(Some(Arc::new(Slack {
        web: Web { api, base, token },
        app_token,
        reply_in_thread: setting::switch(setup, None, "reply_in_thread", true)?,
        pace: setting::pace(setup, "slack")?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let (chat, thread) = api::chat_and_thread(target);
    let is_id = chat.len() > 1
        && chat.starts_with(['C', 'D', 'G', 'U', 'W'])
        && chat.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    match is_id && thread.is_none_or(|thread| thread.contains('.') && thread.parse::<f64>().is_ok()) {
        true => Ok((chat.into(), thread.map(Into::into))),
        false => {
            Err(format!("`{target}` is no Slack channel; copy its id, such as C0123ABCD, from its details"))
        }
    }
}

#[async_trait]
impl Adapter for Slack {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Mrkdwn,
            // What fits both a section above buttons and an edit.
            limit: Limit::Bytes(3000),
            edits: true,
            buttons: true,
            idempotent_for: None,
            pace: self.pace,
            // Slack takes more, but a file is held in memory while it is sent.
            max_file_bytes: 100_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        let identity = self.web.call("auth.test", &json!({})).await?;
        if let Some(token) = &self.app_token {
            self.web.call_as((token, "SLACK_APP_TOKEN"), "apps.connections.open", &json!({})).await?;
        }
        Ok(scalar(&identity["user"]).unwrap_or_else(|| text(&identity["user_id"]).to_owned()))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = socket::run(self, intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let channel = self.channel(part.to).await?;
        if let Some(path) = part.files.first() {
            let id = self.upload(Upload::read(path).await?).await.map_err(harmless)?;
            let comment = Some(written(part)).filter(|_| !part.plain.is_empty());
            let params = json!({
                "files": [{ "id": id }], "channel_id": channel, "thread_ts": part.to.thread, "initial_comment": comment,
            });
            return self.web.call("files.completeUploadExternal", &params).await.map(|_| id);
        }
        let mut params = message(&channel, part);
        params["thread_ts"] = json!(part.to.thread);
        // A preview would have Slack fetch whatever address the model wrote.
        (params["unfurl_links"], params["unfurl_media"]) = (false.into(), false.into());
        scalar(&self.web.call("chat.postMessage", &params).await?["ts"]).ok_or_else(|| self.web.api.unnamed())
    }

    async fn edit(&self, ts: &str, part: &Part<'_>) -> Result<(), Fault> {
        let mut params = message(&self.channel(part.to).await?, part);
        params["ts"] = ts.into();
        if part.buttons.is_empty() {
            params["blocks"] = json!([]);
        }
        self.web.call("chat.update", &params).await.map(drop)
    }

    fn has_reactions(&self) -> bool {
        true
    }

    async fn react(&self, chat: &Address, message: &str, reaction: Reaction) -> Result<(), Fault> {
        let channel = self.channel(chat).await?;
        let params = |name| json!({ "channel": channel, "timestamp": message, "name": name });
        let name = match reaction {
            Reaction::Working => return self.web.call("reactions.add", &params("eyes")).await.map(drop),
            Reaction::Answered => "white_check_mark",
            Reaction::Failed => "x",
        };
        self.web.call("reactions.add", &params(name)).await?;
        self.web.call("reactions.remove", &params("eyes")).await.map(drop)
    }

    /// Slack shows a bot's status only in threads.
    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let Some(thread) = &chat.thread else { return Ok(()) };
        let params = json!({ "channel_id": chat.chat, "thread_ts": thread, "status": "is working…" });
        self.web.call("assistant.threads.setStatus", &params).await.map(drop)
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let Web { api, base, token } = &self.web;
        let request = api.request(Method::GET, api.file_url(&attachment.source, base, FILE_HOSTS)?)?;
        api.download(request.bearer_auth(token), limit).await.map_err(|mut fault| {
            // That is to its login page.
            if fault.message.contains("(HTTP 302)") {
                fault.message += " once the app has the scope `files:read`";
            }
            fault
        })
    }
}

impl Slack {
    /// A user's id stands for the direct chat with them.
    async fn channel(&self, to: &Address) -> Result<String, Fault> {
        if !to.chat.starts_with(['U', 'W']) {
            return Ok(to.chat.clone());
        }
        let opened =
            self.web.call("conversations.open", &json!({ "users": to.chat })).await.map_err(harmless)?;
        Ok(text(&opened["channel"]["id"]).into())
    }

    /// Returns the file's id. Nobody sees it yet.
    async fn upload(&self, file: Upload) -> Result<String, Fault> {
        let Web { api, base, .. } = &self.web;
        if file.bytes.is_empty() {
            return Err(Fault::new(
                FaultKind::Refused,
                format!("{} is empty, and Slack takes no such file", file.name),
            ));
        }
        let params = json!({ "filename": file.name, "length": file.bytes.len() });
        let slot = self.web.call("files.getUploadURLExternal", &params).await?;
        let request =
            api.request(Method::POST, api.file_url(text(&slot["upload_url"]), base, FILE_HOSTS)?)?;
        let reply = api.call(request.body(file.bytes).timeout(TRANSFER_TIMEOUT)).await?;
        if reply.status.is_success() {
            Ok(text(&slot["file_id"]).into())
        } else {
            Err(api.refusal(&reply, ""))
        }
    }
}

/// The part's text, in which nothing notifies anyone.
fn written(part: &Part<'_>) -> String {
    match part.text {
        Some(mrkdwn) => mrkdwn.replace("<!", "&lt;!").replace("<@", "&lt;@"),
        None => part.plain.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    }
}

fn message(channel: &str, part: &Part<'_>) -> Value {
    let text = written(part);
    let mut params =
        json!({ "channel": channel, "text": text, "mrkdwn": part.text.is_some(), "parse": "none" });
    if !part.buttons.is_empty() {
        let section = match part.text {
            // Unless it is verbatim, Slack makes a mention of `@channel`.
            Some(_) => json!({ "type": "mrkdwn", "text": text, "verbatim": true }),
            None => json!({ "type": "plain_text", "text": text }),
        };
        let button = |(at, button): (usize, &Button)| {
            let label =
                json!({ "type": "plain_text", "text": button.label.chars().take(75).collect::<String>() });
            json!({ "type": "button", "action_id": at.to_string(), "text": label, "value": button.data })
        };
        let buttons: Value = part.buttons.iter().enumerate().map(button).collect();
        params["blocks"] =
            json!([{ "type": "section", "text": section }, { "type": "actions", "elements": buttons }]);
    }
    params
}

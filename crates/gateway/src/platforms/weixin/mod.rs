//! Personal WeChat, by the iLink bot API.

mod ilink;
mod media;
mod sign_in;
mod updates;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use talaria_net::Url;
use talaria_protocol::Address;
use tokio::time::{Instant, sleep_until, timeout};

use super::api::{Upload, harmless, members, scalar, text};
use super::proof::fingerprint;
use super::setting;
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, FaultKind, GroupList, Guide, Intake, Limit, Markup,
    Opened, Part, Platform, Setup, Traits,
};
use ilink::Ilink;

const ID: &str = "weixin";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs { group_list: GroupList::ByPolicy, ..Customs::USUAL },
    guide: Guide {
        title: "WeChat",
        steps: &["Scan the code with WeChat on your phone, and confirm. A chat with the bot then appears."],
        asks: &[("WEIXIN_TOKEN", "The bot's token"), ("WEIXIN_ACCOUNT_ID", "The bot's id (optional)")],
        user_id: "id, like o9cq80abc@im.wechat",
        sign_in: Some(sign_in::sign_in),
    },
    extra: &["token", "account_id", "base_url", "cdn_base_url", "pace_ms"],
    variables: &["WEIXIN_TOKEN", "WEIXIN_ACCOUNT_ID", "WEIXIN_BASE_URL", "WEIXIN_CDN_BASE_URL"],
    address,
    open,
};

/// WeChat holds a poll for about 35 seconds. One that it never answers is simply made again.
const POLL: Duration = Duration::from_secs(50);
/// Between two polls that bring nothing.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const MAX_TYPISTS: usize = 1000;
const TYPING: u8 = 1;
const NOT_TYPING: u8 = 2;

struct Weixin {
    ilink: Ilink,
    cdn: Url,
    account: Option<String>,
    pace: Duration,
    /// By user.
    typing: Mutex<HashMap<String, Typing>>,
}

#[derive(Clone, Default)]
struct Typing {
    context: Option<String>,
    ticket: Option<String>,
    is_shown: bool,
}

fn open(setup: &Setup<'_>) -> Opened {
    let account = setting::word(setup, "WEIXIN_ACCOUNT_ID", "account_id");
    let token = match setting::word(setup, "WEIXIN_TOKEN", "token").or(setup.token.map(str::to_owned)) {
        Some(token) => setting::token(&token, "WEIXIN_TOKEN")?,
        None if account.is_none() => return Ok(None),
        None => return Err("it also needs WEIXIN_TOKEN; run `talaria gateway setup weixin`".into()),
    };
    let cdn = host(setup, "WEIXIN_CDN_BASE_URL", "cdn_base_url", "https://novac2c.cdn.weixin.qq.com/c2c")?;
    // A burst has WeChat refuse the bot's messages for a long while.
    let is_set = setup.extra.contains_key("pace_ms");
    let pace = if is_set { setting::pace(setup, ID)? } else { Duration::from_millis(1500) };
    let ilink = Ilink::new(setup, Some(token))?;
    Ok(Some(Arc::new(Weixin { ilink, cdn, account, pace, typing: Mutex::default() })))
}

fn host(setup: &Setup<'_>, variable: &str, key: &str, usual: &str) -> Result<Url, String> {
    setting::url(setup, variable, key)?
        .map_or_else(|| Url::parse(usual).map_err(|error| error.to_string()), Ok)
}

fn address(target: &str) -> Result<ChatAndThread, String> {
    let user = target.trim();
    let is_id = (user.contains('@') || user.starts_with("wxid_"))
        && user.chars().all(|c| c.is_ascii_alphanumeric() || "_-@.".contains(c));
    match is_id {
        true => Ok((user.into(), None)),
        false => Err(format!("`{target}` is no user of WeChat's bots; write it like o9cq80abc@im.wechat")),
    }
}

#[async_trait]
impl Adapter for Weixin {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Markdown,
            limit: Limit::Utf16(4000),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 100_000_000,
            files_with_text: false,
        }
    }

    /// A poll would judge the token too, but might take messages from a gateway that runs.
    async fn check(&self) -> Result<String, Fault> {
        self.ilink.post("msg/notifystart", json!({})).await?;
        Ok(self.account.clone().unwrap_or_else(|| "the token is taken".into()))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = self.poll(intake).await;
        harmless(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let user = part.to.chat.as_str();
        let item = match part.files.first() {
            Some(path) => {
                let file = Upload::read(path).await?;
                media::upload(&self.ilink, &self.cdn, user, file).await.map_err(harmless)?
            }
            None => {
                json!({ "type": updates::TEXT, "text_item": { "text": part.text.unwrap_or(part.plain) } })
            }
        };
        let mut body = json!({ "msg": {
            "from_user_id": "", "to_user_id": user, "client_id": part.key, "message_type": updates::FROM_BOT,
            "message_state": updates::FINISHED, "item_list": [item],
        } });
        let without_context = body.clone();
        let context = part.ticket.as_str().inspect(|context| {
            self.ilink.api.hide(context);
            body["msg"]["context_token"] = (*context).into();
        });
        let mut answer = self.ilink.ask("sendmessage", body).await?;
        // WeChat answers alike for a context that has expired, and then takes the message without one.
        if context.is_some() && ilink::code(&answer) == ilink::HELD_BACK {
            answer = self.ilink.ask("sendmessage", without_context).await?;
        }
        let sent = self.ilink.judged(answer)?;
        self.stop_typing(user).await;
        Ok(scalar(&sent["message_id"]).unwrap_or_else(|| part.key.to_owned()))
    }

    async fn typing(&self, chat: &Address) -> Result<(), Fault> {
        let user = &chat.chat;
        let Typing { context, mut ticket, .. } = self.typists().get(user).cloned().unwrap_or_default();
        if ticket.is_none() {
            let body = json!({ "ilink_user_id": user, "context_token": context.unwrap_or_default() });
            ticket = scalar(&self.ilink.post("getconfig", body).await?["typing_ticket"]);
        }
        let Some(ticket) = ticket else { return Ok(()) };
        let shown = self.show_typing(user, &ticket, TYPING).await;
        let mut typists = self.typists();
        let typing = typists.entry(user.clone()).or_default();
        (typing.ticket, typing.is_shown) = (shown.is_ok().then_some(ticket), shown.is_ok());
        shown
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        media::download(&self.ilink.api, &self.cdn, &attachment.source, limit).await
    }
}

impl Weixin {
    async fn poll(&self, intake: &dyn Intake) -> Result<Infallible, Fault> {
        match self.check().await {
            Err(fault) if fault.kind != FaultKind::Refused => return Err(fault),
            _ => intake.connected(),
        }
        // A cursor means nothing after another sign-in.
        let owner = fingerprint(self.ilink.token.as_deref().unwrap_or_default());
        let stored = intake.cursor()?.filter(|cursor| cursor["of"] == owner).unwrap_or_default();
        let mut cursor = text(&stored["at"]).to_owned();
        loop {
            let (began, body) = (Instant::now(), json!({ "get_updates_buf": cursor }));
            let Ok(answer) = timeout(POLL, self.ilink.post("getupdates", body)).await else { continue };
            let answer = answer?;
            let arrivals: Vec<_> = members(&answer["msgs"])
                .iter()
                .filter_map(|message| updates::read(message, &self.cdn))
                .collect();
            arrivals.iter().for_each(|new| self.note_context(&new.chat.chat, new.ticket.as_ref()));
            if let Some(next) = scalar(&answer["get_updates_buf"]).filter(|next| !next.is_empty()) {
                cursor = next;
            }
            if intake.accept(arrivals, Some(json!({ "of": owner, "at": cursor }))).await? == 0 {
                sleep_until(began + LEAST_PAUSE).await;
            }
        }
    }

    fn note_context(&self, user: &str, context: Option<&Value>) {
        let mut typists = self.typists();
        if typists.len() >= MAX_TYPISTS {
            typists.clear();
        }
        typists.entry(user.into()).or_default().context = context.and_then(scalar);
    }

    async fn show_typing(&self, user: &str, ticket: &str, status: u8) -> Result<(), Fault> {
        let body = json!({ "ilink_user_id": user, "typing_ticket": ticket, "status": status });
        self.ilink.post("sendtyping", body).await.map(drop)
    }

    /// It would end by itself, so a failure does not matter.
    async fn stop_typing(&self, user: &str) {
        let end =
            |typing: &mut Typing| typing.ticket.clone().filter(|_| std::mem::take(&mut typing.is_shown));
        let ticket = self.typists().get_mut(user).and_then(end);
        if let Some(ticket) = ticket {
            let _ = timeout(LEAST_PAUSE, self.show_typing(user, &ticket, NOT_TYPING)).await;
        }
    }

    fn typists(&self) -> MutexGuard<'_, HashMap<String, Typing>> {
        self.typing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

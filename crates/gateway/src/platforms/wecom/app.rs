//! A company's own apps: WeCom calls with what members write, and replies go through its API.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use regex::Regex;
use serde_json::{Value, json};

use super::cipher::Key;
use super::corp::{Corp, UNTRUSTED_IP};
use super::members::{Members, bare};
use super::{MAX_FILE_BYTES, app_calls, card, defused, is_id, judged, media_kind, note_lost_card};
use crate::adapter::{
    Adapter, Attachment, ChatAndThread, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened,
    Part, Platform, Setup, Traits,
};
use crate::platforms::api::{Upload, members, scalar, text};
use crate::platforms::callback::Door;
use crate::platforms::setting;

pub const ID: &str = "wecom_callback";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs::USUAL,
    guide: Guide {
        title: "WeCom app",
        steps: &[
            "At https://work.weixin.qq.com, make an app under App Management (应用管理).",
            "Under its Receive Messages (接收消息), have a token and an EncodingAESKey made.",
            "Once the gateway runs, save there a URL that leads to port 8645, path /wecom/callback.",
            "Add this machine's public address to the app's trusted IPs (企业可信IP).",
        ],
        asks: &[
            (CORP_ID, "The company's id (ww…)"),
            (CORP_SECRET, "The app's secret"),
            (AGENT_ID, "The app's AgentId"),
            (TOKEN, "The callback's token"),
            (AES_KEY, "The callback's EncodingAESKey"),
        ],
        user_id: "account in the address book, like ZhangSan",
        sign_in: None,
    },
    extra: &[
        "corp_id",
        "corp_secret",
        "agent_id",
        "token",
        "encoding_aes_key",
        "name",
        "apps",
        "host",
        "port",
        "path",
        "debug",
        "base_url",
        "pace_ms",
    ],
    variables: &[CORP_ID, CORP_SECRET, AGENT_ID, TOKEN, AES_KEY, HOST, PORT, DEBUG],
    address,
    open,
};

const CORP_ID: &str = "WECOM_CALLBACK_CORP_ID";
const CORP_SECRET: &str = "WECOM_CALLBACK_CORP_SECRET";
const AGENT_ID: &str = "WECOM_CALLBACK_AGENT_ID";
const TOKEN: &str = "WECOM_CALLBACK_TOKEN";
const AES_KEY: &str = "WECOM_CALLBACK_ENCODING_AES_KEY";
const HOST: &str = "WECOM_CALLBACK_HOST";
const PORT: &str = "WECOM_CALLBACK_PORT";
const DEBUG: &str = "WECOM_CALLBACK_DEBUG";
const CREDENTIALS: [(&str, &str); 5] = [
    (CORP_ID, "corp_id"),
    (CORP_SECRET, "corp_secret"),
    (AGENT_ID, "agent_id"),
    (TOKEN, "token"),
    (AES_KEY, "encoding_aes_key"),
];
/// WeCom cuts off what is more.
const MAX_TEXT_BYTES: usize = 2048;
const MAX_CALL_BYTES: usize = 64 << 10;

/// A plain text may hold links whose address is hidden.
static TAGS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<([aA]\s)").expect("a valid pattern"));

pub struct Apps {
    /// At least one.
    pub apps: Vec<Arc<App>>,
    pub debug: bool,
    door: Door,
    pace: Duration,
    flaws: Vec<String>,
}

pub struct App {
    pub name: String,
    pub corp: Corp,
    pub agent: u64,
    pub token: String,
    pub key: Key,
}

fn open(setup: &Setup<'_>) -> Opened {
    let (mut apps, mut flaws) = (Vec::new(), Vec::new());
    match setup.extra.get("apps").filter(|listed| !listed.is_null()) {
        Some(listed) if !listed.is_array() => {
            return Err(format!("`platforms.{ID}.extra.apps` is no list; begin each app with a dash"));
        }
        Some(listed) if !members(listed).is_empty() => {
            for (number, entry) in (1..).zip(members(listed)) {
                let app = App::listed(setup, entry).map_err(|flaw| format!("app {number} of `apps`: {flaw}"));
                apps.push(Arc::new(app?));
            }
            let idle =
                CREDENTIALS.iter().find(|(variable, key)| setting::word(setup, variable, key).is_some());
            flaws.extend(idle.map(|(variable, _)| {
                format!("{variable} and the other settings of a single app have no effect beside `apps`")
            }));
        }
        _ => {
            let token = |name: &str| setup.token.filter(|_| name == TOKEN).map(str::to_owned);
            let variable = &|name: &str| (setup.variable)(name).or_else(|| token(name));
            let Some(values) = setting::credentials(&Setup { variable, ..*setup }, CREDENTIALS)? else {
                return Ok(None);
            };
            apps.push(Arc::new(App::new(setup, setup.extra.get("name"), values)?));
        }
    }
    let path = setup.extra.get("path").and_then(scalar).unwrap_or("/wecom/callback".into());
    let door = Door::read(setup, ID, (HOST, "host"), (PORT, "port"), 8645)?.at(&path).taking(MAX_CALL_BYTES);
    let (debug, pace) = (setting::switch(setup, Some(DEBUG), "debug", false)?, super::pace(setup, ID)?);
    Ok(Some(Arc::new(Apps { apps, debug, door, pace, flaws })))
}

/// The colon is part of the chat's id.
fn address(target: &str) -> Result<ChatAndThread, String> {
    let parts: Vec<&str> = target.splitn(2, ':').map(str::trim).collect();
    match parts.iter().copied().all(is_id) {
        true => Ok((parts.join(":"), None)),
        false => Err(format!("`{target}` is no member of WeCom; write ZhangSan, or ww0123abcd:ZhangSan")),
    }
}

impl App {
    fn listed(setup: &Setup<'_>, entry: &Value) -> Result<Self, String> {
        let values = CREDENTIALS.map(|(_, key)| scalar(&entry[key]).unwrap_or_default().trim().to_owned());
        match CREDENTIALS.iter().zip(&values).find(|(_, value)| value.is_empty()) {
            Some(((_, key), _)) => Err(format!("it needs `{key}`")),
            None => Self::new(setup, entry.get("name"), values),
        }
    }

    fn new(setup: &Setup<'_>, name: Option<&Value>, values: [String; 5]) -> Result<Self, String> {
        let [corp, secret, agent, token, key] = values;
        Ok(Self {
            name: name.and_then(scalar).unwrap_or_else(|| agent.clone()),
            corp: Corp::new(setup, ID, corp, secret)?,
            agent: agent.parse().map_err(|_| "the AgentId is no number; copy it from the app's page")?,
            token,
            key: Key::read(&key).ok_or("the EncodingAESKey is not 43 letters and digits; copy it again")?,
        })
    }

    /// Says which app a chat's replies go through, and which one holds a file.
    pub fn ticket(&self) -> String {
        format!("{}:{}", self.corp.id, self.agent)
    }

    async fn send(&self, user: &str, mut message: Value) -> Result<Value, Fault> {
        (message["touser"], message["agentid"]) = (user.into(), self.agent.into());
        self.corp.post("message/send", &message).await
    }

    async fn check(&self) -> Result<String, Fault> {
        let answer = self.corp.get("agent/get", ("agentid", &self.agent.to_string())).await?;
        // WeCom lets an address be trusted only once the gateway has answered its check of the URL.
        if answer["errcode"] == UNTRUSTED_IP {
            return Ok(format!("app {}, which cannot send until this machine is a trusted IP", self.name));
        }
        Ok(scalar(&judged(&self.corp.api, answer)?["name"]).unwrap_or_else(|| self.name.clone()))
    }
}

#[async_trait]
impl Adapter for Apps {
    fn traits(&self) -> Traits {
        Traits {
            // Members who read in WeChat are not shown Markdown messages at all.
            markup: Markup::Plain,
            limit: Limit::Bytes(MAX_TEXT_BYTES - 48),
            edits: false,
            buttons: true,
            // WeCom's check for repeats goes by content, and would drop a second "Done."
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: MAX_FILE_BYTES,
            files_with_text: false,
        }
    }

    fn reaches(&self, chat: &str) -> Result<(), String> {
        self.serving(chat, "").map(drop)
    }

    fn flaws(&self) -> Vec<String> {
        self.flaws.clone()
    }

    async fn check(&self) -> Result<String, Fault> {
        let mut names = Vec::new();
        for app in &self.apps {
            let named = |fault: Fault| Fault::new(fault.kind, format!("app {}: {fault}", app.name));
            names.push(app.check().await.map_err(named)?);
        }
        Ok(names.join("; "))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let members = &Members::new(intake, true);
        let look_up = |id: String, ticket: Value| async move {
            let Some(app) = self.holder(text(&ticket)) else { return Ok(None) };
            let user = app.corp.user_id(bare(&id), Some(app.agent)).await?;
            Ok(user.map(|user| self.member(app, &user)))
        };
        tokio::select! {
            fault = self.door.serve(intake, |call| app_calls::answer(self, members, call)) => fault,
            Err(fault) = members.resolve(look_up) => fault,
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let app = self.serving(&part.to.chat, text(part.ticket));
        let (app, user) = (app.map_err(|cause| Fault::new(FaultKind::Refused, cause))?, bare(&part.to.chat));
        let message = match part.files.first() {
            Some(path) => {
                let file = Upload::read(path).await?;
                let kind = media_kind(&file)?;
                let media = app.corp.upload(kind, &file).await?;
                json!({ "msgtype": kind, kind: { "media_id": media } })
            }
            None => {
                json!({ "msgtype": "text", "text": { "content": defused(part.plain, &TAGS, MAX_TEXT_BYTES) } })
            }
        };
        let sent = app.send(user, message).await?;
        if let Some(card) = card(part) {
            note_lost_card(app.send(user, card).await);
        }
        Ok(scalar(&sent["msgid"]).unwrap_or_else(|| part.key.to_owned()))
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let (ticket, media) = attachment.source.split_once(' ').unwrap_or_default();
        let gone = || Fault::new(FaultKind::Refused, "the app that it was sent to is no longer set up");
        self.holder(ticket).ok_or_else(gone)?.corp.download(media, limit).await
    }
}

impl Apps {
    /// How allowlists name a member. Another company can give any id to anyone, so its own goes before.
    pub fn member(&self, app: &App, user: &str) -> String {
        if app.corp.id == self.apps[0].corp.id { user.to_owned() } else { format!("{}:{user}", app.corp.id) }
    }

    fn holder(&self, ticket: &str) -> Option<&App> {
        self.apps.iter().map(Arc::as_ref).find(|app| app.ticket() == ticket)
    }

    /// The app that the member last wrote to, or else their company's first.
    fn serving(&self, chat: &str, ticket: &str) -> Result<&App, String> {
        address(chat)?;
        let corp = chat.split_once(':').map_or(self.apps[0].corp.id.as_str(), |(corp, _)| corp);
        let mut apps = self.holder(ticket).into_iter().chain(self.apps.iter().map(Arc::as_ref));
        apps.find(|app| app.corp.id == corp).ok_or_else(|| format!("no app of the company {corp} is set up"))
    }
}

//! Listens to Mattermost. It acknowledges nothing, so each connection first reads what the channels gained.

use std::convert::Infallible;
use std::time::{Duration, UNIX_EPOCH};

use regex::Regex;
use serde_json::{Value, json};
use talaria_protocol::Address;

use super::{Mattermost, PLATFORM};
use crate::adapter::{Attachment, Body, Fault, FaultKind, Inbound, Intake, Sender};
use crate::platforms::api::{CATCH_UP, members, patiently, scalar, text, under};
use crate::platforms::pulse::{Heard, Pulse};

const BEAT: Duration = Duration::from_secs(30);

struct Reader<'a> {
    server: &'a Mattermost,
    bot: String,
    mention: Regex,
}

pub async fn run(server: &Mattermost, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let bot = server.get(&["users", "me"], &[]).await?;
    let name = regex::escape(text(&bot["username"]));
    let mention = Regex::new(&format!(r"(?i)@{name}(\.?(?:$|[^a-z0-9._-]))"))
        .map_err(|_| Fault::new(FaultKind::Unusable, "the server named no user; check MATTERMOST_URL"))?;
    let reader = Reader { server, bot: text(&bot["id"]).to_owned(), mention };
    let mut url = under(&server.base, &["websocket"]);
    let _ = url.set_scheme(if server.base.scheme() == "https" { "wss" } else { "ws" });
    let mut pulse = Pulse::open(&server.api, url, BEAT).await?;
    pulse
        .send(&json!({ "seq": 1, "action": "authentication_challenge", "data": { "token": server.token } }))
        .await?;
    loop {
        match pulse.next().await? {
            Heard::Json(frame) if frame["event"] == "hello" => {
                reader.catch_up(intake).await?;
                intake.connected();
            }
            Heard::Json(frame) if frame["event"] == "posted" => {
                let data = &frame["data"];
                let post: Value = serde_json::from_str(text(&data["post"])).unwrap_or_default();
                let channel =
                    json!({ "type": data["channel_type"], "display_name": data["channel_display_name"] });
                if let Some(arrival) = reader.read(&post, &channel, data["sender_name"].as_str()) {
                    intake.accept(vec![arrival], post["create_at"].as_u64().map(Value::from)).await?;
                }
            }
            Heard::Beat => pulse.ping().await?,
            Heard::Json(_) | Heard::Binary(_) => {}
        }
    }
}

impl Reader<'_> {
    /// The cursor is a post's time, by the server's clock. At the first start, nothing old is answered.
    async fn catch_up(&self, intake: &dyn Intake) -> Result<(), Fault> {
        let channels =
            patiently(|| self.server.get(&["users", "me", "channels"], &[])).await?.unwrap_or_default();
        let last = |channel: &Value| channel["last_post_at"].as_u64().unwrap_or_default();
        let newest = members(&channels).iter().map(last).max().unwrap_or_default();
        let oldest = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(CATCH_UP).as_secs() * 1000;
        let since = intake.cursor()?.and_then(|cursor| cursor.as_u64()).unwrap_or(newest).max(oldest);
        let time = |post: &Value| post["create_at"].as_u64().unwrap_or_default();
        for channel in members(&channels).iter().filter(|channel| last(channel) > since) {
            let (path, after) = (["channels", text(&channel["id"]), "posts"], since.to_string());
            let query = [("since", after.as_str())];
            let page = patiently(|| self.server.get(&path, &query)).await?.unwrap_or_default();
            // The page also holds old posts that were edited or replied to.
            let all = page["posts"].as_object().into_iter().flat_map(|posts| posts.values());
            let mut posts: Vec<_> = all.filter(|post| time(post) > since && post["delete_at"] == 0).collect();
            posts.sort_by_key(|post| time(post));
            let arrivals = posts.into_iter().filter_map(|post| self.read(post, channel, None)).collect();
            intake.accept(arrivals, None).await?;
        }
        intake.accept(Vec::new(), Some(newest.max(since).into())).await.map(drop)
    }

    fn read(&self, post: &Value, channel: &Value, name: Option<&str>) -> Option<Inbound> {
        let (id, user) = (scalar(&post["id"])?, scalar(&post["user_id"])?);
        // A webhook or an app posts in the name of whoever set it up.
        let marks = ["from_bot", "from_webhook", "from_oauth_app", "from_plugin"];
        let is_program = marks.iter().any(|mark| scalar(&post["props"][mark]).as_deref() == Some("true"));
        if user == self.bot || is_program || !text(&post["type"]).is_empty() {
            return None;
        }
        let (direct, words) = (channel["type"] == "D", text(&post["message"]));
        let root = scalar(&post["root_id"]).filter(|root| !root.is_empty());
        let thread = root.or_else(|| (self.server.reply_in_thread && !direct).then(|| id.clone()));
        let file = |file: &Value| {
            let (name, source) = (scalar(&file["name"])?, scalar(&file["id"])?);
            Some(Attachment { name, media_type: scalar(&file["mime_type"]), source, voice: false })
        };
        let name = name.unwrap_or(&user).trim_start_matches('@').to_owned();
        Some(Inbound {
            key: id.clone(),
            chat: Address { platform: PLATFORM.id.into(), chat: scalar(&post["channel_id"])?, thread },
            chat_name: scalar(&channel["display_name"]).filter(|name| !direct && !name.is_empty()),
            parent: None,
            direct,
            sender: Sender { id: user, name, verified: true, roles: Vec::new() },
            body: Body::Message {
                id,
                text: self.mention.replace_all(words, "$1").trim().to_owned(),
                mentioned: self.mention.is_match(words),
                quoted: None,
                attachments: members(&post["metadata"]["files"]).iter().filter_map(file).collect(),
            },
            ticket: None,
        })
    }
}

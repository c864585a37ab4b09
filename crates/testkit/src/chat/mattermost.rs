//! A Mattermost server. A channel whose id starts with `d` is direct, with the user whom the rest names.

use std::io;
use std::net::TcpStream;
use std::time::UNIX_EPOCH;

use serde_json::{Map, Value, json};

use super::wire::Link;
use super::{Answer, Callback, Record, Request, Said, Sent, Service, StandIn, State};

pub type Mattermost = StandIn<Team>;

#[derive(Default)]
pub struct Team {
    /// Everyone's, oldest first.
    posts: Vec<Value>,
    /// The posts that sockets are told of.
    events: Vec<Value>,
    clock: u64,
}

impl Mattermost {
    pub const TOKEN: &str = "FAKEmattermostFAKEtoken123";
    pub const SEND: &str = "POST posts";

    pub fn post_json(&self, post: Value) {
        self.lock().service.publish(post);
    }
}

impl Service for Team {
    const PORT: Option<&'static str> = Some("callback_port");

    fn name(request: &Request) -> String {
        format!("{} {}", request.method, request.path.trim_start_matches("/api/v4/"))
    }

    fn answer(stand_in: &Mattermost, request: &Request) -> Answer {
        if !request.header("authorization").eq_ignore_ascii_case(&format!("bearer {}", Mattermost::TOKEN)) {
            return Self::error(401, "Invalid or expired session, please login again.");
        }
        let (State { record, service: team }, name) = (&mut *stand_in.lock(), Self::name(request));
        let outcome = match name.split(['/', ' ']).collect::<Vec<_>>()[..] {
            ["GET", "users", "me"] => Ok(json!({ "id": "bot", "username": "talaria", "is_bot": true })),
            ["GET", "users", "me", "channels"] => Ok(team.channels()),
            ["POST", "users", "me", "typing"] => Ok(json!({ "status": "OK" })),
            ["GET", "channels", channel, "posts"] => Ok(team.page(channel, request.json("since").as_u64())),
            ["POST", "posts"] => team.create(record, &request.params),
            ["PUT", "posts", id, "patch"] => team.patch(record, id, &request.params),
            ["POST", "files"] => (request.files.first().filter(|_| request.text("channel_id").is_some()))
                .map(|file| json!({ "file_infos": [{ "id": record.keep(file).to_string() }] }))
                .ok_or("Invalid or missing channel_id"),
            ["GET", "files", id] => return record.download(id).unwrap_or(Self::error(404, "No such file")),
            _ => return Self::error(404, "Sorry, we could not find the page."),
        };
        outcome.map(|body| Answer::json(200, &body)).unwrap_or_else(|reason| {
            record.refusals.push(reason.into());
            Self::error(400, reason)
        })
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "id": "api.error", "message": reason, "status_code": status }))
    }

    fn limited(seconds: u64) -> Answer {
        Answer::bytes(429, "limit exceeded").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        Self::error(400, "Invalid props")
    }

    fn settings(origin: &str) -> Value {
        json!({ "token": Mattermost::TOKEN, "extra": { "url": origin, "callback_url": "http://127.0.0.1/press" } })
    }

    fn direct_chat(user: &str) -> String {
        format!("d{user}")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let channel = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        if said.is_forged {
            let context = json!({ "signed": json!([channel, null, said.text]).to_string(), "proof": "00" });
            record.call(press(&said.user, &channel, "1", &context));
            return String::new();
        }
        let file = |file| json!({ "id": record.keep(file).to_string(), "name": file.name });
        let files: Vec<_> = said.file.iter().map(file).collect();
        let post = self.publish(json!({
            "channel_id": channel, "user_id": said.user, "root_id": said.thread.as_deref().unwrap_or_default(),
            "message": format!("{}{}", if said.mention { "@talaria " } else { "" }, said.text),
            "props": { "from_bot": said.from_bot.then_some("true") }, "metadata": { "files": files },
        }));
        text(&post["id"])
    }

    fn press(&mut self, record: &mut Record, user: &str, message: &Sent, context: &str) {
        record.call(press(
            user,
            &message.chat,
            &message.id,
            &serde_json::from_str(context).unwrap_or_default(),
        ));
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.events.extend(self.posts.iter().rfind(|post| post["user_id"] != "bot").cloned());
    }

    fn converse(stand_in: &Mattermost, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let mut link = Link::accept(request, socket)?;
        let first = loop {
            if let frame @ Value::Object(_) = link.hear()? {
                break frame;
            }
        };
        if first["action"] != "authentication_challenge" || first["data"]["token"] != Mattermost::TOKEN {
            return Ok(());
        }
        let start = stand_in.lock().service.events.len();
        link.tell(&json!({ "status": "OK", "seq_reply": first["seq"] }))?;
        link.tell(&json!({ "event": "hello", "data": { "connection_id": "c" }, "broadcast": {}, "seq": 0 }))?;
        stand_in.lock().record.connections += 1;
        let mut told = start;
        loop {
            link.hear()?;
            let Some(post) = stand_in.lock().service.events.get(told).cloned() else { continue };
            told += 1;
            let data = json!({ "post": post.to_string(), "channel_type": kind(&post["channel_id"]), "sender_name": "@ann" });
            link.tell(&json!({ "event": "posted", "data": data, "broadcast": {}, "seq": told - start }))?;
        }
    }
}

impl Team {
    fn publish(&mut self, mut post: Value) -> Value {
        self.clock = (UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64).max(self.clock + 1);
        post["id"] = format!("{:026}", self.posts.len()).into();
        (post["create_at"], post["delete_at"]) = (self.clock.into(), 0.into());
        self.posts.push(post.clone());
        self.events.push(post.clone());
        post
    }

    fn channels(&self) -> Value {
        let describe = |post: &Value| {
            let id = &post["channel_id"];
            (text(id), json!({ "id": id, "type": kind(id), "last_post_at": post["create_at"] }))
        };
        self.posts.iter().map(describe).collect::<Map<_, _>>().into_values().collect()
    }

    fn page(&self, channel: &str, since: Option<u64>) -> Value {
        let newest_first = self.posts.iter().rev();
        let found =
            newest_first.filter(|post| post["channel_id"] == channel && post["create_at"].as_u64() > since);
        let posts: Map<_, _> = found.map(|post| (text(&post["id"]), post.clone())).collect();
        json!({ "order": posts.keys().collect::<Vec<_>>(), "posts": posts })
    }

    fn create(&mut self, record: &mut Record, asked: &Value) -> Result<Value, &'static str> {
        let pending = asked.get("pending_post_id");
        if let Some(first) =
            pending.and_then(|id| self.posts.iter().find(|post| post["pending_post_id"] == *id))
        {
            return Ok(first.clone());
        }
        let thread = Some(text(&asked["root_id"])).filter(|root| !root.is_empty());
        let is_root = |post: &Value| post["id"] == asked["root_id"] && text(&post["root_id"]).is_empty();
        if thread.is_some() && !self.posts.iter().any(is_root) {
            return Err("Invalid RootId parameter.");
        }
        let (content, mut post) = (content(asked)?, asked.clone());
        post["user_id"] = "bot".into();
        let post = self.publish(post);
        let file =
            text(&asked["file_ids"][0]).parse().ok().and_then(|at: usize| record.files.get(at).cloned());
        record.sent.push(Sent {
            id: text(&post["id"]),
            chat: text(&post["channel_id"]),
            thread,
            file,
            ..content
        });
        Ok(post)
    }

    fn patch(&mut self, record: &mut Record, id: &str, asked: &Value) -> Result<Value, &'static str> {
        let post = self.posts.iter_mut().find(|post| post["id"] == id).ok_or("Unable to get the post.")?;
        record.message(&text(&post["channel_id"]), id).ok_or("Not your post")?.replace(content(asked)?);
        post["message"] = asked["message"].clone();
        Ok(post.clone())
    }
}

/// A button's data is its context.
fn content(post: &Value) -> Result<Sent, &'static str> {
    let message = text(&post["message"]);
    if message.chars().count() > 16_383 {
        return Err("Invalid message.");
    }
    let actions = post["props"]["attachments"][0]["actions"].as_array().into_iter().flatten();
    let buttons = actions.map(|action| (text(&action["name"]), action["integration"]["context"].to_string()));
    let pings = ["@all", "@channel", "@here"].iter().any(|word| message.contains(word));
    Ok(Sent { raw: message.clone(), text: message, buttons: buttons.collect(), pings, ..Sent::default() })
}

fn press(user: &str, channel: &str, post: &str, context: &Value) -> Callback {
    let name = if channel.starts_with('d') { format!("bot__{user}") } else { "town-square".into() };
    let body = json!({ "user_id": user, "channel_id": channel, "channel_name": name, "post_id": post, "context": context });
    Callback::post("/press", "application/json", body.to_string())
}

fn kind(channel: &Value) -> &'static str {
    if text(channel).starts_with('d') { "D" } else { "O" }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

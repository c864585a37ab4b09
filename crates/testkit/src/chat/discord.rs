//! Discord's gateway socket, and what users do. Ids are numbers. Any small one is a text channel of one server.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::TcpStream;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::wire::Link;
use super::{Answer, Record, Request, Said, Sent, Service, StandIn, State, discord_rest};

pub type Discord = StandIn<Guild>;

pub(super) const SERVER: &str = "7";
const DIRECT: &str = "99999";
const MOMENT: &str = "2026-01-01T00:00:00+00:00";
const HEARTBEAT_MS: u64 = 5000;
const MESSAGES_AND_CONTENT: u64 = 1 << 9 | 1 << 12 | 1 << 15;

#[derive(Default)]
pub struct Guild {
    /// Everyone's, oldest first.
    pub(super) messages: Vec<Value>,
    /// Each thread's channel.
    pub(super) threads: BTreeMap<String, String>,
    pub(super) nonces: HashMap<String, Value>,
    pub(super) unanswered: Vec<String>,
    pub(super) commands: Value,
    pub(super) logins: u64,
    pub(super) threads_forbidden: bool,
    last_id: u64,
    /// The events of each session, or `None` once it has expired. Its id is its index.
    sessions: Vec<Option<Vec<Value>>>,
    interruption: Option<Interruption>,
    deaf: bool,
}

#[derive(Clone, Copy)]
enum Interruption {
    Close(u16),
    Reconnect,
}

impl Discord {
    pub const TOKEN: &str = "MTIzNA.FAKEfa.keFAKEdiscordFAKE";
    pub const BOT: &str = "1234";
    /// Every member has it.
    pub const ROLE: &str = "55";
    pub const SEND: &str = "POST /channels/*/messages";
    pub const EDIT: &str = "PATCH /channels/*/messages/*";
    pub const TYPING: &str = "POST /channels/*/typing";

    /// Picks a command from the slash menu, in a direct chat.
    #[track_caller]
    pub fn command(&self, user: &str, name: &str, arguments: &str) {
        let guild = &mut self.lock().service;
        let offered = crate::formats::members(&guild.commands).iter().any(|command| command["name"] == name);
        assert!(offered, "/{name} is not registered");
        let options = json!([{ "type": 3, "name": "arguments", "value": arguments }]);
        let data = json!({ "id": "1", "type": 1, "name": name, "options": options });
        guild.interact(user, &Guild::direct_chat(user), json!({ "type": 2, "data": data }));
    }

    /// How many presses and commands have not been acknowledged.
    pub fn unanswered_presses(&self) -> usize {
        self.lock().service.unanswered.len()
    }

    /// How many sessions have been started today, of the 1000 that may be.
    pub fn logins(&self) -> u64 {
        self.lock().service.logins
    }

    pub fn set_logins(&self, logins: u64) {
        self.lock().service.logins = logins;
    }

    pub fn threads(&self) -> Vec<String> {
        self.lock().service.threads.keys().cloned().collect()
    }

    pub fn forbid_threads(&self) {
        self.lock().service.threads_forbidden = true;
    }

    /// As happens some minutes after a connection is lost.
    pub fn expire_sessions(&self) {
        self.lock().service.sessions.fill(None);
    }

    /// Closes the open connection, or else the next.
    pub fn close_with(&self, code: u16) {
        self.lock().service.interruption = Some(Interruption::Close(code));
    }

    pub fn ask_to_reconnect(&self) {
        self.lock().service.interruption = Some(Interruption::Reconnect);
    }

    /// New connections are asked for quick heartbeats, and get no answer to them.
    pub fn go_deaf(&self) {
        self.lock().service.deaf = true;
    }
}

impl Service for Guild {
    fn name(request: &Request) -> String {
        let segments = request.path.trim_start_matches("/api/v10").split('/');
        let general = segments.map(|segment| if segment.parse::<u64>().is_ok() { "*" } else { segment });
        format!("{} {}", request.method, general.collect::<Vec<_>>().join("/"))
    }

    fn answer(stand_in: &Discord, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        discord_rest::answer(service, record, request)
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "code": 0, "message": reason }))
    }

    fn limited(seconds: u64) -> Answer {
        discord_rest::too_fast(seconds as f64)
    }

    fn bad_markup() -> Answer {
        Self::error(400, "Invalid Form Body")
    }

    fn settings(origin: &str) -> Value {
        json!({ "enabled": true, "token": Discord::TOKEN, "extra": { "base_url": format!("{origin}/api/v10") } })
    }

    fn direct_chat(user: &str) -> String {
        format!("{DIRECT}{user}")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let chat = said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user));
        self.threads.extend(said.thread.clone().map(|thread| (thread, chat.clone())));
        let mention = if said.mention { format!("<@{}> ", Discord::BOT) } else { String::new() };
        let author = user(&said.user, said.from_bot);
        let mut message =
            self.compose(said.thread.as_ref().unwrap_or(&chat), author, &(mention + &said.text));
        if let Some(file) = &said.file {
            let at = record.keep(file);
            message["flags"] = if said.is_voice { 1 << 13 } else { 0 }.into();
            let url = format!("{}/attachments/{at}", record.origin);
            message["attachments"] = json!([{
                "id": "1", "filename": file.name, "size": file.bytes.len(), "content_type": file.media_type(),
                "url": url, "proxy_url": url,
            }]);
        }
        if let Some(replied) = said.reply_to.as_ref().and_then(|sent| self.find(&sent.id)) {
            (message["type"], message["referenced_message"]) = (19.into(), replied.clone());
            message["message_reference"] =
                json!({ "message_id": replied["id"], "channel_id": replied["channel_id"] });
        }
        self.publish(message);
        self.last_id.to_string()
    }

    fn redeliver(&mut self, _: &mut Record) {
        let newest = self.messages.iter().rfind(|message| message["author"]["id"] != Discord::BOT);
        self.dispatch("MESSAGE_CREATE", &newest.cloned().unwrap_or_default());
    }

    fn press(&mut self, _: &mut Record, user: &str, sent: &Sent, data: &str) {
        let data = json!({ "custom_id": data, "component_type": 2 });
        let press = json!({ "type": 3, "data": data, "message": self.find(&sent.id) });
        self.interact(user, sent.thread.as_ref().unwrap_or(&sent.chat), press);
    }

    fn converse(stand_in: &Discord, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let mut link = Link::accept(request, socket)?;
        if request.params["v"] != "10" || request.params["encoding"] != "json" {
            return link.close(4012);
        }
        let deaf = stand_in.lock().service.deaf;
        link.tell(
            &json!({ "op": 10, "d": { "heartbeat_interval": if deaf { 100 } else { HEARTBEAT_MS } } }),
        )?;
        // The session, and how many of its events the client has.
        let mut place: Option<(usize, usize)> = None;
        loop {
            let frame = link.hear()?;
            let mut state = stand_in.lock();
            let State { record, service: guild } = &mut *state;
            let mut out = Vec::new();
            let verdict = match (guild.interruption.take_if(|_| place.is_some()), frame["op"].as_u64()) {
                _ if record.down => return Ok(()),
                (Some(Interruption::Close(code)), _) => Err(code),
                (Some(Interruption::Reconnect), _) => Ok(Some(json!({ "op": 7, "d": null }))),
                (None, Some(1)) => Ok((!deaf).then(|| json!({ "op": 11 }))),
                (None, Some(op @ (2 | 6))) => guild.admit(record, op == 6, &frame["d"]).map(|admitted| {
                    place = admitted;
                    record.connections += usize::from(admitted.is_some());
                    admitted.is_none().then(|| json!({ "op": 9, "d": false }))
                }),
                (None, _) => Ok(None),
            };
            if let Some((session, told)) = &mut place {
                let Some(events) = &guild.sessions[*session] else { return Ok(()) };
                out.extend_from_slice(&events[std::mem::replace(told, events.len())..]);
            }
            drop(state);
            match verdict {
                Ok(answer) => answer.iter().chain(&out).try_for_each(|frame| link.tell(frame))?,
                Err(code) => return link.close(code),
            }
        }
    }
}

impl Guild {
    /// The session and the events that the client has, `None` if it has expired, or else a close code.
    fn admit(
        &mut self,
        record: &Record,
        resumes: bool,
        asked: &Value,
    ) -> Result<Option<(usize, usize)>, u16> {
        if asked["token"] != Discord::TOKEN {
            return Err(4004);
        }
        if resumes {
            let id: usize = asked["session_id"].as_str().and_then(|id| id.parse().ok()).unwrap_or(usize::MAX);
            let Some(Some(events)) = self.sessions.get_mut(id) else { return Ok(None) };
            let seq = asked["seq"].as_u64().map(|seq| seq as usize).filter(|seq| *seq <= events.len());
            push(events, "RESUMED", json!({}));
            return seq.map(|seq| Some((id, seq))).ok_or(4007);
        }
        if asked["intents"].as_u64().unwrap_or(0) & MESSAGES_AND_CONTENT != MESSAGES_AND_CONTENT {
            return Err(4013);
        }
        self.logins += 1;
        let ready = json!({
            "v": 10, "user": user(Discord::BOT, true), "guilds": [], "session_id": self.sessions.len().to_string(),
            "resume_gateway_url": record.socket_url("/resume"), "application": { "id": Discord::BOT, "flags": 0 },
        });
        let mut events = Vec::new();
        push(&mut events, "READY", ready);
        self.sessions.push(Some(events));
        Ok(Some((self.sessions.len() - 1, 0)))
    }

    /// `None` for the id of a message that has no thread.
    pub(super) fn channel(&self, id: &str) -> Option<Value> {
        let last =
            self.messages.iter().rfind(|message| message["channel_id"] == id).map(|message| &message["id"]);
        let mut channel = json!({ "id": id, "last_message_id": last });
        if let Some(person) = id.strip_prefix(DIRECT) {
            (channel["type"], channel["recipients"]) = (1.into(), json!([user(person, false)]));
            return Some(channel);
        }
        (channel["guild_id"], channel["name"]) = (SERVER.into(), format!("channel-{id}").into());
        (channel["type"], channel["parent_id"]) = match self.threads.get(id) {
            Some(parent) => (11.into(), parent.as_str().into()),
            None if self.find(id).is_some() => return None,
            // A text channel's parent is its category.
            None => (0.into(), "8".into()),
        };
        if channel["type"] == 11 {
            (channel["message_count"], channel["member_count"]) = (1.into(), 2.into());
            channel["owner_id"] = Discord::BOT.into();
            channel["thread_metadata"] =
                json!({ "archived": false, "auto_archive_duration": 1440, "archive_timestamp": MOMENT });
        }
        Some(channel)
    }

    pub(super) fn find(&self, id: &str) -> Option<&Value> {
        self.messages.iter().rfind(|message| message["id"] == id)
    }

    pub(super) fn compose(&mut self, channel: &str, author: Value, content: &str) -> Value {
        json!({
            "id": self.next_id(), "channel_id": channel, "author": author, "content": content, "type": 0,
            "timestamp": MOMENT, "edited_timestamp": null, "tts": false, "pinned": false,
            "mention_everyone": false, "mentions": [], "mention_roles": [], "attachments": [], "embeds": [],
        })
    }

    /// Only the event, and not the history, names the server and the member.
    pub(super) fn publish(&mut self, mut message: Value) {
        self.messages.push(message.clone());
        if !message["channel_id"].as_str().unwrap_or_default().starts_with(DIRECT) {
            (message["guild_id"], message["member"]) = (SERVER.into(), member());
        }
        self.dispatch("MESSAGE_CREATE", &message);
    }

    fn interact(&mut self, person: &str, channel: &str, mut event: Value) {
        let id = self.next_id();
        self.unanswered.push(id.clone());
        (event["id"], event["token"], event["version"]) = (id.into(), "once".into(), 1.into());
        (event["application_id"], event["attachment_size_limit"]) = (Discord::BOT.into(), (10 << 20).into());
        (event["channel_id"], event["channel"]) = (channel.into(), json!(self.channel(channel)));
        if channel.starts_with(DIRECT) {
            event["user"] = user(person, false);
        } else {
            (event["guild_id"], event["member"]) = (SERVER.into(), member());
            event["member"]["user"] = user(person, false);
        }
        self.dispatch("INTERACTION_CREATE", &event);
    }

    fn dispatch(&mut self, kind: &str, data: &Value) {
        self.sessions.iter_mut().flatten().for_each(|events| push(events, kind, data.clone()));
    }

    fn next_id(&mut self) -> String {
        let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64 - 1_420_070_400_000;
        self.last_id = (millis << 22).max(self.last_id) + 1;
        self.last_id.to_string()
    }
}

fn push(events: &mut Vec<Value>, kind: &str, data: Value) {
    events.push(json!({ "op": 0, "t": kind, "s": events.len() + 1, "d": data }));
}

pub(super) fn user(id: &str, bot: bool) -> Value {
    json!({
        "id": id, "username": format!("user{id}"), "global_name": format!("User {id}"), "discriminator": "0",
        "avatar": null, "bot": bot,
    })
}

pub(super) fn member() -> Value {
    json!({ "roles": [Discord::ROLE], "joined_at": null, "deaf": false, "mute": false, "flags": 0 })
}

//! Slack's Socket Mode, and what users do. Users are like `U42`, channels like `C1`, and threads are a `ts`.
//!
//! What is said while no socket is open is only in the history, as once Slack has given up repeating it.

use std::io;
use std::net::TcpStream;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::wire::Link;
use super::{Answer, File, Record, Request, Said, Sent, Service, StandIn, State, slack_web};

pub type Slack = StandIn<Workspace>;

#[derive(Default)]
pub struct Workspace {
    /// Everyone's, oldest first, with their channels.
    pub(super) messages: Vec<(String, Value)>,
    /// The files that the bot has announced, with their lengths.
    pub(super) uploads: Vec<(File, u64)>,
    /// Those that are not acknowledged, with the connection that last had each.
    envelopes: Vec<(Value, usize)>,
    newest: Value,
    open: usize,
    last_micros: u128,
    disconnect: Option<&'static str>,
}

impl Slack {
    pub const TOKEN: &str = "xoxb-1234-FAKEfakeFAKE";
    pub const APP_TOKEN: &str = "xapp-1-FAKEappFAKE";
    pub const BOT: &str = "UBOT";
    pub const SEND: &str = "chat.postMessage";
    pub const EDIT: &str = "chat.update";
    pub const TYPING: &str = "assistant.threads.setStatus";

    /// Uses a slash command, such as `/talaria`, in a direct chat.
    pub fn command(&self, user: &str, command: &str, text: &str) {
        let workspace = &mut self.lock().service;
        let payload = json!({
            "command": command, "text": text, "user_id": user, "channel_id": Workspace::direct_chat(user),
            "trigger_id": workspace.next_ts(), "team_id": "T1",
        });
        workspace.deliver("slash_commands", payload);
    }

    /// Delivers this `message` event, to which a `ts` is added.
    pub fn post_json(&self, channel: &str, message: Value) -> String {
        self.lock().service.publish(channel, message)
    }

    pub fn unacknowledged(&self) -> usize {
        self.lock().service.envelopes.len()
    }

    pub fn open_sockets(&self) -> usize {
        self.lock().service.open
    }

    /// The reason is `refresh_requested` or `link_disabled`.
    pub fn disconnect(&self, reason: &'static str) {
        self.lock().service.disconnect = Some(reason);
    }

    fn serve_link(&self, mut link: Link<'_>, connection: usize) -> io::Result<()> {
        link.tell(&json!({ "type": "hello", "num_connections": 1, "connection_info": { "app_id": "A1" } }))?;
        loop {
            let receipt = link.hear()?;
            let mut state = self.lock();
            let State { record, service: workspace } = &mut *state;
            workspace.envelopes.retain(|(envelope, _)| envelope["envelope_id"] != receipt["envelope_id"]);
            if record.down {
                return Ok(());
            }
            let mut out = Vec::new();
            for (envelope, had_by) in
                workspace.envelopes.iter_mut().filter(|(_, had_by)| *had_by < connection)
            {
                envelope["retry_attempt"] = u8::from(std::mem::replace(had_by, connection) > 0).into();
                out.push(envelope.clone());
            }
            out.extend(
                workspace.disconnect.take().map(|reason| json!({ "type": "disconnect", "reason": reason })),
            );
            drop(state);
            out.iter().try_for_each(|frame| link.tell(frame))?;
        }
    }
}

impl Service for Workspace {
    fn name(request: &Request) -> String {
        request.path.trim_start_matches("/api").split('/').nth(1).unwrap_or_default().into()
    }

    fn answer(stand_in: &Slack, request: &Request) -> Answer {
        let State { record, service } = &mut *stand_in.lock();
        slack_web::answer(service, record, request)
    }

    fn error(status: u16, reason: &str) -> Answer {
        Answer::json(status, &json!({ "ok": false, "error": reason }))
    }

    fn limited(seconds: u64) -> Answer {
        Self::error(429, "ratelimited").with("retry-after", seconds)
    }

    fn bad_markup() -> Answer {
        Self::error(200, "invalid_blocks")
    }

    fn settings(origin: &str) -> Value {
        let extra = json!({ "base_url": format!("{origin}/api"), "app_token": Slack::APP_TOKEN });
        json!({ "enabled": true, "token": Slack::TOKEN, "extra": extra })
    }

    fn direct_chat(user: &str) -> String {
        format!("D{user}")
    }

    fn post(&mut self, record: &mut Record, said: &Said) -> String {
        let mention = if said.mention { format!("<@{}> ", Slack::BOT) } else { String::new() };
        let text = mention + &said.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut message = json!({ "user": said.user, "text": text });
        let replied = said.reply_to.as_ref().map(|sent| sent.thread.as_ref().unwrap_or(&sent.id));
        if let Some(thread) = said.thread.as_ref().or(replied) {
            let first = self.messages.iter().find(|(_, first)| first["ts"] == *thread);
            message["parent_user_id"] = json!(first.map(|(_, first)| &first["user"]));
            message["thread_ts"] = thread.as_str().into();
        }
        if let Some(file) = &said.file {
            let at = record.keep(file);
            let url = format!("{}/download/{at}", record.origin);
            message["subtype"] = "file_share".into();
            message["files"] = json!([{
                "id": format!("F{at}"), "name": file.name, "mimetype": file.media_type(), "url_private_download": url,
                "user": said.user, "subtype": said.is_voice.then_some("slack_audio"),
            }]);
        }
        if said.from_bot {
            message["bot_id"] = "B2".into();
        }
        self.publish(&said.chat.clone().unwrap_or_else(|| Self::direct_chat(&said.user)), message)
    }

    fn redeliver(&mut self, _: &mut Record) {
        self.deliver("events_api", self.newest.clone());
    }

    fn press(&mut self, _: &mut Record, user: &str, sent: &Sent, data: &str) {
        let payload = json!({
            "type": "block_actions", "user": { "id": user }, "channel": { "id": sent.chat },
            "message": { "ts": sent.id, "thread_ts": sent.thread, "text": sent.raw },
            "actions": [{ "type": "button", "action_id": "0", "value": data, "action_ts": self.next_ts() }],
        });
        self.deliver("interactive", payload);
    }

    fn converse(stand_in: &Slack, request: &Request, socket: &TcpStream) -> io::Result<()> {
        let link = Link::accept(request, socket)?;
        let connection = {
            let State { record, service } = &mut *stand_in.lock();
            (record.connections, service.open) = (record.connections + 1, service.open + 1);
            record.connections
        };
        let ended = stand_in.serve_link(link, connection);
        stand_in.lock().service.open -= 1;
        ended
    }
}

impl Workspace {
    /// Returns its `ts`.
    pub(super) fn publish(&mut self, channel: &str, mut message: Value) -> String {
        let ts = self.next_ts();
        (message["type"], message["ts"]) = ("message".into(), ts.as_str().into());
        if let Some((_, first)) =
            self.messages.iter_mut().find(|(_, first)| first["ts"] == message["thread_ts"])
        {
            (first["thread_ts"], first["latest_reply"]) = (first["ts"].clone(), ts.as_str().into());
        }
        self.messages.push((channel.into(), message.clone()));
        message["channel"] = channel.into();
        let named = message["text"].as_str().is_some_and(|text| text.contains(&format!("<@{}>", Slack::BOT)));
        for kind in
            ["message"].into_iter().chain((named && !channel.starts_with('D')).then_some("app_mention"))
        {
            message["type"] = kind.into();
            let id = format!("Ev{}", self.next_ts());
            if message["user"] != Slack::BOT {
                self.newest = json!({ "type": "event_callback", "event_id": id, "event": message });
            }
            self.deliver("events_api", json!({ "type": "event_callback", "event_id": id, "event": message }));
        }
        ts
    }

    fn deliver(&mut self, kind: &str, payload: Value) {
        if self.open > 0 {
            let id = self.next_ts();
            let envelope = json!({ "envelope_id": id, "type": kind, "payload": payload, "accepts_response_payload": false });
            self.envelopes.push((envelope, 0));
        }
    }

    fn next_ts(&mut self) -> String {
        self.last_micros = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().max(self.last_micros) + 1;
        format!("{}.{:06}", self.last_micros / 1_000_000, self.last_micros % 1_000_000)
    }
}

//! Listens to Discord so that nothing is missed.
//!
//! The session and the number of the last stored event are kept with the messages, so a restart resumes
//! and Discord replays the rest. Where the session is gone, the channels' histories fill the gap.

use std::convert::Infallible;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{Method, Socket, Url};
use tokio::sync::mpsc;

use super::events::Reader;
use super::socket::{End, pump};
use super::{Discord, history};
use crate::adapter::{Body, Fault, FaultKind, Inbound, Intake};
use crate::platforms::api::{self, text};
use crate::platforms::menu::MENU;
use crate::platforms::opcodes::{IDENTIFY, RESUME};
use crate::platforms::progress::Progress;

/// Messages in servers, direct messages, and their content.
const INTENTS: u32 = 1 << 9 | 1 << 12 | 1 << 15;
/// Discord resets the token of a bot that uses up its 1000 logins of a day, so these are left alone.
const SPARE_LOGINS: u64 = 50;
const MAX_WAITING_EVENTS: usize = 2000;
const MAX_DIRECT_CHATS: usize = 100;
const EPHEMERAL: u32 = 1 << 6;

#[derive(Serialize, Deserialize)]
struct Cursor {
    bot: String,
    session: Option<Session>,
    progress: Progress,
    /// Whether the histories are yet to be read.
    behind: bool,
    /// Discord will not list a bot's direct chats. The latest is last.
    direct_chats: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    id: String,
    url: String,
    seq: u64,
}

struct Listener<'a> {
    discord: &'a Discord,
    intake: &'a dyn Intake,
    reader: Reader<'a>,
    cursor: Cursor,
    /// Whether the present connection has come to work.
    established: bool,
}

pub async fn run(discord: &Discord, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let bot = text(&discord.rest.get(&["users", "@me"], &[]).await?["id"]).to_owned();
    let stored = intake.cursor()?.and_then(|cursor| serde_json::from_value::<Cursor>(cursor).ok());
    let progress = Progress::from(history::id_of_ago(Duration::ZERO));
    let fresh = Cursor { bot: bot.clone(), session: None, progress, behind: false, direct_chats: Vec::new() };
    let cursor = stored.filter(|cursor| cursor.bot == bot).unwrap_or(fresh);
    let mut listener =
        Listener { discord, intake, reader: Reader::new(discord, bot), cursor, established: false };
    loop {
        let resuming = listener.cursor.session.is_some();
        let Err(end) = listener.connect().await;
        let routine = std::mem::take(&mut listener.established);
        match end {
            End::Failed(fault) => return Err(fault),
            End::Reconnect if routine => {}
            End::SessionLost if routine || resuming => {
                (listener.cursor.session, listener.cursor.behind) = (None, true);
                listener.store(Vec::new()).await?;
            }
            End::Reconnect | End::SessionLost => {
                return Err(Fault::new(FaultKind::Passing, "Discord turned the connection away"));
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Listener<'_> {
    async fn connect(&mut self) -> Result<Infallible, End> {
        let rest = &self.discord.rest;
        let (socket, greeting) = match &self.cursor.session {
            Some(Session { id, url, seq }) => {
                let socket = match self.open(url).await {
                    Ok(socket) => socket,
                    // The session's own server may be gone for good.
                    Err(_) => self.open(text(&self.gateway().await?["url"])).await?,
                };
                (socket, json!({ "op": RESUME, "d": { "token": rest.token, "session_id": id, "seq": seq } }))
            }
            None => {
                let gateway = self.gateway().await?;
                may_log_in(&gateway["session_start_limit"])?;
                let properties =
                    json!({ "os": std::env::consts::OS, "browser": "talaria", "device": "talaria" });
                let identity = json!({ "token": rest.token, "intents": INTENTS, "properties": properties });
                (self.open(text(&gateway["url"])).await?, json!({ "op": IDENTIFY, "d": identity }))
            }
        };
        let seq = self.cursor.session.as_ref().map(|session| session.seq);
        let (sender, mut events) = mpsc::channel(MAX_WAITING_EVENTS);
        let pumping = async move { Ok(pump(&rest.api, socket, &greeting, seq, &sender).await) };
        let storing = async {
            while let Some(event) = events.recv().await {
                self.take(&event).await?;
            }
            Ok::<_, Fault>(())
        };
        Err(tokio::try_join!(pumping, storing)?.0)
    }

    async fn gateway(&self) -> Result<Value, Fault> {
        Ok(self.discord.rest.get(&["gateway", "bot"], &[]).await?)
    }

    async fn open(&self, url: &str) -> Result<Socket, Fault> {
        let unnamed = |_| Fault::new(FaultKind::Passing, "Discord named no socket; check `base_url`");
        let mut url = Url::parse(url).map_err(unnamed)?;
        url.set_query(Some("v=10&encoding=json"));
        self.discord.rest.api.socket(url).await
    }

    async fn take(&mut self, event: &Value) -> Result<(), Fault> {
        let (data, seq) = (&event["d"], event["s"].as_u64());
        if let (Some(session), Some(seq)) = (&mut self.cursor.session, seq) {
            session.seq = seq;
        }
        match text(&event["t"]) {
            "READY" => {
                let (id, url) = (text(&data["session_id"]).into(), text(&data["resume_gateway_url"]).into());
                self.cursor.session = Some(Session { id, url, seq: seq.unwrap_or(0) });
                self.store(Vec::new()).await?;
                self.offer_commands(text(&data["application"]["id"])).await;
                self.begin().await
            }
            "RESUMED" => self.begin().await,
            "MESSAGE_CREATE" => {
                let Some(arrival) = self.reader.message(data).await? else { return Ok(()) };
                self.cursor.progress.note(history::number(&data["id"]));
                if !self.cursor.behind {
                    self.cursor.progress.settle(history::just_before(&data["id"]));
                }
                self.store(vec![arrival]).await
            }
            "INTERACTION_CREATE" => {
                let Some(arrival) = self.reader.interaction(data).await? else { return Ok(()) };
                // A command's answer is an ordinary message, so its caller is only shown that it was taken.
                let receipt = match &arrival.body {
                    Body::Message { text, .. } => {
                        let content: String = text.chars().take(200).collect();
                        json!({ "type": 4, "data": { "content": content, "flags": EPHEMERAL } })
                    }
                    Body::Press { .. } | Body::Hook { .. } => json!({ "type": 6 }),
                };
                self.store(vec![arrival]).await?;
                let path = ["interactions", text(&data["id"]), text(&data["token"]), "callback"];
                if let Err(late) = self.discord.rest.call(Method::POST, &path, &receipt, None).await {
                    tracing::debug!("an interaction was stored but not acknowledged (error {})", late.code);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn begin(&mut self) -> Result<(), Fault> {
        self.established = true;
        self.intake.connected();
        if !self.cursor.behind {
            return Ok(());
        }
        let (rest, since) =
            (&self.discord.rest, self.cursor.progress.since.max(history::id_of_ago(api::CATCH_UP)));
        for channel in
            [self.cursor.direct_chats.clone(), history::active_channels(rest, since).await?].concat()
        {
            let mut arrivals = Vec::new();
            for message in history::messages(rest, &channel, since).await? {
                if self.cursor.progress.note(history::number(&message["id"])) {
                    arrivals.extend(self.reader.message(&message).await?);
                }
            }
            self.store(arrivals).await?;
        }
        self.cursor.behind = false;
        self.store(Vec::new()).await
    }

    async fn offer_commands(&self, application: &str) {
        if !self.discord.slash_commands {
            return;
        }
        let options = json!([{ "type": 3, "name": "arguments", "description": "What follows the command" }]);
        let command =
            |(name, about): &(&str, &str)| json!({ "name": name, "description": about, "options": options });
        let (path, commands) =
            (["applications", application, "commands"], MENU.iter().map(command).collect());
        if let Err(failure) = self.discord.rest.call(Method::PUT, &path, &commands, None).await {
            tracing::warn!("Discord's slash menu is not set, but commands work as text: {}", failure.fault);
        }
    }

    async fn store(&mut self, arrivals: Vec<Inbound>) -> Result<(), Fault> {
        let chats = &mut self.cursor.direct_chats;
        if let Some(direct) = arrivals.iter().find(|arrival| arrival.direct) {
            chats.retain(|chat| *chat != direct.chat.chat);
            chats.push(direct.chat.chat.clone());
            chats.drain(..chats.len().saturating_sub(MAX_DIRECT_CHATS));
        }
        self.intake.accept(arrivals, Some(json!(self.cursor))).await.map(drop)
    }
}

fn may_log_in(limit: &Value) -> Result<(), Fault> {
    if limit["remaining"].as_u64().is_none_or(|remaining| remaining > SPARE_LOGINS) {
        return Ok(());
    }
    let wait = api::wait(limit["reset_after"].as_f64().map(|millis| millis / 1000.0));
    let cause = format!(
        "the Discord bot has nearly used up its logins for the day, so Talaria waits {} minutes; look for \
         another program that restarts with its token",
        wait.as_secs().div_ceil(60)
    );
    Err(Fault::new(FaultKind::Unusable, cause))
}

//! QQ's gateway. The session and its place are stored with each event, so a restart resumes too.

use std::convert::Infallible;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::{Method, Url};

use super::{QqBot, events};
use crate::adapter::{Fault, FaultKind, Intake};
use crate::platforms::api::{text, with_json};
use crate::platforms::opcodes::{DISPATCH, HEARTBEAT, HELLO, IDENTIFY, INVALID_SESSION, RECONNECT, RESUME};
use crate::platforms::pulse::{Heard, Pulse};

/// Private chats and groups, and presses.
const CHAT_INTENTS: u32 = (1 << 25) | (1 << 26);
/// Mentions in channels, and direct messages in guilds.
const GUILD_INTENTS: u32 = (1 << 30) | (1 << 12);
const USUAL_HEARTBEAT_MS: u64 = 30_000;
const RECEIPT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize, Deserialize)]
struct Session {
    /// Empty if there is none to resume.
    id: String,
    seq: u64,
    bot: String,
    /// A session keeps the intents that it began with.
    intents: u32,
}

struct Connection<'a> {
    qq: &'a QqBot,
    intake: &'a dyn Intake,
    pulse: Pulse,
    session: Session,
}

pub async fn run(qq: &QqBot, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let intents = CHAT_INTENTS | if qq.guilds { GUILD_INTENTS } else { 0 };
    loop {
        // This also renews a token that the socket would refuse.
        let url = Url::parse(text(&qq.web.get(&["gateway"]).await?["url"]))
            .map_err(|_| Fault::new(FaultKind::Passing, "QQ named no socket; check `base_url`"))?;
        let stored = intake.cursor()?.and_then(|cursor| serde_json::from_value::<Session>(cursor).ok());
        let session = stored.filter(|session| session.intents == intents).unwrap_or_default();
        let pulse = Pulse::open(&qq.web.api, url, Duration::from_millis(USUAL_HEARTBEAT_MS)).await?;
        Connection { qq, intake, pulse, session: Session { intents, ..session } }.converse().await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Connection<'_> {
    /// Returns when QQ asks for a new connection, as it does every half hour.
    async fn converse(mut self) -> Result<(), Fault> {
        loop {
            let frame = match self.pulse.next().await {
                Ok(Heard::Json(frame)) => frame,
                Ok(Heard::Beat) => json!({ "op": HEARTBEAT }),
                Ok(Heard::Binary(_)) => continue,
                Err(fault) => return self.closed(fault).await,
            };
            match frame["op"].as_u64() {
                Some(HELLO) => self.greet(&frame["d"]).await?,
                Some(HEARTBEAT) => {
                    self.pulse.send(&json!({ "op": HEARTBEAT, "d": self.session.seq })).await?
                }
                Some(DISPATCH) => self.take(&frame).await?,
                Some(RECONNECT) => return Ok(()),
                Some(INVALID_SESSION) => return self.forget(refused_intents()).await,
                _ => {}
            }
        }
    }

    async fn greet(&mut self, hello: &Value) -> Result<(), Fault> {
        let interval = hello["heartbeat_interval"].as_u64().unwrap_or(USUAL_HEARTBEAT_MS);
        self.pulse.set_interval(Duration::from_millis(interval / 5 * 4));
        let (token, Session { id, seq, intents, .. }) = (self.qq.web.authorization().await?, &self.session);
        let greeting = match id.as_str() {
            "" => json!({ "op": IDENTIFY, "d": { "token": token, "intents": intents, "shard": [0, 1] } }),
            id => json!({ "op": RESUME, "d": { "token": token, "session_id": id, "seq": seq } }),
        };
        self.pulse.send(&greeting).await
    }

    async fn take(&mut self, frame: &Value) -> Result<(), Fault> {
        let (kind, event) = (text(&frame["t"]), &frame["d"]);
        if kind == "READY" {
            (self.session.id, self.session.bot) =
                (text(&event["session_id"]).into(), text(&event["user"]["id"]).into());
        }
        self.session.seq = frame["s"].as_u64().filter(|seq| *seq > 0).unwrap_or(self.session.seq);
        let arrival = events::read(frame, &self.session.bot);
        self.intake.accept(arrival.into_iter().collect(), Some(json!(self.session))).await?;
        match kind {
            "READY" | "RESUMED" => self.intake.connected(),
            "INTERACTION_CREATE" => self.acknowledge(text(&event["id"])).await,
            _ => {}
        }
        Ok(())
    }

    /// Until then the button spins.
    async fn acknowledge(&mut self, press: &str) {
        let (web, body) = (&self.qq.web, json!({ "code": 0 }));
        let reply = web
            .call(Method::PUT, &["interactions", press], &|request| {
                with_json(request, &body).timeout(RECEIPT_TIMEOUT)
            })
            .await;
        if let Err(fault) = reply.and_then(|reply| web.judge(reply)) {
            tracing::debug!("qqbot: a press was not acknowledged: {fault}");
        }
    }

    async fn closed(&mut self, fault: Fault) -> Result<(), Fault> {
        let unusable = |cause: &str| Err(Fault::new(FaultKind::Unusable, cause));
        match self.pulse.close_code {
            Some(4006 | 4007 | 4900..=4913 | 9001 | 9005) => self.forget(fault).await,
            Some(4008) => Err(Fault { kind: FaultKind::Limited(Duration::from_secs(60)), ..fault }),
            Some(4013 | 4014) => Err(Fault { kind: FaultKind::Unusable, ..refused_intents() }),
            Some(4914) => unusable(
                "QQ lets this bot use only its sandbox; set `base_url` to https://sandbox.api.sgroup.qq.com",
            ),
            Some(4915) => unusable("QQ has banned this bot; appeal on its page at https://q.qq.com"),
            _ => Err(fault),
        }
    }

    /// Gives up the session for a new one, or fails with `fault` if this was a new one.
    async fn forget(&mut self, fault: Fault) -> Result<(), Fault> {
        if self.session.id.is_empty() {
            return Err(fault);
        }
        tracing::info!("qqbot: the session has ended, so what was said since its last event does not arrive");
        self.intake.accept(Vec::new(), Some(json!(Session::default()))).await.map(drop)
    }
}

fn refused_intents() -> Fault {
    let cure = "turn on its private chats and groups, and set `guilds: false` if it has no guilds";
    Fault::new(FaultKind::Passing, format!("QQ refuses this bot the events that it asks for; {cure}"))
}

//! Listens to Slack so that nothing is missed.
//!
//! An envelope is acknowledged once it is stored. Slack repeats one for only a few minutes, so each
//! connection also reads the histories, beside the socket so that acknowledgements are not held up.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use talaria_net::Url;
use tokio::sync::Mutex;

use super::events::Reader;
use super::{Slack, history};
use crate::adapter::{Fault, FaultKind, Intake};
use crate::platforms::api::{CATCH_UP, text};
use crate::platforms::progress::Progress;
use crate::platforms::pulse::{Heard, Pulse};

/// A connection that has died is then given up within a minute.
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// Events can overtake each other by less than this.
const OVERLAP: u64 = 360 * history::SECOND;

struct Connection<'a> {
    slack: &'a Slack,
    intake: &'a dyn Intake,
    reader: &'a Reader<'a>,
    /// It is held while messages are stored.
    progress: Mutex<Progress>,
    /// Until the histories are read, there may be a gap before any message.
    caught_up: AtomicBool,
}

pub async fn run(slack: &Slack, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let app_token = slack.app_token.as_deref().ok_or_else(|| {
        let cure = "make an app-level token with the scope `connections:write` and set SLACK_APP_TOKEN";
        Fault::new(FaultKind::Unusable, format!("Slack can be written to but not heard; {cure}"))
    })?;
    let identity = slack.web.call("auth.test", &json!({})).await?;
    let reader = Reader::new(slack, text(&identity["user_id"]));
    loop {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let stored = intake.cursor()?.and_then(|cursor| serde_json::from_value(cursor).ok());
        let mut progress = stored.unwrap_or(Progress::from(now.as_micros() as u64));
        progress.settle(now.saturating_sub(CATCH_UP).as_micros() as u64);
        intake.accept(Vec::new(), Some(json!(progress))).await?;
        let opened =
            slack.web.call_as((app_token, "SLACK_APP_TOKEN"), "apps.connections.open", &json!({})).await?;
        let unnamed = |_| Fault::new(FaultKind::Passing, "Slack named no socket; check `base_url`");
        let url = Url::parse(text(&opened["url"])).map_err(unnamed)?;
        let pulse = Pulse::open(&slack.web.api, url, PING_INTERVAL).await?;

        let connection =
            Connection { slack, intake, reader: &reader, progress: progress.into(), caught_up: false.into() };
        tokio::select! {
            ended = connection.converse(pulse) => ended?,
            Err(fault) = connection.catch_up() => return Err(fault),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Connection<'_> {
    /// Returns when Slack asks for a new connection, as it does every few hours.
    async fn converse(&self, mut pulse: Pulse) -> Result<(), Fault> {
        loop {
            let envelope = match pulse.next().await? {
                Heard::Json(envelope) => envelope,
                Heard::Binary(_) => continue,
                Heard::Beat => {
                    pulse.ping().await?;
                    continue;
                }
            };
            match (text(&envelope["type"]), envelope.get("envelope_id")) {
                ("hello", _) => self.intake.connected(),
                ("disconnect", _) if envelope["reason"] == "link_disabled" => {
                    return Err(Fault::new(
                        FaultKind::Unusable,
                        "Socket Mode is off; turn it on on the app's page",
                    ));
                }
                ("disconnect", _) => return Ok(()),
                (kind, Some(id)) => {
                    self.store(kind, &envelope["payload"]).await?;
                    pulse.send(&json!({ "envelope_id": id })).await?;
                }
                (_, None) => {}
            }
        }
    }

    async fn store(&self, kind: &str, payload: &Value) -> Result<(), Fault> {
        let Some(arrival) = self.reader.envelope(kind, payload).await else { return Ok(()) };
        let (mut progress, time) = (self.progress.lock().await, history::time(&payload["event"]["ts"]));
        progress.note(time);
        if self.caught_up.load(Ordering::Relaxed) {
            progress.settle(time.saturating_sub(OVERLAP));
        }
        self.intake.accept(vec![arrival], Some(json!(*progress))).await.map(drop)
    }

    async fn catch_up(&self) -> Result<(), Fault> {
        let since = self.progress.lock().await.since;
        for channel in history::channels(&self.slack.web).await? {
            let mut missed = Vec::new();
            for message in history::messages(&self.slack.web, &channel, since).await? {
                let arrival = self.reader.message(&channel, &message).await;
                missed.extend(arrival.map(|arrival| (history::time(&message["ts"]), arrival)));
            }
            let mut progress = self.progress.lock().await;
            let news = missed.into_iter().filter(|(time, _)| progress.note(*time));
            let arrivals = news.map(|(_, arrival)| arrival).collect();
            self.intake.accept(arrivals, Some(json!(*progress))).await?;
        }
        self.caught_up.store(true, Ordering::Relaxed);
        Ok(())
    }
}

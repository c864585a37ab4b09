//! DingTalk's stream. It sends a robot's message once, so a connection is replaced before it is let go.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};

use super::events;
use super::open_api::OpenApi;
use crate::adapter::{Fault, Intake};
use crate::platforms::api::text;
use crate::platforms::pulse::{Heard, Pulse};

const MESSAGES: &str = "/v1.0/im/bot/messages/get";
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// Keeps a server that dismisses every connection from being called in a tight loop.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

pub async fn run(web: &OpenApi, intake: &dyn Intake) -> Result<Infallible, Fault> {
    let connect = || async { Pulse::open(&web.api, web.stream(MESSAGES).await?, PING_INTERVAL).await };
    let (mut current, mut leaving) = (connect().await?, None::<Pulse>);
    intake.connected();
    loop {
        let aged = tokio::time::sleep(SHORTEST_LIFE);
        let drain = async {
            if let Some(old) = &mut leaving {
                // It ends when DingTalk closes it, some seconds after the notice.
                let _ = converse(old, intake).await;
            }
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            ended = converse(&mut current, intake) => ended?,
            never = drain => match never {},
        }
        aged.await;
        leaving = Some(std::mem::replace(&mut current, connect().await?));
    }
}

/// Returns when DingTalk gives notice that it will close the connection.
async fn converse(pulse: &mut Pulse, intake: &dyn Intake) -> Result<(), Fault> {
    loop {
        let frame = match pulse.next().await? {
            Heard::Json(frame) => frame,
            Heard::Binary(_) => continue,
            Heard::Beat => {
                pulse.ping().await?;
                continue;
            }
        };
        let (code, data) = match (text(&frame["type"]), text(&frame["headers"]["topic"])) {
            ("SYSTEM", "disconnect") => return Ok(()),
            ("SYSTEM", _) => (200, text(&frame["data"])),
            ("CALLBACK", MESSAGES) => {
                let message: Value = serde_json::from_str(text(&frame["data"])).unwrap_or_default();
                intake.keep(events::message(&message, intake).into_iter().collect()).await;
                (200, r#"{"response":null}"#)
            }
            _ => (404, "{}"),
        };
        let headers =
            json!({ "messageId": frame["headers"]["messageId"], "contentType": "application/json" });
        pulse.send(&json!({ "code": code, "headers": headers, "message": "OK", "data": data })).await?;
    }
}

//! Keeps Discord's socket alive, however long its events take to store.
//!
//! A `Pulse` would not do: Discord wants the first beat at a random time, and each one acknowledged.

use std::time::Duration;

use serde_json::{Value, json};
use talaria_net::Socket;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep_until};

use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::Api;
use crate::platforms::opcodes::{DISPATCH, HEARTBEAT, HEARTBEAT_ACK, HELLO, INVALID_SESSION, RECONNECT};

const HELLO_WITHIN: Duration = Duration::from_secs(30);

/// Why a connection ended.
pub enum End {
    /// Discord asks for a new connection, as it does now and then.
    Reconnect,
    /// The session cannot be resumed.
    SessionLost,
    Failed(Fault),
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

/// Answers the hello with `greeting`, then beats and passes events on. `seq` is that of a resumed session.
pub async fn pump(
    api: &Api,
    mut socket: Socket,
    greeting: &Value,
    mut seq: Option<u64>,
    events: &Sender<Value>,
) -> End {
    let passing = |cause: &str| End::Failed(Fault::new(FaultKind::Passing, cause));
    // Nothing beats before the hello, which is awaited as an acknowledgement is.
    let (mut interval, mut due, mut answered) = (HELLO_WITHIN, Instant::now() + HELLO_WITHIN, false);
    loop {
        let frame = tokio::select! {
            biased;
            frame = socket.receive() => match api.frame(frame) {
                Ok(frame) => frame,
                Err((code, fault)) => return closed(code, fault),
            },
            () = sleep_until(due) => {
                if !std::mem::take(&mut answered) {
                    return passing("Discord has stopped answering heartbeats");
                }
                due = Instant::now() + interval;
                json!({ "op": HEARTBEAT })
            }
        };
        let answer = match frame["op"].as_u64() {
            Some(HELLO) => {
                let millis = frame["d"]["heartbeat_interval"].as_u64().unwrap_or(41_250);
                interval = Duration::from_millis(millis.clamp(100, 600_000));
                (due, answered) = (Instant::now() + interval.mul_f64(fastrand::f64()), true);
                greeting.to_string()
            }
            Some(HEARTBEAT) => json!({ "op": HEARTBEAT, "d": seq }).to_string(),
            Some(HEARTBEAT_ACK) => {
                answered = true;
                continue;
            }
            Some(DISPATCH) => {
                seq = frame["s"].as_u64().or(seq);
                match events.try_send(frame) {
                    Ok(()) => continue,
                    Err(_) => return passing("Discord sends events faster than they can be stored"),
                }
            }
            Some(INVALID_SESSION) if frame["d"] != true => return End::SessionLost,
            Some(RECONNECT | INVALID_SESSION) => return End::Reconnect,
            _ => continue,
        };
        if let Err(error) = socket.send(answer).await {
            return api.lost(&error).into();
        }
    }
}

fn closed(code: Option<u16>, fault: Fault) -> End {
    let cure = match code {
        Some(4003 | 4007 | 4009) => return End::SessionLost,
        Some(4004) => "it refuses the token; reset it in the Developer Portal and set DISCORD_BOT_TOKEN",
        Some(4014) => "turn on Message Content Intent on the Bot page of the Developer Portal",
        Some(4010 | 4011) => "the bot is in too many servers for one connection; use a bot of its own",
        Some(4012 | 4013) => "it no longer takes this version of its API; update Talaria",
        _ => return fault.into(),
    };
    Fault::new(FaultKind::Unusable, format!("{fault}: {cure}")).into()
}

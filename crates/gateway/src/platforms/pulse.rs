//! A WebSocket with a heartbeat, which fails when the other side has gone silent.

use std::time::Duration;

use serde_json::Value;
use talaria_net::{Frame, Socket, Url};
use tokio::time::Instant;

use super::api::{Api, harmless};
use crate::adapter::{Fault, FaultKind};

const UNANSWERED_BEATS: u32 = 2;

pub struct Pulse {
    api: Api,
    socket: Socket,
    interval: Duration,
    next_beat: Instant,
    unanswered: u32,
    /// The code with which the platform closed the connection, once it has.
    pub close_code: Option<u16>,
}

pub enum Heard {
    Json(Value),
    Binary(Vec<u8>),
    /// It is time to send whatever the platform takes as a heartbeat.
    Beat,
}

impl Pulse {
    pub async fn open(api: &Api, url: Url, interval: Duration) -> Result<Self, Fault> {
        let (socket, next_beat) = (api.socket(url).await?, Instant::now());
        let mut pulse =
            Self { api: api.clone(), socket, interval, next_beat, unanswered: 0, close_code: None };
        pulse.set_interval(interval);
        Ok(pulse)
    }

    /// Takes an interval that a server asked for, within reason.
    pub fn set_interval(&mut self, interval: Duration) {
        self.interval = interval.clamp(Duration::from_secs(1), Duration::from_secs(600));
        self.next_beat = Instant::now() + self.interval;
    }

    /// Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Heard, Fault> {
        loop {
            // The beat comes first, so that a busy socket does not put it off.
            let frame = tokio::select! {
                biased;
                () = tokio::time::sleep_until(self.next_beat) => return self.beat(),
                frame = self.socket.receive() => frame,
            };
            self.unanswered = 0;
            if let Ok(Frame::Binary(bytes)) = frame {
                return Ok(Heard::Binary(bytes));
            }
            match self.api.frame(frame) {
                Ok(Value::Null) => {}
                Ok(json) => return Ok(Heard::Json(json)),
                Err((code, fault)) => {
                    self.close_code = code;
                    return Err(fault);
                }
            }
        }
    }

    pub async fn send(&mut self, frame: &Value) -> Result<(), Fault> {
        self.socket.send(frame.to_string()).await.map_err(|error| harmless(self.api.lost(&error)))
    }

    pub async fn send_binary(&mut self, frame: Vec<u8>) -> Result<(), Fault> {
        self.socket.send_binary(frame).await.map_err(|error| harmless(self.api.lost(&error)))
    }

    /// WebSocket's own heartbeat.
    pub async fn ping(&mut self) -> Result<(), Fault> {
        self.socket.ping().await.map_err(|error| harmless(self.api.lost(&error)))
    }

    fn beat(&mut self) -> Result<Heard, Fault> {
        (self.next_beat, self.unanswered) = (Instant::now() + self.interval, self.unanswered + 1);
        match self.unanswered > UNANSWERED_BEATS {
            true => Err(Fault::new(FaultKind::Passing, format!("{} has stopped answering", self.api.name))),
            false => Ok(Heard::Beat),
        }
    }
}

//! Feishu's long connection: protobuf frames, each event acknowledged once it is stored.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use prost::Message;
use serde_json::Value;
use talaria_net::Url;

use super::events::Reader;
use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::text;
use crate::platforms::pulse::{Heard, Pulse};

const CONTROL: i32 = 0;
const DATA: i32 = 1;
const USUAL_PING_SECONDS: u64 = 120;
const MAX_SPLIT_EVENTS: usize = 8;
const MAX_PIECES: usize = 1024;
const MAX_EVENT_BYTES: usize = 4 << 20;

#[derive(Message)]
struct Frame {
    #[prost(uint64, required, tag = "1")]
    seq_id: u64,
    #[prost(uint64, required, tag = "2")]
    log_id: u64,
    #[prost(int32, required, tag = "3")]
    service: i32,
    #[prost(int32, required, tag = "4")]
    method: i32,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(string, optional, tag = "6")]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = "7")]
    payload_type: Option<String>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
    #[prost(string, optional, tag = "9")]
    log_id_new: Option<String>,
}

#[derive(Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

pub async fn run(reader: &Reader<'_>) -> Result<Infallible, Fault> {
    let endpoint = reader.web.endpoint().await?;
    let url = Url::parse(text(&endpoint["URL"]))
        .map_err(|_| Fault::new(FaultKind::Passing, "Feishu named no socket; check `base_url`"))?;
    let service =
        url.query_pairs().find(|(name, _)| name == "service_id").and_then(|(_, id)| id.parse().ok());
    let headers = vec![Header { key: "type".into(), value: "ping".into() }];
    let ping = Frame { service: service.unwrap_or(0), method: CONTROL, headers, ..Frame::default() };
    let usual = Duration::from_secs(USUAL_PING_SECONDS);
    let mut pulse =
        Pulse::open(&reader.web.api, url, interval(&endpoint["ClientConfig"]).unwrap_or(usual)).await?;
    pulse.send_binary(ping.encode_to_vec()).await?;
    reader.intake.connected();
    let mut pieces = Pieces::default();
    loop {
        let mut frame = match pulse.next().await? {
            Heard::Beat => {
                pulse.send_binary(ping.encode_to_vec()).await?;
                continue;
            }
            Heard::Binary(bytes) => Frame::decode(&bytes[..]).unwrap_or_default(),
            Heard::Json(_) => continue,
        };
        match (frame.method, frame.header("type")) {
            (CONTROL, "pong") => {
                interval(&json(&frame.payload)).into_iter().for_each(|new| pulse.set_interval(new))
            }
            (DATA, "event" | "card") => {
                let (began, Some(event)) = (Instant::now(), pieces.join(&frame)) else { continue };
                reader.take(&json(&event)).await?;
                frame
                    .headers
                    .push(Header { key: "biz_rt".into(), value: began.elapsed().as_millis().to_string() });
                frame.payload = br#"{"code":200}"#.into();
                pulse.send_binary(frame.encode_to_vec()).await?;
            }
            _ => {}
        }
    }
}

impl Frame {
    fn header(&self, key: &str) -> &str {
        self.headers.iter().find(|header| header.key == key).map_or("", |header| &header.value)
    }
}

/// The events of which only some frames have come, by id. One that is dropped is not acknowledged.
#[derive(Default)]
struct Pieces(VecDeque<(String, BTreeMap<usize, Vec<u8>>)>);

impl Pieces {
    /// The whole payload, once this frame completes it.
    fn join(&mut self, frame: &Frame) -> Option<Vec<u8>> {
        let count = frame.header("sum").parse().unwrap_or(1);
        if count <= 1 {
            return Some(frame.payload.clone());
        }
        let place = frame.header("seq").parse().ok().filter(|place| *place < count)?;
        let id = frame.header("message_id");
        let begun = self.0.iter().position(|(own, _)| own == id).and_then(|at| self.0.remove(at));
        let mut pieces = begun.unwrap_or_default().1;
        pieces.insert(place, frame.payload.clone());
        if count > MAX_PIECES || pieces.values().map(Vec::len).sum::<usize>() > MAX_EVENT_BYTES {
            tracing::warn!("feishu: dropped an event of over {MAX_EVENT_BYTES} bytes or {MAX_PIECES} frames");
            return None;
        }
        if pieces.len() == count {
            return Some(pieces.into_values().flatten().collect());
        }
        self.0.push_front((id.into(), pieces));
        self.0.truncate(MAX_SPLIT_EVENTS);
        None
    }
}

fn json(payload: &[u8]) -> Value {
    serde_json::from_slice(payload).unwrap_or_default()
}

fn interval(config: &Value) -> Option<Duration> {
    config["PingInterval"].as_u64().filter(|seconds| *seconds > 0).map(Duration::from_secs)
}

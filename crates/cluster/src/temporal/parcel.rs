//! Turns a value into a payload that Temporal takes, whatever its size, and that only the nodes can read.
//!
//! What is too large for one payload is cut into parts. Each is left with Temporal as the input of a task
//! that nobody runs, so it outlives its sender and goes with the namespace's retention.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use serde::de::DeserializeOwned;
use talaria_protocol::text;
use temporalio_common::protos::temporal::api::common::v1::Payload;

use super::{Task, Temporal, random_id};

/// Under the 512 KB at which Temporal begins to warn. It refuses 2 MB.
const PART_BYTES: usize = 500_000;
const MAX_BYTES: usize = 100_000_000;
const PARTS_AT_ONCE: usize = 4;
/// The type and the queue of the tasks that hold parts.
const PART: &str = "talaria.part";
const ENCODING: &str = "encoding";
const PLAIN: &[u8] = b"json/plain";
const ENCRYPTED: &[u8] = b"binary/encrypted";
/// How many parts there are, and what their ids begin with.
const PARTS: &str = "talaria-parts";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    There,
    Back,
}

pub(super) fn key(shared: &str) -> Option<LessSafeKey> {
    let secret = Salt::new(HKDF_SHA256, b"talaria").extract(shared.as_bytes());
    let derived = secret.expand(&[b"payloads"], &CHACHA20_POLY1305).ok()?;
    Some(LessSafeKey::new(UnboundKey::from(derived)))
}

impl Temporal {
    /// An encrypted payload opens only as this way of this task, so that none can be replayed as another.
    pub async fn pack(
        &self,
        task: &str,
        way: Way,
        value: &(impl Serialize + Sync),
    ) -> Result<Payload, String> {
        let mut data = serde_json::to_vec(value).map_err(|error| format!("it cannot be sent: {error}"))?;
        if data.len() > MAX_BYTES {
            let (size, most) = (text::size(data.len() as u64), text::size(MAX_BYTES as u64));
            return Err(format!(
                "{size} is more than the {most} that may pass between nodes; use a shared file"
            ));
        }
        let mut payload = Payload::default();
        payload.metadata.insert(ENCODING.to_owned(), self.encoding().to_vec());
        if self.is_encrypted() {
            self.seal(task, way, &mut data).ok_or("it could not be encrypted")?;
        }
        if data.len() <= PART_BYTES {
            return Ok(Payload { data, ..payload });
        }
        let (stem, count) = (random_id("part"), data.len().div_ceil(PART_BYTES));
        let leave = |index: usize| {
            let part = data.chunks(PART_BYTES).nth(index).unwrap_or_default();
            self.leave_part(format!("{stem}.{index}"), part.to_vec())
        };
        stream::iter(0..count).map(leave).buffered(PARTS_AT_ONCE).try_collect::<()>().await?;
        payload.metadata.insert(PARTS.to_owned(), format!("{count} {stem}").into_bytes());
        Ok(payload)
    }

    pub async fn unpack<T: DeserializeOwned>(
        &self,
        task: &str,
        way: Way,
        payloads: Vec<Payload>,
    ) -> Result<T, String> {
        const OTHER_KEY: &str = "the nodes differ in `cluster.encryption_key`; give them all the same";
        let Payload { metadata, mut data, .. } = payloads.into_iter().next().unwrap_or_default();
        if metadata.get(ENCODING).map(Vec::as_slice) != Some(self.encoding()) {
            return Err(OTHER_KEY.to_owned());
        }
        if let Some(parts) = metadata.get(PARTS) {
            let parts = String::from_utf8_lossy(parts);
            let (count, stem) = parts.split_once(' ').unwrap_or_default();
            let count = count.parse().unwrap_or(0_usize).min(MAX_BYTES / PART_BYTES + 1);
            let fetch = |index: usize| self.fetch_part(format!("{stem}.{index}"));
            data = stream::iter(0..count).map(fetch).buffered(PARTS_AT_ONCE).try_concat().await?;
        }
        if self.is_encrypted() {
            self.open(task, way, &mut data).ok_or(OTHER_KEY)?;
        }
        // The parser's own words may quote the payload, and would reach Temporal in the clear.
        serde_json::from_slice(&data)
            .map_err(|_| "the nodes do not understand each other; run the same version on all".to_owned())
    }

    pub fn is_encrypted(&self) -> bool {
        self.options.encryption_key.is_some()
    }

    fn encoding(&self) -> &'static [u8] {
        if self.is_encrypted() { ENCRYPTED } else { PLAIN }
    }

    fn seal(&self, task: &str, way: Way, data: &mut Vec<u8>) -> Option<()> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).ok()?;
        let key = self.key.as_ref()?;
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), place(task, way), data).ok()?;
        data.extend(nonce);
        Some(())
    }

    fn open(&self, task: &str, way: Way, data: &mut Vec<u8>) -> Option<()> {
        let nonce =
            Nonce::try_assume_unique_for_key(&data.split_off(data.len().checked_sub(NONCE_LEN)?)).ok()?;
        let length = self.key.as_ref()?.open_in_place(nonce, place(task, way), data).ok()?.len();
        data.truncate(length);
        Some(())
    }

    async fn leave_part(&self, id: String, data: Vec<u8>) -> Result<(), String> {
        let task = Task { id, kind: PART, ..Task::message(PART.to_owned(), Duration::from_secs(1)) };
        let metadata = [(ENCODING.to_owned(), b"binary/plain".to_vec())].into();
        self.submit(&task, Payload { metadata, data, ..Payload::default() })
            .await
            .map_err(|fault| fault.to_string())
    }

    async fn fetch_part(&self, id: String) -> Result<Vec<u8>, String> {
        let input = self.describe(&id, true).await.map_err(|failed| failed.cause)?.input;
        Ok(input.and_then(|input| input.payloads.into_iter().next()).unwrap_or_default().data)
    }
}

fn place(task: &str, way: Way) -> Aad<String> {
    Aad::from(format!("{way:?} {task}"))
}

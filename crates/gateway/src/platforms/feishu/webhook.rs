//! Takes Feishu's calls, each of which must prove every secret that is configured.

use aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use talaria_protocol::text::hex;

use super::events::Reader;
use crate::adapter::{Fault, Setup};
use crate::platforms::callback::{Answer, Call, Door, Names};
use crate::platforms::proof::same;
use crate::platforms::setting;

const KEY: Names = ("FEISHU_ENCRYPT_KEY", "encrypt_key");
const TOKEN: Names = ("FEISHU_VERIFICATION_TOKEN", "verification_token");
const HOST: Names = ("FEISHU_WEBHOOK_HOST", "webhook_host");
const PORT: Names = ("FEISHU_WEBHOOK_PORT", "webhook_port");
const PATH: Names = ("FEISHU_WEBHOOK_PATH", "webhook_path");

pub struct Webhook {
    door: Door,
    key: Option<String>,
    token: Option<String>,
}

impl Webhook {
    pub fn read(setup: &Setup<'_>) -> Result<Self, String> {
        let [key, token, path] =
            [KEY, TOKEN, PATH].map(|(variable, key)| setting::word(setup, variable, key));
        if key.is_none() && token.is_none() {
            return Err(format!("anyone could call its webhook; set {} or {}, or both", KEY.0, TOKEN.0));
        }
        let door = Door::read(setup, "feishu", HOST, PORT, 8765)?;
        Ok(Self { door: door.at(path.as_deref().unwrap_or("/feishu/webhook")), key, token })
    }

    pub async fn serve(&self, reader: &Reader<'_>) -> Fault {
        let handle = |call: Call| async move {
            let Some(event) = self.proven(&call) else { return Ok(Answer::forged()) };
            if is_challenge(&event) {
                return Ok(Answer::json(&json!({ "challenge": event["challenge"] })));
            }
            reader.take(&event).await.map(|()| Answer::json(&json!({})))
        };
        self.door.serve(reader.intake, handle).await
    }

    /// Every failure looks the same, so that the cipher's padding tells a caller nothing.
    fn proven(&self, call: &Call) -> Option<Value> {
        let mut event = call.json();
        if let Some(key) = &self.key {
            let is_sealed = event["encrypt"].is_string();
            if let Some(sealed) = event["encrypt"].as_str() {
                event = decrypt(key, sealed)?;
            }
            let head =
                [call.header("x-lark-request-timestamp"), call.header("x-lark-request-nonce"), key].concat();
            let signature = hex(digest(&SHA256, &[head.as_bytes(), &call.body].concat()).as_ref());
            // Feishu encrypts the check of the address, but does not sign it.
            if !(same(signature, call.header("x-lark-signature")) || is_sealed && is_challenge(&event)) {
                return None;
            }
        }
        let shown = event["header"]["token"].as_str().or(event["token"].as_str()).unwrap_or_default();
        self.token.as_ref().is_none_or(|token| same(token, shown)).then_some(event)
    }
}

/// Those that are set although the long connection is used.
pub fn idle_settings(setup: &Setup<'_>) -> Vec<String> {
    let given = [KEY, TOKEN, HOST, PORT, PATH].into_iter();
    let given = given.filter(|(variable, key)| setting::word(setup, variable, key).is_some());
    given
        .map(|(variable, _)| format!("{variable} has no effect unless FEISHU_CONNECTION_MODE is webhook"))
        .collect()
}

fn is_challenge(event: &Value) -> bool {
    event["type"] == "url_verification"
}

fn decrypt(key: &str, sealed: &str) -> Option<Value> {
    let bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (iv, blocks) = bytes.split_at_checked(16)?;
    let cipher =
        cbc::Decryptor::<Aes256>::new_from_slices(digest(&SHA256, key.as_bytes()).as_ref(), iv).ok()?;
    serde_json::from_slice(&cipher.decrypt_padded_vec::<Pkcs7>(blocks).ok()?).ok()
}

//! The ways in which senders sign a call. Every comparison takes the same time wherever it differs.

use axum::http::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac::{self, HMAC_SHA256, Key};
use ring::rand::{SecureRandom, SystemRandom};
use talaria_protocol::text;

use crate::platforms::proof::{fingerprint, from_hex, same};

const MAX_SKEW_SECONDS: u64 = 300;

/// What a good signature vouches for, by which a replay is known whatever its other headers say.
pub enum Signed {
    Body(String),
    /// A time and a body, or an id.
    Call(String),
    /// The sender showed the secret itself.
    Nothing,
}

/// Only the first scheme that the headers use is tried, so a call cannot fall back to a weaker one.
pub fn verify(headers: &HeaderMap, body: &[u8], secret: &str) -> Option<Signed> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default().trim());
    let key = Key::new(HMAC_SHA256, secret.as_bytes());
    let matches = |signed: &[u8], hex: &str| hmac::verify(&key, signed, &from_hex(hex)?).ok();

    if let Some(signatures) = header("svix-signature") {
        let (id, timestamp) = (header("svix-id")?, fresh(header("svix-timestamp")?)?);
        let key = match secret.strip_prefix("whsec_") {
            Some(encoded) => Key::new(HMAC_SHA256, &BASE64_STANDARD.decode(encoded).ok()?),
            None => key,
        };
        let expected = hmac::sign(&key, &[format!("{id}.{timestamp}.").as_bytes(), body].concat());
        let mut given =
            signatures.split(' ').filter_map(|one| BASE64_STANDARD.decode(one.strip_prefix("v1,")?).ok());
        return given.any(|given| same(&given, expected.as_ref())).then(|| Signed::Call(fingerprint(id)));
    }
    if let Some(signature) = header("x-webhook-signature-v2") {
        let signed = [fresh(header("x-webhook-timestamp")?)?.as_bytes(), b".", body].concat();
        return matches(&signed, signature).map(|()| Signed::Call(fingerprint(&signed)));
    }
    if let Some(signature) = header("x-hub-signature-256") {
        return matches(body, signature.strip_prefix("sha256=")?).map(|()| Signed::Body(fingerprint(body)));
    }
    if let Some(token) = headers.get("x-gitlab-token") {
        return same(token.as_bytes(), secret.as_bytes()).then_some(Signed::Nothing);
    }
    matches(body, header("x-webhook-signature")?).map(|()| Signed::Body(fingerprint(body)))
}

/// The values of `X-Webhook-Timestamp` and `X-Webhook-Signature-V2`.
pub fn sign(secret: &str, body: &[u8]) -> (String, String) {
    let timestamp = jiff::Timestamp::now().as_second().to_string();
    let tag =
        hmac::sign(&Key::new(HMAC_SHA256, secret.as_bytes()), &[timestamp.as_bytes(), b".", body].concat());
    (timestamp, text::hex(tag.as_ref()))
}

pub fn new_secret() -> Result<String, String> {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).map_err(|_| "the system gives no random numbers; pass --secret")?;
    Ok(text::hex(&bytes))
}

fn fresh(timestamp: &str) -> Option<&str> {
    let skew = timestamp.parse::<i64>().ok()?.abs_diff(jiff::Timestamp::now().as_second());
    (skew <= MAX_SKEW_SECONDS).then_some(timestamp)
}

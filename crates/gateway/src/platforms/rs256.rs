//! JSON Web Tokens signed with RS256, and no other algorithm.
//!
//! It is written on ring, which TLS already brings. The `jsonwebtoken` crate would add a second crypto stack.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use serde_json::{Value, json};
use talaria_net::{Method, Url};
use tokio::sync::Mutex;

use super::api::{Api, members, text};
use crate::adapter::{Fault, FaultKind};

/// How far the issuer's clock may be from ours, in seconds.
const CLOCK_SKEW: i64 = 300;
const MAX_TOKEN_BYTES: usize = 16_384;
const KEYS_KEPT: Duration = Duration::from_secs(3600);
/// Anyone can name a key that does not exist, and must not make us fetch for each.
const BETWEEN_SEARCHES: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Checks the tokens that one issuer makes for one audience, with the keys that it publishes.
pub struct Verifier {
    api: Api,
    /// Of a key set, or of OpenID metadata that names one.
    keys_url: Url,
    /// The spellings of the issuer.
    issuers: &'static [&'static str],
    audience: String,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    keys: Vec<Value>,
    next_fetch: Option<Instant>,
    next_search: Option<Instant>,
    /// Of the last fetch.
    fault: Option<Fault>,
}

pub struct Proven {
    pub claims: Value,
    /// The one that signed it, as it is published.
    pub key: Value,
}

impl Verifier {
    pub fn new(api: &Api, keys_url: Url, issuers: &'static [&'static str], audience: &str) -> Self {
        Self { api: api.clone(), keys_url, issuers, audience: audience.into(), held: Mutex::default() }
    }

    /// Judges an `Authorization` header. `None` if it proves nothing, and a fault if the keys cannot be had.
    pub async fn verify(&self, authorization: &str) -> Result<Option<Proven>, Fault> {
        let Some(token) = Token::read(authorization) else { return Ok(None) };
        if let Some(flaw) = self.flaw(&token.claims) {
            tracing::info!("a token in {}'s name {flaw}", self.api.name);
            return Ok(None);
        }
        let key = self.key(&token.key_id).await?.filter(|key| token.is_signed_by(key));
        Ok(key.map(|key| Proven { claims: token.claims, key }))
    }

    /// Fetches the keys now, to see that they can be had.
    pub async fn check(&self) -> Result<(), Fault> {
        self.fetch().await.map(drop)
    }

    fn flaw(&self, claims: &Value) -> Option<String> {
        let (now, audience) = (Timestamp::now().as_second(), &claims["aud"]);
        let has_ended = claims["exp"].as_i64().is_none_or(|end| end < now - CLOCK_SKEW);
        let is_early = claims["nbf"].as_i64().is_some_and(|start| start > now + CLOCK_SKEW);
        if !self.issuers.contains(&text(&claims["iss"])) {
            Some(format!("is not from {}", self.issuers.join(" or ")))
        } else if !members(audience).iter().chain([audience]).any(|one| *one == self.audience) {
            Some(format!("is not for the audience {}", self.audience))
        } else {
            (has_ended || is_early).then(|| "does not hold now; check this machine's clock".into())
        }
    }

    async fn key(&self, id: &str) -> Result<Option<Value>, Fault> {
        let find = |held: &Held| held.keys.iter().find(|key| key["kid"] == id).cloned();
        let mut held = self.held.lock().await;
        let now = Some(Instant::now());
        let is_due = held.next_fetch <= now;
        let searches = !is_due && find(&held).is_none() && held.next_search <= now;
        if searches {
            held.next_search = Some(Instant::now() + BETWEEN_SEARCHES);
        }
        if is_due || searches {
            // The old keys serve on while new ones cannot be had.
            held.fault = self.fetch().await.map(|keys| held.keys = keys).err();
            let pause = if held.fault.is_some() { AFTER_FAILURE } else { KEYS_KEPT };
            held.next_fetch = Some(Instant::now() + pause);
        }
        match (find(&held), &held.fault) {
            (None, Some(fault)) => Err(fault.clone()),
            (key, _) => Ok(key),
        }
    }

    async fn fetch(&self) -> Result<Vec<Value>, Fault> {
        let mut found = self.get(self.keys_url.clone()).await?;
        let is_safe = |url: &Url| url.scheme() == "https" || url.origin() == self.keys_url.origin();
        if let Some(url) = Url::parse(text(&found["jwks_uri"])).ok().filter(is_safe) {
            found = self.get(url).await?;
        }
        match members(&found["keys"]) {
            [] => {
                let cause = format!("{} names no signing keys; check `keys_url`", self.keys_url);
                Err(self.api.fault(FaultKind::Passing, cause))
            }
            keys => Ok(keys.to_vec()),
        }
    }

    async fn get(&self, url: Url) -> Result<Value, Fault> {
        let reply = self.api.call(self.api.request(Method::GET, url)?.timeout(FETCH_TIMEOUT)).await?;
        match reply.status.is_success() {
            true => Ok(reply.json),
            false => Err(self.api.refusal(&reply, "its signing keys cannot be had")),
        }
    }
}

struct Token<'a> {
    key_id: String,
    claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    fn read(authorization: &'a str) -> Option<Self> {
        let is_fit = |(scheme, token): &(&str, &str)| {
            scheme.eq_ignore_ascii_case("bearer") && token.len() <= MAX_TOKEN_BYTES
        };
        let (signed, signature) = authorization.split_once(' ').filter(is_fit)?.1.trim().rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let header = json(header).filter(|header| header["alg"] == "RS256" && header["crit"].is_null())?;
        let key_id = header["kid"].as_str()?.into();
        Some(Self { key_id, claims: json(claims)?, signed, signature: decode(signature)? })
    }

    fn is_signed_by(&self, key: &Value) -> bool {
        let number = |name| Some(decode(key[name].as_str()?)?.into_iter().skip_while(|b| *b == 0).collect());
        let (Some(n), Some(e)) = (number("n"), number("e")) else { return false };
        let key = RsaPublicKeyComponents::<Vec<u8>> { n, e };
        key.verify(&RSA_PKCS1_2048_8192_SHA256, self.signed.as_bytes(), &self.signature).is_ok()
    }
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()
}

pub struct Signer {
    key: RsaKeyPair,
    key_id: Option<String>,
}

impl Signer {
    /// `None` unless it is an RSA key in PKCS #8, which begins with `BEGIN PRIVATE KEY`.
    pub fn from_pem(pem: &str, key_id: Option<String>) -> Option<Self> {
        let encoded: String = pem.split("-----").nth(2)?.split_whitespace().collect();
        Some(Self { key: RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(encoded).ok()?).ok()?, key_id })
    }

    pub fn sign(&self, claims: &Value) -> Result<String, Fault> {
        let mut header = json!({ "alg": "RS256", "typ": "JWT" });
        if let Some(id) = &self.key_id {
            header["kid"] = id.as_str().into();
        }
        let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .map_err(|_| Fault::new(FaultKind::Unusable, "the private key cannot sign; make a new one"))?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}

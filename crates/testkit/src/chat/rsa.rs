//! RSA keys, which openssl makes once for each test process, and the tokens that they sign.

use std::process::Command;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::rsa::PublicKeyComponents;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair};
use serde_json::{Value, json};

pub struct RsaKey {
    pub pem: String,
    pair: RsaKeyPair,
}

impl RsaKey {
    /// One of two: 0 or 1.
    pub fn get(number: usize) -> &'static Self {
        static KEYS: [OnceLock<RsaKey>; 2] = [OnceLock::new(), OnceLock::new()];
        KEYS[number].get_or_init(|| {
            let arguments = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"];
            let made = Command::new("openssl").args(arguments).output().expect("openssl is installed");
            let pem = String::from_utf8(made.stdout).expect("PEM is text");
            let encoded: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
            let der = BASE64_STANDARD.decode(encoded).expect("PEM is base64");
            Self { pair: RsaKeyPair::from_pkcs8(&der).expect("openssl has made a key"), pem }
        })
    }

    /// As it is published.
    pub(super) fn jwk(&self, id: &str) -> Value {
        let PublicKeyComponents { n, e } = self.public();
        let [n, e] = [n, e].map(|number| BASE64_URL_SAFE_NO_PAD.encode(number));
        json!({ "kty": "RSA", "alg": "RS256", "use": "sig", "kid": id, "n": n, "e": e })
    }

    pub fn sign(&self, id: &str, claims: &Value) -> String {
        let header = json!({ "alg": "RS256", "typ": "JWT", "kid": id });
        let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.pair.public().modulus_len()];
        self.pair
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .expect("it signs");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }

    /// The header and the claims of a token that it has signed.
    pub(super) fn open(&self, token: &str) -> Option<(Value, Value)> {
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        self.public().verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)?).ok()?;
        let (header, claims) = signed.split_once('.')?;
        Some((serde_json::from_slice(&decode(header)?).ok()?, serde_json::from_slice(&decode(claims)?).ok()?))
    }

    fn public(&self) -> PublicKeyComponents<Vec<u8>> {
        self.pair.public().into()
    }
}

/// In seconds since 1970.
pub(super) fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

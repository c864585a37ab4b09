//! A client for one server of the owner's, for a library that makes its own requests.

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Identity};

use crate::{Http, NetError, Url, builder, is_loopback, within_origin};

/// How one server's TLS differs from the usual.
#[derive(Clone, Default, PartialEq)]
pub struct Peering {
    /// In PEM: the authorities that are trusted in place of the system's.
    pub authorities: Option<Vec<u8>>,
    /// In PEM: our own certificate and its key.
    pub identity: Option<Vec<u8>>,
    pub unverified: bool,
}

impl Peering {
    /// By the setting `ssl_verify`: a yes, a no, or a file of authorities.
    pub fn verifying(setting: Option<&str>) -> Result<Self, String> {
        let word = setting.unwrap_or_default().trim();
        Ok(match &*word.to_lowercase() {
            "" | "true" | "yes" | "on" | "1" => Self::default(),
            "false" | "no" | "off" | "0" => Self { unverified: true, ..Self::default() },
            _ => Self { authorities: Some(Self::read_pem(word)?), ..Self::default() },
        })
    }

    pub fn read_pem(file: &str) -> Result<Vec<u8>, String> {
        let in_home = file.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let bytes = std::fs::read(in_home.unwrap_or_else(|| file.into()));
        let bytes = bytes.map_err(|error| format!("cannot read {file}: {error}"))?;
        match String::from_utf8_lossy(&bytes).contains("-----BEGIN ") {
            true => Ok(bytes),
            false => Err(format!("{file} is no PEM file; convert it, for example with openssl")),
        }
    }
}

impl Http {
    /// It keeps to the proxy variables, and follows redirects only within an origin.
    pub fn dedicated(&self, url: &Url, peering: &Peering) -> Result<Client, NetError> {
        let mut client = builder().redirect(Policy::custom(within_origin));
        if url.scheme() == "http" && is_loopback(url) {
            return Ok(client.tls_certs_only([]).build()?);
        }
        client = self.0.proxies.added_to(client)?;
        if let Some(pem) = &peering.authorities {
            client = client.tls_certs_only(Certificate::from_pem_bundle(pem)?);
        }
        if let Some(pem) = &peering.identity {
            client = client.identity(Identity::from_pem(pem)?);
        }
        Ok(client.tls_danger_accept_invalid_certs(peering.unverified).build()?)
    }
}

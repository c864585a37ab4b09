//! Signs a request with AWS Signature Version 4.
//!
//! `aws-sigv4` and the framing crate beside it would add 29 crates to every build, a second SHA-2 and a
//! second calendar among them. `ring` is here already for TLS, and the tests hold the result to botocore's.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ring::{digest, hmac};
use talaria_net::Url;
use talaria_net::header::{AUTHORIZATION, HeaderMap, HeaderValue, InvalidHeaderValue};
use talaria_protocol::text::hex;

use super::account::Keys;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Makes any text one segment of a path.
pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Adds the time, the session token and the signature to the headers of a POST.
pub(super) fn sign(
    keys: &Keys,
    region: &str,
    url: &Url,
    headers: &mut HeaderMap,
    body: &[u8],
) -> Result<(), InvalidHeaderValue> {
    let now = jiff::Timestamp::now();
    let (day, time) = (now.strftime("%Y%m%d").to_string(), now.strftime("%Y%m%dT%H%M%SZ").to_string());
    headers.insert("x-amz-date", time.parse()?);
    if let Some(token) = &keys.token {
        headers.insert("x-amz-security-token", secret(token)?);
    }

    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let mut signed = BTreeMap::from([("host", format!("{}{port}", url.host_str().unwrap_or_default()))]);
    // A proxy may rewrite any other header, which would break the signature.
    let is_signed = |name: &str| name == "host" || name == "content-type" || name.starts_with("x-amz");
    for name in headers.keys().filter(|name| is_signed(name.as_str()) && *name != "x-amzn-trace-id") {
        let values = headers.get_all(name).iter().map(|value| {
            String::from_utf8_lossy(value.as_bytes()).split_whitespace().collect::<Vec<_>>().join(" ")
        });
        signed.insert(name.as_str(), values.collect::<Vec<_>>().join(","));
    }
    let names = signed.keys().copied().collect::<Vec<_>>().join(";");
    let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    // Every service but S3 escapes the path a second time.
    let segments = url.path().split('/').filter(|segment| !segment.is_empty());
    let path: String = segments.map(|segment| format!("/{}", escape(segment))).collect();
    let canonical = format!("POST\n{path}\n{}\n{lines}\n{names}\n{}", query(url), sha256(body));

    let scope = format!("{day}/{region}/bedrock/aws4_request");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let signature = [day.as_str(), region, "bedrock", "aws4_request", &text]
        .into_iter()
        .fold(format!("AWS4{}", keys.secret).into_bytes(), |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
    let (id, signature) = (&keys.id, hex(&signature));
    let value =
        format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
    headers.insert(AUTHORIZATION, secret(&value)?);
    Ok(())
}

fn query(url: &Url) -> String {
    let normal = |text: &str| escape(&percent_decode_str(text).decode_utf8_lossy());
    let pairs = url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
    let mut pairs: Vec<_> = pairs
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| (normal(name), normal(value)))
        .collect();
    pairs.sort();
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&")
}

fn secret(text: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

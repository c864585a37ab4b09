//! What a handler is given: a request that has passed the guards, with its whole body.

use std::sync::Arc;

use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;
use talaria_protocol::text;
use tokio::sync::OwnedSemaphorePermit;

use crate::{Api, ApiError, Caller, Result};

const MAX_NAME_BYTES: usize = 256;

pub struct Request {
    /// The profile that the path names.
    pub api: Arc<Api>,
    pub caller: Caller,
    /// Its extensions hold hyper's `OnUpgrade`.
    pub parts: Parts,
    pub body: Vec<u8>,
    /// What stands for the `{…}` in the route's path, decoded. Empty if it has none.
    pub id: String,
    /// The body's share of the memory that all bodies may take.
    pub(crate) _room: Option<OwnedSemaphorePermit>,
}

impl Request {
    /// No body counts as `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let body = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body).trim_ascii();
        let value: Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|error| ApiError::invalid(format!("the body is not JSON in UTF-8: {error}")))?;
        if !value.is_object() {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        serde_path_to_error::deserialize(value).map_err(|error| {
            let (path, cause) = (error.path().to_string(), text::preview(&error.inner().to_string(), 300));
            ApiError::invalid(if path == "." {
                cause
            } else {
                format!("`{}`: {cause}", text::preview(&path, 100))
            })
        })
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.parts.uri.query()?.as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let wrong = |_| ApiError::invalid(format!("`{name}` must be a whole number, and not too large"));
        self.query(name).map(|text| text.trim().parse().map_err(wrong)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        match self.query(name).map(|word| word.trim().to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "1" | "yes" | "on") => Ok(Some(true)),
            Some("false" | "0" | "no" | "off" | "") => Ok(Some(false)),
            Some(_) => Err(ApiError::invalid(format!("`{name}` must be true or false"))),
        }
    }

    /// A header that names something, such as a session. A blank one is none.
    pub fn header(&self, name: &str) -> Result<Option<&str>> {
        let Some(value) = self.parts.headers.get(name) else { return Ok(None) };
        let value = str::from_utf8(value.as_bytes())
            .map_err(|_| ApiError::invalid(format!("the header {name} must be UTF-8")))?;
        checked_name(name, value)
    }
}

/// A name that a client chose, trimmed. `what` is its field or header.
pub fn checked_name<'a>(what: &str, name: &'a str) -> Result<Option<&'a str>> {
    match name.trim() {
        name if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) => Err(ApiError::invalid(
            format!("`{what}` may have {MAX_NAME_BYTES} bytes, and no control characters"),
        )),
        name => Ok(Some(name).filter(|name| !name.is_empty())),
    }
}
